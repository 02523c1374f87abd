import pytest

import induct as ii
from induct.diagnostics.summaries import describe_posterior, state_table


def test_costs_read_as_costs_with_their_names_and_unit(belief):
    costs = ii.fit(belief.log.to_frame().rename(columns={"reward": "cost"}), "paper")
    question = {"discount": 0.95, "horizon": 30, "draws": 400, "start": 0}
    result = ii.compare(
        costs, [1] * 5, [0] * 5, name="reset", reference_name="go on", unit="euros", **question
    )
    cost, saving = -result.posterior["start_value"].mean(), result.posterior["gain"].mean()
    assert cost > 0 and saving > 0
    text, answer = describe_posterior(result), ii.diagnose(result).answer
    assert (
        "Policy reset," in text
        and f"Expected cost: {int(cost)}." in text
        and "Policy go on:" in text
    )
    assert f'"reset" costs {int(cost)}.' in answer and f"It saves {int(saving)}." in answer
    assert state_table(result, 5)["mean cost"].iloc[0] == pytest.approx(cost)
    left, right = ii.plot_value(result).axes
    assert left.get_xlabel() == "expected cost (euros)" and left.get_xlim()[0] > 0
    assert right.get_xlabel() == "saving over policy go on (euros)"
    with pytest.raises(ValueError, match="unit must be a text"):
        ii.evaluate(costs, unit=3, **question)
