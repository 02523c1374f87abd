"""Methods 2, 3, 2b and 3b on simulated logs, beside the exact Methods 1 and 1b.

python benchmarks/linked_methods.py [sizes] [lavalake] [estimators] [horizon] [calibration]
"""

import sys
import time
import warnings

import arviz_stats
import pandas as pd
from oracles.small_value_model import calibration_ranks, small_prior
from scipy import stats

import induct as ii
from induct.priors.links import AlphaLink


def calibration(cases=200):
    for method, link in (("2b", {}), ("3b", {"samples": 64})):
        ranks = calibration_ranks(method, small_prior(**link), cases, 20, draws=125)
        chances = [f"{stats.kstest(column, 'uniform').pvalue:.2f}" for column in ranks.T]
        print(
            f"{method} {link}: 90% intervals cover {(abs(ranks - 0.5) < 0.45).mean(0)} of {cases} "
            f"(latent, value); the ranks' Kolmogorov-Smirnov p-values are {chances}"
        )


def measured(belief, method, **options):
    options |= {"discount": 0.99, "progress": False}
    exact_method = "1" if "horizon" in options else "1b"
    exact = ii.evaluate(
        belief, "uniform", **options | {"method": exact_method, "estimator": None, "draws": 4000}
    ).posterior["start_value"]
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        tree = ii.evaluate(belief, "uniform", method=method, **options)
    seconds = time.process_time() - started
    start, weights = tree.posterior["start_value"], tree["weights"]
    bulk = arviz_stats.ess(tree, var_names=["start_value", "latent_value"])
    return {
        "method": method,
        "weight ESS": float(weights.get("stage_ess", weights["ess"]).min()),
        "start ESS": float(bulk["start_value"]),
        "latent ESS": float(bulk["latent_value"].min()),
        "shift in sds": float((start.mean() - exact.mean()) / exact.std()),
        "sd ratio": float(start.std() / exact.std()),
        "log evidence": float(weights["log_evidence"]),
        "CPU s": seconds,
    }


def believed(env, steps, prior="paper"):
    return ii.fit(ii.simulate(env, steps=steps, seed=1), prior)


def sizes():
    return [
        {"prior": prior, "steps": steps} | measured(believed("nchain", steps, prior), method)
        for prior, methods in (("paper", ("2b", "3b")), ("default", ("2b",)))
        for steps in (100, 10_000, 1_000_000)
        for method in methods
    ]


def lavalake():
    belief = believed("lavalake", 10_000, "default")
    return [measured(belief, method) for method in ("2b", "3b")]


def estimators():
    belief = believed("nchain", 1000)
    return [
        {"estimator": estimator} | measured(belief, method, estimator=estimator)
        for estimator, method in (
            ("printed", "2b"),
            ("printed", "3b"),
            ("importance", "2b"),
            ("smc", "2b"),
        )
    ]


def horizon():
    return [
        {"steps": steps, "carry": carry}
        | measured(
            believed("nchain", steps, ii.priors.paper().replace(link=AlphaLink(carry=carry))),
            "2",
            horizon=100,
        )
        for steps, carry in ((1000, True), (1_000_000, True), (1000, False))
    ]


if __name__ == "__main__":
    studies = {s.__name__: s for s in (sizes, lavalake, estimators, horizon, calibration)}
    for name in sys.argv[1:] or studies:
        print(name)
        if rows := studies[name]():
            print(pd.DataFrame(rows).round(2).to_string(index=False), flush=True)
