"""Methods 2, 3, 2b and 3b on simulated logs, beside the exact Methods 1 and 1b.

python benchmarks/linked_methods.py [sizes] [lavalake] [estimators] [horizon] [calibration]
"""

import sys
import time
import warnings

import arviz_stats
import numpy as np
import pandas as pd
from scipy import stats

import induct as ii
from induct.mdp.numerics.dirichlet_fit import optimal_concentration
from induct.priors.links import AlphaLink
from induct.priors.values import GaussianValues

# A model small enough for NUTS and for calibration: 3 states, 2 actions, the uniform policy.
DISCOUNT, PENALTY, MEAN, SD, LEVEL_SD = 0.7, 0.2, 1.0, 1.0, 0.5
REWARDS = ii.priors.NormalGamma(0.0, 2.0, 4.0, 4.0)


def small_prior(**link):
    value = GaussianValues(MEAN, SD, LEVEL_SD)
    return ii.priors.paper().replace(rewards=REWARDS, value=value, link=AlphaLink(PENALTY, **link))


def small_case(rng, visits):
    """A draw of the whole model: the log, the latent V and the MDP's own value."""
    q = MEAN + LEVEL_SD * rng.standard_normal() + SD * rng.standard_normal((3, 2))
    v = q.mean(1)
    sd = rng.gamma(REWARDS.alpha, 1 / REWARDS.beta, (3, 2)) ** -0.5
    reward = rng.normal(REWARDS.mu, sd / np.sqrt(REWARDS.kappa))
    target = ((q - reward) / DISCOUNT - v.mean()) / v.std()
    alpha = optimal_concentration(target.ravel(), stats.zscore(v), np.full((1, 3), 0.5), PENALTY)
    transition = np.array([rng.dirichlet(row) for row in np.asarray(alpha)]).reshape(3, 2, 3)
    rows = [
        (s, a, rng.normal(reward[s, a], sd[s, a]), rng.choice(3, p=transition[s, a]))
        for s, a in np.ndindex(3, 2)
        for _ in range(visits)
    ]
    log = pd.DataFrame(rows, columns=["state", "action", "reward", "next_state"])
    return log, v, np.linalg.solve(np.eye(3) - DISCOUNT * transition.mean(1), reward.mean(1))


def calibration_ranks(method, prior, cases, visits, **options):
    """For each case, the share of draws below the truth: of a latent contrast, and of a value."""
    rng, ranks = np.random.default_rng(0), []
    for seed in range(cases):
        log, latent, value = small_case(rng, visits)
        posterior = ii.evaluate(
            ii.fit(log, prior), "uniform", discount=DISCOUNT, method=method, seed=seed, **options
        ).posterior
        drawn = posterior["latent_value"].values
        below = [
            drawn[..., 0] - drawn[..., 1] < latent[0] - latent[1],
            posterior["value"].values[..., 0] < value[0],
        ]
        ranks.append([(each.sum() + rng.random()) / (each.size + 1) for each in below])
    return np.array(ranks)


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
