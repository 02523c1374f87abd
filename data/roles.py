"""The roles that a log's columns can have, and the record of how a table was read."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from induct.data.tables import Table

ROLES = (
    "state",
    "action",
    "reward",
    "cost",
    "next_state",
    "episode",
    "time",
    "terminated",
    "truncated",
    "count",
    "probability",
)
# These may be made of several columns.
COMPOSITE_ROLES = ("state", "action", "next_state", "episode")
FLAG_ROLES = ("terminated", "truncated")
# A column with one of these names takes its role only if it also holds what that role needs.
WEIGHT_ROLES = ("count", "probability")
ENDS = ("terminated", "cut")
GAPS = ("missed", "ignore")


@dataclass(frozen=True)
class Reading:
    """How a table was read as a log. `update` reads further tables in the same way.

    The attributes after the first two are the options of `read_log`.

    Attributes:
        columns: The columns of each role that has any. A flag's may be `COLUMN=WORD,WORD`.
        left: The columns that have no role.
        absent: The roles that the user said have no column.
    """

    columns: dict[str, list[str]]
    left: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    ends: str | None = None
    gaps: str | None = None
    missing: list[str] | None = None
    decimal: str | None = None

    def has(self, role: str) -> bool:
        """Whether the role has a column."""
        return role in self.columns


def option(role: str, value: Any) -> str:
    """How to give a role its column, in Python and on the command line."""
    return f"{role}={str(value)!r} (--column {shlex.quote(f'{role}={value}')})"


def split_flag(table: Table, name: Any) -> tuple[Any, list[str] | None]:
    """A flag's column, and the words that mean true if it is named as `COLUMN=WORD,WORD`."""
    if isinstance(name, str) and "=" in name and not any(column == name for column in table.frame):
        column, _, words = name.partition("=")
        return table.require(column), words.split(",")
    return table.require(name), None


def find_columns(table: Table, named: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Give each role its columns: those that the user named, or else the one with the role's name.

    Args:
        table: The log as a table.
        named: By role, a column, a list of columns, or None for no column.
    """
    columns: dict[str, list[Any]] = {}
    for role, names in named.items():
        if names is None:
            continue
        parts = list(names) if isinstance(names, list | tuple) else [names]
        if len(parts) != 1 and (role not in COMPOSITE_ROLES or not parts):
            raise ValueError(f"The role {role!r} takes one column, not {len(parts)}.")
        columns[role] = parts if role in FLAG_ROLES else [table.require(name) for name in parts]
    taken = used_columns(table, columns)
    # Naming one of the two says which is meant.
    settled = {"reward", "cost"} if columns.keys() & {"reward", "cost"} else set()
    for role in ROLES:
        if role not in {*named, *settled, *WEIGHT_ROLES}:
            column = table.find(role)
            if column is not None and column not in taken:
                columns[role] = [column]
    if "state" not in columns:
        table.require(
            "state",
            f"Name it with {option('state', 'NAME')}. A log has a row for each step: if this table "
            "has a row for each subject and a column for each step, reshape it first, as "
            "pandas.melt does.",
        )
        raise ValueError("A log needs a state column.")
    if {"reward", "cost"} <= columns.keys():
        raise ValueError(
            f"{table.name} has both a reward and a cost column. Choose with {option('reward', 'NAME')}."
        )
    if "next_state" in columns and len(columns["next_state"]) != len(columns["state"]):
        raise ValueError("state and next_state must be made of the same number of columns.")
    return columns


def used_columns(table: Table, columns: Mapping[str, list[Any]]) -> set[Any]:
    """The table's columns that have a role."""
    return {
        split_flag(table, name)[0] if role in FLAG_ROLES else name
        for role, names in columns.items()
        for name in names
    }
