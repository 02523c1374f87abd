"""Columns that may put the rows in another order: an id, a time, or the next state itself."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.data.log import Log
from induct.data.unused.base import (
    EVIDENCE_NATS,
    MAX_STATUSES,
    SAMPLE_ROWS,
    TIME_TRIAL_ROWS,
    Inspection,
    Suspicion,
    as_texts,
    information,
    is_determined,
    is_evidence,
)

# Pairs of an id and a time are tried among this many candidates for each.
MAX_ORDER_CANDIDATES = 8
# With next states, an order in which this share of the rows chain is the right one.
CHAINED_SHARE = 0.95
# In a table of counts, even in a part of one, at least this share of the rows repeat an earlier pair.
MIN_REPEATED_PAIRS = 0.2
# Many orders are tried, so one must be better by this many standard errors.
ORDER_ERRORS = 3.5
# An id with a time is preferred to either alone only if this share of its gain is still larger.
SECOND_COLUMN_DISCOUNT = 0.8
# The gain of an order that only its groups' ends speak for. Any other evidence outranks it.
WEAK_GAIN = 1e-9


class _Order(NamedTuple):
    """Some of the rows in another order, with the pairs of them that are consecutive steps."""

    before: Int[np.ndarray, "links"]
    after: Int[np.ndarray, "links"]


def suspect_order(inspection: Inspection) -> Iterator[Suspicion]:
    """An id or a time, or both, by which the rows follow each other better than they do as given."""
    rows = inspection.rows
    if rows.count is not None:
        return
    present = _present_successor(rows)
    linked = present >= 0
    if (
        rows.had_column("next_state")
        and (rows.next_state == rows.state[present])[linked].sum() >= CHAINED_SHARE * linked.sum()
    ):
        return
    best: tuple[float, dict[str, Any]] = (0, {})
    for id_column, sample, group in _groupings(inspection):
        for time_column, time in _timings(
            inspection, sample, group, may_keep=id_column is not None
        ):
            order = _in_order(rows, sample, group, time)
            roles = {
                role: c
                for role, c in (("episode", id_column), ("time", time_column))
                if c is not None
            }
            if time_column is not None and _runs_backwards(rows, order, time):
                evidence = "holds dates that run backwards, so the rows seem to be newest first"
                yield Suspicion(time_column, evidence, roles)
            gain = _improvement(
                rows, order, present, time if time_column is not None else None, sample
            )
            best = max(
                best,
                (gain * (1 if len(roles) == 1 else SECOND_COLUMN_DISCOUNT), roles),
                key=itemgetter(0),
            )
    gain, roles = best
    if gain > 0:
        by = " and then by ".join(map(repr, roles.values()))
        evidence = f"the rows follow each other better when ordered by {by} than as they are given"
        yield Suspicion(next(iter(roles.values())), evidence, roles)


def suspect_next_states(inspection: Inspection) -> Iterator[Suspicion]:
    """Labels of states that the following rows usually repeat, or that are the only sign of any dynamics."""
    head, stops = inspection.head, inspection.stops[:-1]
    if not inspection.lacks("next_state") or len(head.states) < 2 or len(head) < 3:
        return
    following = head.state[1:]
    has_order = is_evidence(information(head.pair[:-1][~stops], following[~stops]))
    for column in inspection.columns:
        codes, distinct = inspection.codes(column, inspection.head_rows)
        if len(distinct) > 2 * len(head.states) + MAX_STATUSES:
            continue
        state = np.array([head.states.find(text) for text in as_texts(distinct)])[codes]
        if (state >= 0).mean() < 0.5 or (state == head.state).all():
            continue
        differs = (state[:-1] != following) & ~stops
        matches = (state[:-1] == following)[~stops].astype(float)
        by_chance = (head.state[:-1] == following)[~stops].astype(float)
        is_usually_next = (
            matches.sum() > differs.sum()
            and is_evidence(matches - by_chance)
            and is_evidence(information(state[:-1], following))
        )
        if is_usually_next and differs.any():
            evidence = f"is the next row's state in all but {differs.sum():,} places, as a next state would be"
        elif has_order or not _shares_labels(state, head):
            continue
        elif is_evidence(information(head.pair, codes)):
            evidence = "holds states that depend on the row's own, while the order of the rows shows nothing"
        elif _lists_outcomes(head, codes):
            evidence = "holds states that tell the rows of each state and action apart, as in a table of counts"
        else:
            continue
        yield Suspicion(column, evidence, {"next_state": column})


def _shares_labels(state: Int[np.ndarray, "n"], head: Log) -> bool:
    return bool(np.isin(head.state, state).mean() > 0.5 or head.n_episodes == len(head))


def _lists_outcomes(head: Log, codes: Int[np.ndarray, "n"]) -> bool:
    outcomes = pd.DataFrame({"pair": head.pair, "reward": head.reward, "next": codes})
    return (
        not outcomes.duplicated().any()
        and outcomes["pair"].duplicated().mean() >= MIN_REPEATED_PAIRS
    )


def _present_successor(rows: Log) -> Int[np.ndarray, "rows"]:
    """The row that the present reading takes to come after each, or -1."""
    return np.where(rows.last | rows.terminated | rows.truncated, -1, np.arange(1, len(rows) + 1))


def _groupings(
    inspection: Inspection,
) -> Iterator[tuple[Any, Int[np.ndarray, "n"], Int[np.ndarray, "n"]]]:
    """Each candidate id (None for the present episodes), a sample of its whole groups, and their numbers."""
    rows, everything = inspection.rows, np.arange(len(inspection.rows))
    candidates: list[tuple[Any, np.ndarray]] = [(None, rows.episode)]
    for column in inspection.columns if inspection.lacks("episode") else ():
        head_codes, head_values = inspection.codes(column, inspection.head_rows)
        if len(candidates) > MAX_ORDER_CANDIDATES or _is_measurement(head_values):
            continue
        # Rows grouped by something that the state tells would seem to follow each other well.
        if head_codes.max() == 0 or is_determined(head_codes, by=inspection.head.pair):
            continue
        codes, distinct = inspection.codes(column, everything)
        if len(distinct) < len(rows):
            candidates.append((column, codes))
    for column, codes in candidates:
        n_groups = np.searchsorted(np.cumsum(np.bincount(codes)), SAMPLE_ROWS) + 1
        sample = np.flatnonzero(codes < n_groups)
        yield column, sample, codes[sample]


def _is_measurement(values: pd.Index) -> bool:
    return bool(
        (pd.to_numeric(values[:TIME_TRIAL_ROWS], errors="coerce").astype(float) % 1 > 0).any()
    )


def _timings(
    inspection: Inspection,
    sample: Int[np.ndarray, "n"],
    group: Int[np.ndarray, "n"],
    may_keep: bool,
) -> Iterator[tuple[Any, np.ndarray]]:
    """Each candidate time on these rows (None for their present order), if no group repeats a value."""
    if may_keep:
        yield None, sample
    found = 0
    for column in inspection.time_columns if inspection.lacks("time") else ():
        codes, distinct = inspection.codes(column, sample)
        if len(pd.unique(group.astype(np.int64) * len(distinct) + codes)) < len(sample):
            continue
        try:
            yield column, inspection.cells(column, sample).times(column)
        except ValueError:
            continue
        if (found := found + 1) == MAX_ORDER_CANDIDATES:
            return


def _in_order(
    rows: Log, sample: Int[np.ndarray, "n"], group: Int[np.ndarray, "n"], time: np.ndarray
) -> _Order:
    order = np.lexsort((time, group))
    row, group = sample[order], group[order]
    linked = (group[1:] == group[:-1]) & ~(rows.terminated | rows.truncated)[row[:-1]]
    return _Order(row[:-1][linked], row[1:][linked])


def _runs_backwards(rows: Log, order: _Order, time: np.ndarray) -> bool:
    """A chain read backwards has as much memory as one read forwards, so only a date can show it."""
    is_reversed = len(order.before) > 1 and (order.after < order.before).all()
    return bool(time.dtype.kind == "M" and is_reversed and len(rows.states) > 1)


def _improvement(
    rows: Log,
    order: _Order,
    present: Int[np.ndarray, "rows"],
    time: np.ndarray | None,
    sample: Int[np.ndarray, "n"],
) -> float:
    """How much better each row predicts the one after it in this order; 0 unless that is clear."""
    before, after = order
    if len(before) < 2:
        return 0
    now, is_linked = rows.state[present[before]], present[before] >= 0
    if rows.had_column("next_state"):
        chains = rows.next_state[before] == rows.state[after]
        gain = chains - _or_usual((rows.next_state[before] == now)[is_linked], is_linked)
        # Some rows end an episode without a flag, so not all need chain.
        is_clear = is_evidence(gain, ORDER_ERRORS) or (chains.all() and gain.sum() >= EVIDENCE_NATS)
        mends_most_breaks = gain.mean() > 1 - chains.mean()
        return float(gain.mean()) if is_clear and mends_most_breaks else 0
    ours = information(rows.pair[before], rows.state[after])
    theirs = _or_usual(information(rows.pair[before][is_linked], now[is_linked]), is_linked)
    if time is not None and is_evidence(theirs):
        # Sorting by a quantity that drifts with the state, such as wear, also makes rows alike.
        steps = time[np.searchsorted(sample, after)] - time[np.searchsorted(sample, before)]
        if time.dtype.kind != "M" and pd.Series(steps).value_counts(normalize=True).max() < 0.5:
            return 0
    if is_evidence(ours) and is_evidence(ours - theirs, ORDER_ERRORS):
        return float((ours - theirs).mean())
    # Where the dynamics are weak, the states in which the groups begin and stop may still show them.
    is_new = (present[before] != after).mean() > 1 - CHAINED_SHARE
    if time is None and is_new and not is_evidence(theirs - ours):
        unflagged = sample[~(rows.terminated | rows.truncated)[sample]]
        by_start = information(np.isin(sample, after), rows.state[sample])
        by_start -= information(np.isin(sample, present), rows.state[sample])
        by_stop = information(np.isin(unflagged, before), rows.state[unflagged])
        return (
            WEAK_GAIN
            if is_evidence(by_start, ORDER_ERRORS) or is_evidence(by_stop, ORDER_ERRORS)
            else 0
        )
    return 0


def _or_usual(
    scores: np.ndarray, is_linked: Bool[np.ndarray, "links"]
) -> Float[np.ndarray, "links"]:
    """The scores of the rows that the present reading links, and their mean for the other rows."""
    filled = np.full(len(is_linked), scores.mean() if len(scores) else 0.0)
    filled[is_linked] = scores
    return filled
