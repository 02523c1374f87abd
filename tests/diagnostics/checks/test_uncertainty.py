import numpy as np

import induct as ii


def test_the_starved_pair_is_the_source_of_uncertainty(evaluate_uniform, exact, belief):
    found = ii.uncertainty_sources(exact, belief, draws=4000)
    # Rows are independent under this prior, so their variances add up to the value's.
    draws = evaluate_uniform(belief, draws=4000)["posterior"]["start_value"].values.ravel()
    error = np.std((draws - draws.mean()) ** 2) * np.sqrt(2 / len(draws))
    assert abs(found.table["variance"].sum() - draws.var()) < 4 * error
    assert found.table.loc[(1, 1), "share"] < 0.2
    frame = belief.log.to_frame().drop(columns=["episode", "truncated", "terminated"])
    starved = ii.fit(frame.drop(frame.query("state == 1 and action == 1").index[3:]), "paper")
    table = ii.uncertainty_sources(evaluate_uniform(starved), starved).table
    assert table.index[0] == (1, 1) and table["share"].iloc[0] > 0.5
