import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from oracles import baseline
from scipy import stats
from statistics_checks import LEVEL, assert_mean

import induct as ii


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "steps"),
    [("psrl", 3000), ("bbi-coupled", 400), pytest.param("bbi-paper", 100, marks=pytest.mark.slow)],
)
def test_regret_is_distributed_as_the_baselines(agent, steps):
    ours = ii.run("nchain", agent, steps=steps, seeds=96, prior="paper")["regret"][0, :, -1]
    table = baseline.nchain()
    gaps = baseline.gain_and_gaps(*baseline.arrays(table))[1]
    beliefs = (
        baseline.run(table, baseline.AGENTS[agent], steps, seed)
        for seed in range(16 if "bbi" in agent else 96)
    )
    theirs = [(belief.counts.sum(-1) * gaps).sum() for belief in beliefs]
    assert stats.mannwhitneyu(ours, theirs).pvalue > LEVEL


def test_a_seed_gives_the_same_run_whatever_runs_beside_it():
    many = ii.run("nchain", "psrl", steps=3000, seeds=11, prior="paper")
    for seeds in ([9], [10, 3]):
        xr.testing.assert_equal(
            ii.run("nchain", "psrl", steps=3000, seeds=seeds, prior="paper"), many.sel(seed=seeds)
        )


class Stubborn:
    """A user's agent, and a plain object. It turns to action 1 if it sees a break in the order."""

    def init(self, key, task):
        return jnp.int32(0), jnp.bool_(False)

    def observe(self, task, state, batch):
        last, broken = state
        previous = jnp.append(last, batch.next_state[:-1])
        broken |= jnp.any((batch.count > 0) & (batch.state != previous))
        return batch.next_state[batch.count.sum() - 1], broken

    def replan(self, key, task, state):
        return state, jnp.zeros(task.space.allowed.shape).at[:, state[1].astype(int)].set(1)


def test_a_users_agent_sees_transitions_in_order_and_its_totals_are_exact():
    results = ii.run("doubleloop", Stubborn(), steps=1_000_000).sel(agent="Stubborn", seed=0)
    assert (results["policy"].sel(action=0) == 1).all()
    np.testing.assert_array_equal(results["cumulative_reward"], results["step"] // 5)
    assert results["regret"][-1] == pytest.approx(200_000, rel=1e-6)


class Wanderer(Stubborn):
    def replan(self, key, task, state):
        return state, task.space.uniform_policy()


def test_episodic_regret_is_against_the_optimal_return():
    results = ii.run("deepsea:3", Wanderer(), steps=3000, seeds=40).isel(agent=0, step=-1)
    np.testing.assert_allclose(
        results["regret"], 1000 * 0.99 - results["cumulative_reward"], atol=1e-3
    )
    assert_mean(results["cumulative_reward"].values, 1000 * (1 / 8 - 0.005))
