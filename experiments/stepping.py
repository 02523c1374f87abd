"""Compiled simulation of a policy in a tabular environment."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from induct.agents.base import Policy
from induct.environments.tabular import Environment
from induct.models import variates
from induct.models.linalg import search
from induct.models.pytree import pytree, static
from induct.models.segments import take
from induct.models.table import Transitions

NO_LIMIT = np.iinfo(np.int32).max


class Position(NamedTuple):
    """Where a run is: the state, the steps taken in this episode, and the episodes finished."""

    state: Int[Array, ""]
    clock: Int[Array, ""]
    episodes: Int[Array, ""]


def _upper_edges(probability: Float[Array, "... choices"]) -> Float[Array, "... choices"]:
    """Cumulative probabilities, with 2 from the last possible choice on, whatever the rounding."""
    total = jnp.cumsum(probability, -1)
    index = jnp.arange(probability.shape[-1])
    last = jnp.where(probability > 0, index, 0).max(-1, keepdims=True)
    return jnp.where(index >= last, 2, total / total[..., -1:])


@pytree
class Simulator:
    """An environment's outcomes, flattened. An outcome is known by its index."""

    episodic: bool = static()
    probability: Float[Array, "states actions slots"]
    next_state: Int[Array, "outcomes"]
    reward: Float[Array, "outcomes"]
    terminated: Bool[Array, "outcomes"]
    start_edges: Float[Array, "states"]
    time_limit: Int[Array, ""]

    @classmethod
    def of(cls, env: Environment) -> "Simulator":
        start = np.cumsum(env.start) / env.start.sum()
        start[np.flatnonzero(env.start)[-1] :] = 2
        arrays = (
            env.probability,
            env.next_state.ravel(),
            env.reward.ravel(),
            env.terminated.ravel(),
            start,
            np.int32(env.time_limit or NO_LIMIT),
        )
        return cls(env.episodic, *(jnp.asarray(array) for array in arrays))

    def edges(self, policy: Policy) -> Float[Array, "outcomes"]:
        """One uniform variate picks both the action and its outcome from these."""
        n_states = len(self.probability)
        joint = policy[:n_states, :, None] * self.probability
        return _upper_edges(joint.reshape(n_states, -1)).ravel()

    def _first_state(self, point: Float[Array, ""]) -> Int[Array, ""]:
        return search(self.start_edges, jnp.int32(0), len(self.start_edges), point)

    def reset(self, key: PRNGKeyArray) -> Position:
        return Position(self._first_state(variates.uniform(key, ())), jnp.int32(0), jnp.int32(0))

    def step(
        self, key: PRNGKeyArray, time: Array, edges: Float[Array, "outcomes"], at: Position
    ) -> tuple[Position, Int[Array, ""]]:
        """The position after step number `time` of the run, and the outcome that led there."""
        choices = self.probability[0].size
        outcome = search(edges, at.state * choices, choices, variates.uniform_at(key, time))
        state = take(self.next_state, outcome)
        if not self.episodic:
            return at._replace(state=state), outcome
        over = take(self.terminated, outcome) | (at.clock + 1 >= self.time_limit)
        fresh = self._first_state(variates.uniform_at(key, time, 1))
        clock = jnp.where(over, 0, at.clock + 1)
        return Position(jnp.where(over, fresh, state), clock, at.episodes + over), outcome

    def walk(
        self,
        key: PRNGKeyArray,
        edges: Float[Array, "outcomes"],
        at: Position,
        time: Array,
        length: Array,
        capacity: int | None,
    ) -> tuple[Position, Int[Array, "batch"], Int[Array, "batch"]]:
        """`length` steps from `time`, as outcomes and their counts.

        They are in order and padded to `capacity`, or pooled if that is None.
        """

        def advance(i: Array, state: tuple[Position, Array]) -> tuple[Position, Array]:
            at, record = state
            at, outcome = self.step(key, time + i, edges, at)
            index, value = (
                (outcome, take(record, outcome) + 1) if capacity is None else (i, outcome)
            )
            return at, lax.dynamic_update_index_in_dim(record, value, index, 0)

        index = jnp.arange(capacity or self.reward.size, dtype=jnp.int32)
        at, record = lax.fori_loop(jnp.int32(0), length, advance, (at, jnp.zeros_like(index)))
        if capacity is None:
            return at, index, record
        return at, record, (index < length).astype(jnp.int32)

    def transitions(self, outcome: Int[Array, "batch"], count: Int[Array, "batch"]) -> Transitions:
        """As the agent sees them: a terminated outcome leads to the extra, terminal state."""
        n_states, n_actions, slots = self.probability.shape
        pair = outcome // slots
        after = jnp.where(self.terminated[outcome], n_states, self.next_state[outcome])
        return Transitions(pair // n_actions, pair % n_actions, self.reward[outcome], after, count)
