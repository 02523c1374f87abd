"""How often the 90% interval of `plan` covers the true value of the policy that it recommends.

python benchmarks/plan_coverage.py [--logs 40] [icu-sepsis] [alike] [random]
"""

import argparse
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from studies import kept, markdown

import induct as ii
from induct.diagnostics.estimate import Estimate
from induct.environments.optimum import true_value

TASKS = ("alike", "random", "icu-sepsis")


@cache
def sepsis():
    return ii.environment("icu-sepsis"), ii.environments.clinicians()


def simulated(task, seed):
    """The environment, its logging policy, a log and the discount."""
    if task == "icu-sepsis":
        env, logging = sepsis()
        return env, logging, ii.simulate(env, logging, episodes=1000, seed=seed), 1.0
    env = ii.environments.random_mdp(20, 4, seed=seed)
    if task == "alike":
        tables = ("probability", "next_state", "reward")
        env = replace(env, **{name: getattr(env, name)[:, [0] * 4] for name in tables})
    log = ii.simulate(env, steps=2000, seed=seed)
    noisy = replace(log, reward=log.reward + np.random.default_rng(seed).normal(size=len(log)))
    return env, env.allowed / 4, noisy, 0.9


def one_log(task, seed):
    env, logging, log, discount = simulated(task, seed)
    belief = ii.fit(log)
    best = ii.plan(belief, discount=discount, seed=seed, progress=False)
    followed = logging.copy()
    followed[best.policy["state"]] = np.eye(len(env.actions))[best.policy["action"]]
    posterior = best.posterior["posterior"]
    truth, logged = (
        env.start @ true_value(env, policy, discount) for policy in (followed, logging)
    )
    sure = float((posterior["gain"] > 0).mean()) > 0.95
    return Estimate.of_draws(posterior["start_value"])._asdict() | {
        "truth": truth,
        "logged": logged,
        "sure": sure,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--logs", type=int, default=40)
    parser.add_argument("--out", default="out/plan_coverage.jsonl")
    options = parser.parse_args()
    rows = []
    for task in options.tasks:
        logs = kept(
            options.out, [{"task": task, "seed": seed} for seed in range(options.logs)], one_log
        )
        rows.append(
            {
                "Log": task,
                "Covered": f"{((logs.low <= logs.truth) & (logs.truth <= logs.high)).sum()}/{len(logs)}",
                "Claims a sure gain": f"{logs.sure.sum()}/{len(logs)}",
                "Reported": f"{logs['mean'].mean():.3f}",
                "True": f"{logs.truth.mean():.3f}",
                "Logged policy": f"{logs.logged.mean():.3f}",
                "Width": f"{(logs.high - logs.low).mean():.3g}",
            }
        )
    print(markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
