"""A method's answer as an ArviZ DataTree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Bool, Float

from induct.inference.query import Answer, Variable
from induct.models.rows import Rows


def q_by_pair(
    q: Float[np.ndarray, "rows draws"], rows: Rows, allowed: Bool[np.ndarray, "states actions"]
) -> Float[np.ndarray, "states actions draws"]:
    """Q is 0 in a terminal state, and NaN for an action that is not allowed."""
    pair = np.arange(rows.size) if rows.pair is None else np.asarray(rows.pair)
    by_pair = np.full((allowed.size + 1, q.shape[1]), np.nan)
    by_pair[pair] = q
    by_pair = by_pair[:-1].reshape(*allowed.shape, -1)
    by_pair[~allowed] = np.nan
    by_pair[~allowed.any(1)] = 0
    return by_pair


def by_chain(draws: Float[np.ndarray, "*rest draws"], chains: int, *dims: str) -> Variable:
    """ArviZ wants (chain, draw) first."""
    first = np.moveaxis(np.asarray(draws), -1, 0)
    return ("chain", "draw", *dims), first.reshape(chains, -1, *first.shape[1:])


def labelled(
    variables: Mapping[str, Variable], states: Sequence[Any], actions: Sequence[Any]
) -> xr.Dataset:
    """The variables with labels as coordinates, less padding and any state that has no label."""
    data = xr.Dataset(variables).isel(state=slice(len(states)), missing_dims="ignore")
    labels = {"state": states, "action": actions}
    return data.assign_coords(
        {dim: np.array(labels.get(str(dim), range(size))) for dim, size in data.sizes.items()}
    )


def to_datatree(
    answer: Answer,
    rows: Rows,
    allowed: Bool[np.ndarray, "states actions"],
    states: Sequence[Any],
    actions: Sequence[Any],
    constants: Mapping[str, Variable],
) -> xr.DataTree:
    draws, chains = answer.draws, answer.chains
    posterior = {
        "start_value": by_chain(np.asarray(draws.start_value), chains),
        "value": by_chain(np.asarray(draws.value), chains, "state"),
        **{
            name: by_chain(extra, chains, *["state"] * (extra.ndim - 1))
            for name, extra in answer.extra.items()
        },
    }
    if draws.q is not None:
        q = q_by_pair(np.asarray(draws.q), rows, allowed)
        posterior["q"] = by_chain(q, chains, "state", "action")
    groups = {"posterior": posterior, "weights": answer.weights, "constant_data": constants}
    if draws.stages is not None:
        groups["stages"] = {"start_value": by_chain(np.asarray(draws.stages), chains, "step")}
    return xr.DataTree.from_dict(
        {name: labelled(variables, states, actions) for name, variables in groups.items()}
    )
