import numpy as np
import pytest
from scipy.signal import lfilter

import induct as ii
from induct.inference.methods.method1 import as_value_draws
from induct.inference.query import PolicyValues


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


def test_correlated_draws_count_as_fewer():
    """An AR(1) chain with correlation ρ has the effective size n (1 - ρ) / (1 + ρ)."""
    chains = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(4, 10_000)))
    values = PolicyValues(chains.reshape(1, -1), None, chains.ravel())
    assert as_value_draws(values, None).diagnostics["ess"][1] == pytest.approx(10_000, rel=0.15)
