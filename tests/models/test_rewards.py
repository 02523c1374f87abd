"""The priors on rewards and their likelihoods. The paper's is in inference/samplers/test_conjugate."""

import numpy as np
import numpyro
import pytest
from scipy import stats

from induct.mdp.space import Space
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate
from induct.models.rewards import RewardUnits, beta_bernoulli_rewards, hierarchical_rewards

SPACE = Space.of(3, 2)
STATE, ACTION, AFTER = np.random.default_rng(0).integers([[3], [2], [3]], size=(3, 30))


def given_rewards(prior, rewards):
    """The prior's model, conditioned on the log with these rewards."""
    seen = tabulate(SPACE, Steps(2 * STATE + ACTION, AFTER, rewards))
    return lambda: numpyro.factor("seen", prior().log_likelihood(seen).sum())


def test_crossed_effects(density):
    rng = np.random.default_rng(1)
    location, scale, noise = 5.0, 3.0, 0.4
    centre, variances = 0.3, np.array([0.5, 0.1, 2.0])
    u, v, w = (rng.normal(size=shape) for shape in (3, (3, 2), (3, 2, 3)))
    rewards = rng.normal(location, scale, 30)
    mean = location + scale * (u[AFTER] + v[STATE, ACTION] + w[STATE, ACTION, AFTER])
    expected = (
        stats.norm.logpdf(centre)
        + stats.invgamma.logpdf(variances, 3 / 2, scale=3 / 8).sum()
        + stats.norm.logpdf(u, centre, variances[0] ** 0.5).sum()
        + stats.norm.logpdf(v, 0, variances[1] ** 0.5).sum()
        + stats.norm.logpdf(w, 0, variances[2] ** 0.5).sum()
        + stats.norm.logpdf(rewards, mean, scale * noise**0.5).sum()
    )
    units = RewardUnits(location, scale, noise)
    found, _ = density(
        given_rewards(lambda: hierarchical_rewards(SPACE, units), rewards),
        reward_centre=centre,
        effect_variances=variances,
        next_effect=u,
        pair_effect=v,
        outcome_effect=w,
    )
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(3, 2), (3, 2, 3)], ids=["pair", "outcome"])
def test_beta_bernoulli(density, shape):
    rng = np.random.default_rng(2)
    chance, rewards = rng.random(shape), rng.integers(2, size=30).astype(float)
    at_steps = chance[(STATE, ACTION, AFTER)[: len(shape)]]
    expected = stats.beta.logpdf(chance, 2, 5).sum()
    expected += stats.bernoulli.logpmf(rewards, at_steps).sum()
    alpha, beta = np.full(shape, 2.0), np.full(shape, 5.0)
    model = given_rewards(lambda: beta_bernoulli_rewards(alpha, beta), rewards)
    assert density(model, reward_mean=chance)[0] == pytest.approx(expected)
