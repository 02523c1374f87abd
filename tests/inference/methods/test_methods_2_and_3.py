"""Methods 2 and 3 at horizon 3, against enumeration of Eq. 4 on a grid of values."""

import itertools

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from quick_compile import quick_compile  # noqa: F401
from scipy.special import gammaln, softmax
from statistics_checks import assert_mean

import induct as ii
from induct.models.distributions import Gamma
from induct.priors.links import ModelLink

DISCOUNT, HORIZON = 0.9, 3
GRID = np.array([-1.0, 0.0, 1.0])
REWARD = np.array([0.5, -0.3])
COUNTS = np.array([[5, 1], [2, 3]])
LOG = pd.DataFrame(
    [(s, 0, REWARD[s], t) for s, t in np.ndindex(2, 2) for _ in range(COUNTS[s, t])],
    columns=["state", "action", "reward", "next_state"],
)


def logits(later):
    return -((GRID - later[:, None]) ** 2) / 2


def alpha(v, later):
    """Leans to the successors whose value is near this stage's."""
    return 0.5 + 3 / (1 + 4 * (v[:, None] - later - np.array([0.5, -0.5])) ** 2)


def on_grid(given):
    return jnp.asarray(GRID)[
        numpyro.sample("v", dist.Categorical(logits=logits(given.later)[:, None]))
    ]


def dirichlet(given, q, v):
    numpyro.sample("transition", dist.Dirichlet(alpha(q[:, 0], v)[:, None]))


def sampled_only(given, q, v):
    mean = numpyro.sample("mass", Gamma(alpha(q[:, 0], v)[:, None]).to_event(1))
    numpyro.deterministic("transition", mean / mean.sum(-1, keepdims=True))


def evaluated_only(given, q, v):
    anywhere = dist.ImproperUniform(dist.constraints.simplex, given.shape, (given.n_states,))
    transition = numpyro.sample("transition", anywhere)
    numpyro.factor("density", dist.Dirichlet(alpha(q[:, 0], v)[:, None]).log_prob(transition))


def enumerated():
    """The chance of each latent V_1 on the grid, and the mean of the value."""
    points = list(itertools.product(range(3), repeat=2))
    chance = np.array([point == (1, 1) for point in points]) * 1.0
    weighted_value = np.zeros((len(points), 2))
    for _ in range(HORIZON):
        step, backed_up = np.zeros((len(points), len(points))), np.zeros_like(weighted_value)
        for j, later in enumerate(GRID[np.array(points)]):
            posteriors = [alpha(v, later) + COUNTS for v in GRID[np.array(points)]]
            step[j] = softmax(
                [
                    logits(later)[range(2), point].sum() + log_beta(a) - log_beta(a - COUNTS)
                    for point, a in zip(points, posteriors, strict=True)
                ]
            )
            for i, a in enumerate(posteriors):
                future = a / a.sum(1, keepdims=True) @ weighted_value[j]
                backed_up[i] += step[j, i] * (chance[j] * REWARD + DISCOUNT * future)
        chance, weighted_value = chance @ step, backed_up
    return GRID[np.array(points)], chance, weighted_value.sum(0)


def log_beta(a):
    return (gammaln(a).sum(1) - gammaln(a.sum(1))).sum()


def evaluated(method, link, draws=400, **options):
    rewards = ii.priors.KnownRewards(REWARD[:, None])
    prior = ii.priors.paper().replace(rewards=rewards, value=on_grid, link=link)
    settings = {"discount": DISCOUNT, "horizon": HORIZON, "method": method, "draws": draws}
    return ii.evaluate(ii.fit(LOG, prior), "uniform", start=0, **settings, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "link", "estimator"),
    [
        ("2", ModelLink(sampled_only, carry=False, samples=4), "importance"),
        ("3", ModelLink(evaluated_only, carry=False, samples=128), "auto"),
        pytest.param("2", ModelLink(dirichlet, carry=False), "smc", marks=pytest.mark.slow),
    ],
)
def test_it_matches_enumeration(method, link, estimator):
    points, chance, value = enumerated()
    tree = evaluated(method, link, estimator=estimator)
    latent = tree.posterior["latent_value"].values.reshape(-1, 1, 2)
    assert_mean((latent == points).all(-1), chance)
    assert_mean(tree.posterior["value"].values.reshape(-1, 2), value)
    assert tree["weights"]["sd_ratio"] < 0.9


def test_a_link_says_which_method_can_use_it():
    with pytest.raises(ValueError, match="Use method 2"):
        evaluated("3", sampled_only)
    with pytest.raises(ValueError, match="Use method 3"):
        evaluated("2", evaluated_only)
