"""Compiled simulation of a policy in a tabular environment.

A step draws the action and its outcome together, by inverting their joint cumulative distribution at
one uniform variate. The variate depends only on the key and the step's number, so a run is the same
however it is cut into segments.
"""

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

NO_TIME_LIMIT = np.iinfo(np.int32).max
# Takes the place of a cumulative probability of 1, so that no variate can pass it through rounding.
ABOVE_ONE = 2
# Each iteration of a loop makes a GPU wait for the host, so there one iteration takes this many steps.
UNROLLED_STEPS = 32


class SimulatorState(NamedTuple):
    """Where a run is.

    Attributes:
        state: The current state.
        clock: The steps taken in the current episode. It stays 0 in a task that never ends.
        episodes: The episodes finished.
    """

    state: Int[Array, ""]
    clock: Int[Array, ""]
    episodes: Int[Array, ""]


# The simulator's state, and the outcomes so far: in order, or as a count of each.
_Carry = tuple[SimulatorState, Array]


def _upper_edges(probability: Float[Array, "... choices"]) -> Float[Array, "... choices"]:
    """Normalised cumulative probabilities, with `ABOVE_ONE` from the last possible choice on."""
    total = cumsum_last_axis(probability)
    if probability.shape[-1] > MAX_UNROLLED_TERMS:
        # Sums taken in blocks could give an impossible choice a tiny probability by rounding.
        total = lax.cummax(jnp.where(probability > 0, total, 0), probability.ndim - 1)
    index = jnp.arange(probability.shape[-1])
    last = jnp.where(probability > 0, index, 0).max(-1, keepdims=True)
    return jnp.where(index >= last, ABOVE_ONE, total / total[..., -1:])


