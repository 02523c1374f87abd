"""A policy in any of the forms that users give, as an array of probabilities."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool, Float, Int

from induct.data import validation
from induct.data.formats import expanded
from induct.data.frames import is_arrow_table
from induct.data.headers import plain_name
from induct.data.labels import Labels
from induct.data.tables import Table, read_table
from induct.mdp.space import uniform_over

PolicyArray = Float[np.ndarray, "#steps states actions"]

# Steps times states times actions: 800 MB in float64.
MAX_POLICY_ENTRIES = 10**8
_WHERE = "In the policy: "


def read_policy(
    policy: Any,
    states: Labels,
    actions: Labels,
    allowed: Bool[np.ndarray, "states actions"],
    required: Bool[np.ndarray, "states"] | None,
) -> PolicyArray:
    """The probability of each action by step and state. A stationary policy has one step.

    Args:
        policy: "uniform"; a mapping or a function from a state to an action, or to a mapping from
            actions to probabilities; an array; or a table or its file. A table has the columns
            `[time,] state, action[, probability]`, or `[time,] state` and one for each action.
        states: The labels of the states.
        actions: The labels of the actions.
        allowed: The actions that the policy may take.
        required: The states that it must cover. Any other may be left out, and then takes its
            allowed actions uniformly. With None, any state may be left out, and has only zeros.

    Raises:
        ValueError: If it names an unknown label, takes an action that is not allowed, leaves out
            a required state, or has probabilities that do not sum to 1.
    """
    if isinstance(policy, str) and policy == "uniform":
        return uniform_over(allowed)[None]
    acting = np.asarray(allowed.any(1))
    given = np.where(acting[:, None], _as_array(policy, states, actions, acting), 0)
    _require_valid(
        given, states, actions, allowed, acting & (False if required is None else required)
    )
    total, left_out = given.sum(-1)[..., None], 0 if required is None else uniform_over(allowed)
    return np.where(total > 0, given / np.where(total > 0, total, 1), left_out)


def _require_valid(
    given: PolicyArray,
    states: Labels,
    actions: Labels,
    allowed: Bool[np.ndarray, "states actions"],
    required: Bool[np.ndarray, "states"],
) -> None:
    def place(step: int, state: int) -> str:
        return f"state {states[state]!r}" + (f" at time {step}" if len(given) > 1 else "")

    for t, s, a in np.argwhere(~(np.isfinite(given) & (given >= 0)))[:1].tolist():
        raise ValueError(
            f"The policy gives action {actions[a]!r} in {place(t, s)} a probability of {given[t, s, a]}."
        )
    for t, s, a in np.argwhere((given > 0) & ~allowed)[:1].tolist():
        raise ValueError(f"The policy takes action {actions[a]!r}, not allowed in {place(t, s)}.")
    total = given.sum(-1)
    for t, s in np.argwhere((total == 0) & required)[:1].tolist():
        raise ValueError(
            f"The policy has no action for {place(t, s)}: its probabilities sum to 0. "
            "To act as the log did wherever it has none, pass otherwise='logged' (--otherwise logged)."
        )
    for t, s in np.argwhere((total > 0) & (abs(total - 1) > validation.SUM_TOLERANCE))[:1].tolist():
        raise ValueError(
            f"The policy's probabilities in {place(t, s)} sum to {total[t, s]:.6g}, not to 1."
        )


def _as_array(
    policy: Any, states: Labels, actions: Labels, acting: Bool[np.ndarray, "states"]
) -> PolicyArray:
    if isinstance(policy, str) and not os.path.exists(expanded(policy)):
        raise FileNotFoundError(
            f"The policy {policy!r} is not a file, nor a name such as 'uniform'."
        )
    if isinstance(policy, xr.DataArray):
        policy = policy.rename("probability").to_dataframe()[["probability"]].reset_index()
    if isinstance(policy, pd.DataFrame) and policy.columns.name == "action":
        policy = policy.rename_axis(index=None, columns=None)
    if isinstance(policy, pd.DataFrame) and _has_states_as_index(policy, actions):
        policy = policy.set_axis(policy.index.to_flat_index().rename("state"))
    if isinstance(policy, str | os.PathLike | pd.DataFrame) or is_arrow_table(policy):
        return _from_table(read_table(policy, "the policy"), states, actions)
    if callable(policy):
        policy = {state: policy(state) for state, acts in zip(states, acting, strict=True) if acts}
    if isinstance(policy, Mapping | pd.Series):
        return _from_mapping(policy, states, actions)
    return _from_array(np.asarray(policy), states, actions)


def _has_states_as_index(frame: pd.DataFrame, actions: Labels) -> bool:
    """Whether the columns are all actions, and the index does not say that it holds the states."""
    is_named = "state" in map(plain_name, [*frame.index.names, *frame.columns])
    return not is_named and all(column in actions for column in frame)


def _from_mapping(policy: Any, states: Labels, actions: Labels) -> PolicyArray:
    array = np.zeros((1, len(states), len(actions)))
    for state, choice in policy.items():
        if choice is None and choice not in actions:
            continue
        for action, chance in choice.items() if isinstance(choice, Mapping) else [(choice, 1)]:
            at = 0, states.position(state, _WHERE), actions.position(action, _WHERE)
            array[at] += validation.finite(f"The probability of {action!r} in {state!r}", chance)
    return array


def _from_array(array: np.ndarray, states: Labels, actions: Labels) -> PolicyArray:
    if array.shape == (len(states),):
        return np.eye(len(actions))[actions.positions(array.tolist(), _WHERE)][None]
    if array.ndim not in (2, 3) or array.shape[-2:] != (len(states), len(actions)):
        raise ValueError(
            f"A policy array has the shape ([steps,] {len(states)} states, {len(actions)} actions), "
            f"or holds one action for each state; this one has the shape {array.shape}."
        )
    return array.astype(float).reshape(-1, len(states), len(actions))


def _from_table(table: Table, states: Labels, actions: Labels) -> PolicyArray:
    state_column = table.require("state")
    is_wide = table.find("action") is None and any(column in actions for column in table.frame)
    # In a wide table, a column called `step` may be an action.
    times = [table.find(name) for name in ("time", "step") if not (is_wide and name in actions)]
    time_column = next((column for column in times if column is not None), None)
    others = [column for column in table.frame if column not in (state_column, time_column)]

    state = table.positions(state_column, states)
    step = _steps(table, time_column, max_steps=MAX_POLICY_ENTRIES // (len(states) * len(actions)))
    array = np.zeros((step.max() + 1, len(states), len(actions)))
    keys = pd.DataFrame({"step": step, "state": state})
    if is_wide:
        _refuse_repeats(table, keys, states)
        array[step, state] = _wide_probabilities(table, others, actions)
        return array
    action_column = table.require("action", "Or give it a column of probabilities for each action.")
    action = table.positions(action_column, actions)
    if (column := table.find("probability")) is not None:
        _refuse_repeats(table, keys.assign(action=action), states)
        array[step, state, action] = _with_decimal_mark(table, column).numbers(column)
        return array
    others.remove(action_column)
    _refuse_unnamed_probabilities(table, others, has_repeats=keys.duplicated().any())
    _refuse_repeats(table, keys, states, " To mix actions, add a column 'probability'.")
    array[step, state, action] = 1
    return array


def _steps(table: Table, column: Any, max_steps: int) -> Int[np.ndarray, "rows"]:
    step = np.zeros(len(table)) if column is None else table.numbers(column)
    for row in np.flatnonzero((step < 0) | (step % 1 > 0) | (step >= max_steps))[:1].tolist():
        table.fail(
            row,
            f"a policy's time counts steps from 0 to below {max_steps:,}, and is not {step[row]:g}.",
        )
    return step.astype(int)


def _refuse_repeats(table: Table, keys: pd.DataFrame, states: Labels, hint: str = "") -> None:
    for row in np.flatnonzero(keys.duplicated())[:1].tolist():
        state = states[keys["state"][row]]
        table.fail(row, f"the policy for state {state!r} is given a second time.{hint}")


def _with_decimal_mark(table: Table, column: Any) -> Table:
    """A probability has no thousands, so any mark in its column is the decimal one."""
    cells = table.frame[column]
    has_commas = isinstance(cells.dtype, pd.StringDtype) and cells.str.contains(",").any()
    return replace(table, decimal="," if has_commas else ".")


def _wide_probabilities(
    table: Table, columns: list[Any], actions: Labels
) -> Float[np.ndarray, "rows actions"]:
    """A blank cell is 0, and an action that is never taken need not be a known one."""
    probabilities = np.zeros((len(table), len(actions)))
    for column in columns:
        chances = np.nan_to_num(_with_decimal_mark(table, column).numbers(column, may_miss=True))
        if chances.any():
            probabilities[:, actions.position(column, f"{table.name}, header: ")] += chances
    return probabilities


def _refuse_unnamed_probabilities(table: Table, columns: list[Any], has_repeats: bool) -> None:
    """Ask about a column of numbers from 0 to 1 that would change the policy if it were meant."""
    for column in columns:
        values = _with_decimal_mark(table, column).numbers(column, strict=False)
        in_range = (values >= 0) & (values <= 1)
        telling = in_range & (values < 1) & ((values > 0) | has_repeats)
        if telling.any() and (in_range | table.blanks(column)).all():
            table.fail(
                row := int(telling.argmax()),
                f"{column!r} is {values[row]:g}, and looks like the probability of the action. "
                "If it is, rename the column 'probability'. If not, remove it.",
            )
