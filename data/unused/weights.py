"""Columns that may say how much each row weighs: a count of steps, or a probability."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from induct.data import validation
from induct.data.encoding import sums_by_pair
from induct.data.log import Log
from induct.data.tables import Table
from induct.data.unused.base import SAMPLE_ROWS, Inspection, Suspicion

# Probabilities that were rounded or mistyped are still worth a question.
ROUGHLY_ONE = 0.1


def holds_weights(role: str, rows: Log, table: Table, column: Any) -> bool:
    """Whether a column holds what a `count` or a `probability` would, in a table that could have one.

    A column called `probability` is often the logging policy's, and one called `count` may be
    anything, so the name alone gives neither its role.
    """
    if not _could_be_summary(rows):
        return False
    try:
        values = table.numbers(column, False)
    except ValueError:
        return False
    if not (values >= 0).all():
        return False
    if role == "count":
        return bool((values % 1 == 0).all()) and _rows_are_distinct(rows)
    sums_to_one = (abs(sums_by_pair(rows, values) - 1) <= validation.SUM_TOLERANCE).all()
    return bool(sums_to_one and rows.episode_id is None and rows.time is None)


def suspect_weights(inspection: Inspection) -> Iterator[Suspicion]:
    """Positive numbers on rows that are otherwise all different."""
    rows = inspection.rows
    if (
        rows.count is not None
        or rows.episode_id is not None
        or rows.time is not None
        or len(rows) < 2
    ):
        return
    if not _could_be_summary(rows) or not _rows_are_distinct(rows):
        return
    # One path through different states has rows that are all different too.
    is_one_path = (rows.next_state[:-1] == rows.state[1:]).all() and len(
        np.unique(rows.state)
    ) == len(rows)
    for column in [] if is_one_path else inspection.columns:
        try:
            values = inspection.table.numbers(column, False)
        except ValueError:
            continue
        is_row_number = (np.diff(values) == 1).all()
        if not (values >= 0).all() or np.ptp(values) == 0 or is_row_number:
            continue
        totals = sums_by_pair(rows, values)
        if (values % 1 == 0).all() and inspection.lacks("count"):
            evidence = (
                "holds whole numbers on rows that are all different, as a count of each would"
            )
            yield Suspicion(column, evidence, {"count": column})
        elif inspection.lacks("probability") and (abs(totals - 1) < ROUGHLY_ONE).all():
            evidence = (
                "sums to 1 for each state and action, as the probabilities of a known model would"
            )
            yield Suspicion(column, evidence, {"probability": column})
        elif inspection.lacks("count") and _repeats_pairs(rows):
            evidence = "holds positive numbers on rows that are all different, as weights would"
            yield Suspicion(column, evidence, {"count": column})


def suspect_matrix(inspection: Inspection) -> Iterator[Suspicion]:
    """A transition matrix: one row for each pair, and columns that are named after the states."""
    rows = inspection.rows
    if rows.had_column("next_state") or _repeats_pairs(rows):
        return
    named = [column for column in inspection.columns if column in rows.states]
    if len(named) >= max(len(rows.states) / 2, 2):
        evidence = f"it and {len(named) - 1} more are named after states, as in a transition matrix"
        yield Suspicion(named[0], evidence, {})


def _could_be_summary(rows: Log) -> bool:
    return rows.had_column("next_state") or rows.had_column("terminated")


def _repeats_pairs(rows: Log) -> bool:
    return len(pd.unique(rows.pair)) < len(rows)


def _rows_are_distinct(rows: Log) -> bool:
    """Rewards tell rows apart only if they take few values: noisy ones make any row different."""
    outcome = pd.DataFrame({"pair": rows.pair, "next": rows.next_state, "ended": rows.terminated})
    if len(pd.unique(rows.reward)) <= max(len(rows) / 2, 2):
        outcome["reward"] = rows.reward
    return not outcome.head(SAMPLE_ROWS).duplicated().any() and not outcome.duplicated().any()
