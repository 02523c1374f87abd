"""What holds for every planner in the registry. A new entry is tested with no change here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles.errand import DISCOUNT, ERRAND, OPTIMAL_ACTIONS

import induct as ii
from induct.agents.offline import PLANNERS

ENTRIES = [(name, method) for name, by_method in PLANNERS.items() for method in by_method]


@pytest.fixture(scope="module")
def belief():
    """Ending costs 10 more here, which leaves the optimal actions as they are. The bribe at the
    door is never tried, so the prior's reward of 0 makes it look best of all.
    """
    log = ii.simulate(ERRAND, steps=3000)
    return ii.fit(replace(log, reward=log.reward - 10 * log.terminated), "paper")


def plan(belief, name, method, **options):
    settings = {"discount": DISCOUNT, "folds": 2, "draws": 64}
    return ii.plan(belief, planner=name, method=method, **settings, **options)


def slow_if_costly(name, method):
    costly = PLANNERS[name][method].uses_value_model
    return pytest.param(name, method, marks=pytest.mark.slow if costly else ())


@pytest.mark.parametrize(("name", "method"), [slow_if_costly(*entry) for entry in ENTRIES])
def test_it_finds_the_best_tried_actions_and_the_seed_decides_the_plan(belief, name, method):
    best = plan(belief, name, method)
    policy = best.policy.set_index(["state", "action"])["probability"]
    np.testing.assert_allclose(policy.groupby("state").sum(), 1, atol=1e-6)
    assert ("door", "bribe") not in policy.index
    assert all(policy[pair] > 0.9 for pair in OPTIMAL_ACTIONS.items())
    assert f"method {method}" in repr(best)
    again = plan(belief, name, method)
    pd.testing.assert_frame_equal(again.actions, best.actions)
    xr.testing.assert_equal(again.posterior, best.posterior)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("objective", "horizon"), [(ii.Mean(), 3), (ii.CVaR(0.5), None)], ids=["horizon", "risk"]
)
@pytest.mark.parametrize(("name", "method"), ENTRIES)
def test_it_plans_for_what_it_supports_and_refuses_the_rest(
    belief, name, method, objective, horizon
):
    try:
        PLANNERS[name][method].require_supported(objective, horizon)
    except ValueError as refusal:
        with pytest.raises(ValueError) as raised:
            plan(belief, name, method, objective=objective, horizon=horizon)
        assert str(raised.value) == str(refusal)
    else:
        policy = plan(belief, name, method, objective=objective, horizon=horizon).policy
        totals = policy.groupby(["time", "state"] if horizon else "state")["probability"].sum()
        np.testing.assert_allclose(totals, np.ones(2 * (horizon or 1)), atol=1e-6)
