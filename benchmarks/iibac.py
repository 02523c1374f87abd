"""What II-BAC learns in 100 updates, and what BBI plans from each of its methods.

python benchmarks/iibac.py [figure2] [priors] [tasks] [bbi]

A policy's worth is its true discounted value at the start, as a share of the optimum.
"""

import sys
import time

import numpy as np
from oracles.policy_worth import planned, worth

import induct as ii
from induct.agents import BBI
from induct.agents.iibac import IIBAC, PrintedIIBAC
from induct.priors.values import GaussianValues


def report(name, env, agent, prior, seeds=20):
    started = time.process_time()
    runs = ii.run(env, {name: agent}, steps=100_000, seeds=seeds, prior=prior, progress=False)
    seconds = time.process_time() - started
    shares = worth(env, runs["policy"][0].values)
    print(
        f"{env}, {name}: {(shares >= 0.98).sum()} of {seeds} seeds at 98%, median "
        f"{np.median(shares):.3f}, worst {shares.min():.3f}, regret "
        f"{float(runs['regret'][0, :, -1].mean()):,.0f}, {seconds:.0f} CPU s",
        flush=True,
    )


def figure2():
    report("iibac", "nchain", IIBAC(), "paper")
    report("iibac-paper", "nchain", PrintedIIBAC(), "paper")


def priors():
    """The optimal values are near 360, and lie within about 30 of each other."""
    for name, value in {
        "centred": GaussianValues(360, 10, 100),
        "shifted up": GaussianValues(3600, 10, 100),
        "shifted down": GaussianValues(36, 10, 100),
        "widened": GaussianValues(360, 100, 1000),
    }.items():
        report(name, "nchain", IIBAC(), ii.priors.default().replace(value=value))


def tasks():
    for env, seeds in (("nchain", 20), ("doubleloop", 8), ("lavalake-5x7", 4)):
        report("iibac", env, IIBAC(), "default", seeds)


def bbi(seeds=10):
    logs = [ii.simulate("nchain", steps=100_000, seed=seed) for seed in range(seeds)]
    for method in "123":
        policies = [planned(BBI(method=method), ii.fit(log), i) for i, log in enumerate(logs)]
        found = (worth("nchain", policies) > 1 - 1e-9).sum()
        print(f"Method {method}: the optimal policy from {found} of {seeds} logs", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (figure2, priors, tasks, bbi)}
    for name in sys.argv[1:] or studies:
        studies[name]()
