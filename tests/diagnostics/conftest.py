"""One small problem for most tests, so that they share compiled programs."""

import numpy as np
import pytest
import xarray as xr
from awkward_labels import ACTIONS, STATES
from quick_compile import quick_compile  # noqa: F401

import induct as ii
from induct.data.netcdf import result_attributes


@pytest.fixture(scope="session")
def evaluate_uniform():
    def evaluate(belief, start=0, **changes):
        question = {"discount": 0.95, "horizon": 30, "draws": 400, "progress": False}
        return ii.evaluate(belief, "uniform", start=start, **question | changes)

    return evaluate


@pytest.fixture(scope="session")
def belief():
    return ii.fit(ii.simulate("nchain", steps=3000), "paper")


@pytest.fixture(scope="session")
def exact(evaluate_uniform, belief):
    return evaluate_uniform(belief)


@pytest.fixture(scope="session")
def printed(evaluate_uniform, belief):
    return evaluate_uniform(belief, method="1-paper")


@pytest.fixture(scope="session")
def awkward(belief):
    """With labels that look like markup, a terminal state, and an action that is not allowed."""
    frame = belief.log.to_frame().drop(columns=["episode", "truncated", "terminated"])
    frame = frame.query("state != 4 and (state != 3 or action != 1)").copy()
    for column, labels in (("state", STATES), ("next_state", STATES), ("action", ACTIONS)):
        frame[column] = [labels[code] for code in frame[column]]
    allowed = dict.fromkeys(STATES[:3], ACTIONS) | {STATES[3]: ACTIONS[:1]}
    structure = ii.priors.Structure(terminal=STATES[4], allowed=allowed)
    return ii.fit(frame, ii.priors.paper().replace(structure=structure))


@pytest.fixture(scope="session")
def results():
    reward = np.random.default_rng(0).normal(1, 1, (2, 6, 20)).cumsum(-1)
    coords = {"agent": ACTIONS, "seed": range(6), "step": np.arange(1, 21)}
    variables = {name: (tuple(coords), reward) for name in ("cumulative_reward", "regret")}
    return xr.Dataset(
        variables, coords, result_attributes("run", {"environment": STATES[1], "steps": 20})
    )