@pytree
class Simulator:
    """An `Environment` as JAX arrays. An outcome is an index into the flattened (state, action, slot).

    Attributes:
        episodic: Whether episodes end. If not, steps skip the work of restarting.
        probability: The probability of each outcome, given its pair.
        next_state: The state that each outcome leads to.
        reward: The reward of each outcome.
        terminated: Whether each outcome ends the episode.
        start_edges: The cumulative probabilities of the first state.
        time_limit: The steps after which an episode is cut off, or `NO_TIME_LIMIT`.
    """

    episodic: bool = static()
    probability: Float[Array, "states actions slots"]
    next_state: Int[Array, "outcomes"]
    reward: Float[Array, "outcomes"]
    terminated: Bool[Array, "outcomes"]
    start_edges: Float[Array, "states"]
    time_limit: Int[Array, ""]

    @classmethod
    def of(cls, env: Environment) -> "Simulator":
        """Copy an environment to the device."""
        start_edges = np.cumsum(env.start) / env.start.sum()
        start_edges[np.flatnonzero(env.start)[-1] :] = ABOVE_ONE
        return cls(
            episodic=env.episodic,
            probability=jnp.asarray(env.probability),
            next_state=jnp.asarray(env.next_state.ravel()),
            reward=jnp.asarray(env.reward.ravel()),
            terminated=jnp.asarray(env.terminated.ravel()),
            start_edges=jnp.asarray(start_edges),
            time_limit=jnp.asarray(np.int32(env.time_limit or NO_TIME_LIMIT)),
        )

    def edges(self, policy: Policy) -> Float[Array, "outcomes"]:
        """The cumulative probabilities of (action, outcome) within each state, under a policy."""
        n_states = len(self.probability)
        joint = policy[:n_states, :, None] * self.probability
        return _upper_edges(joint.reshape(n_states, -1)).ravel()

    def _first_state(self, uniform: Float[Array, ""]) -> Int[Array, ""]:
        return search_sorted(self.start_edges, jnp.int32(0), len(self.start_edges), uniform)

    def reset(self, key: PRNGKeyArray) -> SimulatorState:
        """Draw the first state of a run."""
        state = self._first_state(variates.uniform(key, ()))
        return SimulatorState(state=state, clock=jnp.int32(0), episodes=jnp.int32(0))

    def step(
        self,
        key: PRNGKeyArray,
        time: Array,
        edges: Float[Array, "outcomes"],
        position: SimulatorState,
    ) -> tuple[SimulatorState, Int[Array, ""]]:
        """Take step number `time` of a run, and start a new episode if that step ends one.

        Returns:
            The new position, and the outcome that was drawn.
        """
        per_state = self.probability[0].size
        first_outcome = position.state * per_state
        outcome = search_sorted(edges, first_outcome, per_state, variates.uniform_at(key, time))
        next_state = take(self.next_state, outcome)
        if not self.episodic:
            return position._replace(state=next_state), outcome
        ended = take(self.terminated, outcome) | (position.clock + 1 >= self.time_limit)
        restart = self._first_state(variates.uniform_at(key, time, 1))
        clock = jnp.where(ended, 0, position.clock + 1)
        state = jnp.where(ended, restart, next_state)
        return SimulatorState(state=state, clock=clock, episodes=position.episodes + ended), outcome

    def walk(
        self,
        keys: PRNGKeyArray,
        edges: Float[Array, "seeds outcomes"],
        position: SimulatorState,
        time: Array,
        length: Array,
        capacity: int | None,
    ) -> tuple[SimulatorState, Int[Array, "seeds batch"], Int[Array, "seeds batch"]]:
        """Take `length` steps in each of several runs.

        Args:
            keys: The key of each run.
            edges: The result of `edges` for each run's policy.
            position: Where each run is.
            time: The number of steps that the runs have taken.
            length: The number of steps to take, at most `capacity`.
            capacity: The size of a batch that lists the steps in order. If None, the batch instead
                lists every outcome of the environment once.

        Returns:
            The new positions, a batch of outcomes for each run, and how often each was drawn. A count
                of 0 is padding.
        """
        index = jnp.arange(capacity or self.reward.size, dtype=jnp.int32)
        as_counts = capacity is None
        if on_cpu():
            # One seed at a time: XLA compiles a scalar loop into a single tight function.
            walk_one = partial(self._walk_step_by_step, time, length, as_counts, index)
            position, record = lax.map(lambda run: walk_one(*run), (keys, edges, position))
        else:
            walk_one = partial(self._walk_in_blocks, time, length, as_counts, index)
            position, record = jax.vmap(walk_one)(keys, edges, position)
        index = jnp.broadcast_to(index, record.shape)
        if as_counts:
            return position, index, record
        return position, record, (index < length).astype(jnp.int32)

    def _walk_step_by_step(
        self,
        time: Array,
        length: Array,
        as_counts: bool,
        index: Int[Array, "batch"],
        key: PRNGKeyArray,
        edges: Float[Array, "outcomes"],
        position: SimulatorState,
    ) -> _Carry:
        """Walk one run, with one step in each iteration of the loop."""

        def take_step(i: Array, carry: _Carry) -> _Carry:
            position, record = carry
            position, outcome = self.step(key, time + i, edges, position)
            place, value = (outcome, take(record, outcome) + 1) if as_counts else (i, outcome)
            return position, lax.dynamic_update_index_in_dim(record, value, place, 0)

        return lax.fori_loop(jnp.int32(0), length, take_step, (position, jnp.zeros_like(index)))

    def _walk_in_blocks(
        self,
        time: Array,
        length: Array,
        as_counts: bool,
        index: Int[Array, "batch"],
        key: PRNGKeyArray,
        edges: Float[Array, "outcomes"],
        position: SimulatorState,
    ) -> _Carry:
        """Take the same steps `UNROLLED_STEPS` at a time, discarding those beyond `length`."""

        def step_if_due(position: SimulatorState, i: Array) -> _Carry:
            moved, outcome = self.step(key, time + i, edges, position)
            return jax.tree.map(partial(jnp.where, i < length), moved, position), outcome

        def take_block(block: Array, carry: _Carry) -> _Carry:
            position, record = carry
            i = block * UNROLLED_STEPS + jnp.arange(UNROLLED_STEPS, dtype=jnp.int32)
            position, outcome = lax.scan(step_if_due, position, i, unroll=True)
            place, value = (outcome, 1) if as_counts else (i, outcome)
            return position, record.at[place].add(value * (i < length), mode="drop")

        n_blocks = -(-length // UNROLLED_STEPS)  # Rounded up.
        return lax.fori_loop(jnp.int32(0), n_blocks, take_block, (position, jnp.zeros_like(index)))

    def transitions(self, outcome: Int[Array, "batch"], count: Int[Array, "batch"]) -> Transitions:
        """Turn outcomes into an agent's batch. A terminated one leads to the extra, terminal state."""
        n_states, n_actions, n_slots = self.probability.shape
        pair = outcome // n_slots
        next_state = jnp.where(self.terminated[outcome], n_states, self.next_state[outcome])
        return Transitions(
            state=pair // n_actions,
            action=pair % n_actions,
            reward=self.reward[outcome],
            next_state=next_state,
            count=count,
        )
