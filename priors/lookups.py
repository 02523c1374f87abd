"""Reading what a user declares for each state, pair or outcome into arrays.

The source may be a function of labels, a table, a mapping or an array. A table has any of the
columns `state`, `action` and `next_state`. An absent column, or an empty cell under `state` or
`action`, is a wildcard that stands for all. Where episodes end without a terminal state of their
own, the end is the next state None, or an empty cell.

In this module `key` is the name of the setting being read, such as "rewards.cost", for messages.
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

LABEL_COLUMNS = ("state", "action", "next_state")
# Bounds the time spent in a user's Python function, which is called once for each (s, a, s').
MAX_FUNCTION_CALLS = 20_000_000
# Bounds the list that is made when states or actions are declared by their number.
MAX_COUNTED_LABELS = 2_000_000


def require_dense_fits(
    context: BuildContext, what: str, max_outcomes: int = MAX_DENSE_OUTCOMES
) -> None:
    """Raise `ValueError`, naming `what`, if states x actions x states is over `max_outcomes`."""
    n_states, n_actions = len(context.states), len(context.actions)
    n_outcomes = n_states * n_actions * n_states
    if n_outcomes > max_outcomes:
        raise ValueError(
            f"{what} is dense: {n_states:,} states and {n_actions:,} actions make "
            f"{n_outcomes:,} outcomes, over the limit of {max_outcomes:,}. "
            "Use the default prior with method 1 or 1b, or declare a support."
        )


def is_table(source: Any) -> bool:
    """Whether the source is a table, or the path of one."""
    return isinstance(source, str | os.PathLike | pd.DataFrame | Table)


def as_table(source: Any, key: str) -> Table:
    """Read a source for which `is_table` holds."""
    return source if isinstance(source, Table) else read_table(source, f"the table {key}")


def arity(function: Callable[..., Any]) -> int:
    """The number of positional arguments that the function requires."""
    parameters = inspect.signature(function).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def allowed_pairs(context: BuildContext) -> Iterator[tuple[int, int, Any, Any]]:
    """Yield each allowed pair as its state's and action's positions, and then their labels."""
    for s, a in np.argwhere(np.asarray(context.space.allowed)).tolist():
        yield s, a, context.states[s], context.actions[a]


def successor_labels(context: BuildContext) -> list[Any]:
    """The labels of all next states: the states, then None if there is an unlabelled end."""
    return list(context.states) if context.end is None else [*context.states, None]


def pair_name(context: BuildContext, s: int, a: int) -> str:
    """Name a pair by its labels, for a message."""
    return f"state {context.states[s]!r} and action {context.actions[a]!r}"


def label_positions(table: Table, context: BuildContext) -> Int[np.ndarray, "3 rows"]:
    """The position of each row's state, action and next state, or -1 where it has none."""
    columns = [table.find(name) for name in LABEL_COLUMNS]
    label_sets = (context.states, context.actions, context.states)
    return np.array(
        [
            np.full(len(table), -1) if column is None else table.positions(column, labels, True)
            for column, labels in zip(columns, label_sets, strict=True)
        ]
    )


def expand_wildcards(
    state: Int[np.ndarray, "rows"], action: Int[np.ndarray, "rows"], context: BuildContext
) -> Int[np.ndarray, "3 pairs"]:
    """List every pair that a table's rows stand for, where a position of -1 stands for all.

    Returns:
        The row, the state and the action of each pair, in the order of the rows.
    """
    parts = []
    for all_states, all_actions in itertools.product((False, True), repeat=2):
        matching = ((state < 0) == all_states) & ((action < 0) == all_actions)
        row = np.flatnonzero(matching)[:, None, None]
        s = np.arange(len(context.states))[:, None] if all_states else state[row]
        a = np.arange(len(context.actions)) if all_actions else action[row]
        parts.append(np.array(np.broadcast_arrays(row, s, a)).reshape(3, -1))
    pairs = np.concatenate(parts, 1)
    return pairs[:, np.argsort(pairs[0], kind="stable")]


def read_numbers(
    source: Any, context: BuildContext, key: str, column: str
) -> Float[np.ndarray, "#states #actions #states"]:
    """Read a number for each (s, a, s').

    Args:
        source: One number, an array by pair or by outcome, a function of (state, action) or of
            (state, action, next_state), a table, or a mapping from a state or a tuple of labels.
        context: The problem that the prior is for.
        key: The setting's name.
        column: The column of a table that holds the numbers.

    Returns:
        An array over `context.space`, with NaN where no number is given. An axis that the source
            does not use has length 1.
    """
    if isinstance(source, Mapping):
        rows = [
            (*labels, value) if isinstance(labels, tuple) else (labels, value)
            for labels, value in source.items()
        ]
        source = pd.DataFrame(rows, columns=[*LABEL_COLUMNS[: len(rows[0]) - 1], column])
    if is_table(source):
        table = as_table(source, key)
        return _from_table(table, table.require(column), context, key)
    if callable(source):
        return _from_function(source, context, key)
    return _from_array(source, context, key)


