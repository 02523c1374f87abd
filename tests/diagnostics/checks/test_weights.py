import induct as ii


def test_weights_catch_collapse_and_chains_that_disagree(exact):
    assert ii.check_weights(exact).passed
    collapsed = exact.copy(deep=True)
    collapsed["weights"].dataset = collapsed["weights"].to_dataset().assign(ess=1.3, khat=4.0)
    table = ii.check_weights(collapsed).table
    assert list(table.index[~table["ok"]]) == ["weight ESS", "Pareto k-hat"]
    stuck = exact.copy(deep=True)
    draws = stuck["posterior"]["start_value"]
    stuck["posterior"]["start_value"] = draws + (draws["chain"] == 0) * 3 * draws.std()
    found = ii.check_weights(stuck)
    assert found.passed is False and "R-hat" in found.sentence
