"""Where a policy can lead: to loops that never end, and to pairs that the log never tried."""

from pathlib import Path

import numpy as np
import pytest

import induct as ii
from induct.priors import Dirichlet, KnownRewards, NormalGamma, Prior, Structure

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


def test_a_rare_loop_with_no_way_out_is_an_error():
    faults = Path(__file__).parents[1] / "data" / "faults"
    for debias in (False, True):
        with pytest.raises(ValueError, match="From 2 the policy never ends"):
            value(
                ii.fit(faults / "rare-loop.csv"),
                faults / "rare-loop-policy.csv",
                discount=1,
                debias=debias,
            )


@pytest.mark.parametrize("debias", [False, True])
def test_untried_actions_make_no_astronomical_draw(debias):
    """Each state has mostly stayed put, so the prior expects an untried action to do that too."""
    state = np.tile(np.repeat([0, 1, 2], 8), 3)
    ends = np.arange(len(state)) % 24 == 23
    log = {"state": state, "next_state": np.where(ends, 3, np.roll(state, -1)), "terminated": ends}
    belief = ii.fit(
        log | {"action": 0 * state, "reward": -1 + 0 * state}, Prior(structure=Structure(actions=2))
    )
    result = ii.evaluate(belief, lambda state: 1, discount=1, debias=debias)
    assert 24 < abs(result.posterior["value"]).max() < 24 * (1e3 if debias else 1e6)


def test_a_declared_prior_that_all_but_never_ends_is_an_error():
    log = {
        "state": [0] * 3,
        "action": [0] * 3,
        "reward": [-1] * 3,
        "next_state": [1] * 3,
        "terminated": [True] * 3,
    }
    prior = Prior(Dirichlet(0.3), KnownRewards(-1), Structure(actions=2))
    with pytest.raises(ii.InferenceError, match="never ends"):
        ii.evaluate(ii.fit(log, prior), lambda state: 1, discount=1)


def test_a_short_log_says_that_it_may_have_missed_a_reward():
    short, long = (ii.evaluate(TWO_ACTIONS, discount=discount, draws=32) for discount in (0.9, 0))
    assert short.attrs["unseen_share"] == pytest.approx(10 / 16)
    assert long.attrs["unseen_share"] == pytest.approx(1 / 7)
    assert "never have shown a rare reward" in ii.diagnose(short)["coverage"].sentence
