"""The states in which a log's episodes begin, where the log shows them."""

import shlex

import numpy as np
from jaxtyping import Bool, Float, Int

from induct.data.labels import text_of
from induct.data.log import Log

# First states are in doubt if other readings move over this share of their distribution.
MAX_DOUBTFUL_SHARE = 0.05


def seen_starts(log: Log) -> Bool[np.ndarray, "rows"]:
    """The first rows, less those of episodes whose real first step was missed."""
    starts = log.first
    if (
        log.elapsed is not None
        and log.time is not None
        and (starts & (log.time == log.time.min())).sum() > starts.sum() / 2
    ):
        # Most episodes begin at one time, so it counts their steps, and the others were joined late.
        return starts & (log.time == log.time.min())
    return starts


def count_starts(
    log: Log, starts: Bool[np.ndarray, "rows"], n_states: int
) -> Float[np.ndarray, "n_states"]:
    """How many episodes began in each state.

    Args:
        log: The decisions, with their ends settled.
        starts: The first rows of the episodes whose start was seen.
        n_states: The length of the result.

    Raises:
        ValueError: If the rows do not show where episodes begin.
    """
    counts = _count(log, log.state, starts, n_states)
    if (evidence := _doubt(log, starts, counts)) is not None:
        likeliest = log.states[int(counts.argmax())] if counts.any() else log.states[log.state[0]]
        raise ValueError(
            f"The log does not show where episodes begin: {evidence}. Name the state to start from, as "
            f"with start={likeliest!r} (--start {shlex.quote(text_of(likeliest))}), or give the rows "
            "their episodes and times."
        )
    return counts


def _count(
    log: Log, state: Int[np.ndarray, "rows"], rows: Bool[np.ndarray, "rows"], n_states: int
) -> Float[np.ndarray, "n_states"]:
    weights = None if log.count is None else log.count[rows]
    return np.bincount(state[rows], weights, n_states).astype(float)


def _doubt(
    log: Log, starts: Bool[np.ndarray, "rows"], counts: Float[np.ndarray, "states"]
) -> str | None:
    """Why the first rows may not be the starts, or None if they are."""
    if not counts.any():
        return "the first state of every episode is missing"
    if np.count_nonzero(counts) == 1 or not log.had_column("next_state") or log.reading is None:
        return None
    if log.count is not None and log.episode_id is None:
        return "each row stands for many steps"
    goes_on = ~log.terminated & (log.next_state >= 0)
    if log.episode_id is not None or log.time is not None:
        # Ids show the episodes, but the rows within them may be out of order, or only some be there.
        within = goes_on & ~log.last
        breaks = within & (log.next_state != np.roll(log.state, -1))
        if log.elapsed is None and breaks.sum() > max(MAX_DOUBTFUL_SHARE * within.sum(), 1):
            return (
                f"within episodes, {breaks.sum():,} rows do not lead to the state of the next row"
            )
        if log.episode_id is not None:
            return None
    # Without ids, an episode is taken to begin wherever the rows do not chain. But if an earlier
    # run of rows stopped in that same state, it may only be that run going on.
    flagged = np.zeros(len(log), bool) if log.flags is None else log.flags > 0
    stopped = _count(log, log.next_state, goes_on & log.last & ~flagged, len(counts))
    stopped[log.next_state[-1]] -= goes_on[-1] & ~flagged[-1]
    sure = np.maximum(counts - stopped, 0)
    moved = abs(sure / max(sure.sum(), 1) - counts / counts.sum()).sum() / 2
    if counts.sum() - sure.sum() > 1 and moved > MAX_DOUBTFUL_SHARE:
        return f"{int(stopped.sum()):,} rows do not lead to the state of the next row, as if they were shuffled"
    return None
