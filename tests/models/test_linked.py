"""The value priors and the links that make up the model of Methods 2 and 3."""

from dataclasses import replace

import jax
import numpy as np
import numpyro
import pytest
from scipy import optimize, stats

from induct.mdp.space import Space
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate
from induct.models.linked import Given, joint_model
from induct.models.links import AlphaLinkModel, ResidualLinkModel
from induct.models.value_priors import EmpiricalValuePrior, GaussianValuePrior, StageValuePrior

DISCOUNT = 0.8
rng = np.random.default_rng(0)
STATE, ACTION, AFTER = rng.integers([[3], [2], [3]], size=(3, 30))
REWARD, NOISE, Q = rng.normal(size=(3, 3, 2))
V, TRANSITION = np.array([-1.0, 0.5, 2.0]), rng.dirichlet([2] * 3, (3, 2))
ROOT = rng.normal(size=(3, 2))
PROCESS = GaussianValuePrior(mean=1.0, sd=0.5, level_sd=2.0, amplitude=1.5, root=ROOT)
# Of Q, with a row for each pair: one level for all, the process by state, and each pair's own noise.
COVARIANCE = 2.0**2 + np.kron(1.5**2 * ROOT @ ROOT.T, np.ones((2, 2))) + 0.5**2 * np.eye(6)


@pytest.fixture(scope="module")
def given():
    with jax.enable_x64(True):
        space = Space.of(3, 2)
        seen = tabulate(space, Steps(2 * STATE + ACTION, AFTER, REWARD[STATE, ACTION]))
        scales = jax.jit(Given.of)(np.ones((1, 1, 3), bool), space, seen, DISCOUNT, REWARD[None])
    return replace(scales, reward=REWARD, later=V)


def recording_q(prior, given):
    return lambda: numpyro.deterministic("q", prior(given))


def test_the_gaussian_prior_and_its_density_have_the_stated_covariance(x64, given):
    def q_at(normals):
        sites = {"q_shared": normals[:3], "q_noise": normals[3:].reshape(3, 2)}
        return numpyro.handlers.substitute(PROCESS, sites)(given).ravel()

    # Q is linear in standard normals, so its Jacobian is a factor of its covariance.
    factor = jax.jit(jax.jacfwd(q_at))(np.zeros(9))
    np.testing.assert_allclose(factor @ factor.T, COVARIANCE)
    np.testing.assert_allclose(jax.jit(q_at)(np.zeros(9)), 1)
    expected = stats.multivariate_normal.logpdf(Q.ravel(), np.ones(6), COVARIANCE)
    assert jax.jit(PROCESS.log_density)(given, Q) == pytest.approx(expected)


def test_the_stage_prior_is_centred_on_a_backup(density, given):
    found, sites = density(recording_q(StageValuePrior(0.3), given), q_noise=NOISE)
    np.testing.assert_allclose(sites["q"], REWARD + DISCOUNT * V.mean() + 0.3 * NOISE)
    assert found == pytest.approx(stats.norm.logpdf(NOISE).sum())


def test_the_empirical_proposal_is_corrected_to_its_prior(density, given):
    draws, shared = np.random.default_rng(1).normal(size=(4, 3, 2)), np.array([1, -2, 0.5, 0.1])

    def model():
        fitted = EmpiricalValuePrior(PROCESS).without_horizon(lambda: draws)
        numpyro.deterministic("q", fitted(given))

    found, sites = density(model, q_shared=shared, q_noise=NOISE)
    q, by_pair = sites["q"].ravel(), draws.reshape(4, 6)
    widened = 2**2 * np.cov(by_pair.T) + float(given.unit) ** 2 * np.eye(6)
    expected = (
        stats.norm.logpdf([*shared, *NOISE.ravel()]).sum()
        + stats.multivariate_normal.logpdf(q, np.ones(6), COVARIANCE)
        - stats.multivariate_normal.logpdf(q, by_pair.mean(0), widened)
    )
    assert found == pytest.approx(expected)


def test_the_alpha_link_minimises_eq_12_in_the_units_of_the_values(x64, given):
    penalty = 0.05

    def eq_12(alpha, s, a):
        row = stats.dirichlet(alpha)
        error = Q[s, a] - REWARD[s, a] - DISCOUNT * row.mean() @ V
        expected_square = error**2 + DISCOUNT**2 * V @ row.cov() @ V
        return expected_square + penalty * np.var(DISCOUNT * V) * alpha @ alpha

    found = jax.jit(AlphaLinkModel(penalty).concentration)(given, Q, V)
    for s, a in np.ndindex(3, 2):
        best = optimize.minimize(eq_12, np.ones(3), (s, a), bounds=[(0.5, None)] * 3, tol=1e-12)
        np.testing.assert_allclose(found[s, a], best.x, rtol=1e-3)


def test_the_joint_model_with_the_residual_link(density, given):
    policy, reward_mean = np.array([[0.2, 0.8], [1, 0], [0.5, 0.5]]), REWARD + 0.1
    q = 1.0 + 2.0 * 0.7 + 0.5 * NOISE
    v = (policy * q).sum(1)
    expected = (
        stats.norm.logpdf([0.7, *NOISE.ravel()]).sum()
        + sum(stats.dirichlet.logpdf(row, [0.5] * 3) for row in TRANSITION.reshape(6, 3))
        + stats.norm.logpdf(reward_mean, q - DISCOUNT * TRANSITION @ v, 0.4).sum()
        + np.log(TRANSITION[STATE, ACTION, AFTER]).sum()
    )
    value, link = GaussianValuePrior(mean=1.0, sd=0.5, level_sd=2.0), ResidualLinkModel(0.4)
    found, sites = density(
        lambda: joint_model(value, link, given, policy),
        q_shared=np.array([0.7]),
        q_noise=NOISE,
        transition=TRANSITION,
        reward_mean=reward_mean,
    )
    np.testing.assert_allclose(sites["latent_value"], v)
    assert found == pytest.approx(expected)
