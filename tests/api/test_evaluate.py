import arviz_stats as azs
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import induct as ii
from induct.priors import Dirichlet, KnownRewards, NormalGamma, Prior, Shared, Structure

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


def test_never_left_states_need_a_word():
    log = LOOP | {"next_state": ["b", "c"] * 3}
    with pytest.raises(ValueError, match=r"enters 'c'.*--terminal never-left.*--terminal none"):
        ii.fit(log, BARE)
    for terminal in ("never-left", "c", ["c"]):
        assert value(ii.fit(log, BARE, terminal=terminal), discount=1) == pytest.approx(3)
    assert not ii.fit(log, BARE, terminal="none").ends.terminal.any()
    with pytest.raises(ValueError, match="row 1: the state 'b' is declared terminal"):
        ii.fit(log, BARE, terminal="b")


def test_a_policy_that_never_ends_at_discount_one():
    with pytest.raises(ValueError, match="never ends"):
        value(TWO_ACTIONS, discount=1)
    exits = ii.fit(LOOP | {"action": list("xxxxxy"), "terminated": [False] * 5 + [True]}, BARE)
    assert value(exits, {"a": "x", "b": "y"}, discount=1) == pytest.approx(3)
    with pytest.raises(ValueError, match="From 'a', 'b' the policy never ends"):
        value(exits, {"a": "x", "b": "x"}, discount=1)


def test_untried_actions_are_reported_and_widen_the_interval():
    log = ii.simulate("nchain", [0] * 5, steps=300)
    belief = ii.fit(log, Prior(structure=Structure(actions=2)))
    known, blind = (ii.evaluate(belief, [action] * 5, discount=0.9) for action in (0, 1))
    assert (known.attrs["untried_share"], blind.attrs["untried_share"]) == (0, 1)
    assert blind.posterior["start_value"].std() > 3 * known.posterior["start_value"].std()


@pytest.mark.parametrize("rewards", [[0.0], [0.0] * 50, [5.0] * 400])
def test_one_state_one_action_and_equal_rewards(rewards):
    belief = ii.fit(
        ii.read_log(state=[0] * len(rewards), next_state=[0] * len(rewards), reward=rewards)
    )
    draws = ii.evaluate(belief, discount=0.5).posterior["start_value"]
    assert draws.quantile(0.1) < 2 * rewards[0] < draws.quantile(0.9)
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
        ({"discount": 1.5}, "discount must be above 0 and at most 1, not 1.5"),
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


def test_a_posterior_is_saved_with_its_labels_and_settings(tmp_path):
    tree = ii.evaluate(TWO_ACTIONS, discount=0.5, draws=32, seed=7)
    ii.save(tree, tmp_path / "p.nc")
    opened = ii.load(tmp_path / "p.nc")
    xr.testing.assert_equal(opened, tree)
    assert (opened.attrs["format_version"], opened.attrs["seed"]) == (1, 7)
    assert "q[b, y]" in azs.summary(opened, kind="stats").index


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "p.nc").write_text("precious")
    with pytest.raises(TypeError):
        ii.save(xr.Dataset(attrs={"unsavable": {}}), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("p.nc", "precious")]


def test_a_belief_updates_saves_and_opens(tmp_path):
    frame = ii.simulate("nchain", steps=300).to_frame()
    pay = pd.DataFrame({"state": [None, 4], "reward": [0, 1]})
    prior = Prior(
        Shared(lambda s, a: (0, min(s + 1, 4))), KnownRewards(pay), Structure(states=range(5))
    )
    cut = int(np.flatnonzero(frame["state"] == 1)[3])
    ii.fit(frame[:cut], prior).save(tmp_path / "belief.nc")
    resumed = ii.load(tmp_path / "belief.nc").update(frame[cut:])
    whole, parts = (ii.evaluate(belief, discount=0.9) for belief in (ii.fit(frame, prior), resumed))
    xr.testing.assert_equal(whole, parts)
