"""A method's draws as an ArviZ DataTree, in the user's labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import ArrayLike, Float

from induct.beliefs.belief import Belief
from induct.beliefs.reachability import Reachability
from induct.beliefs.sequences import new_sequence_share
from induct.beliefs.spec import EvaluationSpec
from induct.data import validation
from induct.data.netcdf import result_attributes
from induct.inference.query import Proportions, ValueDraws, Variable
from induct.mdp.rows import Rows
from induct.mdp.space import PairMask

BY_PAIR = ("state", "action")
# What a result records as its prior, if it has none.
KNOWN_MODEL = "none: a known model"


def export_result(
    kind: str,
    spec: EvaluationSpec,
    draws: ValueDraws,
    rows: Rows,
    policies: Sequence[Proportions],
    settings: Mapping[str, Any],
    constants: Mapping[str, Variable] | None = None,
) -> xr.DataTree:
    """Build the result of `evaluate`, `compare` or `plan`.

    Args:
        kind: "posterior" or "plan".
        spec: The question.
        draws: The method's draws.
        rows: The rows that Q was drawn on.
        policies: The policy that was evaluated, and then the reference policy if there is one.
        settings: What to record of the call, beside the question.
        constants: More variables for the group `constant_data`.

    Returns:
        The groups `posterior`, `weights`, `constant_data` and, with a horizon, `stages`.
    """
    belief = spec.belief
    groups = {
        "posterior": _posterior_group(draws, rows, spec.allowed),
        "weights": draws.diagnostics,
        "constant_data": {**_constant_group(spec, *policies), **(constants or {})},
    }
    if draws.values.stages is not None:
        groups["stages"] = {"start_value": _by_chain(draws.values.stages, draws.chains, "step")}
    tree = xr.DataTree.from_dict({name: _labelled(group, belief) for name, group in groups.items()})
    question = {
        "discount": spec.discount,
        "horizon": spec.horizon,
        "start": spec.start_argument,
        "draws": spec.draws,
        "seed": spec.seed,
        "prior": KNOWN_MODEL if belief.log.is_model else repr(belief.prior),
    }
    tree.attrs = result_attributes(kind, {**settings, **question}) | belief.checksums
    for name, policy in zip(("untried_share", "reference_untried_share"), policies, strict=False):
        reachability = Reachability.of(spec.encoded, policy.mean.mean(0))
        tree.attrs[name] = reachability.untried_share(spec.start.mean, spec.discount, spec.horizon)
        if policy is policies[0]:
            tree.attrs["new_sequence_share"] = new_sequence_share(spec, policy, reachability)
    prior, n_steps = spec.encoded.prior, spec.encoded.steps.times.sum()
    if n_steps and (prior.successors is None or prior.known_rewards is None):
        # If one of n + k exchangeable steps has a rare outcome, it is among the last k with this chance.
        tree.attrs["unseen_share"] = float(spec.look_ahead / (spec.look_ahead + n_steps))
    return tree


def wording(
    belief: Belief, *, name: Any = None, reference_name: Any = None, unit: Any = None
) -> dict[str, str | None]:
    """The settings that say how a result is to be read: its policies' names, its unit, and if it is a cost."""
    reading = belief.log.reading
    is_cost = reading is not None and reading.has("cost")
    return {
        "policy_name": validation.optional_text("name", name),
        "reference_name": validation.optional_text("reference_name", reference_name),
        "unit": validation.optional_text("unit", unit),
        "measure": "cost" if is_cost else "value",
    }


def by_step_and_pair(values: Float[np.ndarray, "#steps states actions"]) -> Variable:
    """A variable by state and action, and by step only if it depends on the step."""
    return (BY_PAIR, values[0]) if len(values) == 1 else (("step", *BY_PAIR), values)


def _posterior_group(draws: ValueDraws, rows: Rows, allowed: PairMask) -> dict[str, Variable]:
    values = draws.values
    variables = {"start_value": values.start_value, "value": values.value, **draws.extra}
    group = {
        name: _by_chain(array, draws.chains, *["state"] * (array.ndim - 1))
        for name, array in variables.items()
    }
    if values.q is not None:
        q = rows.to_pairs_numpy(np.asarray(values.q, float), np.nan)
        q[~allowed] = np.nan
        q[~allowed.any(1)] = 0  # A terminal state is worth 0.
        group["q"] = _by_chain(q, draws.chains, *BY_PAIR)
    return group


def _constant_group(
    spec: EvaluationSpec, policy: Proportions, reference: Proportions | None = None
) -> dict[str, Variable]:
    group: dict[str, Variable] = {
        "policy": by_step_and_pair(policy.mean),
        "start": (("state",), spec.start.mean),
        "visits": (BY_PAIR, spec.visits),
    }
    if reference is not None:
        group["reference_policy"] = by_step_and_pair(reference.mean)
    log, ends = spec.belief.ends.log, spec.belief.ends
    # An episode that lost rows to missing states or missed steps has no whole return.
    is_whole = (ends.starts == log.first).all() and (spec.belief.log.state >= 0).all()
    if log.has_rewards and spec.start.are_counts and is_whole:
        returns = log.returns(spec.discount, spec.horizon)
        # With some episodes cut off, those that ended are no fair sample.
        if len(returns) > 1 and np.isfinite(returns).all():
            group["logged_return"] = (("episode",), returns)
    return group


def _by_chain(draws: ArrayLike, chains: int, *dims: str) -> Variable:
    """From the draws last to (chain, draw) first, as ArviZ wants."""
    draws_first = np.moveaxis(np.asarray(draws), -1, 0)
    return ("chain", "draw", *dims), draws_first.reshape(chains, -1, *draws_first.shape[1:])


def _labelled(variables: Mapping[str, Variable], belief: Belief) -> xr.Dataset:
    """The variables with labels as coordinates, less padding and any state that has no label."""
    data = xr.Dataset(variables).isel(state=slice(len(belief.states)), missing_dims="ignore")
    labels = {"state": belief.states, "action": belief.actions}
    return data.assign_coords(
        {dim: np.array(labels.get(str(dim), range(size))) for dim, size in data.sizes.items()}
    )
