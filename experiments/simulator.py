"""Compiled simulation of a policy in a tabular environment."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from induct.environments.tabular import Environment
from induct.inference.parallel import on_cpu
from induct.mdp.numerics import variates
from induct.mdp.numerics.linalg import MAX_UNROLLED_TERMS, cumsum_last_axis, search_sorted
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import take
from induct.mdp.space import Policy
from induct.mdp.stats import Transitions

NO_LIMIT = np.iinfo(np.int32).max
# Each turn of a loop makes a GPU wait for the host, so there a turn takes this many steps.
UNROLLED_STEPS = 32


class SimulatorState(NamedTuple):
    """Where a run is: the state, the steps taken in this episode, and the episodes finished."""

    state: Int[Array, ""]
    clock: Int[Array, ""]
    episodes: Int[Array, ""]


def _upper_edges(probability: Float[Array, "... choices"]) -> Float[Array, "... choices"]:
    """Cumulative probabilities, with 2 from the last possible choice on, whatever the rounding."""
    total = cumsum_last_axis(probability)
    if probability.shape[-1] > MAX_UNROLLED_TERMS:
        # Sums taken in blocks could round an impossible choice to a sliver of chance.
        total = lax.cummax(jnp.where(probability > 0, total, 0), probability.ndim - 1)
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
        return search_sorted(self.start_edges, jnp.int32(0), len(self.start_edges), point)

    def reset(self, key: PRNGKeyArray) -> SimulatorState:
        return SimulatorState(
            self._first_state(variates.uniform(key, ())), jnp.int32(0), jnp.int32(0)
        )

    def step(
        self, key: PRNGKeyArray, time: Array, edges: Float[Array, "outcomes"], at: SimulatorState
    ) -> tuple[SimulatorState, Int[Array, ""]]:
        """The position after step number `time` of the run, and the outcome that led there."""
        choices = self.probability[0].size
        outcome = search_sorted(edges, at.state * choices, choices, variates.uniform_at(key, time))
        state = take(self.next_state, outcome)
        if not self.episodic:
            return at._replace(state=state), outcome
        over = take(self.terminated, outcome) | (at.clock + 1 >= self.time_limit)
        fresh = self._first_state(variates.uniform_at(key, time, 1))
        clock = jnp.where(over, 0, at.clock + 1)
        return SimulatorState(jnp.where(over, fresh, state), clock, at.episodes + over), outcome

    def walk(
        self,
        keys: PRNGKeyArray,
        edges: Float[Array, "lanes outcomes"],
        at: SimulatorState,
        time: Array,
        length: Array,
        capacity: int | None,
    ) -> tuple[SimulatorState, Int[Array, "lanes batch"], Int[Array, "lanes batch"]]:
        """`length` steps from `time` in each lane, as outcomes and their counts.

        They are in order and padded to `capacity`, or pooled if that is None.
        """
        index = jnp.arange(capacity or self.reward.size, dtype=jnp.int32)
        Walked = tuple[SimulatorState, Array]

        def step_by_step(key: PRNGKeyArray, edges: Array, at: SimulatorState) -> Walked:
            def advance(i: Array, state: Walked) -> Walked:
                at, outcome = self.step(key, time + i, edges, state[0])
                place, value = (
                    (outcome, take(state[1], outcome) + 1) if capacity is None else (i, outcome)
                )
                return at, lax.dynamic_update_index_in_dim(state[1], value, place, 0)

            return lax.fori_loop(jnp.int32(0), length, advance, (at, jnp.zeros_like(index)))

        def in_blocks(key: PRNGKeyArray, edges: Array, at: SimulatorState) -> Walked:
            def step_if_due(at: SimulatorState, i: Array) -> Walked:
                moved, outcome = self.step(key, time + i, edges, at)
                return jax.tree.map(partial(jnp.where, i < length), moved, at), outcome

            def advance(block: Array, state: Walked) -> Walked:
                i = block * UNROLLED_STEPS + jnp.arange(UNROLLED_STEPS, dtype=jnp.int32)
                at, outcome = lax.scan(step_if_due, state[0], i, unroll=True)
                place, value = (outcome, 1) if capacity is None else (i, outcome)
                return at, state[1].at[place].add(value * (i < length), mode="drop")

            blocks = -(-length // UNROLLED_STEPS)
            return lax.fori_loop(jnp.int32(0), blocks, advance, (at, jnp.zeros_like(index)))

        if on_cpu():
            # One seed at a time: XLA compiles a scalar loop into a single tight function.
            at, record = lax.map(lambda lane: step_by_step(*lane), (keys, edges, at))
        else:
            at, record = jax.vmap(in_blocks)(keys, edges, at)
        each = jnp.broadcast_to(index, record.shape)
        return (
            (at, each, record)
            if capacity is None
            else (at, record, (each < length).astype(jnp.int32))
        )

    def transitions(self, outcome: Int[Array, "batch"], count: Int[Array, "batch"]) -> Transitions:
        """As the agent sees them: a terminated outcome leads to the extra, terminal state."""
        n_states, n_actions, slots = self.probability.shape
        pair = outcome // slots
        after = jnp.where(self.terminated[outcome], n_states, self.next_state[outcome])
        return Transitions(pair // n_actions, pair % n_actions, self.reward[outcome], after, count)
