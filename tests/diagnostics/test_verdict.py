from dataclasses import replace
from pathlib import Path

import pytest

import induct as ii


def test_the_verdict(exact, printed, belief):
    sound = ii.diagnose(exact, belief)
    assert sound.passed and list(sound.not_run) == ["model-free"]
    assert "20 episodes" in sound["model-free"].sentence
    assert {"prior share", "posterior predictive", "Markov", "uncertainty"} < set(sound.findings)
    assert ii.diagnose(printed, belief).failed == ii.diagnose(printed).failed == ["method"]


def test_checks_that_were_not_run_are_listed_and_give_no_all_clear(exact, tmp_path):
    verdict = ii.diagnose(exact)
    assert {"prior pull", "backtest", "model-free", "Markov"} < set(verdict.not_run)
    ii.report(exact, tmp_path / "page.html")
    for text in (repr(verdict), verdict._repr_html_(), (tmp_path / "page.html").read_text("utf-8")):
        assert "None of these checks" not in text and "checks are incomplete" in text
        assert all(f"[not run] {name}:" in text for name in verdict.not_run)


def test_a_belief_of_another_log_or_prior_is_refused(exact, belief, tmp_path):
    other_rewards = ii.fit(replace(belief.log, reward=belief.log.reward + 1), "paper")
    other_prior = ii.fit(belief.log, belief.prior.replace(transitions=ii.priors.Dirichlet(0.6)))
    for other, message in ((other_rewards, "logs differ"), (other_prior, "priors differ")):
        for check in (ii.check_method, ii.diagnose):
            with pytest.raises(ValueError, match=message):
                check(exact, other)
    ii.save(belief, tmp_path / "belief.nc")
    ii.save(exact, tmp_path / "result.nc")
    assert ii.check_method(ii.load(tmp_path / "result.nc"), ii.load(tmp_path / "belief.nc")).passed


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


@pytest.mark.slow
@pytest.mark.filterwarnings("error::FutureWarning:induct")
def test_every_check_takes_a_log_with_gaps():
    path = Path(__file__).parents[1] / "data" / "faults" / "missed-visits.csv"
    belief = ii.fit(path, gaps="missed", ends="cut")
    verdict = ii.diagnose(ii.evaluate(belief, discount=0.9, draws=200), belief)
    assert verdict.passed and list(verdict.not_run) == ["model-free"]
