"""Reading the next states that a user declares for each pair into padded arrays.

As in `lookups.py`, `key` is the name of the setting being read, for messages.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.data import validation
from induct.data.tables import Table
from induct.mdp.steps import ANY_STATE, CONTINUING_STATE
from induct.priors.context import BuildContext
from induct.priors.lookups import (
    LABEL_COLUMNS,
    allowed_pairs,
    as_table,
    expand_wildcards,
    is_table,
    label_positions,
    pair_name,
    require_dense_fits,
    successor_labels,
)

# Bounds the memory of the padded arrays, which take 13 bytes a slot.
MAX_SLOTS = 100_000_000

# The state, action, next state and weight of each declared transition.
Entries = Float[np.ndarray, "4 entries"]


class DeclaredSuccessors(NamedTuple):
    """The next states of each pair, in the order declared, padded to one length.

    Attributes:
        successor: The next state in each slot. A pair may list one twice.
        filled: False where a slot is padding.
        weight: The number declared with each next state, or 1 if there is none. Padding has 0.
    """

    successor: Int[np.ndarray, "states actions slots"]
    filled: Bool[np.ndarray, "states actions slots"]
    weight: Float[np.ndarray, "states actions slots"]

    def matches(self, context: BuildContext) -> Int[np.ndarray, "transitions"]:
        """For each logged step, the number of its pair's slots that agree with what was seen.

        A censored step that went on agrees with every state that is not terminal. One that shows
        nothing gets 1.
        """
        log, steps = context.log, context.steps
        assert log is not None and steps is not None
        pair, successor = (log.state, log.action), steps.successors(context.space)
        extra = successor - context.space.n_states
        continuing = np.asarray(context.space.allowed).sum(1) > 0

        def agrees(slot: int) -> Bool[np.ndarray, "transitions"]:
            listed = self.successor[..., slot][pair]
            fits = np.where(extra == CONTINUING_STATE, continuing[listed], listed == successor)
            return fits & self.filled[..., slot][pair]

        return sum(map(agrees, range(self.filled.shape[2])), (extra == ANY_STATE) * 1)

    @property
    def has_duplicates(self) -> bool:
        """Whether any pair lists a next state twice."""
        distinct_padding = -1 - np.arange(self.filled.shape[2])
        ordered = np.sort(np.where(self.filled, self.successor, distinct_padding))
        return bool((np.diff(ordered) == 0).any())


def read_successors(
    source: Any, context: BuildContext, key: str, column: str | None = None
) -> DeclaredSuccessors:
    """Read the next states of each pair, and check the log against them.

    Args:
        source: A function from (state, action) to a next state, a list of them, or a mapping from
            them to weights. Or a table, an array that is nonzero at each possible transition, or a
            mapping from each action to a rule.
        context: The problem that the prior is for.
        key: The setting's name.
        column: The column of a table that holds the weights, if there are any.

    Raises:
        ValueError: If a weight is not positive, an allowed pair has no next state, or the log has a
            transition that is not listed.
    """
    entries = _read_entries(source, context, key, column)
    if column == "probability":
        entries = entries[:, entries[3] != 0]
    declared = pack_successors(entries, context, key)
    empty = ~declared.filled.any(-1)
    if len(missing := np.argwhere(np.asarray(context.space.allowed) & empty)):
        raise ValueError(
            f"{key} gives no next state for {pair_name(context, *missing[0].tolist())}. Give some, "
            "or declare the state terminal or the action not allowed."
        )
    # Rows that are never used still have to be distributions.
    declared.filled[empty, 0] = True
    declared.weight[empty, 0] = 1
    if context.log is not None:
        require_in_support(declared.matches(context) > 0, context, key)
    return declared


def require_in_support(
    possible: Bool[np.ndarray, "transitions"], context: BuildContext, key: str
) -> None:
    """Raise `ValueError` for the first logged transition that is not `possible`."""
    log = context.log
    assert log is not None
    if not possible.all():
        row = int(possible.argmin())
        pair = pair_name(context, log.state[row], log.action[row])
        if log.next_state[row] < 0:
            raise ValueError(
                f"{log.where(row)}: the episode goes on from {pair}, where {key} declares that it ends."
            )
        next_state = successor_labels(context)[log.next_state[row]]
        raise ValueError(
            f"{log.where(row)}: from {pair}, the next state {next_state!r} is outside the support "
            f"that {key} declares."
        )


def pack_successors(entries: Entries, context: BuildContext, key: str) -> DeclaredSuccessors:
    """Put each entry in the next free slot of its pair."""
    (s, a, next_state), weight = entries[:3].astype(np.int64), entries[3]
    bad = ~(np.isfinite(weight) & (weight > 0))
    if bad.any():
        i = bad.argmax()
        raise ValueError(
            f"{key} must be positive, and is {weight[i]:g} for {pair_name(context, s[i], a[i])}."
        )
    slot = pd.Series(s).groupby(s * len(context.actions) + a).cumcount().to_numpy()
    shape = (*context.space.allowed.shape, slot.max(initial=0) + 1)
    if np.prod(shape) > MAX_SLOTS:
        raise ValueError(
            f"{key} lists up to {shape[2]:,} successors a pair, over the limit of {MAX_SLOTS:,} in all."
        )
    declared = DeclaredSuccessors(
        successor=np.zeros(shape, np.int32), filled=np.zeros(shape, bool), weight=np.zeros(shape)
    )
    declared.successor[s, a, slot] = next_state
    declared.filled[s, a, slot] = True
    declared.weight[s, a, slot] = weight
    return declared


def _read_entries(source: Any, context: BuildContext, key: str, column: str | None) -> Entries:
    if isinstance(source, Mapping):
        source = _rules_as_function(source, context, key)
    if callable(source):
        return _from_function(source, context, key)
    if is_table(source):
        return _from_table(as_table(source, key), context, column)
    return _from_array(source, context, key)


def _from_function(function: Callable[..., Any], context: BuildContext, key: str) -> Entries:
    def position(label: Any) -> int:
        if label is None and context.end is not None:
            return context.end
        return context.states.position(label, f"{key}: ")

    entries = []
    for s, a, state, action in allowed_pairs(context):
        given = function(state, action)
        if isinstance(given, str) or not hasattr(given, "__iter__"):
            given = [given]
        weighted = given.items() if isinstance(given, Mapping) else ((label, 1) for label in given)
        entries += [(s, a, position(label), weight) for label, weight in weighted]
    return np.array(entries, float).reshape(-1, 4).T


def _from_table(table: Table, context: BuildContext, column: str | None) -> Entries:
    table.allow_only(*LABEL_COLUMNS, *([column] if column else []))
    # An empty next state is the end of an episode, so this refuses one if there is no such end.
    table.texts(table.require("next_state"), context.end is not None)
    state, action, next_state = label_positions(table, context)
    next_state = np.where(next_state < 0, len(context.states), next_state)
    weight = table.numbers(table.require(column)) if column else np.ones(len(table))
    row, s, a = expand_wildcards(state, action, context)
    return np.array([s, a, next_state[row], weight[row]])


def _from_array(source: Any, context: BuildContext, key: str) -> Entries:
    require_dense_fits(context, key)
    array = np.asarray(source)
    shape = (len(context.states), len(context.actions), len(context.states))
    if array.shape != shape:
        raise ValueError(
            f"{key} has the shape {array.shape}, but the states and actions need {shape}."
        )
    possible = array.nonzero()
    return np.array([*possible, array[possible]], float)


def _rules_as_function(
    rules: Mapping[Any, Any], context: BuildContext, key: str
) -> Callable[[Any, Any], list[Any]]:
    """Turn a rule for each action into a function from a pair to its next states.

    A rule is `{"to": states}`, or `{"moves": steps}`, whose steps are added to an integer state and
    stop at the smallest and the largest state.
    """
    by_action = {}
    for action, rule in rules.items():
        _check_rule(rule, context, f"{key}.{action}")
        by_action[context.actions[context.actions.position(action, f"{key}: ")]] = rule
    low, high = min(context.states), max(context.states)

    def successors(state: Any, action: Any) -> list[Any]:
        rule = by_action.get(action, {})
        moves = (
            validation.whole(f"{key}.{action}.moves", move, -(2**31))
            for move in rule.get("moves", ())
        )
        return [*rule.get("to", ()), *(min(max(state + move, low), high) for move in moves)]

    return successors


def _check_rule(rule: Any, context: BuildContext, key: str) -> None:
    has_one_key = isinstance(rule, Mapping) and len(rule) == 1
    if not has_one_key or not isinstance(next(iter(rule.values())), list | tuple | range):
        raise ValueError(f"{key} must be {{moves = [...]}} or {{to = [...]}}.")
    validation.one_of(f"key in {key}", next(iter(rule)), ("moves", "to"))
    if "moves" in rule and not isinstance(context.states[0], int):
        raise ValueError(f"{key}.moves needs states that are integers.")
