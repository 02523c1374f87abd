import numpy as np
import pandas as pd
import pytest
from oracles.layouts import DISCOUNT, answering, churn_coverage, lay_out, simulate

import induct as ii


def start_values(belief, start=None):
    result = ii.evaluate(belief, discount=DISCOUNT, start=start, draws=256, q=False)
    return result.posterior["start_value"].values


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_every_layout_gives_the_clean_logs_value_once_its_questions_are_answered(seed):
    rng = np.random.default_rng(seed)
    clean = simulate(rng)
    right = start_values(ii.fit(clean))
    for _ in range(8):
        layout = lay_out(rng, clean)
        draws, questions = answering(layout, start_values)
        # A layout holds a part of the clean log's evidence, so their means differ by less than its sd.
        assert abs(draws.mean() - right.mean()) < 2 * draws.std(), (layout.steps, questions)
        assert draws.std() < 2 * right.std(), (layout.steps, questions)


@pytest.mark.parametrize(
    "roles",
    [
        ["episode", "time", "next_state", "terminated"],
        ["terminated", "truncated"],
        ["episode", "terminated"],
        ["next_state"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("seed", range(5))
def test_harmless_columns_are_not_questioned(seed, roles):
    rng = np.random.default_rng(seed)
    clean = simulate(rng)
    n, episode = len(clean), clean["episode"]
    extras = {
        "row": np.arange(n),
        "age": rng.integers(20, 80, 400)[episode],
        "female": (rng.random(400) < 0.5)[episode],
        "site": np.sort(rng.choice(list("ABC"), 400))[episode],
        "latency": rng.exponential(size=n),
        "clicked": rng.random(n) < 0.2,
        "operator": rng.choice(["Ann", "Bo", "Cy"], n),
        "probability": np.full(n, 0.5),
        "note": np.where(rng.random(n) < 0.02, "checked", None),
        "state name": np.array(list("wxyz"))[clean["state"]],
        "logged at": pd.Timestamp("2024-01-01")
        + pd.to_timedelta(rng.exponential(60, n).cumsum(), "s"),
    }
    plain = clean[["state", "action", "reward", *roles]]
    log = ii.read_log(plain.assign(**extras))
    assert log.reading.left == list(extras)
    pd.testing.assert_frame_equal(log.to_frame(), ii.read_log(plain).to_frame())


@pytest.mark.parametrize("cut", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in (3, 6, 12))])
def test_the_interval_of_a_cut_churn_log_covers(cut):
    assert churn_coverage(cut) >= 32
