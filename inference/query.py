"""The question that a method answers, and the form of its answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from induct.models import variates
from induct.models.mdp import RowPolicy, RowValues, Values
from induct.models.pytree import pytree, static
from induct.models.rows import Rows


@pytree
class Query:
    """What is this policy worth, from this start?

    The logging policy and the distribution of first states are themselves seen only through
    counts. Given counts, each draw gets its own Dirichlet(counts) draw of them.

    Attributes:
        policy: One row of probabilities (or counts) for each step, or a single one for all steps.
        start: Probabilities (or counts) of the first state.
    """

    rows: Rows
    policy: Float[Array, "#steps rows"]
    start: Float[Array, "states"]
    discount: Float[ArrayLike, ""]
    horizon: int | None = static(default=None)
    policy_is_counts: bool = static(default=False)
    start_is_counts: bool = static(default=False)

    def draw_policy(self, key: PRNGKeyArray, n: int) -> Float[Array, "#steps rows #draws"]:
        if not self.policy_is_counts:
            return self.policy[..., None]
        states = self.rows.states
        mass = variates.gamma(key, self.policy[0][:, None], (self.rows.size, n))
        return (mass / jnp.maximum(states.spread(states.sum(mass)), 1e-30))[None]

    def draw_start(self, key: PRNGKeyArray, n: int) -> Float[Array, "states #draws"]:
        mass = self.start[:, None]
        if self.start_is_counts:
            mass = variates.gamma(key, mass, (len(mass), n))
        return mass / mass.sum(0)


def policy_at(policy: Float[Array, "#steps rows #draws"], step: Int[Array, ""]) -> RowPolicy:
    return policy[0] if len(policy) == 1 else policy[step]


class ValueDraws(NamedTuple):
    """Equally weighted draws. `stages` is the start value by step, the first step first."""

    value: Values
    q: RowValues | None
    start_value: Float[Array, "draws"]
    stages: Float[Array, "steps draws"] | None = None


# The dimensions of a variable, and its values.
Variable = tuple[tuple[str, ...], Any]


@dataclass(frozen=True)
class Answer:
    """A method's draws as NumPy arrays, with the draws last, and what it reports beside them.

    Attributes:
        chains: The draws are this many chains, one after the other.
        extra: More variables of the posterior, scalar or by state, with the draws last.
        weights: Diagnostics of the importance weights.
    """

    draws: ValueDraws
    chains: int
    extra: Mapping[str, Any] = field(default_factory=dict)
    weights: Mapping[str, Variable] = field(default_factory=dict)
