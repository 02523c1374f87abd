"""Reading the results of `evaluate`, `compare` and `plan`."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from induct.diagnostics.estimate import LEVEL
from induct.inference.methods import METHODS
from induct.inference.methods.base import Method


def as_tree(result: Any) -> xr.DataTree:
    """A posterior, or that of a plan."""
    tree = result if isinstance(result, xr.DataTree) else getattr(result, "posterior", None)
    if not isinstance(tree, xr.DataTree) or tree.attrs.get("kind") not in ("posterior", "plan"):
        raise ValueError(
            f"Expected the result of evaluate, compare or plan, not a {type(result).__name__}."
        )
    return tree


def is_plan(tree: xr.DataTree) -> bool:
    """Whether the result is that of `plan`, so that its values are cross-fitted."""
    return bool(tree.attrs["kind"] == "plan")


def method_of(tree: xr.DataTree) -> Method:
    """The method that made the result or, for a plan, that its planner used."""
    return METHODS[tree.attrs["method"]]


def draws_of(tree: xr.DataTree, name: str, group: str = "posterior") -> Float[np.ndarray, "n ..."]:
    """With the chains joined."""
    if name not in tree[group]:
        raise ValueError(f"This result has no draws of {name}. Evaluate with {name}=True.")
    values = tree[group][name].values
    return values.reshape(-1, *values.shape[2:])


def at_first_step(tree: xr.DataTree, name: str) -> Float[np.ndarray, "states actions"]:
    return tree["constant_data"][name].isel(step=0, missing_dims="ignore").values


def labels_of(tree: xr.DataTree, kind: str) -> np.ndarray:
    return tree["constant_data"][kind].values


def find_state(tree: xr.DataTree, state: Any) -> int:
    """A label is matched by its text, as everywhere."""
    found = np.flatnonzero(labels_of(tree, "state").astype(str) == str(state))
    if not len(found):
        raise ValueError(f"This result has no state {state!r}.")
    return int(found[0])


def acting_states(tree: xr.DataTree, most: int | None = None) -> np.ndarray:
    """The positions, in order, of the states that are not terminal: the `most` most visited."""
    acting = np.flatnonzero(at_first_step(tree, "policy").any(1))
    visits = at_first_step(tree, "visits").sum(1)[acting]
    return np.sort(acting[np.argsort(-visits, kind="stable")[:most]])


def probability_best(result: Any) -> pd.DataFrame:
    """The chance that each action has the highest Q of its state, if the policy is followed after it.

    A plan compares its candidates only. Ties are shared.
    """
    tree = as_tree(result)
    if "probability_best" in tree["constant_data"]:
        chance = at_first_step(tree, "probability_best")
    else:
        q = draws_of(tree, "q")
        best = q == np.fmax.reduce(q, -1, keepdims=True)
        chance = (best / np.maximum(best.sum(-1, keepdims=True), 1)).mean(0)
        chance[np.isnan(q[0])] = np.nan
    states, actions = (pd.Index(labels_of(tree, kind), name=kind) for kind in ("state", "action"))
    return pd.DataFrame(chance, states, actions).iloc[acting_states(tree)]


def state_table(tree: xr.DataTree, most: int) -> pd.DataFrame:
    """The value and the policy's likeliest action in the most visited states."""
    shown = acting_states(tree, most)
    value, policy = draws_of(tree, "value")[:, shown], at_first_step(tree, "policy")[shown]
    low, high = np.quantile(value, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], 0)
    action = policy.argmax(1)
    columns = {
        "visits": at_first_step(tree, "visits")[shown].sum(1),
        "mean value": value.mean(0),
        "5%": low,
        "95%": high,
        "action": labels_of(tree, "action")[action],
        "taken with probability": policy.max(1),
    }
    if "probability_best" in tree["constant_data"]:
        columns["best with probability"] = at_first_step(tree, "probability_best")[shown, action]
    return pd.DataFrame(columns, pd.Index(labels_of(tree, "state")[shown], name="state"))
