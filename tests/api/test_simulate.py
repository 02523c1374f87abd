import numpy as np
import pytest
from scipy import stats
from statistics_checks import LEVEL

import induct as ii


def dense(env):
    P = np.zeros((*env.allowed.shape, len(env.states)))
    s, a, _ = np.indices(env.probability.shape)
    np.add.at(P, (s, a, env.next_state), env.probability)
    return P


@pytest.mark.parametrize("env", [ii.environments.nchain(), ii.environments.random_mdp(8, 6, 7)])
def test_simulation_follows_the_table(env):
    policy = np.random.default_rng(0).dirichlet(np.full(len(env.actions), 5), len(env.states))
    log = ii.simulate(env, policy, steps=200_000)
    counts = np.zeros(dense(env).shape)
    np.add.at(counts, (log.state, log.action, log.next_state), 1)
    expected = counts.sum((1, 2), keepdims=True) * policy[..., None] * dense(env)
    assert (log.state[1:] == log.next_state[:-1]).all()
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > LEVEL


def test_seeds_use_all_32_bits():
    high, low = (ii.simulate("nchain", steps=50, seed=seed) for seed in (2**32 - 1, 2**31 - 1))
    assert (high.action != low.action).any()


def test_at_discount_0_the_optimal_policy_takes_the_best_first_reward():
    log = ii.simulate("nchain", "optimal", steps=50, discount=0)
    assert list(log.actions) == [1]  # Going back pays at once, and advancing only later.
