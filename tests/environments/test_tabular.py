import baseline
import numpy as np
import pytest
from scipy import stats
from statistics_checks import LEVEL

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


def test_a_map_may_start_anywhere(tmp_path):
    (path := tmp_path / "hall.txt").write_text("G.S\n")
    assert ii.environment(path).start.tolist() == [0, 0, 1]
    assert gain_and_gaps(ii.environments.grid("G.S", slip=0))[0] == pytest.approx((50 - 1) / 2)


@pytest.mark.parametrize(
    ("layout", "message"), [("S.X", "column 3"), ("..G", "one start"), ("S.\n.", "length")]
)
def test_bad_maps(layout, message):
    with pytest.raises(ValueError, match=message):
        ii.environments.grid(layout)


OUTCOMES = "state,action,probability,next_state,reward,terminated\n"
OUTCOMES += "z,go,0.25,won,4,yes\nz,go,0.75,a,0,no\na,back,1,z,-1,no\n"


def test_an_outcome_file(tmp_path):
    (path := tmp_path / "task.csv").write_text(OUTCOMES)
    env = ii.environment(path)
    assert env.start @ optimal_returns(env)[0] == pytest.approx(1)
    assert env.allowed.tolist() == [[True, False], [False, False], [False, True]]
    for old, new, message in [
        ("0.25", "0.2", "line 2.*sum to 0.95"),
        ("yes", "no", "'won' can be reached"),
    ]:
        path.write_text(OUTCOMES.replace(old, new))
        with pytest.raises(ValueError, match=message):
            ii.environment(path)


def test_states_with_different_gains_have_no_regret():
    traps = {
        "state": [0, 0, 1, 2],
        "action": [0, 1, 0, 0],
        "next_state": [1, 2, 1, 2],
        "reward": [0, 0, 1, 2],
    }
    assert gain_and_gaps(ii.environment(traps | {"probability": [1] * 4})) is None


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
