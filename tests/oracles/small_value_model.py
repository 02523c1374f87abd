"""A value prior and a link simulated forwards in NumPy, so that Methods 2b and 3b can be calibrated."""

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
            ii.fit(log, prior),
            "uniform",
            discount=DISCOUNT,
            start=0,
            method=method,
            seed=seed,
            **options,
        ).posterior
        drawn = posterior["latent_value"].values
        below = [
            drawn[..., 0] - drawn[..., 1] < latent[0] - latent[1],
            posterior["value"].values[..., 0] < value[0],
        ]
        ranks.append([(each.sum() + rng.random()) / (each.size + 1) for each in below])
    return np.array(ranks)
