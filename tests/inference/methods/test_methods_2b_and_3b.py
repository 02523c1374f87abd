from dataclasses import replace

import blackjax
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.distributions.transforms import StickBreakingTransform
from numpyro.infer.util import potential_energy
from oracles.small_value_model import (
    DISCOUNT,
    LEVEL_SD,
    MEAN,
    PENALTY,
    REWARDS,
    SD,
    calibration_ranks,
    small_case,
    small_prior,
)
from quick_compile import quick_compile  # noqa: F401
from scipy import special, stats
from statistics_checks import assert_same_moments, is_uniform

import induct as ii
from induct.models.linked import Given, joint_model
from induct.models.links import AlphaLinkModel
from induct.models.value_priors import GaussianValuePrior
from induct.priors.links import ResidualLink
from induct.priors.values import EmpiricalValues, GaussianValues, GPValues

VISITS = 8
LOG = small_case(np.random.default_rng(3), VISITS)[0]
COUNTS = np.zeros((6, 3))
np.add.at(COUNTS, (2 * LOG.state + LOG.action, LOG.next_state), 1)


def evaluated(prior, method, log=LOG, draws=500, **options):
    belief = ii.fit(log, prior)
    return ii.evaluate(
        belief, "uniform", discount=DISCOUNT, start=0, method=method, draws=draws, **options
    )


def pooled(prior, method, names, seeds=4, **options):
    trees = [evaluated(prior, method, seed=seed, **options) for seed in range(seeds)]
    columns = [np.concatenate([t.posterior[name].values for t in trees]) for name in names]
    return np.concatenate(columns, -1).reshape(-1, 3 * len(names)), trees[0]


@pytest.fixture(scope="module")
def nuts():
    """The latent V and the value. Nothing is integrated out but the rewards' precision."""
    rewards = LOG.reward.values.reshape(3, 2, VISITS)
    mean, weight, shape = rewards.mean(-1), REWARDS.kappa + VISITS, REWARDS.alpha + VISITS / 2
    rate = REWARDS.beta + VISITS / 2 * (rewards.var(-1) + REWARDS.kappa / weight * mean**2)
    posterior = 2 * shape, VISITS / weight * mean, np.sqrt(rate / shape / weight)
    encoded = ii.fit(LOG, "paper").unpadded

    def model():
        reward = numpyro.sample("reward", dist.StudentT(*posterior))
        given = Given.of(
            encoded.prior.support(encoded.space),
            encoded.space,
            encoded.stats,
            DISCOUNT,
            reward[None],
        )
        value = GaussianValuePrior(MEAN, SD, LEVEL_SD)
        joint_model(
            value, AlphaLinkModel(PENALTY), replace(given, reward=reward), np.full((3, 2), 0.5)
        )

    def chain(key):
        start = {"reward": mean, "q_shared": np.zeros(1), "q_noise": np.eye(3, 2)}
        start["transition"] = np.zeros((3, 2, 2))
        nuts = blackjax.nuts(
            lambda at: -potential_energy(model, (), {}, at), 0.15, np.ones(25), max_num_doublings=4
        )
        state, keys = nuts.init(start), jax.random.split(key, 80)
        _, states = jax.lax.scan(lambda state, key: (nuts.step(key, state)[0],) * 2, state, keys)
        return jax.tree.map(lambda x: x[20:], states.position)

    with jax.enable_x64(True):
        drawn = jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), 40))
        drawn = {name: np.concatenate(np.asarray(x)) for name, x in drawn.items()}
        transition = np.asarray(StickBreakingTransform()(drawn["transition"]))
    latent = MEAN + LEVEL_SD * drawn["q_shared"] + SD * drawn["q_noise"].mean(2)
    system = np.eye(3) - DISCOUNT * transition.mean(2)
    value = np.linalg.solve(system, drawn["reward"].mean(2, keepdims=True))[..., 0]
    return np.hstack([latent, value])


