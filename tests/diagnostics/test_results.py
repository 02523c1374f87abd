import arviz_plots
import arviz_stats
import numpy as np
import pytest
from awkward_labels import ACTIONS, STATES

import induct as ii


@pytest.mark.filterwarnings("ignore")  # ArviZ warns of a terminal state's constant value.
@pytest.mark.parametrize("method", ["1", "1-paper"])
def test_arviz_takes_a_result_as_it_is(evaluate_uniform, awkward, method):
    posterior = evaluate_uniform(awkward, STATES[0], method=method)
    summary = arviz_stats.summary(posterior, round_to="none")
    mean = float(posterior["posterior"]["start_value"].mean())
    assert len(summary) == 16 and summary.loc["start_value", "mean"] == pytest.approx(mean)
    for plot in (arviz_plots.plot_dist, arviz_plots.plot_forest):
        assert plot(posterior, backend="none").viz


def test_probability_best_leaves_out_what_is_not_allowed(evaluate_uniform, awkward):
    chance = ii.probability_best(evaluate_uniform(awkward, STATES[0]))
    assert STATES[4] not in chance.index and np.isnan(chance.loc[STATES[3], ACTIONS[1]])
    np.testing.assert_allclose(chance.sum(axis=1), 1)
