"""How well the default agent learns.

python benchmarks/learning.py [regret] [unseen] [robust] [short] [gymnasium]
"""

import argparse
from dataclasses import replace

import numpy as np
from studies import kept, markdown

import induct as ii
from induct.diagnostics.estimate import Estimate
from induct.environments.optimum import optimum, true_value

OUT = "out/learning.jsonl"
CONTENDERS = {
    "bbi": ("bbi", None),
    "psrl, same prior": ("psrl", None),
    "psrl, paper's prior": ("psrl", "paper"),
}
# Runs of 10^6 steps on the baseline's tasks, and on tasks that played no part in tuning.
RUNS = {"nchain": 48, "doubleloop": 48, "lavalake-5x7": 12, "lavalake": 8, "maze": 6}
UNSEEN = {
    "random, 16 states": lambda: ii.environments.random_mdp(16, 5, 2, seed=301),
    "random, 50 states": lambda: ii.environments.random_mdp(50, 3, 4, seed=302),
    "nchain, 12 states": lambda: ii.environments.nchain(12, 0.1),
    "two rooms": lambda: ii.environments.grid(
        "S..#... .L.#.L. ....... ..L#..G", slip=0.3, step=-0.02, goal=3, lava=-1
    ),
}
SHORT = [
    ("nchain", 0.95, 1, 1000, 2000),
    ("doubleloop", 0.95, 1, 1000, 200),
    ("maze", 0.95, 10, 20_000, 12),
    ("maze", 0.99, 10, 20_000, 8),
]


def regrets(task, contender, steps, seeds):
    agent, prior = CONTENDERS[contender]
    env = UNSEEN[task]() if task in UNSEEN else task
    return {
        "regret": ii.run(env, agent, steps=steps, seeds=seeds, prior=prior)["regret"][
            0, :, -1
        ].values.tolist()
    }


def regret_table(runs, steps):
    keys = [
        {"task": task, "contender": c, "steps": steps, "seeds": n}
        for task, n in runs.items()
        for c in CONTENDERS
    ]
    cells = (
        kept(OUT, keys, regrets)
        .pivot(index=["task", "seeds"], columns="contender", values="regret")
        .loc[list(runs)]
    )
    means = cells.map(np.mean)
    table = cells.map(lambda regret: str(Estimate.of_mean(regret))).reset_index()
    ratios = np.exp(np.log(means.rdiv(means["bbi"], axis=0)).mean())
    table.loc[len(table)] = [
        "bbi's ratio to it, geometric mean",
        "",
        *(f"{ratio:.2f}" for ratio in ratios),
    ]
    return table


def shares(env, agent_run, discount=0.99):
    """The share of the gap between the uniform and the optimal policy that each last policy closes."""
    uniform = env.allowed / np.maximum(env.allowed.sum(1, keepdims=True), 1)
    low, high = (
        env.start @ true_value(env, uniform, discount),
        env.start @ optimum(env, discount)[1],
    )
    return [
        (env.start @ true_value(env, policy, discount) - low) / (high - low)
        for policy in agent_run["policy"].values[0]
    ]


def closed(task, scale, steps, seeds):
    env = ii.environment(task)
    env = replace(env, reward=scale * env.reward)
    return {"shares": shares(env, ii.run(env, "bbi", steps=steps, seeds=seeds))}


def closed_table(cases):
    table = kept(
        OUT,
        [dict(zip(("task", "scale", "steps", "seeds"), case, strict=True)) for case in cases],
        closed,
    )
    found = table.pop("shares")
    return table.assign(
        **{
            "runs that close 95%": [sum(s >= 0.95 for s in x) for x in found],
            "least": [f"{min(x):.4f}" for x in found],
        }
    )


def short_total(task, discount, replan, steps, seeds):
    results = ii.run(
        task, "bbi", steps=steps, seeds=seeds, discount=discount, replan=replan, known_rewards=True
    )
    total = Estimate.of_mean(results["cumulative_reward"][0, :, -1])
    return {"total reward": f"{total.mean:,.1f} [{total.low:,.1f}, {total.high:,.1f}]"}


STUDIES = {
    "regret": lambda: regret_table(RUNS, 10**6),
    "unseen": lambda: regret_table(dict.fromkeys(UNSEEN, 16), 10**6),
    "robust": lambda: closed_table(
        [
            *(("nchain", scale, 10**5, 200) for scale in (1, 1000, 0.001)),
            ("riverswim:20", 1, 10**5, 16),
            ("deepsea:20", 1, 10**5, 8),
        ]
    ),
    "short": lambda: kept(
        OUT,
        [
            dict(zip(("task", "discount", "replan", "steps", "seeds"), case, strict=True))
            for case in SHORT
        ],
        short_total,
    ),
    "gymnasium": lambda: closed_table(
        [
            ("FrozenLake-v1", 1, 200_000, 8),
            ("CliffWalking-v1", 1, 200_000, 8),
            ("Taxi-v4", 1, 200_000, 4),
        ]
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    for study in parser.parse_args().studies:
        print(f"\n{study}\n\n{markdown(STUDIES[study]())}", flush=True)
