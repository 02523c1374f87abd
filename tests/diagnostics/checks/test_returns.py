import numpy as np
import pytest

import induct as ii


def test_the_plain_mean_return_stands_beside_the_posterior(belief, stubborn):
    frame = belief.log.to_frame().assign(episode=np.arange(3000) // 30)
    question = {"discount": 0.95, "horizon": 30, "draws": 400, "progress": False}
    found = ii.diagnose(ii.evaluate(ii.fit(frame, "paper"), **question))["returns"]
    by_hand = (frame["reward"].to_numpy().reshape(-1, 30) @ 0.95 ** np.arange(30)).mean()
    assert found.passed and found.table.loc["plain mean return", "mean"] == pytest.approx(by_hand)
    assert "returns" in ii.diagnose(ii.evaluate(ii.fit(frame, stubborn), **question)).failed
