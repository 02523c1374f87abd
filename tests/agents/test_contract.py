"""What holds for every agent in the catalogue. A new entry is tested with no change here."""

import numpy as np
import pytest
import xarray as xr
from oracles.errand import DISCOUNT, ERRAND, OPTIMAL_ACTIONS

import induct as ii
from induct.agents.catalogue import AGENTS

# These agents take long to plan, so they plan every 100 steps, and the others every 10.
SLOW = {"bbi-paper", "iibac", "iibac-paper"}
# Algorithm 2 as printed learns this task, but slowly. It averages its gradient over a rollout of 100
# steps, of which an errand fills about 2. After 10,000 steps it waits at the door only 54% of the time.
STEPS = {"iibac-paper": 40_000}


def run(agent, seeds):
    settings = {"prior": "paper", "discount": DISCOUNT, "keep_policies": True}
    steps, replan = STEPS.get(agent, 10_000), 100 if agent in SLOW else 10
    results = ii.run(ERRAND, agent, steps=steps, seeds=seeds, replan=replan, **settings)
    return results.isel(agent=0)


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.slow if name in SLOW else ()) for name in AGENTS],
)
def agent(request):
    return request.param


@pytest.fixture(scope="module")
def results(agent):
    return run(agent, seeds=8)


def test_every_recorded_policy_is_a_distribution_on_the_allowed_actions(results):
    policy = results["policy"].sel(state=["door", "hall"])
    assert (policy >= 0).all()
    np.testing.assert_allclose(policy.sum("action"), 1, atol=1e-5)
    assert (policy.sel(state="door", action="bribe") == 0).all()


def test_the_seed_decides_the_run(agent, results):
    xr.testing.assert_equal(run(agent, seeds=[5]), results.sel(seed=[5]))
    assert not np.array_equal(*results["cumulative_reward"].sel(seed=[4, 5]))


def test_it_learns_the_optimal_actions(results):
    last_policy = results["policy"].isel(step=-1).mean("seed")
    for state, action in OPTIMAL_ACTIONS.items():
        assert last_policy.sel(state=state, action=action) >= 0.75
