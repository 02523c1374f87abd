"""A run cut into stretches, at the steps where the agent replans or progress is recorded."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

Replan = Literal["triangular"] | int
STRETCHES = 128


class Chunk(NamedTuple):
    """The stretches of one compiled call, padded to `STRETCHES`, of which `size` are real."""

    size: np.int32
    start: Int[np.ndarray, "stretches"]
    length: Int[np.ndarray, "stretches"]
    replans: Bool[np.ndarray, "stretches"]


def recorded_steps(steps: int, points: int = 200) -> Int[np.ndarray, "records"]:
    """About `points` steps, the last included: evenly spread, and denser at the start."""
    even = np.linspace(0, steps, points + 1)[1:]
    early = np.geomspace(1, max(even[0], 1), 12)
    return np.unique(np.ceil(np.concatenate([early, even])).astype(np.int64))


def _replans_from(time: int, replan: Replan) -> Int[np.ndarray, "stretches"]:
    """The next steps, from `time` on, before which the agent replans."""
    if replan == "triangular":
        k = (math.isqrt(8 * time + 1) - 1) // 2 + np.arange(STRETCHES + 2)
        times = k * (k + 1) // 2
    else:
        times = (time // replan + np.arange(STRETCHES + 2)) * replan
    return times[times >= time]


def chunks(
    records: Int[np.ndarray, "records"], replan: Replan, longest: int | None = None
) -> Iterator[Chunk]:
    """The run up to the last record, in stretches of at most `longest` steps."""
    time, end = 0, int(records[-1])
    while time < end:
        replans = _replans_from(time, replan)
        cuts = [replans, records[np.searchsorted(records, time) :][: STRETCHES + 1]]
        if longest is not None:
            cuts.append(_replans_from(time, longest))
        edges = np.unique(np.concatenate([[time], *cuts]))
        edges = edges[edges <= end][: STRETCHES + 1]
        size = len(edges) - 1
        start, length, replanning = (
            np.pad(column, (0, STRETCHES - size))
            for column in (edges[:-1], np.diff(edges), np.isin(edges[:-1], replans))
        )
        yield Chunk(np.int32(size), start.astype(np.int32), length.astype(np.int32), replanning)
        time = int(edges[-1])


def next_replan(time: int, replan: Replan) -> int:
    return int(_replans_from(time, replan)[0])
