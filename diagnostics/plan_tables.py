"""A plan's actions, and its changes from current practice, as tables."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from induct.diagnostics.results import labels_of
from induct.inference.query import Proportions

# A state counts as changed if at least this share of its decisions is.
MIN_CHANGE = 0.01


def actions_table(tree: xr.DataTree, states: Any = None, actions: Any = None) -> pd.DataFrame:
    """A row for each candidate action. `states` and `actions` are the labels, by default the tree's."""
    policy, best = _by_step(tree, "policy"), _by_step(tree, "probability_best")
    # A plan of format 1 may mark its candidates only by their having a probability.
    is_candidate = (
        _by_step(tree, "candidate") if "candidate" in tree["constant_data"] else np.isfinite(best)
    )
    step, state, action = at = np.nonzero(np.broadcast_to(is_candidate, policy.shape))
    states, actions = _labels(tree, states, actions)
    columns = {
        "state": states[state],
        "action": actions[action],
        "probability": policy[at],
        "visits": tree["constant_data"]["visits"].values[state, action],
        "probability_best": best[at],
    }
    return _with_time(tree, step, columns)


def changes_table(tree: xr.DataTree, states: Any = None, actions: Any = None) -> pd.DataFrame:
    """A row for each state, and step, in which the plan departs from its reference policy."""
    constants, policy = tree["constant_data"], _by_step(tree, "policy")
    visits = constants["visits"].values
    # A plan of format 1 may hold neither the reference policy nor the gains by state.
    logged = (
        constants["reference_policy"].values
        if "reference_policy" in constants
        else Proportions(visits).mean
    )
    change = policy - logged
    step, state = at = np.nonzero((change.clip(0).sum(-1) >= MIN_CHANGE) & logged.any(1))
    more, less = change[at].argmax(1), change[at].argmin(1)
    states, actions = _labels(tree, states, actions)
    columns = {
        "state": states[state],
        "instead_of": actions[less],
        "action": actions[more],
        "logged_probability": logged[state, more],
        "probability": policy[step, state, more],
        "visits": visits[state, more],
    }
    for name in ("expected_gain", "probability_gain"):
        columns[name] = _by_step(tree, name)[at] if name in constants else np.nan
    table = _with_time(tree, step, columns)
    return table.sort_values("expected_gain", ascending=False, kind="stable", ignore_index=True)


def _by_step(tree: xr.DataTree, name: str) -> Float[np.ndarray, "#steps states ..."]:
    variable = tree["constant_data"][name]
    return variable.values if "step" in variable.dims else variable.values[None]


def _labels(tree: xr.DataTree, states: Any, actions: Any) -> tuple[Any, Any]:
    if states is None:
        return pd.Index(labels_of(tree, "state")), pd.Index(labels_of(tree, "action"))
    return states, actions


def _with_time(tree: xr.DataTree, step: np.ndarray, columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({"time": step, **columns} if "horizon" in tree.attrs else columns)
