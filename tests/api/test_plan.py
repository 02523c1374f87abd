import numpy as np
import pytest

import induct as ii
from induct.diagnostics.estimate import Estimate
from induct.environments.optimum import true_value

CHAIN = ii.fit(ii.simulate("nchain", steps=20_000), "paper")


def test_the_optimal_policy_is_found_valued_and_read_back(tmp_path):
    best = ii.plan(CHAIN, discount=0.9)
    assert best.policy["action"].tolist() == [0] * 5
    assert best.policy["probability_best"].min() > 0.99
    assert best.actions["visits"].sum() == 20_000
    value = Estimate.of_draws(best.posterior.posterior["start_value"])
    truth = true_value(ii.environment("nchain"), np.eye(2)[[0] * 5], 0.9)[0]
    assert abs(value.mean - truth) < 3 * value.sd
    assert (best.posterior.posterior["gain"] > 0).all()
    best.save(tmp_path)
    again = ii.evaluate(CHAIN, tmp_path / "policy.csv", discount=0.9)
    assert again["constant_data"]["policy"].equals(
        ii.load(tmp_path / "posterior.nc")["constant_data"]["policy"]
    )


def test_with_a_horizon_the_policy_depends_on_time():
    policy = ii.plan(CHAIN, discount=1, horizon=8).policy.set_index(["time", "state"])["action"]
    assert (policy[0, 0], policy[7, 0], policy[7, 4]) == (0, 1, 0)


def test_one_row_is_enough_to_plan():
    best = ii.plan(
        ii.fit(ii.read_log(state=["a"], action=["x"], reward=[0], next_state=["a"]), "paper"),
        discount=0.9,
    )
    assert best.policy[["state", "action", "visits"]].values.tolist() == [["a", "x", 1]]


@pytest.mark.parametrize("objective", ["cvar", "cvar:2", "median", "mean:0.1", "safe:0.7", 0.1])
def test_bad_objectives(objective):
    with pytest.raises(ValueError, match="objective"):
        ii.plan(CHAIN, discount=0.9, objective=objective)


@pytest.mark.parametrize(
    ("planner", "method"), [("bbi", "2"), ("bbi", "3"), ("iibac", "2b"), ("iibac", "3b")]
)
def test_a_dense_method_has_the_limit_that_it_has_in_evaluate(planner, method):
    states = np.arange(1025)
    log = ii.read_log(state=states, action=0 * states, reward=states, next_state=states[::-1])
    with pytest.raises(ValueError, match=f"Method {method} is dense.*limit of 1,048,576"):
        ii.plan(ii.fit(log), discount=0.5, start=0, planner=planner, method=method)


def test_a_plan_with_no_choice_gains_exactly_nothing():
    log = {
        "state": [0] * 3,
        "next_state": [0, 0, 1],
        "reward": [1, 0, 2],
        "terminated": [False, False, True],
    }
    best = ii.plan(ii.fit(log), discount=0.9, draws=64)
    assert best.changes.empty and not best.posterior["posterior"]["gain"].any()