@pytest.mark.slow
def test_smc_agrees_with_nuts_and_with_importance_sampling_on_the_evidence(nuts):
    ours, tree = pooled(small_prior(), "2b", ["latent_value", "value"], 2, estimator="smc")
    assert_same_moments(ours, nuts)
    weights = tree["weights"]
    assert (weights["temperature"].max("rise") == 1).all()
    assert weights["ess"] > 250
    weighed = evaluated(small_prior(), "2b", estimator="importance")["weights"]
    error = np.hypot(*(w["chain_log_evidence"].std(ddof=1) / 2 for w in (weights, weighed)))
    assert abs(weights["log_evidence"] - weighed["log_evidence"]) < 6 * error
    # The test has power: the prior, which a sampler that ignored the data would give, fails it.
    prior = np.random.default_rng(0).normal(MEAN, np.hypot(LEVEL_SD, SD / 2**0.5), (2000, 3))
    with pytest.raises(AssertionError):
        assert_same_moments(prior, nuts[:, :3])


@pytest.mark.slow
def test_3b_averaged_row_by_row_agrees_with_nuts(nuts):
    names = ["latent_value", "value"]
    ours, tree = pooled(small_prior(samples=64), "3b", names, estimator="importance")
    assert_same_moments(ours, nuts)
    assert 10 < tree["weights"]["mdp_ess"] < 64


@pytest.mark.filterwarnings("ignore:The weights")
@pytest.mark.parametrize(
    ("method", "link"), [("2b", {}), pytest.param("3b", {"samples": 64}, marks=pytest.mark.slow)]
)
def test_calibration(method, link):
    ranks = calibration_ranks(method, small_prior(**link), 40, 3, draws=125, estimator="importance")
    assert all(is_uniform(column) for column in ranks.T)


@pytest.mark.slow
def test_thin_weights_lead_to_smc_and_to_a_warning_if_it_is_declined():
    log = pd.concat([LOG] * 100)
    tree = evaluated(small_prior(), "3b", log)
    assert tree["weights"].sizes["rise"] > 1
    assert len(np.unique(tree.posterior["latent_value"][..., 0])) > 450
    with pytest.warns(UserWarning, match="effective size"):
        evaluated(small_prior(), "3b", log, estimator="importance")


@pytest.mark.slow
def test_gptd_matches_its_closed_form_through_the_empirical_proposal():
    noise, length, amplitude = 2.0, 1.5, 1.2
    process = GPValues(MEAN, 0.8, 0.0, length=length, amplitude=amplitude)
    link = ResidualLink(0.0, noise, empirical=True)
    states = np.repeat(np.arange(3), 2)
    kernel = amplitude**2 * np.exp(-((states - states[:, None]) ** 2) / (2 * length**2))
    kernel += 0.8**2 * np.eye(6)
    average = np.kron(np.eye(3), [0.5, 0.5])
    residual = np.eye(6) - DISCOUNT * COUNTS / VISITS @ average
    seen = LOG.reward.values.reshape(6, -1).mean(1)
    predicted = (
        residual @ np.full(6, MEAN),
        residual @ kernel @ residual.T + noise**2 / VISITS * np.eye(6),
    )
    gain = kernel @ residual.T @ np.linalg.inv(predicted[1])
    mean, covariance = MEAN + gain @ (seen - predicted[0]), kernel - gain @ residual @ kernel
    exact = np.random.default_rng(0).multivariate_normal(mean, covariance, 40_000) @ average.T
    evidence = stats.multivariate_normal(*predicted).logpdf(seen)
    evidence += special.xlogy(COUNTS, COUNTS / VISITS).sum()
    prior = ii.priors.paper().replace(value=EmpiricalValues(process), link=link)
    ours, tree = pooled(prior, "3b", ["latent_value", "value"], 10, estimator="importance")
    assert_same_moments(ours[:, :3], exact)
    np.testing.assert_allclose(ours[:, 3:], ours[:, :3], atol=1e-8)
    chains = tree["weights"]["chain_log_evidence"].values
    assert abs(chains.mean() - evidence) < 8 * chains.std(ddof=1) / 2


def test_data_that_the_link_forbids_are_an_error():
    def only_state_0(given, q, v):
        numpyro.deterministic("transition", np.zeros((3, 2, 3)) + np.eye(3)[0])

    with pytest.raises(ii.InferenceError, match=r"impossible.*looser link"):
        evaluated(ii.priors.paper().replace(value=GaussianValues(), link=only_state_0), "2b")
