"""Putting a log's rows in order, and splitting them into episodes.

Both steps use only what the rows themselves say (ids, times, flags and given next states), so they
can be done again when more rows arrive.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Shaped

from induct.data import validation
from induct.data.log import FLAGGED_TERMINATED, FLAGGED_TRUNCATED, Log
from induct.data.roles import option
from induct.data.time_steps import with_missed_steps


def in_order(rows: Log) -> tuple[Log, Int[np.ndarray, "rows"]]:
    """Sort the rows by id and time, and number the episodes as far as ids and times show them.

    Returns:
        The sorted rows, and the position that each had before.
    """
    group = np.zeros(len(rows), np.int64)
    if rows.episode_id is not None:
        group = pd.factorize(rows.episode_id)[0].astype(np.int64)
    elif rows.time is not None:
        group = _runs_of_time(rows.time)
    rank = np.arange(len(rows)) if rows.time is None else pd.factorize(rows.time, sort=True)[0]
    key = group * len(rows) + rank
    rows = replace(rows, episode=group)
    if (np.diff(key) > 0).all():
        return rows, np.arange(len(rows))
    order = np.argsort(key, kind="stable")
    repeats = np.flatnonzero(np.diff(key[order]) == 0)
    if len(repeats) and rows.count is None and not rows.is_model:
        hint = (
            f" Name the episodes with {option('episode', 'NAME')}."
            if rows.episode_id is None
            else ""
        )
        if rows.had_column("next_state"):
            hint += " If the order of the rows does not matter, pass time=None (--column time=)."
        earlier, later = order[repeats[0] : repeats[0] + 2]
        raise ValueError(
            f"{rows.where(later)}: the time repeats, within one episode, that of {rows.where(earlier)}.{hint}"
        )
    return rows.select(order), order


def _runs_of_time(time: Shaped[np.ndarray, "rows"]) -> Int[np.ndarray, "rows"]:
    """A time that only ever falls back to its lowest value counts the steps of each episode."""
    falls = np.append(False, time[1:] <= time[:-1])
    # One fall that leaves no time repeated is more likely two files that were joined in the wrong order.
    may_count = time[0] == time.min() or falls.sum() > 1 or len(pd.unique(time)) < len(time)
    return np.cumsum(falls & (may_count and (time[falls] == time.min()).all()))


def split_into_episodes(rows: Log) -> Log:
    """Find where episodes begin and end, and fill in each next state that the following row shows.

    Args:
        rows: From `in_order`.
    """
    reading = rows.reading
    assert reading is not None
    if rows.count is not None:
        rows = rows.select(rows.count > 0)
    if rows.is_model or _rows_are_summaries(rows):
        # Each row is a summary of many steps, and has nothing to do with the row before it.
        separate = replace(rows, episode=np.arange(len(rows)))
        _require_complete(separate)
        return (
            replace(separate, truncated=~rows.terminated) if reading.has("terminated") else separate
        )
    rows = _with_final_rows(rows)
    log = replace(rows, episode=np.cumsum(first_rows(rows)) - 1)
    _require_complete(log)
    log = _with_successors(with_missed_steps(log))
    log = _with_flags_on_decisions(log)
    return with_ends(
        log, reading.ends or ("cut" if reading.has("terminated") else None), remember=False
    )


def _rows_are_summaries(rows: Log) -> bool:
    """Whether a log with counts has a row for each kind of step, and not for each step of a kind of episode."""
    if rows.count is None or rows.episode_id is not None:
        return False
    if rows.had_column("next_state") or (len(rows.states) == 1 and rows.had_column("terminated")):
        return True
    if (np.diff(rows.count) != 0)[~first_rows(rows)[1:]].any():
        raise ValueError(
            "The rows have counts, so their order does not show where each step led. Name the next "
            f"state with {option('next_state', 'NAME')}, or the episodes with {option('episode', 'NAME')}."
        )
    return False


def with_ends(log: Log, ends: str | None, remember: bool = True) -> Log:
    """Mark the last decision of each episode that has no flag yet as "terminated", or as "cut"."""
    if ends is None:
        return log
    if remember and log.reading is not None and log.flags is not None and not log.is_model:
        # From the rows' own flags, since an earlier `ends` may have marked them otherwise.
        rows = as_read(log)
        return split_into_episodes(
            in_order(replace(rows, reading=replace(log.reading, ends=ends)))[0]
        )
    open_ended = _last_steps(log) & ~log.terminated & ~log.truncated
    if ends == "terminated":
        return replace(log, terminated=log.terminated | open_ended)
    return replace(log, truncated=log.truncated | open_ended)


def as_read(log: Log) -> Log:
    """The rows without what `split_into_episodes` inferred."""
    assert log.flags is not None
    terminated = log.flags & FLAGGED_TERMINATED > 0
    truncated = (log.flags & FLAGGED_TRUNCATED > 0) & ~terminated
    next_state = (
        log.next_state if log.had_column("next_state") else np.full_like(log.next_state, -1)
    )
    return replace(
        log, terminated=terminated, truncated=truncated, next_state=next_state, elapsed=None
    )


def is_final_row(log: Log) -> Bool[np.ndarray, "rows"]:
    """The rows that only show the state in which an episode stopped."""
    return (log.state >= 0) & (log.action < 0)


def _following(values: np.ndarray, fill: Any) -> np.ndarray:
    return np.append(values[1:], np.array(fill, values.dtype))


def _preceding(values: np.ndarray, fill: Any) -> np.ndarray:
    return np.append(np.array(fill, values.dtype), values[:-1])


def _last_steps(log: Log) -> Bool[np.ndarray, "rows"]:
    """Each episode's last row that is a step, and not just its final state."""
    is_step = ~is_final_row(log)
    return is_step & (log.last | ~_following(is_step, False))


