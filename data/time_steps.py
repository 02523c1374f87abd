"""Whether a log's times are evenly spaced and, if not, how many steps passed between its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped

from induct.data.log import Log

# Intervals within this share of each other are equal. It allows for rounding, and for the hour
# that summer time takes from a day.
EVEN_TOLERANCE = 0.05
# With gaps="missed", an interval must be within this many steps of a whole number of them.
WHOLE_TOLERANCE = 0.2
# If the usual interval is more steps than this, the unit was most likely found by accident.
MAX_USUAL_GAP = 16


def with_missed_steps(log: Log) -> Log:
    """Set `elapsed` if steps were missed. Raises a question if times are uneven and `gaps` is not given."""
    assert log.reading is not None
    within = np.flatnonzero(~log.last)
    if log.time is None or log.reading.gaps == "ignore" or len(within) < 2:
        return log
    intervals = []
    for clock in _clocks(log.time):
        intervals.append(interval := (clock[within + 1] - clock[within]).astype(float))
        if _is_even(interval):
            return log
    if log.reading.gaps is None:
        raise ValueError(_question(log, within, intervals[0]))
    elapsed = np.ones(len(log), np.int64)
    elapsed[within] = _in_steps(intervals, log)
    return _without_late_successors(replace(log, elapsed=elapsed))


def _is_even(interval: Float[np.ndarray, "intervals"]) -> bool:
    return bool(interval.min() > 0 and np.ptp(interval) <= EVEN_TOLERANCE * interval.max())


def _clocks(time: Shaped[np.ndarray, "rows"]) -> Iterator[np.ndarray]:
    """The times as numbers, in each calendar that they may be counted in, the coarsest first."""
    dates = time if time.dtype.kind == "M" else _compact_dates(time)
    if dates is not None:
        days = dates.astype("datetime64[D]")
        yield dates.astype("datetime64[M]").astype(np.int64)
        if np.is_busday(days).all():
            yield np.busday_count(days.min(), days)
        time = dates
    yield time.astype(np.int64) if time.dtype.kind in "mM" else time


def _compact_dates(time: Shaped[np.ndarray, "rows"]) -> np.ndarray | None:
    """Whole numbers such as 202412 or 20241231 as dates, if all of them can be read so."""
    for layout, (low, high) in {"%Y%m": (190001, 210012), "%Y%m%d": (19000101, 21001231)}.items():
        if (
            time.dtype.kind in "if"
            and low <= time.min()
            and time.max() <= high
            and not (time % 1).any()
        ):
            codes, distinct = pd.factorize(time.astype(np.int64))
            dates = pd.to_datetime(distinct.astype(str), format=layout, errors="coerce")
            return None if dates.hasnans else dates.to_numpy()[codes]
    return None


def _question(
    log: Log, within: Int[np.ndarray, "intervals"], interval: Float[np.ndarray, "intervals"]
) -> str:
    assert log.time is not None
    real = log.time[within + 1] - log.time[within]
    shortest, longest = within[real.argmin()], within[real.argmax()]

    def span(row: int) -> str:
        assert log.time is not None
        start, stop = (
            pd.Timestamp(t) if log.time.dtype.kind == "M" else t for t in log.time[row : row + 2]
        )
        return f"from {start} to {stop} ({log.where(row)})"

    return (
        f"The time moves in uneven steps: {span(shortest)}, but {span(longest)}. If steps happened "
        "that were not recorded, pass gaps='missed' (--gaps missed). If each row is one step, however "
        "long it took, pass gaps='ignore' (--gaps ignore)."
    )


def _in_steps(
    intervals: Sequence[Float[np.ndarray, "intervals"]], log: Log
) -> Int[np.ndarray, "intervals"]:
    """The intervals as whole numbers of steps, in the coarsest calendar and unit that fit them all."""
    for interval in intervals:
        if interval.min() <= 0:
            continue
        units = [np.median(interval[interval < (1 + WHOLE_TOLERANCE) * interval.min()])]
        if not (interval % 1).any():
            # The exact divisor comes first, or intervals of 5 and 6 would both pass for one step.
            units.insert(0, np.gcd.reduce(interval.astype(np.int64)))
        for unit in units:
            steps = np.round(interval / unit)
            if (
                abs(interval / unit - steps).max() <= WHOLE_TOLERANCE
                and np.median(steps) <= MAX_USUAL_GAP
            ):
                return steps.astype(np.int64)
    raise ValueError(
        f"{log.source.rpartition(',')[0]}: the times are not whole numbers of one step apart, so the "
        "missed steps cannot be counted. Round the times to whole steps, or pass gaps='ignore' "
        "(--gaps ignore) if each row is one step."
    )


def _without_late_successors(log: Log) -> Log:
    """Forget the given next states that are really the states at the next visit, several steps on."""
    assert log.elapsed is not None
    if not log.had_column("next_state"):
        return log
    before_gap = (log.elapsed > 1) & (log.next_state >= 0)
    if not (log.next_state == np.roll(log.state, -1))[before_gap].all():
        return log  # Each row is a whole step, and the rows between them are what is missing.
    # How long the last interval was is not recorded either.
    untimed = log.last & ~log.terminated & (log.next_state >= 0)
    for row in np.flatnonzero(untimed & ~np.isin(log.next_state, log.state))[:1].tolist():
        raise ValueError(
            f"{log.where(row)}: the next state is the state at the next visit, but this last row does not "
            "tell when that was. Give each visit a row of its own, and leave out the next state."
        )
    return replace(log, next_state=np.where(before_gap | untimed, -1, log.next_state))
