import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats
from statistics_checks import assert_mean

import induct as ii
from induct.inference.samplers.product import ProductPrior

LOG = ii.simulate("nchain", steps=80, seed=2)
AHEAD, BACK = np.eye(5)[[1, 2, 3, 4, 4]], np.eye(5)[[0] * 5]
INTENDED, SLIPPED = np.stack([AHEAD, BACK], 1), np.stack([BACK, AHEAD], 1)
REWARD = 2 * BACK[:, None].repeat(2, 1)
REWARD[4, :, 4] = 10


def one_slip():
    slip = 1 / (1 + jnp.exp(-numpyro.sample("logit", dist.Normal(0.5, 0.7))))
    numpyro.deterministic("transition", (1 - slip) * INTENDED + slip * SLIPPED)
    numpyro.deterministic("reward_mean", jnp.asarray(REWARD))


@pytest.mark.slow
def test_a_non_conjugate_model_matches_quadrature():
    logit = np.linspace(-5, 4, 2001)
    slip = 1 / (1 + np.exp(-logit))
    slips = SLIPPED[LOG.state, LOG.action, LOG.next_state].sum()
    weight = stats.norm.pdf(logit, 0.5, 0.7) * stats.binom.pmf(slips, len(LOG), slip)
    P = (1 - slip)[:, None, None] * AHEAD + slip[:, None, None] * BACK
    value = np.linalg.solve(np.eye(5) - 0.9 * P, (P * REWARD[:, 0]).sum(-1, keepdims=True))[:, 0, 0]
    mean = np.average(value, weights=weight)
    tree = ii.evaluate(ii.fit(LOG, one_slip), [0] * 5, discount=0.9, draws=4000)
    draws = tree.posterior["start_value"].values.ravel()
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, np.average((value - mean) ** 2, weights=weight))


@pytest.mark.slow
def test_it_drives_bbi_online():
    """The prior leans to a slip above one half, which would make action 1 the way forward."""
    results = ii.run("nchain", "bbi-coupled", prior=one_slip, steps=300, seeds=4)
    assert (results["policy"].sel(action=0) == 1).all()


def papers_prior(n_states, n_actions):
    with numpyro.plate("state", n_states, dim=-2), numpyro.plate("action", n_actions, dim=-1):
        numpyro.sample("transition", dist.Dirichlet(jnp.full(n_states, 0.5)))
        precision = numpyro.sample("reward_precision", dist.Gamma(1.0, 1.0))
        numpyro.sample("reward_mean", dist.Normal(0.0, precision**-0.5))


def test_a_conjugate_model_takes_the_exact_path():
    built = ii.fit(LOG, papers_prior).unpadded.prior
    assert isinstance(built, ProductPrior)
    assert built.transitions.concentration == 0.5
    rewards = built.rewards
    assert (rewards.mu, rewards.kappa, rewards.alpha, rewards.beta) == pytest.approx((0, 1, 1, 1))


def test_a_dirichlet_that_rewards_depend_on_is_not_conjugate():
    def tied(n_states, n_actions):
        transition = numpyro.sample(
            "transition", dist.Dirichlet(jnp.ones((n_states, n_actions, n_states))).to_event()
        )
        numpyro.deterministic("reward_mean", transition[..., 0])
        numpyro.deterministic("reward_sd", 1.0)

    assert ii.fit(LOG, tied).unpadded.prior.transitions is None


def test_divergence_is_an_error():
    def cliff():
        logit = numpyro.sample("logit", dist.Normal(0, 1))
        numpyro.factor("cliff", jnp.where(logit < -0.5, -1e6, 0))
        slip = 1 / (1 + jnp.exp(-logit))
        numpyro.deterministic("transition", (1 - slip) * INTENDED + slip * SLIPPED)

    with pytest.raises(ii.InferenceError, match="diverged"):
        ii.evaluate(ii.fit(LOG, ii.priors.Prior(cliff, ii.priors.KnownRewards(1))), discount=0.9)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda size: None, "argument of the prior's model 'size'"),
        (
            lambda: numpyro.sample("transitions", dist.Normal()),
            "no site 'transition'. It has 'transitions'",
        ),
        (
            lambda: numpyro.sample("transition", dist.Dirichlet(jnp.ones(5))),
            r"shape \(5,\), not \(5, 2, 5\)",
        ),
        (lambda: numpyro.deterministic("transition", jnp.ones((5, 2, 5))), "no distribution"),
        (
            lambda: numpyro.deterministic("transition", jnp.asarray(INTENDED)),
            r"row \d+.*outside the support",
        ),
        (
            lambda: numpyro.sample("reward_mean", dist.Normal(jnp.zeros((5, 2)))),
            "needs a site 'reward_sd'",
        ),
    ],
)
def test_mistakes_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        ii.fit(LOG, model)
