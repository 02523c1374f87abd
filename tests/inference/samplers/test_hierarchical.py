import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import handlers
from numpyro.distributions import DirichletMultinomial
from scipy import special
from statistics_checks import assert_mean, assert_same_moments

from induct.inference.posterior import MDPPosterior
from induct.inference.samplers.hierarchical_rewards import HierarchicalRewardSampler
from induct.inference.samplers.hierarchical_transitions import HierarchicalTransitionSampler
from induct.inference.samplers.product import ProductPrior
from induct.mdp.rows import Rows
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats, Transitions
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate
from induct.models.rewards import RewardUnits

KEY = jax.random.key(0)
SPACE = Space.of(3, 2)
STATE, ACTION, AFTER = np.array(
    [[0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 0, 0], [1, 1, 2, 1, 0, 0]], np.int32
)
REWARD = np.array([0.3, 1.1, -0.9, 0.2, 1.5, 0.4])


@pytest.mark.slow
@pytest.mark.parametrize("online", [False, True])
def test_gibbs_and_sparse_draws_agree_with_importance_sampling_of_the_numpyro_model(x64, online):
    """The model's own prior draws, weighted by its likelihood, share no code with the sampler."""
    units = RewardUnits(*jnp.array([0.5, 1.2, 0.6]))
    prior = ProductPrior(
        HierarchicalTransitionSampler(1 if online else 4, online),
        HierarchicalRewardSampler(units),
    )
    stats = tabulate(SPACE, Steps(2 * STATE + ACTION, AFTER, REWARD))
    if online:
        stats = SufficientStats.empty(SPACE, 2).add(
            SPACE, Transitions(STATE, ACTION, REWARD, AFTER, np.ones(6, np.int32))
        )

    counts = np.zeros((3, 2, 3))
    np.add.at(counts, (STATE, ACTION, AFTER), 1)

    def weighted(key):
        with handlers.trace() as sites, handlers.seed(rng_seed=key):
            _, rewards = prior.transitions.model(SPACE), prior.rewards.model(SPACE)
        # The rows are integrated out, which leaves far more even weights.
        alpha = sites["transition"]["fn"].base_dist.concentration
        evidence = DirichletMultinomial(alpha, counts.sum(-1).astype(int)).log_prob(counts).sum()
        rows = jax.random.dirichlet(jax.random.fold_in(key, 1), alpha + counts)
        return rows, evidence, rewards.mean, rewards.log_likelihood(stats).sum()

    P, P_weight, R, R_weight = jax.jit(jax.vmap(weighted))(jax.random.split(KEY, 250_000))
    rng = np.random.default_rng(0)
    P, R = (
        np.asarray(x)[rng.choice(len(w), 2000, p=special.softmax(w))]
        for x, w in ((P, P_weight), (R, R_weight))
    )

    def step(posterior, key):
        posterior = posterior.swept(key, 2)
        mdp = posterior.draw(jax.random.fold_in(key, 99), 1, Rows.all(SPACE, stats))
        values = jnp.array([[1.0], [-2.0], [4.0]])
        return posterior, (mdp.kernel.dense()[0], mdp.kernel.expect(values)[:, 0], mdp.reward[:, 0])

    run = jax.jit(
        lambda: jax.lax.scan(
            step, MDPPosterior.start(KEY, prior, SPACE, stats), jax.random.split(KEY, 20_000)
        )[1]
    )
    transition, expected, reward = (np.asarray(x)[200:] for x in run())
    np.testing.assert_allclose(transition.sum(-1), 1)
    np.testing.assert_allclose(transition @ [1, -2, 4], expected, atol=1e-9)
    # The weights are worth about 700 draws, so only a part of the resample is near independent.
    assert_same_moments(transition, P[:320].reshape(-1, 6, 3))
    # Differences between actions show what their rows share.
    assert_same_moments(np.diff(expected.reshape(-1, 3, 2)), np.diff(P[:320] @ [1, -2, 4]))
    true_reward = (P * R).sum(-1).reshape(-1, 6)
    assert_mean(reward[:2000] - true_reward, 0)
    # Unseen successors are lumped, which may overstate the variance, by less than w's share of it.
    ratio = reward.std(0) / true_reward.std(0)
    assert np.all((ratio > 0.88) & (ratio < 1.25)), ratio