def _from_table(
    table: Table, column: Any, context: BuildContext, key: str
) -> Float[np.ndarray, "#states #actions #states"]:
    table.allow_only(*LABEL_COLUMNS, column)
    positions, values = label_positions(table, context), table.numbers(column)
    repeated = pd.DataFrame(positions.T).duplicated().to_numpy()
    if repeated.any():
        table.fail(int(repeated.argmax()), "this entry is given a second time.")
    has_label = positions >= 0
    sizes = (*context.space.allowed.shape, context.space.n_states)
    shape = [size if used else 1 for size, used in zip(sizes, map(np.any, has_label), strict=True)]
    if shape[2] > 1 and shape[:2] != [1, 1]:
        require_dense_fits(context, key)
    array = np.full(shape, np.nan)
    # Rows with fewer wildcards are written later, so that the more specific row wins.
    for pattern in sorted(itertools.product((False, True), repeat=3), key=sum):
        rows = np.flatnonzero((np.array(pattern) == has_label.T).all(1))
        if len(rows):
            labelled_axes = [axis for axis in range(3) if pattern[axis]]
            n_wildcards = 3 - len(labelled_axes)
            view = np.moveaxis(array, labelled_axes, range(len(labelled_axes)))
            index = tuple(positions[labelled_axes][:, rows])
            view[index] = values[rows].reshape(-1, *[1] * n_wildcards)
    return array


def _from_function(
    function: Callable[..., Any], context: BuildContext, key: str
) -> Float[np.ndarray, "states actions #states"]:
    n_arguments = arity(function)
    if n_arguments not in (2, 3):
        raise ValueError(
            f"{key} must be a function of (state, action) or (state, action, next_state)."
        )
    if n_arguments == 2:
        array = np.full((*context.space.allowed.shape, 1), np.nan)
        for s, a, state, action in allowed_pairs(context):
            array[s, a] = [function(state, action)]
        return array
    what = f"{key}, as a function of the next state and not a table,"
    require_dense_fits(context, what, MAX_FUNCTION_CALLS)
    successors = successor_labels(context)
    array = np.full((*context.space.allowed.shape, context.space.n_states), np.nan)
    for s, a, state, action in allowed_pairs(context):
        array[s, a, : len(successors)] = [function(state, action, label) for label in successors]
    return array


def _from_array(
    source: Any, context: BuildContext, key: str
) -> Float[np.ndarray, "#states #actions #states"]:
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
    unlabelled = (0, context.space.n_states - n_states)
    padding = (unlabelled, (0, 0), unlabelled if array.ndim == 3 else (0, 0))
    return np.pad(np.atleast_3d(array), padding, constant_values=np.nan)


def refuse_where(
    bad: Bool[np.ndarray, "#states #actions #states"],
    context: BuildContext,
    problem: Callable[[tuple[int, ...]], str],
) -> None:
    """Raise `ValueError` for the first bad entry, ignoring padding and pairs that are not allowed.

    Args:
        bad: The entries that are wrong.
        context: The problem that the prior is for.
        problem: Says what is wrong at an index into `bad`. The entry's labels are appended.
    """
    allowed, exists = np.asarray(context.space.allowed), np.asarray(context.space.exists)
    unused_axes = tuple(axis for axis in (0, 1) if bad.shape[axis] == 1)
    allowed = np.asarray(allowed.any(unused_axes, keepdims=True))
    bad = bad & allowed[..., None] & (exists if bad.shape[2] > 1 else True)
    if bad.any():
        at = tuple(int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        labels = (context.states, context.actions, successor_labels(context))
        names = [f"{LABEL_COLUMNS[k]} {labels[k][at[k]]!r}" for k in range(3) if bad.shape[k] > 1]
        raise ValueError(f"{problem(at)} for {', '.join(names) or 'any entry'}.")


def label_list(source: Any, key: str, column: str) -> list[Any]:
    """Read labels from a list, from a table's `column`, or from a count n that means 0 to n - 1."""
    if is_table(source):
        table = as_table(source, key)
        codes, texts = table.texts(table.require(column))
        return list(dict.fromkeys(texts[code] for code in codes))
    if isinstance(source, int | float | np.integer):
        return list(range(validation.whole(key, source, 1, MAX_COUNTED_LABELS)))
    return list(source)
