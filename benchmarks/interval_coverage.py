"""How often 90% intervals hold the true value on simulated logs, and at what width.

python benchmarks/interval_coverage.py induct bootstrap    # simulate and estimate; resumable
python benchmarks/interval_coverage.py release             # the same, where release 0.1.0 is installed
python benchmarks/interval_coverage.py                     # print the tables
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from coverage_cells import cells
from oracles.count_model import count_model_values, resampled_counts
from oracles.tasks import no_noise
from studies import kept, markdown

import induct as ii

CELLS = cells()
MEASURES = ["logging", "good", "bad", "gain", "states"]
DRAWS, RESAMPLES = 256, 200
# A state is well visited if the log has this many steps from it.
WELL_VISITED = 30
# `evaluate` says that a result rests on the prior from this chance of meeting an untried pair.
UNTRIED_WARNING = 0.05


def by_induct(log, task, cell, seed, **options):
    """Draws of each measure, and the chance, by the result, that it meets something never seen."""
    belief = ii.fit(log)
    states = np.array(belief.states)
    is_real = states < len(task.start)
    question = {"discount": task.discount, "horizon": task.horizon, "start": cell.start}
    question |= {"draws": DRAWS, "seed": seed, "progress": False} | options

    def table(policy):
        # An action that the log never took has no label, so its share goes to the others.
        chances = policy[np.ix_(states * is_real, belief.actions)] + 1e-12
        return chances / chances.sum(1, keepdims=True)

    good = ii.compare(belief, table(task.good), "logged", **question)
    draws = {"logging": good.posterior.reference_value, "good": good.posterior.start_value}
    untried = {"good": good.attrs["untried_share"]}
    if len(belief.actions) > 1:
        bad = ii.evaluate(belief, table(task.bad), **question)
        draws |= {"bad": bad.posterior.start_value, "gain": good.posterior.gain}
        untried |= {"bad": bad.attrs["untried_share"], "gain": untried["good"]}
    draws = {name: each.values.reshape(-1, 1) for name, each in draws.items()}
    draws["states"] = good.posterior.value.sel(state=well_visited(log)).values.reshape(DRAWS, -1)
    untried |= {"logging": 0, "states": untried["good"]}
    # The caution about a short log is an excuse only if the log did miss one of the task's rewards.
    if task.noise is no_noise and not set(task.columns[3]) <= set(log.reward):
        unseen = good.attrs.get("unseen_share", 0)
        untried = {name: max(share, unseen) for name, share in untried.items()}
    return draws, untried


def by_bootstrap(log, task, cell, seed, pool_untried=False):
    rng = np.random.default_rng(seed)
    outcomes, count, reward = resampled_counts(log, rng, RESAMPLES)
    first = log.groupby("episode").state.first() if cell.start is None else [cell.start]
    shares = np.bincount(first, minlength=len(task.start)) / len(first)
    start = rng.multinomial(len(first), shares, RESAMPLES) / len(first)
    solve = partial(count_model_values, discount=task.discount, horizon=task.horizon)
    # The logging policy's model is that of the log without its actions.
    logging = solve(outcomes.assign(action=0), count, reward, np.ones((len(shares), 1)))
    good = solve(outcomes, count, reward, task.good, pool_untried=pool_untried)
    values = {"logging": logging, "good": good}
    if task.logging.shape[1] > 1:
        values["bad"] = solve(outcomes, count, reward, task.bad, pool_untried=pool_untried)
        values["gain"] = good - logging
    draws = {name: (start * each).sum(1, keepdims=True) for name, each in values.items()}
    return draws | {"states": good[:, well_visited(log)]}, {}


ESTIMATORS = {
    "induct": by_induct,
    "not-debiased": partial(by_induct, debias=False),
    "release": by_induct,
    "bootstrap": by_bootstrap,
    "pooled-bootstrap": partial(by_bootstrap, pool_untried=True),
}


def well_visited(log):
    return np.flatnonzero(np.bincount(log.state) >= WELL_VISITED)


def true_values(task, cell, log):
    start = task.start if cell.start is None else np.arange(len(task.start)) == cell.start
    values = {name: task.value(getattr(task, name)) for name in ("logging", "good", "bad")}
    truths = {name: start @ value for name, value in values.items()}
    states = values["good"][well_visited(log)]
    return truths | {"gain": truths["good"] - truths["logging"], "states": states}


def scored(draws, truth):
    """The share of intervals that hold the truth, and their mean interval score.

    That is the width, plus 20 times the distance by which the truth is missed (Gneiting and
    Raftery, 2007). It is least for the narrowest intervals that cover at their stated level.
    """
    low, high = np.quantile(draws, [0.05, 0.95], 0)
    miss = np.maximum(np.maximum(low - truth, truth - high), 0)
    covered = miss <= 1e-9 * (1 + abs(truth))
    return {"covered": covered.mean(), "score": np.mean(high - low + 20 * miss)}


def one_log(estimator, name, seed):
    cell = CELLS[name]
    task = cell.task(seed)
    log = task.simulate(np.random.default_rng([seed, 1]), cell.episodes, cell.length)
    truths = true_values(task, cell, log)
    try:
        draws, untried = ESTIMATORS[estimator](log, task, cell, seed)
    except (ValueError, RuntimeError) as error:
        return {"error": str(error)}
    return {
        "measures": [
            {"measure": measure, "untried": untried.get(measure, 0)} | scored(each, truths[measure])
            for measure, each in draws.items()
            if each.size
        ]
    }


def read_results(folder):
    """A row for each measure of each log, and the logs that gave an error."""
    logs = [json.loads(line) for file in folder.glob("*.jsonl") for line in file.open()]
    rows = [log | measure for log in logs for measure in log.get("measures", ())]
    return pd.DataFrame(rows).drop(columns="measures"), [log for log in logs if "error" in log]


def coverage_table(results):
    """Each measure's coverage by cell. In brackets, that with the logs that were warned of excused."""
    excused = results.covered.where(results.untried < UNTRIED_WARNING, 1)
    by_cell = results.assign(excused=excused).groupby(["name", "measure"])[["covered", "excused"]]
    shares = by_cell.mean().unstack().reindex([name for name in CELLS if name in set(results.name)])
    shares.loc["Mean"] = shares.mean()
    text = (100 * shares).map("{:.0f}".format).replace("nan", "")
    is_low = (shares.covered < 0.82) & (shares.excused > shares.covered)
    return (text.covered + (" (" + text.excused + ")").where(is_low, ""))[MEASURES]


