import numpy as np
import pandas as pd
import pytest

import induct as ii
from induct.diagnostics.result_context import ResultContext
from induct.priors import Dirichlet, NormalGamma, Prior

# Next to no prior mass, so that values are those of the observed frequencies.
BARE = Prior(Dirichlet(1e-7), NormalGamma(0, 1e-9, 1e8, 1e-8))
LOOP = {
    "state": ["a", "b"] * 3,
    "action": ["x"] * 6,
    "reward": [1, 2] * 3,
    "next_state": ["b", "a"] * 3,
}
TWO_ACTIONS = ii.fit(LOOP | {"action": list("xxyyxx")}, BARE)


def value(belief, policy="logged", **options):
    return float(ii.evaluate(belief, policy, draws=32, **options).posterior["start_value"].median())


@pytest.mark.parametrize("discount", [0.5, 0.9999])
def test_a_loop(discount):
    assert value(ii.fit(LOOP, BARE), discount=discount) == pytest.approx(
        (1 + 2 * discount) / (1 - discount**2), 1e-6
    )


def test_terminated_ends_the_return_even_in_a_state_that_goes_on():
    ended = ii.fit(LOOP | {"terminated": [False, True] * 3}, BARE)
    assert value(ended, discount=1) == pytest.approx(3)
    both = ii.fit(LOOP | {"terminated": [False, True] * 3, "truncated": [False, True] * 3}, BARE)
    assert value(both, discount=1) == pytest.approx(3)
    cut = ii.fit(LOOP | {"truncated": [False, True] * 3}, BARE)
    assert value(cut, discount=0.5) == pytest.approx(2 / 0.75)


@pytest.mark.parametrize("rewards", [[0.0], [0.0] * 50, [5.0] * 400])
def test_one_state_one_action_and_equal_rewards(rewards):
    belief = ii.fit(
        ii.read_log(state=[0] * len(rewards), next_state=[0] * len(rewards), reward=rewards)
    )
    draws = ii.evaluate(belief, discount=0.5).posterior["start_value"]
    assert draws.quantile(0.1) <= 2 * rewards[0] < draws.quantile(0.9)
    assert draws.std() < (5 if len(rewards) == 1 else 0.3)


def test_every_form_of_a_policy_is_the_same(tmp_path):
    table = pd.DataFrame(
        {"State": list("aab"), "Action": list("xyy"), "Probability": [0.25, 0.75, 1]}
    )
    table.to_csv(tmp_path / "policy.csv", sep=";", decimal=",")
    mapping = {"a": {"x": 0.25, "y": 0.75}, "b": "y"}
    for policy in (table, tmp_path / "policy.csv", mapping, mapping.get, [[0.25, 0.75], [0, 1]]):
        held = ii.evaluate(TWO_ACTIONS, policy, discount=0.5, draws=32)["constant_data"]["policy"]
        assert held.values.tolist() == [[0.25, 0.75], [0, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 1.5}, "discount must be from 0 to 1, not 1.5"),
        ({"discount": float("nan")}, "discount"),
        ({"horizon": 0}, "horizon"),
        ({"start": "c"}, "start: Unknown state 'c'"),
        ({"method": "1"}, "needs a horizon"),
        ({"method": "4"}, "Unknown method '4'"),
        ({"draws": 10**9}, "over the limit"),
        ({"policy": {"a": "x", "b": "z"}}, "Unknown action 'z'"),
        ({"policy": {"a": "x"}}, "no action for state 'b'"),
        ({"policy": {"a": {"x": 0.5, "y": 0.3}, "b": "x"}}, "state 'a' sum to 0.8"),
        ({"policy": {"a": {"x": 1.5, "y": -0.5}, "b": "x"}}, "probability of -0.5"),
        (
            {"policy": pd.DataFrame({"state": list("aab"), "action": list("xyx")})},
            "row 1.*second time",
        ),
        ({"policy": np.ones((3, 2))}, r"shape \(3, 2\)"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ii.evaluate(TWO_ACTIONS, **{"discount": 0.9} | options)


def test_a_comparison_is_paired():
    belief = ii.fit(ii.simulate("nchain", steps=300), "paper")
    same = ii.compare(belief, "uniform", "uniform", discount=0.9).posterior
    assert abs(same["gain"]).max() < 1e-9 < same["start_value"].std()


@pytest.mark.parametrize("horizon", [None, 3])
def test_at_discount_0_a_value_is_the_first_reward(horizon):
    assert value(ii.fit(LOOP, BARE), discount=0, horizon=horizon, start="b") == pytest.approx(2)


@pytest.mark.parametrize(
    ("states", "start"),
    [
        ([0, 1], {np.int64(0): np.float32(0.25), np.int64(1): np.float64(0.75)}),
        ([0, 1], pd.Series([0.75, 0.25], [1, 0])),
        (["0|a", "1|b"], {(np.int64(0), "a"): 0.25, (1, "b"): 0.75}),
        (["False", "True"], {False: 0.25, True: 0.75}),
    ],
)
def test_a_start_is_recorded_so_that_a_check_can_use_it(states, start):
    belief = ii.fit(LOOP | {"state": states * 3, "next_state": states[::-1] * 3}, BARE)
    result = ii.evaluate(belief, discount=0.5, start=start, draws=32)
    assert result["constant_data"]["start"].values.tolist() == [0.25, 0.75]
    assert ResultContext.of(result, belief).evaluate(belief).equals(result)


@pytest.mark.parametrize("debias", [False, True])
def test_a_policy_may_be_as_logged_except_in_some_states(debias):
    """Episodes of one step. Only state "b" changes, so the doubt about state "a" must cancel."""
    log = {
        "state": list("aaaabbbb") * 50,
        "action": list("xy") * 200,
        "reward": [0, 100, 0, 100, 0, 1, 0, 1] * 50,
    }
    belief = ii.fit(log | {"next_state": ["end"] * 400, "terminated": [True] * 400}, BARE)
    question = {"discount": 0.5, "start": {"a": 0.5, "b": 0.5}, "debias": debias}
    result = ii.compare(belief, {"b": "y"}.get, otherwise="logged", **question)
    assert result["constant_data"]["policy"].values[:2].tolist() == [[0.5, 0.5], [0, 1]]
    # The share of "y" among 200 steps has an sd of 0.035.
    assert result.posterior["value"].sel(state="a").std() == pytest.approx(3.5, rel=0.15)
    gain = result.posterior["gain"]
    assert gain.mean() == pytest.approx(0.25, abs=0.01) and gain.std() < 0.05
    with pytest.raises(ValueError, match="otherwise='logged'"):
        ii.evaluate(belief, {"b": "y"}, **question)
