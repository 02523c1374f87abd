import numpy as np
import pytest
from oracles import baseline

import induct as ii
from induct.environments.optimum import gain_and_gaps, optimal_returns, optimum


def dense(env):
    P = np.zeros((*env.allowed.shape, len(env.states)))
    s, a, _ = np.indices(env.probability.shape)
    np.add.at(P, (s, a, env.next_state), env.probability)
    return P


@pytest.mark.parametrize("name", baseline.ENVIRONMENTS)
def test_the_papers_tasks_are_the_baselines(name):
    env = ii.environment(name)
    P, R = baseline.arrays(baseline.ENVIRONMENTS[name]())
    np.testing.assert_allclose(dense(env), P, atol=1e-12)
    np.testing.assert_allclose(env.expected_reward, R, atol=1e-12)
    np.testing.assert_allclose(optimum(env, 0.99)[1], baseline.solve(P, R, 0.99)[0], rtol=1e-7)
    for ours, theirs in zip(gain_and_gaps(env), baseline.gain_and_gaps(P, R), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_sized_tasks():
    river = ii.environment("riverswim:20")
    assert (len(river.states), gain_and_gaps(river)[1].argmin(1).tolist()) == (20, [1] * 20)
    sea = ii.environment("deepsea", size=7)
    assert optimal_returns(sea)[0, 0] == pytest.approx(0.99)
    assert gain_and_gaps(sea) is None
