"""From a belief, a policy and a start in the user's labels to the arrays that a method takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from induct import checks
from induct.belief import Belief, Encoded
from induct.inference.query import Query
from induct.models.rows import Rows
from induct.policies import PolicyArray, read_policy


@dataclass(frozen=True, eq=False)
class Weights:
    """Probabilities, or counts of which they are the frequencies, on the last axis."""

    values: Float[np.ndarray, "... choices"]
    are_counts: bool = False

    @property
    def mean(self) -> Float[np.ndarray, "... choices"]:
        total = self.values.sum(-1, keepdims=True)
        return self.values / np.where(total > 0, total, 1)


def policy_weights(belief: Belief, encoded: Encoded, policy: Any, horizon: int | None) -> Weights:
    allowed, n_labels = np.asarray(encoded.space.allowed), len(belief.states)
    choices = belief.choices(len(allowed))
    if isinstance(policy, str) and policy == "logged":
        return Weights(np.where(choices.any(1, keepdims=True), choices, allowed)[None] * 1.0, True)
    required = belief.choices(len(allowed), seen_only=True).any(1)[:n_labels]
    array: PolicyArray = read_policy(
        policy, belief.states, belief.actions, allowed[:n_labels], required
    )
    if len(array) > 1 and len(array) != horizon:
        raise ValueError(f"The policy has {len(array)} steps, so it needs horizon={len(array)}.")
    return Weights(np.pad(array, ((0, 0), (0, len(allowed) - n_labels), (0, 0))))


def start_weights(belief: Belief, size: int, start: Any) -> Weights:
    """`start` is a state or a mapping to probabilities; None is the declared start, or the log's first states."""
    if start is None:
        start = belief.prior.structure.start_distribution()
    if start is None:
        log = belief.endings.log
        return Weights(np.bincount(log.state[log.first], minlength=size) * 1.0, True)
    chances = start if isinstance(start, Mapping) else {start: 1}
    weights = np.zeros(size)
    for state, chance in chances.items():
        weights[belief.states.position(state, "start: ")] += checks.finite("start", chance)
    if weights.min() < 0 or abs(weights.sum() - 1) > 2e-3:
        raise ValueError(
            f"start must hold probabilities that sum to 1, not to {weights.sum():.6g}."
        )
    return Weights(weights)


def rows_for(encoded: Encoded, used: Bool[np.ndarray, "states actions"]) -> Rows:
    """The used rows, or all of them if choosing would save little."""
    if used.sum() > 0.7 * np.sum(np.asarray(encoded.space.allowed)) and used.size <= 1024:
        return Rows.all(encoded.space, encoded.table)
    return Rows.where(used, encoded.table)


def make_query(
    rows: Rows, policy: Weights, start: Weights, discount: float, horizon: int | None
) -> Query:
    flat = policy.values.reshape(len(policy.values), -1)
    if rows.pair is not None:
        flat = np.pad(flat, ((0, 0), (0, 1)))[:, np.asarray(rows.pair)]
    return Query(
        rows,
        jnp.asarray(flat),
        jnp.asarray(start.values),
        discount,
        horizon,
        policy.are_counts,
        start.are_counts,
    )


def steps_ahead(belief: Belief, discount: float, horizon: int | None) -> float:
    """About how many steps a value depends on."""
    reach = 1 / (1 - discount) if discount < 1 else len(belief.log) / belief.log.n_episodes
    return reach if horizon is None else min(horizon, reach if discount < 1 else horizon)
