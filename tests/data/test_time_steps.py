import numpy as np
import pandas as pd
import pytest

import induct as ii


def log_at(times, **options):
    return ii.read_log({"time": times, "state": np.arange(len(times)) % 2}, **options)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2023-11-01", periods=30, freq="MS"),
        pd.date_range("2023-11-30", periods=30, freq="ME"),
        pd.date_range("2023-01-01", periods=30, freq="QS"),
        pd.date_range("2000-01-01", periods=30, freq="YS"),
        pd.bdate_range("2024-01-01", periods=30),
        pd.date_range("2024-03-20", periods=30, tz="Europe/Oslo"),
        pd.date_range("2023-06-01", periods=30, freq="MS").strftime("%Y%m").astype(int),
        np.arange(30) / 10,
    ],
    ids=[
        "months",
        "month ends",
        "quarters",
        "years",
        "business days",
        "summer time",
        "202306",
        "tenths",
    ],
)
def test_calendar_steps_are_even_and_missed_ones_are_counted(times):
    assert log_at(times).elapsed is None
    with_holes = times[~np.isin(np.arange(30), [4, 11, 12])]
    with pytest.raises(ValueError, match=r"uneven steps.*--gaps missed.*--gaps ignore"):
        log_at(with_holes)
    elapsed = log_at(with_holes, gaps="missed").elapsed
    assert {row: steps for row, steps in enumerate(elapsed) if steps != 1} == {3: 2, 9: 3}
    assert log_at(with_holes, gaps="ignore").censored.sum() == 1


def test_times_with_no_common_step_cannot_be_counted():
    with pytest.raises(ValueError, match="not whole numbers of one step"):
        log_at(np.random.default_rng(0).exponential(size=30).cumsum(), gaps="missed")
