"""Reading draws, labels and policies out of the results of `evaluate`, `compare` and `plan`.

Such a result is an ArviZ DataTree, called `tree` throughout. `beliefs/export.py` lays out its groups.
"""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int

from induct.beliefs.export import KNOWN_MODEL
from induct.inference.methods import METHODS, exact_method
from induct.inference.methods.base import Method


def as_tree(result: Any) -> xr.DataTree:
    """The DataTree of a posterior or of a `Plan`. Raises `ValueError` for anything else."""
    tree = result if isinstance(result, xr.DataTree) else getattr(result, "posterior", None)
    if not isinstance(tree, xr.DataTree) or tree.attrs.get("kind") not in ("posterior", "plan"):
        raise ValueError(
            f"Expected the result of evaluate, compare or plan, not a {type(result).__name__}."
        )
    return tree


def is_plan(tree: xr.DataTree) -> bool:
    """Whether the result is that of `plan`, so that its values are cross-fitted."""
    return bool(tree.attrs["kind"] == "plan")


def is_debiased(tree: xr.DataTree) -> bool:
    """Whether the prior's pull was removed from the result's draws."""
    return bool(json.loads(tree.attrs["settings"]).get("debias"))


def method_of(tree: xr.DataTree) -> Method:
    """The method that drew the result's values. A plan's are exact, however its policy was chosen."""
    return (
        exact_method(tree.attrs.get("horizon")) if is_plan(tree) else METHODS[tree.attrs["method"]]
    )


def draws_of(tree: xr.DataTree, name: str, group: str = "posterior") -> Float[np.ndarray, "n ..."]:
    """A variable's draws, with the chains joined on the first axis. Raises `ValueError` if it is absent."""
    if name not in tree[group]:
        raise ValueError(f"This result has no draws of {name}. Evaluate with {name}=True.")
    values = tree[group][name].values
    return values.reshape(-1, *values.shape[2:])


def at_first_step(tree: xr.DataTree, name: str) -> Float[np.ndarray, "states actions"]:
    """A variable of `constant_data`, such as "policy" or "visits": at step 0 if it depends on the step."""
    return tree["constant_data"][name].isel(step=0, missing_dims="ignore").values


def labels_of(tree: xr.DataTree, dim: str) -> np.ndarray:
    """The user's labels of the dimension "state" or "action"."""
    return tree["constant_data"][dim].values


def find_state(tree: xr.DataTree, state: Any) -> int:
    """The position of the state whose label has this text. Raises `ValueError` if there is none."""
    found = np.flatnonzero(labels_of(tree, "state").astype(str) == str(state))
    if not len(found):
        raise ValueError(f"This result has no state {state!r}.")
    return int(found[0])


def acting_states(tree: xr.DataTree, max_states: int | None = None) -> Int[np.ndarray, "chosen"]:
    """The positions, in order, of the states that are not terminal, or of the most visited of them."""
    acting = np.flatnonzero(at_first_step(tree, "policy").any(1))
    visits = at_first_step(tree, "visits").sum(1)[acting]
    return acting[positions_of_largest(visits, max_states)]


def positions_of_largest(values: np.ndarray, n: int | None) -> Int[np.ndarray, "chosen"]:
    """The positions, in order, of the `n` largest values, or of all for None. The first wins a tie."""
    return np.sort(np.argsort(-values, kind="stable")[:n])


def probability_best(result: Any) -> pd.DataFrame:
    """Compute the posterior probability that each action is the best of its state.

    An action is best in a draw if it has its state's highest Q, where Q is the value of taking the
    action and following the result's policy afterwards. Actions that tie share the draw, except
    in a plan, where the first of them has it. With a horizon, this is for the first step.
    A plan compares only the actions that it could choose.

    Args:
        result: A plan, or a result of `evaluate` or `compare` that has draws of `q`.

    Returns:
        A row for each state that is not terminal, and a column for each action. An action that is
            not allowed, or that the plan could not choose, has NaN. So has a plan's only candidate.

    Raises:
        ValueError: If the result is no plan and has no draws of `q`.
    """
    tree = as_tree(result)
    if "probability_best" in tree["constant_data"]:
        chance = at_first_step(tree, "probability_best")
    else:
        q = draws_of(tree, "q")
        # Q is NaN where an action is not allowed, and `fmax` passes over that.
        is_best = q == np.fmax.reduce(q, -1, keepdims=True)
        n_tied = np.maximum(is_best.sum(-1, keepdims=True), 1)
        chance = (is_best / n_tied).mean(0)
        chance[np.isnan(q[0])] = np.nan
    states, actions = (pd.Index(labels_of(tree, dim), name=dim) for dim in ("state", "action"))
    return pd.DataFrame(chance, states, actions).iloc[acting_states(tree)]


def is_exact(tree: xr.DataTree) -> bool:
    """Whether the result is of a known model, so that all its draws are the same."""
    return tree.attrs.get("prior") == KNOWN_MODEL
