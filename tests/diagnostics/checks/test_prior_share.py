import numpy as np
import pytest

import induct as ii


@pytest.mark.slow
def test_the_papers_prior_dominates_icu_sepsis(sepsis):
    belief = ii.fit(sepsis, "paper")
    posterior = ii.evaluate(belief, discount=1, draws=4, q=False, progress=False)
    found = ii.check_prior_share(posterior, belief, draws=40)
    assert found.passed is False and "prior-dominated" in found.sentence
    # For the logged policy, the log alone gives the plain mean return.
    alone = found.table.loc["log alone"]
    assert abs(alone["mean"] - sepsis.returns().mean()) < 4 * alone["sd"] / np.sqrt(40)
    assert ii.diagnose(posterior)["returns"].passed is False
    for refused in (ii.check_calibration, ii.check_power_scaling):
        with pytest.raises(ValueError, match="outcomes"):
            refused(posterior, belief)


def test_a_long_log_outweighs_a_weak_prior_but_not_a_strong_one(
    evaluate_uniform, exact, belief, stubborn
):
    assert ii.check_prior_share(exact, belief).passed
    swayed = ii.fit(belief.log, stubborn)
    assert ii.check_prior_share(evaluate_uniform(swayed), swayed).passed is False
