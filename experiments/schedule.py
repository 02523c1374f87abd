"""When an agent replans, and how a run is cut into segments.

A segment is a span of steps under one policy. It ends where the agent replans, where results are
recorded, or where a batch of transitions is full. A chunk is the segments of one compiled call.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

# An agent replans at the paper's steps k(k + 1) / 2, or at a fixed interval.
Replan = Literal["triangular"] | int

# More segments in a call mean fewer returns to Python, but rarer checks and progress reports.
SEGMENTS_PER_CHUNK = 128
# The extra records before the first evenly spaced one, which show early learning on a log axis.
N_EARLY_RECORDS = 12


class Chunk(NamedTuple):
    """The segments of one compiled call. Arrays are padded, so that every call has the same shapes.

    Attributes:
        size: The number of segments that are not padding.
        start: The number of steps taken before each segment.
        length: The number of steps in each segment.
        replans: Whether the agent replans before each segment.
    """

    size: np.int32
    start: Int[np.ndarray, "segments"]
    length: Int[np.ndarray, "segments"]
    replans: Bool[np.ndarray, "segments"]


def recorded_steps(steps: int, points: int = 200) -> Int[np.ndarray, "records"]:
    """Choose about `points` steps to record: evenly spaced up to `steps`, with more at the start."""
    even = np.linspace(0, steps, points + 1)[1:]
    early = np.geomspace(1, max(even[0], 1), N_EARLY_RECORDS)
    return np.unique(np.ceil(np.concatenate([early, even])).astype(np.int64))


def next_replan(time: int, replan: Replan) -> int:
    """The first step, from `time` on, before which the agent replans."""
    return int(_scheduled_from(time, replan)[0])


def chunks(
    records: Int[np.ndarray, "records"], replan: Replan, max_length: int | None = None
) -> Iterator[Chunk]:
    """Cut a run into segments, and yield them a chunk at a time.

    Args:
        records: The steps to record, in order. Each ends a segment, and the last ends the run.
        replan: The agent's schedule.
        max_length: The most steps that a segment may have.
    """
    time, end = 0, int(records[-1])
    while time < end:
        replans = _scheduled_from(time, replan)
        next_records = records[np.searchsorted(records, time) :][: SEGMENTS_PER_CHUNK + 1]
        cuts = [replans, next_records]
        if max_length is not None:
            cuts.append(_scheduled_from(time, max_length))
        bounds = np.unique(np.concatenate([[time], *cuts]))
        bounds = bounds[bounds <= end][: SEGMENTS_PER_CHUNK + 1]
        starts = bounds[:-1]
        padding = (0, SEGMENTS_PER_CHUNK - len(starts))
        yield Chunk(
            size=np.int32(len(starts)),
            start=np.pad(starts, padding).astype(np.int32),
            length=np.pad(np.diff(bounds), padding).astype(np.int32),
            replans=np.pad(np.isin(starts, replans), padding),
        )
        time = int(bounds[-1])


def _scheduled_from(time: int, schedule: Replan) -> Int[np.ndarray, "times"]:
    """The steps of a schedule from `time` on, and enough of them to bound a whole chunk."""
    ahead = np.arange(SEGMENTS_PER_CHUNK + 2)
    if schedule == "triangular":
        # The largest k with k(k + 1) / 2 <= time, and those after it.
        k = (math.isqrt(8 * time + 1) - 1) // 2 + ahead
        times = k * (k + 1) // 2
    else:
        times = (time // schedule + ahead) * schedule
    return times[times >= time]
