"""From a table of decisions to an encoded log."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from jaxtyping import Bool, Float, Int

from induct.data import validation
from induct.data.labels import JOINER, Labels, is_integer
from induct.data.log import Log
from induct.data.tables import Source, Table, read_table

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
)
COMPOSITE_ROLES = ("state", "action", "next_state", "episode")
# Columns that would change the answer if they were meant for a role and were passed over.
LOOKALIKES = {
    "terminated": ("done", "dones", "terminal", "terminals", "is_terminal", "terminations"),
    "action": ("actions",),
    "next_state": ("next_states", "new_state", "state_next", "next_obs", "next_observation"),
    "episode": ("episodes", "episode_id"),
}
MAX_STATES = 2_000_000
MAX_PAIRS = 20_000_000
# The action of a log that has none: a plain Markov chain.
ONLY_ACTION = "step"

Codes = tuple[Int[np.ndarray, "rows"], list[str]]


def read_log(source: Source | Log | None = None, **columns: Any) -> Log:
    """Reads a CSV, TSV or Parquet file, a DataFrame, or arrays.

    Each keyword is a role: `state`, `action`, `reward` or `cost`, `next_state`, `episode`, `time`,
    `terminated`, `truncated`. It names the role's column, by default the role's own name; a list
    names several columns that make up one label, and None says that there is no such column.
    With no `source`, the keywords are the arrays themselves.
    """
    for role in columns:
        validation.one_of("role", role, ROLES)
    if isinstance(source, Log):
        return source
    if source is None:
        source, columns = {role: _column(array) for role, array in columns.items()}, {}
    log = _encoded(read_table(source, "the log"), columns)
    # pandas keeps text in Arrow, whose allocator would hold on to several times the log's size.
    pyarrow.default_memory_pool().release_unused()
    return log


def _encoded(table: Table, columns: Mapping[str, Any]) -> Log:
    roles = _find_columns(table, columns)

    def flags(role: str) -> Bool[np.ndarray, "rows"]:
        return table.flags(roles[role][0]) if role in roles else np.zeros(len(table), bool)

    terminated, truncated = flags("terminated"), flags("truncated")
    states, state, next_state = _states(table, roles, terminated)
    actions, action = _actions(table, roles)
    require_pairs_fit(states, actions, table.name)
    reward = _rewards(table, roles)
    order, first = _order(table, roles)
    state, terminated, truncated = state[order], terminated[order], truncated[order]
    first[1:] |= (terminated | truncated)[:-1]
    if next_state is None:
        next_state = np.where(np.roll(first, -1), -1, np.roll(state, -1))
    else:
        next_state = next_state[order]
        if "episode" not in roles:
            first[1:] |= state[1:] != next_state[:-1]
    if "terminated" in roles or "next_state" not in roles:
        truncated = np.roll(first, -1)
    return Log(
        states,
        actions,
        state,
        action[order],
        reward[order],
        next_state,
        np.cumsum(first) - 1,
        terminated,
        truncated & ~terminated,
        table.frame.index.to_numpy()[order],
        table.where(0).rsplit(" ", 1)[0],
        table.files,
    )


def require_pairs_fit(states: Labels, actions: Labels, what: str) -> None:
    if len(states) * len(actions) > MAX_PAIRS:
        raise ValueError(
            f"{what} has {len(states):,} states and {len(actions):,} actions, over the limit of "
            f"{MAX_PAIRS:,} pairs. Group the values of either into bins."
        )


def _column(array: Any) -> Any:
    """A two-dimensional array is a label of several parts in each row."""
    values = np.asarray(array) if hasattr(array, "shape") else array
    return list(map(tuple, values.tolist())) if getattr(values, "ndim", 1) == 2 else values


def _find_columns(table: Table, named: Mapping[str, Any]) -> dict[str, list[Any]]:
    roles = {}
    for role, names in named.items():
        if names is not None:
            parts = names if isinstance(names, list | tuple) else [names]
            if len(parts) != 1 and (role not in COMPOSITE_ROLES or not parts):
                raise ValueError(f"The role {role!r} takes one column, not {len(parts)}.")
            roles[role] = [table.require(name) for name in parts]
    taken = {column for parts in roles.values() for column in parts}
    # Naming one of the two says which is meant.
    settled = {"reward", "cost"} if roles.keys() & {"reward", "cost"} else set()
    for role in (role for role in ROLES if role not in {*named, *settled}):
        if (column := table.find(role)) is not None and column not in taken:
            roles[role] = [column]
    if "state" not in roles:
        table.require("state", _naming("state", "NAME"))
        raise ValueError("A log needs a state column.")
    if {"reward", "cost"} <= roles.keys():
        raise ValueError(
            f"{table.name} has both a reward and a cost column. {_naming('reward', 'NAME')}"
        )
    for role in LOOKALIKES.keys() - roles.keys() - named.keys():
        for column in filter(None, map(table.find, LOOKALIKES[role])):
            if column not in taken:
                raise ValueError(
                    f"{table.name} has no column {role!r}, but has {column!r}. {_naming(role, column)} "
                    f"To do without it, pass {role}=None (--column {role}=)."
                )
    return roles


def _naming(role: str, column: str) -> str:
    return f"Name the {role} column with {role}={column!r} (--column {role}={column})."


def _codes(table: Table, columns: Sequence[Any], may_miss: Any = False) -> Codes:
    codes, texts = table.texts(columns[0], may_miss)
    for column in columns[1:]:
        more, more_texts = table.texts(column, may_miss)
        both = np.where((codes < 0) | (more < 0), np.nan, codes * float(len(more_texts)) + more)
        codes, distinct = pd.factorize(both)
        pairs = [divmod(int(code), len(more_texts)) for code in distinct]
        parts = {(texts[left], more_texts[right]) for left, right in pairs}
        texts = [texts[left] + JOINER + more_texts[right] for left, right in pairs]
        if len(set(texts)) < len(parts):
            raise ValueError(
                f"{table.name}: labels made of several columns cannot hold {JOINER!r}."
            )
    return codes, texts


def _encode(labels: Labels, codes: Codes) -> Int[np.ndarray, "rows"]:
    return np.array([*map(labels.find, codes[1]), -1], np.int32)[codes[0]]


def _refuse_continuous(table: Table, role: str, columns: Sequence[Any]) -> None:
    for column in columns:
        distinct = table.frame[column].nunique() if table.frame[column].dtype != object else 0
        if distinct > MAX_STATES or (
            distinct > max(100, len(table) / 2)
            and (table.numbers(column, False) % 1 > 0).mean() > 0.5
        ):
            raise ValueError(
                f"{table.name}: the {role} column {column!r} has {distinct:,} different values in "
                f"{len(table):,} rows, so it looks continuous. Group its values into bins "
                f"(at most {MAX_STATES:,}), for example with pandas.cut."
            )


def _states(
    table: Table, roles: Mapping[str, list[Any]], terminated: Bool[np.ndarray, "rows"]
) -> tuple[Labels, Int[np.ndarray, "rows"], Int[np.ndarray, "rows"] | None]:
    _refuse_continuous(table, "state", roles["state"])
    here = _codes(table, roles["state"])
    if "next_state" not in roles:
        labels = Labels.sorted("state", here[1])
        return labels, _encode(labels, here), None
    if len(roles["next_state"]) != len(roles["state"]):
        raise ValueError("state and next_state must be made of the same number of columns.")
    after = _codes(table, roles["next_state"], terminated)
    # pandas writes integers as 3.0 in a column that has gaps.
    if all(map(is_integer, here[1])):
        after = (
            after[0],
            [t[:-2] if t.endswith(".0") and is_integer(t[:-2]) else t for t in after[1]],
        )
    labels = Labels.sorted("state", filter(None, here[1] + after[1]))
    return labels, _encode(labels, here), _encode(labels, after)


def _actions(
    table: Table, roles: Mapping[str, list[Any]]
) -> tuple[Labels, Int[np.ndarray, "rows"]]:
    if "action" not in roles:
        return Labels("action", [ONLY_ACTION]), np.zeros(len(table), np.int32)
    _refuse_continuous(table, "action", roles["action"])
    codes = _codes(table, roles["action"])
    labels = Labels.sorted("action", codes[1])
    return labels, _encode(labels, codes)


def _rewards(table: Table, roles: Mapping[str, list[Any]]) -> Float[np.ndarray, "rows"]:
    if "cost" in roles:
        return 0 - table.numbers(roles["cost"][0])
    return table.numbers(roles["reward"][0]) if "reward" in roles else np.full(len(table), np.nan)


def _order(
    table: Table, roles: Mapping[str, list[Any]]
) -> tuple[Int[np.ndarray, "rows"], Bool[np.ndarray, "rows"]]:
    """The rows by episode and time, and which of them, so ordered, begin an episode."""
    episode = np.zeros(len(table), int)
    if "episode" in roles:
        codes, texts = _codes(table, roles["episode"])
        episode = pd.factorize(pd.Index(texts))[0][codes]
    time = table.times(roles["time"][0]) if "time" in roles else np.arange(len(table))
    order = np.argsort(episode.astype(np.int64) * len(table) + time, kind="stable")
    first = np.diff(episode[order], prepend=-1) != 0
    for at in np.flatnonzero(~first[1:] & (np.diff(time[order]) == 0))[:1].tolist():
        hint = "" if "episode" in roles else f" {_naming('episode', 'NAME')}"
        table.fail(
            int(order[at + 1]),
            f"the time repeats, within one episode, that of {table.where(int(order[at]))}.{hint}",
        )
    return order, first
