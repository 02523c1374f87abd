"""Beliefs of format 2 open whole. Run as a program, this file wrote those in `format2/`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles.errand import ERRAND

import induct as ii

SAVED = Path(__file__).parent / "format2"
VISITS = {
    "who": ["a", "a", "a", "a", "b", "b"],
    "time": pd.to_datetime(["2024-01", "2024-02", "2024-03", "2024-06", "2024-02", "2024-03"]),
    "state": [(1, "x"), None, (2, "y"), (1, "x"), (2, "y"), (1, "x")],
    "cost": [1.5, None, 0, 2, 1, 3],
    "status": ["open"] * 5 + ["closed"],
    "note": "",
}
BELIEFS = {
    "visits": (VISITS, {"episode": "who", "terminated": "status=closed", "gaps": "missed"}),
    "counts": (
        {"state": [0.5, 0.5, 2.0], "next_state": [0.5, 2.0, 0.5], "reward": 1, "count": [9, 2, 2]},
        {},
    ),
    "model": (ERRAND, {}),
}


def fitted(name):
    table, options = BELIEFS[name]
    return ii.fit(table, **options)


@pytest.mark.parametrize("name", BELIEFS)
def test_a_belief_has_its_rows_its_labels_and_its_reading(name):
    saved, fresh = ii.load(SAVED / f"{name}.nc").log, fitted(name).log
    np.testing.assert_equal(saved.columns(), fresh.columns())
    assert repr((saved.states, saved.actions)) == repr((fresh.states, fresh.actions))
    assert (list(saved.episode_ids), saved.reading) == (list(fresh.episode_ids), fresh.reading)


def test_a_saved_belief_goes_on_with_its_episodes():
    more = {name: column[3:4] or "" for name, column in VISITS.items() if name != "time"}
    belief = ii.load(SAVED / "visits.nc").update(more | {"time": pd.to_datetime(["2024-08"])})
    assert belief.log.elapsed.tolist() == [1, 1, 3, 2, 1, 1, 1]


if __name__ == "__main__":
    for name in BELIEFS:
        fitted(name).save(SAVED / f"{name}.nc")