def score_table(results):
    """By cell, induct's mean interval score as a share of each other estimator's, on the same logs."""
    scores = results.pivot(index=["name", "seed", "measure"], columns="estimator", values="score")
    ratios = {}
    for other in scores.columns.drop("induct"):
        means = scores[["induct", other]].dropna().groupby("name").mean()
        ratios[other] = means.induct / means[other]
    table = pd.DataFrame(ratios).reindex(CELLS).dropna(how="all")
    groups = {
        "Geometric mean": list(CELLS),
        "The short logs": [name for name, cell in CELLS.items() if cell.is_short],
        "The held-out tasks": [name for name, cell in CELLS.items() if cell.is_held_out],
    }
    for title, names in groups.items():
        table.loc[title] = np.exp(np.log(table.reindex(names)).mean())
    return table.map("{:.3g}".format)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("estimators", nargs="*", help=", ".join(ESTIMATORS))
    parser.add_argument("--cells", nargs="*", default=list(CELLS))
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("out/coverage"))
    options = parser.parse_args()
    for name in options.cells:
        for estimator in options.estimators:
            keys = [{"estimator": estimator, "name": name, "seed": n} for n in range(options.logs)]
            kept(options.out / f"{estimator}-{name.replace('/', '-')}.jsonl", keys, one_log)
            print(estimator, name, flush=True)
    if options.estimators:
        return
    results, failed = read_results(options.out)
    for estimator, own in results.groupby("estimator"):
        print(f"\n{estimator}\n{markdown(coverage_table(own).reset_index())}")
    print(f"\nInterval score\n{markdown(score_table(results).reset_index())}")
    for log in failed:
        print("No result:", log)


if __name__ == "__main__":
    main()
