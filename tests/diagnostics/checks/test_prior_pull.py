import pytest

import induct as ii


def test_a_strong_prior_pulls_and_a_weak_one_does_not(evaluate_uniform, exact, belief, stubborn):
    assert ii.check_prior_pull(exact, belief).passed
    swayed = ii.fit(belief.log, stubborn)
    result = evaluate_uniform(swayed)
    found = ii.check_prior_pull(result, swayed)
    assert found.passed is False and found.table["large"].sum() > 3 and found.plot().axes
    # The weak prior's posterior is as good as the log's own answer.
    shift = result.posterior["start_value"].median() - exact.posterior["start_value"].median()
    expected = float(shift / exact.posterior["start_value"].std())
    assert found.table.loc["start value", "pull"] == pytest.approx(expected, rel=0.3)


@pytest.mark.slow
def test_the_default_prior_shrinks_the_gain_of_a_trial(trial):
    belief = ii.fit(trial)
    pulled, debiased = (
        ii.check_prior_pull(
            ii.compare(belief, lambda _: 1, lambda _: 0, discount=1, debias=debias), belief
        )
        for debias in (False, True)
    )
    assert pulled.passed is False and pulled.table.loc["gain", "pull"] < -1
    assert debiased.passed and "has removed" in debiased.sentence