def _with_final_rows(rows: Log) -> Log:
    """Blank the action of rows that hold one, but are no decisions.

    They are rows with no reward in a state that is never acted in, or at the end of every episode;
    and rows that repeat, for no reward, the state in which an id's episode has already ended.
    """
    final = np.zeros(len(rows), bool)
    if rows.has_rewards and (unpaid := np.isnan(rows.reward) & rows.decisions).any():
        acted_in = np.bincount(rows.state[rows.decisions & ~unpaid], minlength=len(rows.states)) > 0
        ends_all = rows.episode_id is None or unpaid[rows.last].all()
        final = unpaid & (
            ~acted_in[rows.state] | (ends_all and unpaid[-1] and not rows.had_column("next_state"))
        )
    if rows.episode_id is not None and (rows.terminated & ~rows.last).any():
        final |= _after_the_end(rows)
    return replace(rows, action=np.where(final, -1, rows.action)) if final.any() else rows


def _after_the_end(rows: Log) -> Bool[np.ndarray, "rows"]:
    """The rows of an id after its first end, if they stay for no reward in states that never act."""
    ends_before = np.cumsum(rows.terminated) - rows.terminated
    after = ends_before > ends_before[rows.first][rows.episode]
    final_state = rows.state[rows.last][rows.episode]
    is_idle = (rows.state == final_state) & ~(abs(rows.reward) > 0)
    starts_episodes = np.isin(rows.state, rows.state[rows.first])
    goes_on = np.bincount(rows.episode, after & (~is_idle | starts_episodes)) > 0
    return after & ~goes_on[rows.episode] & (rows.state >= 0)


def first_rows(rows: Log) -> Bool[np.ndarray, "rows"]:
    """An episode begins with a new id, after a flag or a final row, and where the states do not chain."""
    final = is_final_row(rows)
    has_ids = rows.episode_id is not None
    stopped = rows.terminated | rows.truncated | (final & (not has_ids))
    if rows.had_column("next_state") and not has_ids and rows.n_episodes == 1:
        stopped = stopped | (rows.next_state != _following(rows.state, -1))
    return rows.first | (_preceding(stopped, False) & ~final)


def _require_complete(log: Log) -> None:
    """Only a final row may lack an action, and only it or a row with no state may lack a reward."""
    assert log.reading is not None
    columns, final = log.reading.columns, is_final_row(log)
    paid = columns.get("reward") or columns.get("cost")
    if final.any():
        misplaced = final & ~log.last & ~_following(final, True)
        for row in np.flatnonzero(
            misplaced | (final & (log.next_state >= 0) & (log.next_state != log.state))
        )[:1].tolist():
            names = (
                paid
                if paid and np.isnan(log.reward[row]) and not log.reading.has("action")
                else columns["action"]
            )
            raise ValueError(f"{log.where(row)}: {validation.listing(names)} is missing.")
        for row in np.flatnonzero(final & (abs(log.reward) > 0))[:1].tolist():
            raise ValueError(
                f"{log.where(row)}: there is a reward but no action. Put the reward on the row of the "
                "action that earned it, or give this row an action."
            )
    if paid:
        for row in np.flatnonzero(log.decisions & np.isnan(log.reward))[:1].tolist():
            raise ValueError(f"{log.where(row)}: {paid[0]!r} is missing.")
    if not log.decisions.any():
        raise ValueError("No row of the log has both a state and an action.")


def _with_successors(log: Log) -> Log:
    """Where a row is one step before the next, either may tell the state that the other lacks."""
    adjacent = ~log.last if log.elapsed is None else ~log.last & (log.elapsed == 1)
    state = log.state
    if (state < 0).any():
        told = (state < 0) & (log.action >= 0) & _preceding(adjacent, False)
        if log.has_rewards:
            told &= ~np.isnan(log.reward)
        state = np.where(told, _preceding(log.next_state, -1), state)
    derived = adjacent & (log.next_state < 0) & ~is_final_row(log)
    return replace(
        log, state=state, next_state=np.where(derived, _following(state, -1), log.next_state)
    )


def _with_flags_on_decisions(log: Log) -> Log:
    """A flag on a final row belongs to the step that led there."""
    final = is_final_row(log)
    if not final.any():
        return log
    terminated, truncated = (
        _last_steps(log) & (np.bincount(log.episode, flags) > 0)[log.episode]
        for flags in (log.terminated, log.truncated)
    )
    return replace(log, terminated=terminated, truncated=truncated & ~terminated)
