"""How often the 90% interval of `evaluate` covers the true value, on simulated logs.

python benchmarks/interval_coverage.py [--logs 40] [CELL ...]
"""

import argparse
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from studies import kept, markdown

import induct as ii
from induct.diagnostics.estimate import Estimate
from induct.environments.optimum import optimum, true_value

CELLS = [
    *(
        f"{task}/{size}"
        for task in ("nchain", "riverswim", "lavalake", "random")
        for size in (200, 20_000)
    ),
    "icu-sepsis/1000",
    "icu-sepsis/10000",
]
QUESTIONS = [("default", "logged"), ("default", "other"), ("paper", "logged")]


@cache
def setting(task, seed):
    """The environment, the logging policy, another policy, and the discount."""
    if task == "icu-sepsis":
        env = ii.environment(task)
        return env, ii.environments.clinicians(), env.allowed / 25, 1.0
    env = ii.environments.random_mdp(seed=seed) if task == "random" else ii.environment(task)
    uniform, best = env.allowed / len(env.actions), optimum(env, 0.99)[0]
    return env, (uniform + best) / 2, best, 0.99


def as_table(policy, belief):
    """On the states and actions that the log has; the others' share is spread over them."""
    chances = policy[np.ix_(belief.states, belief.actions)] + 1e-12
    return chances / chances.sum(1, keepdims=True)


def one_log(cell, seed, prior, policy):
    task, size = cell.split("/")
    env, logging, other, discount = setting(task, seed if task == "random" else 0)
    log = ii.simulate(
        env, logging, seed=seed, **{"episodes" if env.episodic else "steps": int(size)}
    )
    if task == "random":
        log = replace(log, reward=log.reward + np.random.default_rng(seed).normal(size=len(log)))
    belief = ii.fit(log, prior)
    asked = "logged" if policy == "logged" else as_table(other, belief)
    posterior = ii.evaluate(belief, asked, discount=discount, seed=seed, progress=False)
    value = Estimate.of_draws(posterior["posterior"]["start_value"])
    truth = env.start @ true_value(env, logging if policy == "logged" else other, discount)
    plain = Estimate.of_mean(log.returns()) if env.episodic else None
    return value._asdict() | {"truth": truth, "plain_width": plain and plain.high - plain.low}


def summarise(logs):
    covered = ((logs.low <= logs.truth) & (logs.truth <= logs.high)).sum()
    width = (logs.high - logs.low).mean()
    against = (
        "" if logs.plain_width.isna().all() else f" ({width / logs.plain_width.mean():.2f}x plain)"
    )
    return f"{covered}/{len(logs)}, width {width:.3g}{against}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cells", nargs="*", default=CELLS)
    parser.add_argument("--logs", type=int, default=40)
    parser.add_argument("--logged-only", action="store_true", help="default prior, logging policy")
    parser.add_argument("--out", default="out/coverage.jsonl")
    options = parser.parse_args()
    rows = []
    for cell in options.cells:
        row = {"Log": cell}
        for prior, policy in QUESTIONS[: 1 if options.logged_only else None]:
            # ICU-Sepsis is slow, so the questions that stand beside the main one get fewer logs.
            fewer = {"paper": 2, "default": options.logs if policy == "logged" else 10}[prior]
            n = min(options.logs, fewer) if "sepsis" in cell else options.logs
            keys = [
                {"cell": cell, "seed": seed, "prior": prior, "policy": policy} for seed in range(n)
            ]
            logs = kept(options.out, keys, one_log)
            row[f"{prior} prior, {policy} policy"] = summarise(logs)
            z = (logs["mean"] - logs.truth) / logs.sd
            print(
                cell,
                prior,
                policy,
                summarise(logs),
                f"z {z.mean():.2f} ± {z.std():.2f}",
                flush=True,
            )
        rows.append(row)
    print(markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
