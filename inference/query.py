"""What a method is asked, and what it returns, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from induct.mdp.core import RowPolicy
from induct.mdp.kernels import RowValues, Values
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows


@dataclass(frozen=True, eq=False)
class Proportions:
    """A distribution on the last axis, which is either known or seen only through counts.

    The logging policy and the distribution of first states are seen through counts.

    Attributes:
        values: Probabilities, or counts.
        are_counts: Which of the two.
        given: Known probabilities that take the place of the counts, wherever they are not all 0.
    """

    values: Float[np.ndarray, "... choices"]
    are_counts: bool = False
    given: Float[np.ndarray, "... choices"] | None = None

    @property
    def mean(self) -> Float[np.ndarray, "... choices"]:
        """The probabilities, or the observed frequencies."""
        total = self.values.sum(-1, keepdims=True)
        mean = self.values / np.where(total > 0, total, 1)
        if self.given is None:
            return mean
        return np.where(self.given.any(-1, keepdims=True), self.given, mean)

    def as_known(self) -> "Proportions":
        """The same distribution, held fixed at its mean."""
        return Proportions(self.mean)


@pytree
class Query:
    """A policy to evaluate, from a start, with a discount and a horizon.

    Where the policy or the start is given as counts, each MDP draw gets its own Dirichlet(counts)
    draw of it, so that their uncertainty is part of the value's.

    Attributes:
        rows: The (s, a) rows on which MDPs are drawn.
        policy: The probability (or count) of each row: for each step, or once for all steps.
        start: The probability (or count) of each first state.
        discount: γ.
        horizon: The number of rewards in the value, or None for no end.
        given: As in `Proportions`, for the policy.
    """

    rows: Rows
    policy: Float[Array, "#steps rows"]
    start: Float[Array, "states"]
    discount: Float[ArrayLike, ""]
    horizon: int | None = static(default=None)
    policy_is_counts: bool = static(default=False)
    start_is_counts: bool = static(default=False)
    given: Float[Array, "#steps rows"] | None = None

    @classmethod
    def of(
        cls,
        rows: Rows,
        policy: Proportions,
        start: Proportions,
        discount: float,
        horizon: int | None,
    ) -> "Query":
        """From a policy of shape (steps or 1, states, actions)."""

        def by_row(values: np.ndarray) -> Float[Array, "#steps rows"]:
            return jnp.asarray(np.array([rows.of_pairs_numpy(step) for step in values]))

        return cls(
            rows,
            by_row(policy.values),
            jnp.asarray(start.values),
            discount,
            horizon,
            policy_is_counts=policy.are_counts,
            start_is_counts=start.are_counts,
            given=None if policy.given is None else by_row(policy.given),
        )

    @property
    def used_rows(self) -> Bool[np.ndarray, "rows"]:
        """The rows that the policy may take, in NumPy."""
        used = np.asarray(self.policy).any(0)
        return np.asarray(used if self.given is None else used | np.asarray(self.given).any(0))

    def mean_policy(self) -> Float[Array, "#steps rows 1"]:
        """The probability of each row, or its frequency if the policy is given as counts."""
        if not self.policy_is_counts:
            return self.policy[..., None]
        return self._with_given(self._frequencies()[:, None])

    def follows_counts(self, policy: Float[Array, "rows"]) -> Bool[Array, "rows"] | None:
        """Where one step of `mean_policy` is the frequencies of counts. None if there are no counts."""
        if not self.policy_is_counts:
            return None
        states = self.rows.states
        return states.broadcast(states.sum(abs(policy - self._frequencies()))) < 1e-12

    def _frequencies(self) -> Float[Array, "rows"]:
        return self.rows.states.shares(self.policy[0])

    def _with_given(self, policy: RowPolicy) -> Float[Array, "#steps rows #draws"]:
        if self.given is None:
            return policy[None]
        is_given = self.rows.states.broadcast(self.rows.states.sum(self.given.T)).T > 0
        return jnp.where(is_given[..., None], self.given[..., None], policy)

    def draw_policy(self, key: PRNGKeyArray, n: int) -> Float[Array, "#steps rows #draws"]:
        """The policy in each of `n` draws; one column if it is known."""
        if not self.policy_is_counts:
            return self.policy[..., None]
        states = self.rows.states
        mass = variates.gamma(key, self.policy[0][:, None], (self.rows.size, n))
        return self._with_given(mass / jnp.maximum(states.broadcast(states.sum(mass)), 1e-30))

    def draw_start(self, key: PRNGKeyArray, n: int) -> Float[Array, "states #draws"]:
        """The distribution of the first state in each of `n` draws; one column if it is known."""
        mass = self.start[:, None]
        if self.start_is_counts:
            mass = variates.gamma(key, mass, (len(mass), n))
        return mass / mass.sum(0)


def policy_at(policy: Float[Array, "#steps rows #draws"], step: Int[Array, ""]) -> RowPolicy:
    """The policy of one step, whether or not it depends on time."""
    return policy[0] if len(policy) == 1 else policy[step]


@pytree
class ValueRequest:
    """The queries that one set of MDP draws is to answer.

    Attributes:
        query: The policy to evaluate.
        with_q: Whether to return Q as well as V.
        reference: A second policy, whose start value is wanted in the same MDPs and from the same
            starts, so that the difference is paired.
    """

    query: Query
    with_q: bool = static()
    reference: Query | None = None

    @property
    def queries(self) -> list[Query]:
        """The policy's query, and then the reference's if there is one."""
        return [self.query] if self.reference is None else [self.query, self.reference]


class PolicyValues(NamedTuple):
    """The values of one policy in each of a batch of equally weighted draws.

    Attributes:
        value: V of each state.
        q: Q of each row, if it was asked for.
        start_value: V averaged over the first state.
        stages: With a horizon, the start value counted from each step, the first step first.
    """

    value: Values
    q: RowValues | None
    start_value: Float[Array, "draws"]
    stages: Float[Array, "steps draws"] | None = None


# The dimensions of a variable and its values, as xarray takes them.
Variable = tuple[tuple[str, ...], Any]


@dataclass(frozen=True)
class ValueDraws:
    """What a method returns: posterior draws as NumPy arrays with the draws last, and diagnostics.

    Attributes:
        values: The values of the policy.
        chains: The draws are this many chains, one after the other.
        extra: More variables of the posterior, scalar or by state.
        diagnostics: Of the importance weights. They become the result's group `weights`.
    """

    values: PolicyValues
    chains: int
    extra: Mapping[str, Any] = field(default_factory=dict)
    diagnostics: Mapping[str, Variable] = field(default_factory=dict)

    def without_q(self) -> "ValueDraws":
        """The same draws, less Q."""
        return replace(self, values=self.values._replace(q=None))
