"""Declared successors of each pair, as arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.data import validation
from induct.priors.context import BuildContext
from induct.priors.lookups import (
    KEYS,
    acting_pairs,
    as_table,
    is_table,
    key_columns,
    pair_name,
    require_dense_fits,
    spelt_out,
    successor_labels,
)

MAX_SLOTS = 100_000_000


class Slots(NamedTuple):
    """The successors of each pair in the order declared, and a number for each (1 if none is given)."""

    successor: Int[np.ndarray, "states actions slots"]
    real: Bool[np.ndarray, "states actions slots"]
    number: Float[np.ndarray, "states actions slots"]

    def matches(self, context: BuildContext) -> Int[np.ndarray, "transitions"]:
        """How many slots each logged transition fits."""
        assert context.log is not None
        at = context.log.state, context.log.action
        fitting = (
            (self.successor[..., k][at] == context.log.next_state) & self.real[..., k][at]
            for k in range(self.real.shape[2])
        )
        return sum(fitting, np.zeros(len(context.log), int))

    @property
    def has_duplicates(self) -> bool:
        ordered = np.sort(np.where(self.real, self.successor, -1 - np.arange(self.real.shape[2])))
        return bool((np.diff(ordered) == 0).any())


def _position(context: BuildContext, label: Any, key: str) -> int:
    if label is None and context.end is not None:
        return context.end
    return context.states.position(label, f"{key}: ")


def _by_rule(rules: Mapping[Any, Any], context: BuildContext, key: str) -> Any:
    """Each action moves the state by the given steps, stopping at the ends, or leads to given states."""
    by_action = {}
    for action, rule in rules.items():
        if (
            not isinstance(rule, Mapping)
            or len(rule) != 1
            or not isinstance(next(iter(rule.values())), list | tuple | range)
        ):
            raise ValueError(f"{key}.{action} must be {{moves = [...]}} or {{to = [...]}}.")
        validation.one_of(f"key in {key}.{action}", next(iter(rule)), ("moves", "to"))
        if "moves" in rule and not isinstance(context.states[0], int):
            raise ValueError(f"{key}.{action}.moves needs states that are integers.")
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


def _entries(
    source: Any, context: BuildContext, key: str, column: str | None
) -> Float[np.ndarray, "4 entries"]:
    """The state, action, next state and number of each entry."""
    if isinstance(source, Mapping):
        source = _by_rule(source, context, key)
    if callable(source):
        entries = []
        for s, a, state, action in acting_pairs(context):
            given = source(state, action)
            if isinstance(given, str) or not hasattr(given, "__iter__"):
                given = [given]
            pairs = given.items() if isinstance(given, Mapping) else ((after, 1) for after in given)
            entries += [(s, a, _position(context, after, key), number) for after, number in pairs]
        return np.array(entries, float).reshape(-1, 4).T
    if is_table(source):
        table = as_table(source, key)
        table.allow_only(*KEYS, *filter(None, [column]))
        table.texts(table.require("next_state"), context.end is not None)
        state, action, after = key_columns(table, context)
        numbers = table.numbers(table.require(column)) if column else np.ones(len(table))
        row, s, a = spelt_out(state, action, context)
        return np.array([s, a, np.where(after < 0, len(context.states), after)[row], numbers[row]])
    require_dense_fits(context, key)
    array, shape = (
        np.asarray(source),
        (len(context.states), len(context.actions), len(context.states)),
    )
    if array.shape != shape:
        raise ValueError(
            f"{key} has the shape {array.shape}, but the states and actions need {shape}."
        )
    return np.array([*array.nonzero(), array[array.nonzero()]], float)


def read_slots(source: Any, context: BuildContext, key: str, column: str | None = None) -> Slots:
    """`source` is a function from a pair to its successors, a table, an array, or rules by action."""
    entries = _entries(source, context, key, column)
    (s, a, after), numbers = entries[:3].astype(np.int64), entries[3]
    allowed = np.asarray(context.space.allowed)
    if column == "probability":
        s, a, after, numbers = (x[numbers != 0] for x in (s, a, after, numbers))
    for i in np.flatnonzero(~(np.isfinite(numbers) & (numbers > 0)))[:1].tolist():
        raise ValueError(
            f"{key} must be positive, and is {numbers[i]:g} for {pair_name(context, s[i], a[i])}."
        )
    slot = pd.Series(s).groupby(s * len(context.actions) + a).cumcount().to_numpy()
    shape = (*allowed.shape, slot.max(initial=0) + 1)
    if np.prod(shape) > MAX_SLOTS:
        raise ValueError(
            f"{key} lists up to {shape[2]:,} successors a pair, over the limit of {MAX_SLOTS:,} in all."
        )
    slots = Slots(np.zeros(shape, np.int32), np.zeros(shape, bool), np.zeros(shape))
    slots.successor[s, a, slot], slots.real[s, a, slot], slots.number[s, a, slot] = (
        after,
        True,
        numbers,
    )
    for state, action in np.argwhere(allowed & ~slots.real.any(-1))[:1].tolist():
        raise ValueError(
            f"{key} gives no next state for {pair_name(context, state, action)}. Give some, or "
            "declare the state terminal or the action not allowed."
        )
    # Rows that are never used still have to be distributions.
    unused = ~slots.real.any(-1)
    slots.real[unused, 0], slots.number[unused, 0] = True, 1
    if context.log is not None:
        require_in_support(slots.matches(context) > 0, context, key)
    return slots


def require_in_support(
    possible: Bool[np.ndarray, "transitions"], context: BuildContext, key: str
) -> None:
    log = context.log
    assert log is not None
    for row in np.flatnonzero(~possible)[:1].tolist():
        raise ValueError(
            f"{log.where(row)}: from {pair_name(context, log.state[row], log.action[row])}, the next "
            f"state {successor_labels(context)[log.next_state[row]]!r} is outside the support that "
            f"{key} declares."
        )
