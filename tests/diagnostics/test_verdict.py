import pytest

import induct as ii


def test_the_verdict(exact, printed, belief):
    sound = ii.diagnose(exact, belief)
    assert sound.passed and "None of these checks found a problem" in repr(sound)
    assert {"prior share", "posterior predictive", "Markov", "uncertainty"} < set(sound.findings)
    assert ii.diagnose(printed, belief).failed == ii.diagnose(printed).failed == ["method"]


def test_mistakes_are_named(exact, belief):
    other = ii.fit(ii.simulate("nchain", steps=100), "paper")
    mistakes = {
        "not computed from this belief": lambda: ii.diagnose(exact, other),
        "result of evaluate": lambda: ii.diagnose(belief, exact),
        "Expected a belief": lambda: ii.check_predictive(belief.log),
        "Unknown group": lambda: ii.check_predictive(belief, "both"),
        "at least one prior": lambda: ii.compare_priors(belief, []),
        "simulations": lambda: ii.check_calibration(exact, belief, simulations=1),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ValueError, match=message):
            mistake()
