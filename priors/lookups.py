"""What users declare for each state, pair or outcome: by a function, a table, a mapping or an array.

A table has any of the columns `state`, `action` and `next_state`. A column that is absent, or an
empty cell under `state` or `action`, stands for all. The end of an episode that has no terminal
state of its own is the next state None, or an empty cell.
"""

import inspect
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.data import validation
from induct.data.tables import Table, read_table
from induct.mdp.kernels import MAX_DENSE_OUTCOMES
from induct.priors.context import BuildContext

KEYS = ("state", "action", "next_state")

MAX_CALLS = 20_000_000


def require_dense_fits(context: BuildContext, what: str, most: int = MAX_DENSE_OUTCOMES) -> None:
    n_states, n_actions = len(context.states), len(context.actions)
    if n_states * n_actions * n_states > most:
        raise ValueError(
            f"{what} is dense: {n_states:,} states and {n_actions:,} actions make "
            f"{n_states * n_actions * n_states:,} outcomes, over the limit of {most:,}. "
            "Use the default prior with method 1 or 1b, or declare a support."
        )


def is_table(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | pd.DataFrame | Table)


def as_table(source: Any, key: str) -> Table:
    return source if isinstance(source, Table) else read_table(source, f"the table {key}")


def arity(function: Callable[..., Any]) -> int:
    """How many arguments the function needs."""
    parameters = inspect.signature(function).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def acting_pairs(context: BuildContext) -> Iterator[tuple[int, int, Any, Any]]:
    """The positions and labels of the allowed pairs."""
    for s, a in np.argwhere(np.asarray(context.space.allowed)).tolist():
        yield s, a, context.states[s], context.actions[a]


def successor_labels(context: BuildContext) -> list[Any]:
    return [*context.states, *[None] * (context.end is not None)]


def pair_name(context: BuildContext, s: int, a: int) -> str:
    return f"state {context.states[s]!r} and action {context.actions[a]!r}"


def key_columns(table: Table, context: BuildContext) -> Int[np.ndarray, "3 rows"]:
    """The state, action and next state of each row, with -1 for an absent or empty one."""
    columns = [table.find(key) for key in KEYS]
    return np.array(
        [
            np.full(len(table), -1) if column is None else table.positions(column, labels, True)
            for column, labels in zip(
                columns, (context.states, context.actions, context.states), strict=True
            )
        ]
    )


def spelt_out(
    state: Int[np.ndarray, "rows"], action: Int[np.ndarray, "rows"], context: BuildContext
) -> Int[np.ndarray, "3 pairs"]:
    """The row, state and action of every pair that the rows stand for."""
    parts = []
    for all_states, all_actions in itertools.product((False, True), repeat=2):
        row = np.flatnonzero(((state < 0) == all_states) & ((action < 0) == all_actions))[
            :, None, None
        ]
        s = np.arange(len(context.states))[:, None] if all_states else state[row]
        a = np.arange(len(context.actions)) if all_actions else action[row]
        parts.append(np.array(np.broadcast_arrays(row, s, a)).reshape(3, -1))
    spelt = np.concatenate(parts, 1)
    return spelt[:, np.argsort(spelt[0], kind="stable")]


def _from_table(
    table: Table, column: Any, context: BuildContext, key: str
) -> Float[np.ndarray, "#s #a #s"]:
    table.allow_only(*KEYS, column)
    where, values = key_columns(table, context), table.numbers(column)
    for row in np.flatnonzero(pd.DataFrame(where.T).duplicated())[:1].tolist():
        table.fail(row, "this entry is given a second time.")
    sizes = (*context.space.allowed.shape, context.space.n_states)
    shape = [size if (codes >= 0).any() else 1 for size, codes in zip(sizes, where, strict=True)]
    if shape[2] > 1 and shape[:2] != [1, 1]:
        require_dense_fits(context, key)
    array = np.full(shape, np.nan)
    # The more a row spells out, the later it is written, so that it wins.
    for given in sorted(itertools.product((False, True), repeat=3), key=sum):
        rows = np.flatnonzero((np.array(given) == (where.T >= 0)).all(1))
        if len(rows):
            kept = [axis for axis in range(3) if given[axis]]
            view = np.moveaxis(array, kept, range(len(kept)))
            view[tuple(where[kept][:, rows])] = values[rows].reshape(-1, *[1] * (3 - len(kept)))
    return array


