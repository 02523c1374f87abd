"""Asking about a column that has no role but, by what it holds, looks as if it should.

Names are no guide, since the next log will have others. Each test here compares the present reading
of the log with the reading in which the column has a role, and asks if the data favour the latter
or cannot tell the two apart.
"""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Int

from induct.data.log import Log
from induct.data.roles import option
from induct.data.tables import Table
from induct.data.unused.base import Inspection, Suspicion
from induct.data.unused.order import suspect_next_states, suspect_order
from induct.data.unused.restarts import suspect_flags, suspect_ids
from induct.data.unused.weights import suspect_matrix, suspect_weights

RESHAPE = (
    "reshape the table to a row for each state, action and next_state, with a column 'probability' or "
    "'count', as pandas.melt does"
)
# These names ask even where the rows are too few to show anything.
LOOKALIKES = {
    "terminated": ("done", "dones", "terminal", "terminals", "is_terminal", "terminations"),
    "action": ("actions",),
    "next_state": ("next_states", "new_state", "state_next", "next_obs", "next_observation"),
    "episode": ("episodes", "episode_id"),
    "count": ("count",),
}


def _by_name(inspection: Inspection) -> Iterator[Suspicion]:
    for role, names in LOOKALIKES.items():
        for column in map(inspection.table.find, names if inspection.lacks(role) else ()):
            if column is not None and column in inspection.columns:
                yield Suspicion(column, f"is named like the role {role!r}", {role: column})


# In the order in which they are asked: the later ones need the rows to be steps, and in order.
TESTS = (
    suspect_matrix,
    suspect_weights,
    _by_name,
    suspect_order,
    suspect_next_states,
    suspect_ids,
    suspect_flags,
)


def require_harmless(
    table: Table, columns: list[Any], rows: Log, order: Int[np.ndarray, "rows"]
) -> None:
    """Raise a question about the first of these unused columns that looks as if it had a role."""
    if not columns:
        return
    inspection = Inspection(table, columns, rows, order)
    tests = (_by_name,) if rows.is_model else TESTS
    for test in tests:
        for column, evidence, roles in test(inspection):
            options = " and ".join(option(role, value) for role, value in roles.items())
            remedy = f"pass {options}" if roles else RESHAPE
            raise ValueError(
                f"{table.name}: the column {column!r} has no role, but {evidence}. If that is its "
                f"meaning, {remedy}. If it means nothing, pass unused=[{column!r}] "
                f"(--unused {shlex.quote(str(column))})."
            )
