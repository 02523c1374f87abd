"""A policy in any of the forms that users give, as an array of probabilities."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool, Float

from induct.data import validation
from induct.data.labels import Labels
from induct.data.tables import Table, read_table
from induct.mdp.space import uniform_over

PolicyArray = Float[np.ndarray, "#steps states actions"]

MAX_POLICY_ENTRIES = 10**8


def read_policy(
    policy: Any,
    states: Labels,
    actions: Labels,
    allowed: Bool[np.ndarray, "states actions"],
    required: Bool[np.ndarray, "states"],
) -> PolicyArray:
    """A state that is not `required` may be left out, and then takes allowed actions uniformly."""
    if isinstance(policy, str) and policy == "uniform":
        return uniform_over(allowed)[None]
    acting = np.asarray(allowed.any(1))
    given = np.where(acting[:, None], _as_array(policy, states, actions, acting), 0)

    def place(step: int, state: int) -> str:
        return f"state {states[state]!r}" + (f" at time {step}" if len(given) > 1 else "")

    for t, s, a in np.argwhere(~(np.isfinite(given) & (given >= 0)))[:1].tolist():
        raise ValueError(
            f"The policy gives action {actions[a]!r} in {place(t, s)} a probability of {given[t, s, a]}."
        )
    for t, s, a in np.argwhere((given > 0) & ~allowed)[:1].tolist():
        raise ValueError(f"The policy takes action {actions[a]!r}, not allowed in {place(t, s)}.")
    total = given.sum(-1)
    for t, s in np.argwhere((total == 0) & required & acting)[:1].tolist():
        raise ValueError(f"The policy has no action for {place(t, s)}: its probabilities sum to 0.")
    for t, s in np.argwhere((total > 0) & (abs(total - 1) > validation.SUM_TOLERANCE))[:1].tolist():
        raise ValueError(
            f"The policy's probabilities in {place(t, s)} sum to {total[t, s]:.6g}, not to 1."
        )
    total = total[..., None]
    return np.where(total > 0, given / np.where(total > 0, total, 1), uniform_over(allowed))


def _as_array(
    policy: Any, states: Labels, actions: Labels, acting: Bool[np.ndarray, "states"]
) -> PolicyArray:
    if isinstance(policy, str) and not os.path.exists(policy):
        raise FileNotFoundError(
            f"The policy {policy!r} is not a file, nor a name such as 'uniform'."
        )
    if isinstance(policy, xr.DataArray):
        policy = policy.rename("probability").to_dataframe()[["probability"]].reset_index()
    if isinstance(policy, str | os.PathLike | pd.DataFrame):
        return _from_table(read_table(policy, "the policy"), states, actions)
    if callable(policy):
        policy = {state: policy(state) for state, acts in zip(states, acting, strict=True) if acts}
    if isinstance(policy, Mapping | pd.Series):
        array = np.zeros((1, len(states), len(actions)))
        for state, choice in policy.items():
            for action, chance in choice.items() if isinstance(choice, Mapping) else [(choice, 1)]:
                at = (
                    states.position(state, "In the policy: "),
                    actions.position(action, "In the policy: "),
                )
                array[0][at] += validation.finite(
                    f"The probability of {action!r} in {state!r}", chance
                )
        return array
    array = np.asarray(policy)
    if array.shape == (len(states),):
        return np.eye(len(actions))[actions.positions(array.tolist(), "In the policy: ")][None]
    if array.ndim not in (2, 3) or array.shape[-2:] != (len(states), len(actions)):
        raise ValueError(
            f"A policy array has the shape ([steps,] {len(states)} states, {len(actions)} actions), "
            f"or holds one action for each state; this one has the shape {array.shape}."
        )
    return array.astype(float).reshape(-1, len(states), len(actions))


def _from_table(table: Table, states: Labels, actions: Labels) -> PolicyArray:
    state = table.positions(table.require("state"), states)
    action = table.positions(table.require("action"), actions)
    chance, time = table.find("probability"), table.find("time")
    if time is None:
        time = table.find("step")
    step = np.zeros(len(table)) if time is None else table.numbers(time)
    most = MAX_POLICY_ENTRIES // (len(states) * len(actions))
    for row in np.flatnonzero((step < 0) | (step % 1 > 0) | (step >= most))[:1].tolist():
        table.fail(
            row, f"a policy's time counts steps from 0 to below {most:,}, and is not {step[row]:g}."
        )
    keys = {"step": step, "state": state} | ({} if chance is None else {"action": action})
    for row in np.flatnonzero(pd.DataFrame(keys).duplicated())[:1].tolist():
        hint = " To mix actions, add a column 'probability'." if chance is None else ""
        table.fail(
            row, f"the policy for state {states[state[row]]!r} is given a second time.{hint}"
        )
    array = np.zeros((int(step.max()) + 1, len(states), len(actions)))
    array[step.astype(int), state, action] = 1 if chance is None else table.numbers(chance)
    return array
