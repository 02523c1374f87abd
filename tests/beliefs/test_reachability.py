"""Where a policy can lead: to loops that never end, and to pairs that the log never tried."""

import pytest

import induct as ii
from induct.priors import Dirichlet, NormalGamma, Prior, Structure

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
