"""`read_log`: from a table of decisions to a log."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow

from induct.data import formats, validation
from induct.data.encoding import encode_rows, with_weights
from induct.data.episodes import in_order, split_into_episodes, with_ends
from induct.data.labels import text_of
from induct.data.log import Log
from induct.data.rl_datasets import rl_dataset_columns
from induct.data.roles import (
    ENDS,
    FLAG_ROLES,
    GAPS,
    ROLES,
    WEIGHT_ROLES,
    Reading,
    find_columns,
    used_columns,
)
from induct.data.tables import Table, read_table
from induct.data.unused import require_harmless
from induct.data.unused.weights import holds_weights


def read_log(
    source: Any = None,
    *,
    ends: str | None = None,
    gaps: str | None = None,
    missing: Any = None,
    unused: Any = None,
    decimal: str | None = None,
    sheet: str | None = None,
    **roles: Any,
) -> Log:
    """Read a table with one row for each step.

    Where a table can be read in two ways that give different values, this raises an error that
    names the evidence and the option that settles it.

    Args:
        source: A file (CSV, Excel, Parquet, Feather, JSON lines ...), a pandas, polars or Arrow
            table, a dict of columns, or a Minari or d3rlpy dataset. With no source, the keywords
            in `roles` are the columns themselves.
        ends: What happened after an episode's last row, where no flag says: "terminated" if the
            episode ended, and "cut" if only the record did.
        gaps: What uneven steps of `time` mean: "missed" if steps happened that were not recorded,
            and "ignore" if each row is one step however long it took.
        missing: The texts that mean a missing value, such as `["NA"]`, or "none".
        unused: Columns that mean nothing, although they look as if they might; or "all".
        decimal: The decimal mark, "." or ",", where the numbers do not show it.
        sheet: The sheet to read, in a workbook with several.
        **roles: The column of `state`, `action`, `reward` or `cost`, `next_state`, `episode`,
            `time`, `terminated`, `truncated`, `count` or `probability`. By default a role takes
            the column of its own name. A list makes one label of several columns, and None says
            that there is no such column. A flag may be given as "COLUMN=WORD,WORD", with the words
            that mean true.

    Returns:
        The log. A table with probabilities gives a known model, which has the same type.
    """
    options = {"ends": ends, "gaps": gaps, "missing": missing, "unused": unused, "decimal": decimal}
    if isinstance(source, Log):
        return _reinterpreted(source, options | {"sheet": sheet} | roles)
    return split_into_episodes(read_rows(source, **options, sheet=sheet, **roles))


def read_rows(
    source: Any,
    *,
    ends: str | None = None,
    gaps: str | None = None,
    missing: Any = None,
    unused: Any = None,
    decimal: str | None = None,
    sheet: str | None = None,
    earlier: Reading | None = None,
    **roles: Any,
) -> Log:
    """The first half of `read_log`: the rows in order, before their episodes' ends are settled.

    With `earlier`, the roles and options of that reading are the defaults.
    """
    decimal = decimal or (earlier.decimal if earlier else None)
    if source is None:
        source, roles = _table_of_arrays(roles), {}
    for role in roles:
        validation.one_of("role", role, ROLES)
    table = read_table(
        rl_dataset_columns(source) or source,
        "the log",
        sheet=sheet,
        decimal=decimal,
    )
    if isinstance(source, str | os.PathLike) and not table.files:
        table = replace(table, name=str(source), files=(formats.expanded(source).resolve(),))
    cleared = _listed_columns(table, unused)
    missing = _missing_words(missing)
    if earlier is not None:
        roles = _roles_as_before(table, earlier) | roles
        cleared |= {column for column in table.frame if str(column) in earlier.left}
        ends, gaps = ends or earlier.ends, gaps or earlier.gaps
        missing = earlier.missing if missing is None else missing
    # A column that is said to mean nothing takes no role by its name.
    by_name = (
        {}
        if unused == "all"
        else {r: None for r in ROLES if r not in roles and table.find(r) in cleared}
    )
    columns = find_columns(table, by_name | roles)
    reading = Reading(
        columns,
        absent=[role for role, names in roles.items() if names is None],
        ends=_choice("ends", ends, ENDS),
        gaps=_choice("gaps", gaps, GAPS),
        missing=missing,
        decimal=decimal,
    )
    rows = encode_rows(table, reading)
    for role in WEIGHT_ROLES:
        column = None if role in roles or role in by_name else table.find(role)
        if (
            column is not None
            and column not in used_columns(table, columns)
            and holds_weights(role, rows, table, column)
        ):
            reading = replace(reading, columns=(columns := columns | {role: [column]}))
    left = [column for column in table.frame if column not in used_columns(table, columns)]
    rows, order = in_order(with_weights(replace(rows, reading=reading), table))
    require_harmless(table, [column for column in left if column not in cleared], rows, order)
    names = {role: list(map(str, parts)) for role, parts in columns.items()}
    rows = replace(rows, reading=replace(reading, columns=names, left=list(map(str, left))))
    del table
    # pandas keeps text in Arrow, whose allocator would hold on to several times the log's size.
    pyarrow.default_memory_pool().release_unused()
    return rows


def _reinterpreted(log: Log, options: Mapping[str, Any]) -> Log:
    """A log that is already read. Only `ends` can still be changed."""
    given = {name: value for name, value in options.items() if value is not None}
    if others := given.keys() - {"ends"}:
        raise ValueError(
            f"This log is already read. Pass {validation.listing(sorted(others))} to read_log with its table."
        )
    return with_ends(log, validation.one_of("ends", given["ends"], ENDS)) if given else log


def _table_of_arrays(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Columns given as keywords. If `state` alone has one more item, that is the final state."""
    columns = rl_dataset_columns(arrays) or dict(arrays)
    for role in columns:
        validation.one_of("role", role, ROLES)
    lengths = {
        role: len(array)
        for role, array in columns.items()
        if np.ndim(array) or isinstance(array, list)
    }
    n_states = lengths.pop("state", 0)
    if set(lengths.values()) == {n_states - 1} and "next_state" not in columns:
        states = columns["state"]
        columns |= {"state": states[:-1], "next_state": states[1:]}
        if (
            any(np.ravel(columns.get(role, [0]))[:-1].any() for role in FLAG_ROLES)
            or "episode" in columns
        ):
            raise ValueError(
                "There is one more state than there are steps, but several episodes. Give next_state, "
                "or leave out the last state."
            )
    return columns


def _choice(name: str, value: str | None, choices: Sequence[str]) -> str | None:
    return None if value is None else validation.one_of(name, value, choices)


def _as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | int | float) else list(value)


def _missing_words(missing: Any) -> list[str] | None:
    if missing is None:
        return None
    words = list(map(text_of, _as_list(missing)))
    return [] if words == ["none"] else words


def _listed_columns(table: Table, unused: Any) -> set[Any]:
    if unused is None:
        return set()
    return set(table.frame) if unused == "all" else set(map(table.require, _as_list(unused)))


def _roles_as_before(table: Table, earlier: Reading) -> dict[str, Any]:
    """The earlier columns of each role, where this table has them too."""
    by_text = {str(column): column for column in table.frame}

    def is_here(role: str, name: str) -> bool:
        column = name.partition("=")[0] if role in FLAG_ROLES and name not in by_text else name
        return column in by_text or table.find(column) is not None

    roles: dict[str, Any] = dict.fromkeys(earlier.absent)
    for role, names in earlier.columns.items():
        if all(is_here(role, name) for name in names):
            roles[role] = [by_text.get(name, name) for name in names]
    return roles
