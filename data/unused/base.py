"""What the tests of unused columns share: the rows that they look at, and how they score a reading."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.data.encoding import some_rows
from induct.data.episodes import first_rows
from induct.data.log import Log
from induct.data.tables import Table

# The tests look at about this many rows, which is ample evidence and keeps large logs quick.
SAMPLE_ROWS = 50_000
# A column of statuses has at most this many values.
MAX_STATUSES = 8
# Trying every layout of a date is slow, so a column is first tried as a time on this many rows.
TIME_TRIAL_ROWS = 200
# A log-likelihood ratio of this many nats, beyond the standard errors asked for, counts as evidence.
EVIDENCE_NATS = 3.0


def as_texts(values: pd.Index) -> list[str]:
    """Cells as they would be typed, with "" for an empty one."""
    return [text.strip() for text in values.astype(str).fillna("")]


class Suspicion(NamedTuple):
    """A column that may have a role.

    Attributes:
        column: The column.
        evidence: What it holds, as the rest of a sentence that begins with its name.
        roles: The value to give to each role, if it does. With none, the table needs another shape.
    """

    column: Any
    evidence: str
    roles: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Inspection:
    """A table beside the rows that were read from it.

    Attributes:
        table: The table.
        columns: Its columns that have no role, and that the user has not cleared.
        rows: The rows, sorted by id and time.
        order: The position in the table of each of them.
    """

    table: Table
    columns: list[Any]
    rows: Log
    order: Int[np.ndarray, "rows"]

    def lacks(self, role: str) -> bool:
        """Whether the role has no column, and the user has not said that there is none."""
        reading = self.rows.reading
        return reading is not None and not reading.has(role) and role not in reading.absent

    def cells(self, column: Any, rows: Int[np.ndarray, "n"]) -> Table:
        """One column, on these of the sorted rows."""
        return some_rows(self.table, self.order[rows], column)

    def codes(
        self, column: Any, rows: Int[np.ndarray, "n"]
    ) -> tuple[Int[np.ndarray, "n"], pd.Index]:
        """A number for each distinct value, from 0, and the values. An empty cell is a value."""
        cells = self.cells(column, rows).frame[column]
        # A cell of type object may be a list, which cannot be hashed.
        return pd.factorize(
            cells.astype(str) if cells.dtype == object else cells, use_na_sentinel=False
        )

    @cached_property
    def time_columns(self) -> list[Any]:
        """The columns whose first rows can be read as times."""

        def holds_times(column: Any) -> bool:
            first = self.cells(column, self.head_rows[:TIME_TRIAL_ROWS])
            try:
                return has_digits(first.frame[column]) and len(first.times(column)) > 0
            except ValueError:
                return False

        def has_digits(cells: pd.Series) -> bool:
            return bool(cells.astype(str).str.contains("[0-9]").all())

        return list(filter(holds_times, self.columns))

    @cached_property
    def head(self) -> Log:
        """The first rows."""
        return self.rows.select(self.head_rows)

    @cached_property
    def head_rows(self) -> Int[np.ndarray, "n"]:
        """Their positions."""
        return np.arange(min(len(self.rows), SAMPLE_ROWS))

    @cached_property
    def stops(self) -> Bool[np.ndarray, "n"]:
        """The rows of `head` after which the present reading begins a new episode."""
        return np.append(first_rows(self.head)[1:], False)


def leave_one_out(
    context: Int[np.ndarray, "n"], target: Int[np.ndarray, "n"]
) -> tuple[Float[np.ndarray, "n"], Float[np.ndarray, "n"]]:
    """The log probability of each target as predicted from all the others: given its context, and not.

    Each context's counts are smoothed by one observation's worth of the overall frequencies.
    """
    context, target = pd.factorize(context)[0], pd.factorize(target)[0]
    both = pd.factorize(context.astype(np.int64) * len(target) + target)[0]
    n_context, n_target, n_both = (
        np.bincount(codes)[codes] - 1 for codes in (context, target, both)
    )
    overall = (n_target + 1 / (target.max(initial=0) + 1)) / len(target)
    return np.log((n_both + overall) / (n_context + 1)), np.log(overall)


def information(
    context: Int[np.ndarray, "n"], target: Int[np.ndarray, "n"]
) -> Float[np.ndarray, "n"]:
    """The nats that each target's context adds to predicting it."""
    given, overall = leave_one_out(context, target)
    return given - overall


def is_evidence(log_ratios: Float[np.ndarray, "n"], errors: float = 2.0) -> bool:
    """Whether these log-likelihood ratios, one for each row, clearly favour their numerator."""
    error = log_ratios.std() * np.sqrt(len(log_ratios)) if len(log_ratios) else 0
    return bool(log_ratios.sum() > EVIDENCE_NATS + errors * error)


def is_determined(target: Int[np.ndarray, "n"], by: Int[np.ndarray, "n"]) -> bool:
    """Whether `by` explains most of the entropy of `target`."""
    given, overall = leave_one_out(by, target)
    return bool(given.sum() > overall.sum() / 2)
