import jax
import numpy as np
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from scipy import stats
from statistics_checks import assert_follows, assert_same_moments

from induct.inference.samplers.conjugate_rewards import NormalGammaSampler
from induct.inference.samplers.dirichlet import DirichletSampler
from induct.inference.samplers.product import ProductPrior
from induct.mdp.rows import Rows
from induct.mdp.space import Space
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate

SPACE = Space.of(3, 2)
PRIOR = ProductPrior(DirichletSampler(0.5), NormalGammaSampler(1.0, 2.0, 4.0, 3.0))
rng = np.random.default_rng(0)
S, A, T = rng.integers(2, size=40), rng.integers(2, size=40), rng.integers(3, size=40)
R = rng.normal(3 * A, 2)
STATS = tabulate(SPACE, Steps(2 * S + A, T, R))
KEY = jax.random.key(0)


@pytest.mark.slow
def test_guide_and_fast_draws_agree_with_nuts_on_the_model():
    mcmc = MCMC(
        NUTS(PRIOR.model, target_accept_prob=0.9),
        num_warmup=400,
        num_samples=4000,
        progress_bar=False,
    )
    mcmc.run(KEY, SPACE, STATS)
    nuts = mcmc.get_samples()
    guide = jax.jit(
        lambda: Predictive(PRIOR.guide, num_samples=4000, parallel=True)(KEY, SPACE, STATS)
    )()
    assert guide.keys() == nuts.keys()
    for site in nuts:
        assert_same_moments(guide[site], nuts[site])
    mdp = jax.jit(
        lambda: PRIOR.draw(KEY, (None, None), SPACE, STATS, Rows.all(SPACE, STATS), 4000)
    )()
    assert_same_moments(mdp.kernel.dense().reshape(-1, 3, 2, 3), nuts["transition"])
    assert_same_moments(mdp.reward.T.reshape(-1, 3, 2), nuts["reward_mean"])


def test_the_density_is_that_of_the_raw_log():
    P, mean, precision = (
        rng.dirichlet(np.ones(3), (3, 2)),
        rng.normal(size=(3, 2)),
        rng.gamma(2, size=(3, 2)),
    )
    expected = (
        sum(stats.dirichlet.logpdf(row, [0.5] * 3) for row in P.reshape(-1, 3))
        + stats.gamma.logpdf(precision, 4, scale=1 / 3).sum()
        + stats.norm.logpdf(mean, 1, (2 * precision) ** -0.5).sum()
        + np.log(P[S, A, T]).sum()
        + stats.norm.logpdf(R, mean[S, A], precision[S, A] ** -0.5).sum()
    )
    sites = {"transition": P, "reward_mean": mean, "reward_precision": precision}
    found = jax.jit(lambda sites: log_density(PRIOR.model, (SPACE, STATS), {}, sites)[0])(sites)
    assert found == pytest.approx(expected, rel=1e-5)


@jax.jit
def transitions(concentration):
    rows = Rows.all(SPACE, STATS)
    return DirichletSampler(concentration).draw(KEY, None, SPACE, STATS, rows, 20_000).dense()


@pytest.mark.parametrize("concentration", [0.5, 0.3, 4.0])
def test_marginals_are_beta(concentration):
    alpha = np.asarray(STATS.dense_counts(SPACE)).reshape(6, 3) + concentration
    for row in (0, 5):
        distribution = stats.beta(alpha[row, 1], alpha[row].sum() - alpha[row, 1])
        assert_follows(transitions(concentration)[:, row, 1], distribution)


def test_a_tiny_concentration_does_not_underflow():
    untried = np.asarray(transitions(1e-4))[:, 5]
    np.testing.assert_allclose(untried.sum(-1), 1, rtol=1e-5)
    np.testing.assert_allclose(untried.mean(0), 1 / 3, atol=4.5 * (2 / 9 / 20_000) ** 0.5)
