import pytest

import induct as ii


def test_a_strong_wrong_prior_fails_on_held_out_steps(evaluate_uniform, exact, belief, stubborn):
    found = ii.check_backtest(exact, belief)
    assert found.passed and len(found.table) >= 4 and found.plot().axes
    swayed = ii.fit(belief.log, stubborn.replace(rewards=ii.priors.NormalGamma(3.0, 1000.0)))
    assert ii.check_backtest(evaluate_uniform(swayed), swayed).passed is False


@pytest.mark.slow
def test_a_state_without_the_time_fails_from_later_steps(trial):
    timeless = trial.assign(state=trial.state % 2, next_state=trial.next_state % 2)
    for log, passed in ((trial, True), (timeless, False)):
        belief = ii.fit(log)
        table = ii.check_backtest(ii.evaluate(belief, discount=1), belief).table
        assert table.filter(like="step", axis=0)["misfit"].any() != passed
        assert not table.loc["the start", "misfit"]
