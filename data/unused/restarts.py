"""Columns that may show where episodes end: a flag, an id in blocks, or a step counter."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import bdtrc

from induct.data.log import Log
from induct.data.unused.base import (
    MAX_STATUSES,
    Inspection,
    Suspicion,
    as_texts,
    is_determined,
    is_evidence,
    leave_one_out,
)

# A pattern that chance would give less often than this counts as evidence.
SIGNIFICANCE = 1e-3
# Boundaries rarer than this share of the rows are asked about only on evidence of restarts.
RARE_BOUNDARIES = 0.01


class _RestartEvidence(NamedTuple):
    """How the states after some marked rows compare with the usual dynamics.

    Attributes:
        restarts: They are clearly better predicted by each other, as first states are.
        goes_on: They are clearly better predicted by the marked row, as next states are.
        like_starts: They are more alike than states in general, and a known first state is one of them.
    """

    restarts: bool
    goes_on: bool
    like_starts: bool


@dataclass(frozen=True, eq=False)
class _Transitions:
    """The consecutive rows of a log that may be transitions, and how well their dynamics predict them."""

    row: Int[np.ndarray, "n"]
    following: Int[np.ndarray, "n"]
    by_dynamics: Float[np.ndarray, "n"]
    overall: Float[np.ndarray, "n"]
    first_states: Int[np.ndarray, "starts"]

    @classmethod
    def of(cls, inspection: Inspection) -> "_Transitions":
        head = inspection.head
        known_stops = head.last | head.terminated | head.truncated
        row = np.flatnonzero(~known_stops & head.decisions & (np.roll(head.state, -1) >= 0))
        following, first_states = head.state[row + 1], head.state[np.roll(known_stops, 1)]
        return cls(row, following, *leave_one_out(head.pair[row], following), first_states)

    def after(self, marked: Bool[np.ndarray, "rows"]) -> _RestartEvidence:
        """Test whether episodes restart after the marked rows."""
        chosen = marked[self.row]
        following, overall = self.following[chosen], self.overall[chosen]
        starts = np.concatenate([following, self.first_states[self.first_states >= 0]])
        as_start = np.log((np.bincount(starts)[following] - 1 + np.exp(overall)) / len(starts))
        ratio = as_start - self.by_dynamics[chosen]
        like_starts = (
            is_evidence(as_start - overall) and np.isin(self.first_states, following).mean() > 0.5
        )
        return _RestartEvidence(is_evidence(ratio), is_evidence(-ratio), bool(like_starts))


def suspect_ids(inspection: Inspection) -> Iterator[Suspicion]:
    """An id in blocks, or a counter that falls back, at whose changes the rows seem not to go on."""
    head = inspection.head
    if not inspection.lacks("episode") or head.had_column("next_state") or head.n_episodes > 1:
        return
    if len(head.states) == 1 and head.had_column("terminated"):
        return  # Whichever row came next, it would be the same.
    transitions = _Transitions.of(inspection)
    for column in inspection.columns:
        for role, boundary, pattern in _boundaries(inspection, column):
            n = int(boundary[transitions.row].sum())
            found = transitions.after(boundary) if n else None
            flagged = head.terminated | head.truncated
            # An id of episodes changes after most flagged rows too.
            is_common = (
                n > RARE_BOUNDARIES * len(head) and 2 * boundary[flagged].sum() >= flagged.sum()
            )
            if found and (found.restarts or (is_common and not found.goes_on)):
                evidence = f"{pattern}, and the rows do not seem to go on across those {n:,} places"
                yield Suspicion(column, evidence, {role: column})


def _boundaries(
    inspection: Inspection, column: Any
) -> Iterator[tuple[str, Bool[np.ndarray, "rows"], str]]:
    """The role that the column would have, the last row of each of its runs, and what it looks like."""
    codes, distinct = inspection.codes(column, inspection.head_rows)
    changes = np.append(codes[1:] != codes[:-1], False)
    if changes.sum() == len(distinct) - 1 and len(distinct) < len(codes):
        if not is_determined(codes, by=inspection.head.pair):
            yield "episode", changes, "is constant over blocks of rows, as an id is"
        return
    values = pd.to_numeric(pd.Series(distinct), errors="coerce").to_numpy(float)[codes]
    steps = np.diff(values)
    falls = np.append(steps <= 0, False)
    counts_up = ((steps == 1) | (values[1:] == values[0])).all() and values.max() > values[0] + 1
    if counts_up and inspection.lacks("time"):
        yield "time", falls, "counts up and falls back, as the step of an episode does"


def suspect_flags(inspection: Inspection) -> Iterator[Suspicion]:
    """A value that comes just before episodes restart, where no column says which episodes end."""
    head = inspection.head
    role = "terminated" if inspection.lacks("terminated") else "truncated"
    boundaries_are_known = (
        head.had_column("next_state") or head.episode_id is not None or head.n_episodes > 1
    )
    if role == "truncated" and (
        boundaries_are_known or not inspection.lacks(role) or not head.had_column("terminated")
    ):
        return
    transitions = _Transitions.of(inspection)
    candidates = [
        (column, *marking)
        for column in inspection.columns
        for marking in _markings(inspection, column)
    ]
    other = (
        " (if those episodes were only cut off, its role is truncated)"
        if role == "terminated"
        else ""
    )
    for column, marked, name, is_boolean in candidates:
        if evidence := _flag_evidence(
            inspection, transitions, marked, is_boolean and role == "terminated"
        ):
            yield Suspicion(column, evidence + other, {role: name})
    # Only now, since naming a column that has evidence for it would settle these too.
    for column, marked, name, is_boolean in candidates if role == "terminated" else ():
        if is_boolean and _cannot_be_told(inspection, transitions, marked):
            evidence = f"is true in {marked.sum():,} rows, and nothing shows whether episodes go on after them"
            yield Suspicion(column, evidence + other, {role: name})


def _markings(
    inspection: Inspection, column: Any
) -> Iterator[tuple[Bool[np.ndarray, "rows"], Any, bool]]:
    """The rows that a column may flag, how to name that flag, and whether it is a plain true or false."""
    codes, distinct = inspection.codes(column, inspection.head_rows)
    if not 2 <= len(distinct) <= MAX_STATUSES:
        return
    try:
        true = inspection.cells(column, inspection.head_rows).flags(column)
        yield true, column, True
    except ValueError:
        true = None
    sizes = np.bincount(codes)
    for usual in range(2) if len(distinct) == 2 else [int(sizes.argmax())]:
        marked, words = (
            codes != usual,
            [word for code, word in enumerate(as_texts(distinct)) if code != usual],
        )
        if all(words) and (true is None or (marked != true).any()):
            yield marked, f"{column}={','.join(words)}", False


def _flag_evidence(
    inspection: Inspection,
    transitions: _Transitions,
    marked: Bool[np.ndarray, "rows"],
    may_be_anything: bool,
) -> str | None:
    head = inspection.head
    if _ends_are_elsewhere(head, marked):
        return None
    is_last = (inspection.stops | head.last)[marked]
    n_marked, base_rate = int(marked.sum()), (inspection.stops | head.last).mean()
    if n_marked and not head.had_column("terminated"):
        by_chance = bdtrc(is_last.sum() - 1, n_marked, base_rate)
        # With ids, a marked row is always a last one. Without, a restart can chain by accident.
        if is_last.mean() > (0.5 if head.episode_id is None else 0.9) and by_chance < SIGNIFICANCE:
            return (
                f"marks {n_marked:,} rows, and {is_last.sum():,} of them are the last of an episode"
            )
    if not _could_be_flag(head, transitions, marked):
        return None
    found = transitions.after(marked)
    has_episodes = head.n_episodes > 1 or head.had_column("terminated")
    if (
        not found.goes_on
        and found.like_starts
        and (found.restarts or not has_episodes or _only_starts_follow(transitions, marked))
    ):
        return f"marks {n_marked:,} rows after which the log seems to restart"
    if found.restarts and not has_episodes and (may_be_anything or found.like_starts):
        return f"marks {n_marked:,} rows whose successors do not follow from them"
    return None


def _ends_are_elsewhere(head: Log, marked: Bool[np.ndarray, "rows"]) -> bool:
    """Whether a never-left state is often entered by unmarked rows, while many marked rows chain on.

    That state is then the likelier end, and is asked about in its turn.
    """
    if not head.had_column("next_state"):
        return False
    never_left = (head.next_state >= 0) & ~np.isin(head.next_state, head.state)
    entries = np.bincount(head.next_state[never_left & ~marked], minlength=1).max()
    goes_on = head.next_state == np.roll(head.state, -1)
    return bool(
        entries > max(RARE_BOUNDARIES * len(head), 2) and 4 * goes_on[marked].sum() > marked.sum()
    )


def _could_be_flag(head: Log, transitions: _Transitions, marked: Bool[np.ndarray, "rows"]) -> bool:
    return (
        bool(marked[transitions.row].any())
        and not _comes_in_runs(marked)
        and not is_determined(marked, by=head.action)
    )


def _cannot_be_told(
    inspection: Inspection, transitions: _Transitions, marked: Bool[np.ndarray, "rows"]
) -> bool:
    """Whether nothing else shows where episodes end, and nothing shows that the marked rows go on."""
    head = inspection.head
    if head.n_episodes > 1 or not _could_be_flag(head, transitions, marked):
        return False
    if head.had_column("next_state") and not np.isin(head.next_state, head.state).all():
        return False  # There are states that are never left, which are asked about in their turn.
    return not transitions.after(marked).goes_on and not _has_dynamics(transitions, marked)


def _comes_in_runs(marked: Bool[np.ndarray, "rows"]) -> bool:
    """A condition that lasts, such as a season, is true again in the next row more often than an end is."""
    again = int((marked[1:] & marked[:-1]).sum())
    return bool(
        bdtrc(again - 1, marked[:-1].sum(), marked.mean()) < SIGNIFICANCE
        and again > marked.sum() / 2
    )


def _only_starts_follow(transitions: _Transitions, marked: Bool[np.ndarray, "rows"]) -> bool:
    following = transitions.following[marked[transitions.row]]
    return bool(np.isin(following, transitions.first_states).all())


def _has_dynamics(transitions: _Transitions, marked: Bool[np.ndarray, "rows"]) -> bool:
    """Whether the marked rows predict the rows after them, which a restart would not allow."""
    return is_evidence((transitions.by_dynamics - transitions.overall)[marked[transitions.row]])
