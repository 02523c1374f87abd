import pytest

import induct as ii

CHAIN = ii.fit(ii.simulate("nchain", steps=20_000), "paper")


@pytest.mark.slow
def test_iibac_plans_too():
    assert (
        ii.plan(CHAIN, discount=0.9, planner="iibac", folds=2).policy["action"].tolist() == [0] * 5
    )
