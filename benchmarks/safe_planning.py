"""What the default plan is truly worth on simulated logs, and how often its intervals hold that.

python benchmarks/safe_planning.py CELL ... [--logs 300]    # simulate and plan; resumable
python benchmarks/safe_planning.py                          # print the tables

A score is (value - logging value) / (optimal value - logging value): 0 is no gain, and 1 all of it.
"""

import argparse
import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from oracles import safe_baselines as peers
from oracles import tasks
from studies import kept, markdown

import induct as ii

DRAWS = 256
LEADERS = ("ramdp", "lower-soft-spibb")


def standard(name, size, seed, known_rewards=True, logging=None):
    """One of the field's tasks, its log, and the prior. `logging` makes another logging policy."""
    rng = np.random.default_rng(seed)
    task = peers.random_goal(rng) if name == "random" else peers.wet_chicken()
    if logging is not None:
        task = task._replace(logging=logging(task.logging))
    log = peers.simulate(task, rng, *((size, 50) if name == "random" else (1, size)))
    scores = {}
    for leader in LEADERS:
        method, *settings = peers.METHODS[leader]
        scores[leader] = task.score(method(task, log, *settings[name == "chicken"]))
    state, action, after = at = np.nonzero(task.transition)
    ends = np.where(task.terminal[after], tasks.END, after)
    outcomes = np.column_stack([state, action, task.transition[at], ends, task.reward[after]])
    truth = tasks.Task(outcomes, tasks.starting_in(len(task.reward)), task.logging, peers.DISCOUNT)
    prior = ii.priors.KnownRewards(lambda state, action, after: task.reward[after])
    return truth, log, prior if known_rewards else None, scores


def simulated(make, episodes, length, seed):
    task = make(seed)
    return task, task.simulate(np.random.default_rng([seed, 1]), episodes, length), None, {}


def random_task(alike, seed):
    env = ii.environments.random_mdp(20, 4, seed=seed)
    if alike:
        tables = ("probability", "next_state", "reward")
        env = replace(env, **{name: getattr(env, name)[:, [0] * 4] for name in tables})
    return tasks.of_environment(env, env.allowed / 4, 0.9, noise=tasks.normal_noise(1))


@cache
def sepsis():
    return tasks.of_environment(ii.environment("icu-sepsis"), ii.environments.clinicians(), 1)


def uniform(policy):
    return np.full(policy.shape, 1 / policy.shape[1])


def halfway_to_uniform(policy):
    return (policy + uniform(policy)) / 2


STANDARD = {f"{name}/{size}": partial(standard, name, size) for name, size in peers.CELLS}
CELLS = STANDARD | {
    **{
        f"{cell}, {variant}": partial(STANDARD[cell], **options)
        for cell in ("random/50", "chicken/1000")
        for variant, options in {
            "unknown rewards": {"known_rewards": False},
            "half uniform": {"logging": halfway_to_uniform},
            "uniform": {"logging": uniform},
        }.items()
    },
    "alike/2000": partial(simulated, partial(random_task, True), 1, 2000),
    "differ/2000": partial(simulated, partial(random_task, False), 1, 2000),
    "inventory/1000": partial(simulated, lambda seed: tasks.inventory(), 1, 1000),
    "tutoring/200": partial(simulated, lambda seed: tasks.tutoring(), 200, None),
    "icu-sepsis/1000": partial(simulated, lambda seed: sepsis(), 1000, None),
    "icu-sepsis/10000": partial(simulated, lambda seed: sepsis(), 10_000, None),
}


def true_value(task, policy):
    """The start value of a policy of shape (steps or 1, states, actions)."""
    if len(policy) == 1:
        return task.start @ task.value(policy[0])
    value = np.zeros(len(task.start))
    for step in policy[::-1]:
        value = (step * task.q(value)).sum(1)
    return task.start @ value