def _from_function(
    function: Callable[..., Any], context: BuildContext, key: str
) -> Float[np.ndarray, "s a #s"]:
    if arity(function) not in (2, 3):
        raise ValueError(
            f"{key} must be a function of (state, action) or (state, action, next_state)."
        )
    successors = [(label,) for label in successor_labels(context)] if arity(function) == 3 else [()]
    if arity(function) == 3:
        require_dense_fits(
            context, f"{key}, as a function of the next state and not a table,", MAX_CALLS
        )
    array = np.full(
        (*context.space.allowed.shape, context.space.n_states if arity(function) == 3 else 1),
        np.nan,
    )
    for s, a, state, action in acting_pairs(context):
        array[s, a, : len(successors)] = [function(state, action, *after) for after in successors]
    return array


def _from_array(source: Any, context: BuildContext, key: str) -> Float[np.ndarray, "#s #a #s"]:
    n_states, n_actions = len(context.states), len(context.actions)
    try:
        array = np.asarray(source, float)
    except (TypeError, ValueError):
        raise ValueError(f"{key} must be a number, an array, a table or a function.") from None
    if array.shape not in ((), (n_states, n_actions), (n_states, n_actions, n_states)):
        raise ValueError(
            f"{key} has the shape {array.shape}, but {n_states} states and {n_actions} actions need "
            f"{(n_states, n_actions)} or {(n_states, n_actions, n_states)}."
        )
    if not array.shape:
        return array.reshape(1, 1, 1)
    extra = (0, context.space.n_states - n_states)
    padding = (extra, (0, 0), extra if array.ndim == 3 else (0, 0))
    return np.pad(np.atleast_3d(array), padding, constant_values=np.nan)


def by_outcome(
    source: Any, context: BuildContext, key: str, column: str
) -> Float[np.ndarray, "#s #a #s"]:
    """Numbers in the frame's space, with NaN where none is given, and length 1 on an unused axis."""
    if isinstance(source, Mapping):
        rows = [
            (*cell, value) if isinstance(cell, tuple) else (cell, value)
            for cell, value in source.items()
        ]
        source = pd.DataFrame(rows, columns=[*KEYS[: len(rows[0]) - 1], column])
    if is_table(source):
        table = as_table(source, key)
        return _from_table(table, table.require(column), context, key)
    return (
        _from_function(source, context, key)
        if callable(source)
        else _from_array(source, context, key)
    )


def refuse_where(
    bad: Bool[np.ndarray, "#s #a #s"],
    context: BuildContext,
    problem: Callable[[tuple[int, ...]], str],
) -> None:
    """Raises for the first bad entry that matters: one of an allowed pair and a real next state."""
    allowed, exists = np.asarray(context.space.allowed), np.asarray(context.space.exists)
    unused_axes = tuple(axis for axis in (0, 1) if bad.shape[axis] == 1)
    allowed = np.asarray(allowed.any(unused_axes, keepdims=True))
    bad = bad & allowed[..., None] & (exists if bad.shape[2] > 1 else True)
    if bad.any():
        at = tuple(int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        labels = (context.states, context.actions, successor_labels(context))
        parts = [f"{KEYS[k]} {labels[k][at[k]]!r}" for k in range(3) if bad.shape[k] > 1]
        raise ValueError(f"{problem(at)} for {', '.join(parts) or 'any entry'}.")


def label_list(source: Any, key: str, column: str) -> list[Any]:
    """A list, a count from 0, or the column of a table."""
    if is_table(source):
        table = as_table(source, key)
        codes, texts = table.texts(table.require(column))
        return list(dict.fromkeys(texts[code] for code in codes))
    if isinstance(source, int | float | np.integer):
        return list(range(validation.whole(key, source, 1, 2_000_000)))
    return list(source)