def optimal_value(task):
    if task.horizon is None:
        return task.start @ task.value(replace(task, logging=uniform(task.logging)).good)
    value = np.zeros(len(task.start))
    for _ in range(task.horizon):
        value = task.q(value).max(1)
    return task.start @ value


def one_log(name, seed):
    task, log, prior, scores = CELLS[name](seed)
    belief = ii.fit(log, prior)
    question = {"discount": task.discount, "horizon": task.horizon, "draws": DRAWS, "seed": seed}
    best = ii.plan(belief, **question, progress=False)
    # Where the log never acted the plan gives no advice, and practice goes on as it was.
    policy = np.tile(task.logging, (task.horizon or 1, 1, 1))
    step, state, action = best.policy.get("time", 0), best.policy["state"], best.policy["action"]
    policy[step, state] = 0
    policy[step, state, action] = best.policy["probability"]
    value, logged = true_value(task, policy), true_value(task, task.logging[None])
    result = {"value": value, "logged": logged}
    result |= scores | {"induct": (value - logged) / max(optimal_value(task) - logged, 1e-9)}
    plain = ii.compare(belief, best.policy, **question, progress=False).posterior
    for variable, truth in (("start_value", value), ("gain", value - logged)):
        draws = best.posterior["posterior"][variable].values
        low, high = np.quantile(draws, [0.05, 0.95])
        result |= {
            f"{variable} covered": bool(low <= truth <= high),
            f"{variable} error": (draws.mean() - truth) / draws.std(),
            f"{variable} width": high - low,
            f"{variable} plain width": np.ptp(np.quantile(plain[variable], [0.05, 0.95])),
        }
    return result | {"sure": bool(low > 0)}


def score_table(logs):
    """By cell, each method's mean score and the mean of its worst 5%."""
    methods = ["induct", *LEADERS]
    by_cell = logs[~logs.name.str.startswith("alike")].groupby("name", sort=False)
    mean, worst = (by_cell[methods].agg(lambda x, i=i: peers.summary(x)[i]) for i in (0, 1))
    for table in (mean, worst):
        table.loc["Mean of the first eight"] = table.reindex(STANDARD).mean()
    text = mean.map("{:.3f}".format) + " / " + worst.map("{:.3f}".format)
    return text.replace("nan / nan", "").assign(logs=by_cell.size().astype(str)).fillna("")


def interval_table(logs):
    means = logs.groupby("name", sort=False).mean(numeric_only=True)
    columns = {"true value": means["value"].round(4), "logged": means["logged"].round(4)}
    for variable in ("start_value", "gain"):
        columns[f"{variable} covered, %"] = (100 * means[f"{variable} covered"]).round()
        columns[f"{variable} bias, sds"] = means[f"{variable} error"].round(2)
        ratio = means[f"{variable} width"] / means[f"{variable} plain width"]
        columns[f"{variable} width ratio"] = ratio.round(2)
    return pd.DataFrame(columns | {"sure of a gain, %": (100 * means["sure"]).round()})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cells", nargs="*", help="; ".join([*CELLS, "standard", "others"]))
    parser.add_argument("--logs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("out/planning"))
    options = parser.parse_args()
    groups = {
        "standard": list(STANDARD),
        "others": [name for name in CELLS if name not in STANDARD],
    }

    def path(name):
        return options.out / f"{name.replace('/', '-')}.jsonl"

    for name in [name for cell in options.cells for name in groups.get(cell, [cell])]:
        seeds = range(options.first_seed, options.first_seed + options.logs)
        kept(path(name), [{"name": name, "seed": seed} for seed in seeds], one_log)
        print(name, flush=True)
    if not options.cells:
        files = [path(name) for name in CELLS if path(name).exists()]
        logs = pd.DataFrame([json.loads(line) for file in files for line in file.open()])
        logs = logs.reindex(columns=logs.columns.union(LEADERS, sort=False))
        for table in (score_table(logs), interval_table(logs)):
            print(markdown(table.reset_index()), end="\n\n")


if __name__ == "__main__":
    main()
