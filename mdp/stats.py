"""Sufficient statistics: a count and centred reward moments for each observed (s, a, s').

An *outcome* is a pair with one of its next states, (s, a, s'). Only observed outcomes are stored.
A *slot* is one position in the flat arrays that store them: it holds one outcome, or it is empty
and has count 0. Slots are ordered by pair, so each pair's slots form one segment. With 2 states and
2 actions, a log that saw three distinct outcomes gives:

    slot         0       1       2       3 ...
    pair         0       0       3       4        (4 is n_pairs, and marks padding)
    (s, a)       (0, 0)  (0, 0)  (1, 1)
    next_state   0       1       0       0
    count        5       2       1       0

That is the packed layout, which `tabulate` makes from a log. An agent's statistics have a fixed
width instead: every pair has the same number of slots, some of them empty. `SufficientStats.add`
can then count a new outcome inside a compiled loop, and `widen` makes more room between loops.
"""

import dataclasses
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from induct.mdp.numerics.pytree import pytree
from induct.mdp.numerics.segments import Segments, take
from induct.mdp.space import PairMask, PairValues, Space, TransitionArray, padded_size

Tree = TypeVar("Tree")

# Small statistics are cheap to pad, so they take one of these few lengths and seldom compile anew.
SMALL_SLOT_COUNTS = (64, 256, 1024, 2048)


class Transitions(NamedTuple):
    """A batch of an agent's transitions, as JAX arrays.

    Attributes:
        state: The state in which the action was taken.
        action: The action.
        reward: The reward that followed.
        next_state: A terminal state where the episode ended.
        count: How many times the transition happened. A count of 0 is padding.
    """

    state: Int[Array, "batch"]
    action: Int[Array, "batch"]
    reward: Float[Array, "batch"]
    next_state: Int[Array, "batch"]
    count: Int[Array, "batch"]  # type: ignore[assignment]


class Steps(NamedTuple):
    """Logged transitions whose outcome was seen, as NumPy arrays.

    Attributes:
        pair: The state and action, as s * n_actions + a.
        next_state: A terminal state where the episode ended.
        reward: 0 throughout if the log has no rewards.
    """

    pair: Int[np.ndarray, "steps"]
    next_state: Int[np.ndarray, "steps"]
    reward: Float[np.ndarray, "steps"]

    def select(self, chosen: np.ndarray) -> "Steps":
        """The steps at these positions, or where this mask is true."""
        return Steps(*(column[chosen] for column in self))

    def outcome_codes(self, space: Space) -> Int[np.ndarray, "steps"]:
        """One integer for each (s, a, s'), which sorts by s, then a, then s'."""
        return np.asarray(self.pair, np.int64) * space.n_states + self.next_state


class Moments(NamedTuple):
    """The sufficient statistics of normal rewards, centred so that a large mean loses no precision.

    Attributes:
        n: The number of rewards.
        mean: Their mean.
        scatter: The sum of their squared deviations from the mean.
    """

    n: Int[Array, "*shape"]
    mean: Float[Array, "*shape"]
    scatter: Float[Array, "*shape"]

    def pooled(self, groups: Segments) -> "Moments":
        """The moments of each group's rewards taken together, such as all those of a pair."""
        n = groups.sum(self.n)
        mean = groups.sum(self.n * self.mean) / jnp.maximum(n, 1)
        between = self.n * (self.mean - groups.broadcast(mean)) ** 2
        return Moments(n, mean, groups.sum(self.scatter + between))


@pytree
class SlotArrays:
    """The base of every pytree whose arrays have one item a slot, so that `widen` can find them.

    Attributes:
        pairs: The slots, grouped by pair.
    """

    pairs: Segments


@pytree
class SufficientStats(SlotArrays):
    """All that a posterior needs of the data, by slot. The module docstring shows the layout.

    Attributes:
        next_state: The s' of the slot's outcome.
        count: How often the outcome was seen; 0 if the slot is empty.
        mean: The mean of its rewards.
        scatter: The sum of their squared deviations from the mean.
        representative: What `representatives` returns, stored in advance if the layout is packed.
    """

    next_state: Int[Array, "slots"]
    count: Int[Array, "slots"]
    mean: Float[Array, "slots"]
    scatter: Float[Array, "slots"]
    representative: Int[Array, "slots"] | None = None

    @classmethod
    def empty(cls, space: Space, width: int = 1) -> "SufficientStats":
        """The statistics of no data, with `width` empty slots for each pair."""
        integers = jnp.zeros(space.n_pairs * width, jnp.int32)
        floats = jnp.zeros(space.n_pairs * width)
        return cls(
            pairs=Segments(space.n_pairs, width),
            next_state=integers,
            count=integers,
            mean=floats,
            scatter=floats,
        )

    @property
    def rewards(self) -> Moments:
        """The reward moments of each slot."""
        return Moments(self.count, self.mean, self.scatter)

    def visits(self, space: Space) -> Int[Array, "states actions"]:
        """How often each pair was seen."""
        return self.pairs.sum(self.count).reshape(space.allowed.shape)

    def sum_by_next_state(
        self, space: Space, items: Shaped[Array, "slots *rest"]
    ) -> Shaped[Array, "states *rest"]:
        """Sum items over the slots that lead to each state. Those of empty slots must be 0."""
        return jax.ops.segment_sum(items, self.next_state, space.n_states)

    def tried(self, space: Space) -> PairMask:
        """The pairs that were seen at least once, in NumPy. The layout must be packed."""
        pairs = np.asarray(self.pairs.index)[np.asarray(self.count) > 0]
        return np.bincount(pairs, minlength=space.n_pairs).reshape(space.allowed.shape) > 0

    def representatives(self, space: Space) -> Int[Array, "slots"]:
        """For each slot, the first slot with the same state and next state, under any action.

        A quantity that belongs to (s, s') is stored in that slot, and so needs no array of size
        states x states.
        """
        if self.representative is not None:
            return self.representative
        next_state = jnp.where(self.count > 0, self.next_state, -1).reshape(space.n_states, -1)
        slot = jnp.arange(next_state.size, dtype=jnp.int32).reshape(next_state.shape)
        same = next_state[:, :, None] == next_state[:, None]
        return jnp.where(same, slot[:, None], next_state.size).min(-1).ravel()

    def to_dense(
        self, space: Space, items: Shaped[Array, "slots"]
    ) -> Shaped[Array, "states actions states"]:
        """Lay one number for each slot out by (s, a, s'), with 0 for the outcomes not seen."""
        dense = jnp.zeros((space.n_pairs, space.n_states), items.dtype)
        dense = dense.at[self.pairs.group, self.next_state].add(items, mode="drop")
        return dense.reshape(*space.allowed.shape, -1)

    def dense_counts(self, space: Space) -> Int[Array, "states actions states"]:
        """How often each (s, a, s') was seen."""
        return self.to_dense(space, self.count)

    def add(self, space: Space, batch: Transitions) -> "SufficientStats":
        """The statistics with a batch counted in. The layout must have a fixed width.

        A transition that finds no free slot is dropped, so the caller must `widen` first.
        """
        pair = batch.state * space.n_actions + batch.action
        next_state, slot = self._claim_slots(pair, batch)

        def sum_by_slot(items: Array) -> Array:
            return jax.ops.segment_sum(items, slot, self.count.size)

        # Deviations are from the slot's mean, or from one of its rewards if it was empty, so that
        # nothing large cancels.
        largest = jnp.full_like(self.mean, -jnp.inf).at[slot].max(batch.reward, mode="drop")
        origin = jnp.where((self.count == 0) & (largest > -jnp.inf), largest, self.mean)
        deviation = batch.reward - origin.at[slot].get(mode="clip")
        count = self.count + sum_by_slot(batch.count.astype(self.count.dtype))
        shift = sum_by_slot(batch.count * deviation) / jnp.maximum(count, 1)
        scatter = self.scatter + sum_by_slot(batch.count * deviation**2) - count * shift**2
        return SufficientStats(
            pairs=self.pairs,
            next_state=next_state,
            count=count,
            mean=origin + shift,
            scatter=jnp.maximum(scatter, 0),
        )

    def _claim_slots(
        self, pair: Int[Array, "batch"], batch: Transitions
    ) -> tuple[Int[Array, "slots"], Int[Array, "batch"]]:
        """Find each transition's slot, and give new outcomes the free slots of their pair.

        Round k looks at the k-th slot of each pair. If it is free, the lowest next state that still
        has no slot claims it. Every transition with that slot's next state is then placed there.

        Returns:
            The next state of each slot, and the slot of each transition. That is one past the last
            slot for padding.
        """
        width, no_slot = self.pairs.width, self.count.size
        free = jnp.iinfo(jnp.int32).max

        def claim(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            next_state, slot = carry
            candidate = pair * width + k
            waiting = (slot == no_slot) & (batch.count > 0)
            claimant = jnp.where(waiting & (self.count[candidate] == 0), batch.next_state, free)
            next_state = next_state.at[candidate].min(claimant.astype(jnp.int32))
            placed = waiting & (next_state[candidate] == batch.next_state)
            return next_state, jnp.where(placed, candidate, slot).astype(jnp.int32)

        known = jnp.where(self.count > 0, self.next_state, free)
        unplaced = jnp.full(pair.shape, no_slot, jnp.int32)
        next_state, slot = lax.fori_loop(0, width, claim, (known, unplaced))
        return jnp.where(next_state == free, 0, next_state), slot


def at_outcomes(
    values: PairValues | TransitionArray, stats: SufficientStats
) -> Float[Array, "slots"]:
    """Look up, for each slot, a value that is given by (s, a) or by (s, a, s')."""
    if values.ndim == 2:
        return take(values.ravel(), stats.pairs.group)
    by_pair = values.reshape(-1, values.shape[-1])
    return by_pair.at[stats.pairs.group, stats.next_state].get(mode="clip")


def widen(tree: Tree, width: int) -> Tree:
    """Give every pair `width` slots, in each fixed-width `SlotArrays` within `tree`.

    The new slots are empty. A sampler's latent state is widened together with the statistics, so
    that their slots still line up.
    """

    def widened(node: Any) -> Any:
        if not isinstance(node, SlotArrays):
            return node
        old = node.pairs

        def padded(items: Array) -> Array:
            by_pair = items.reshape(old.n_groups, old.width)
            return jnp.pad(by_pair, ((0, 0), (0, width - old.width))).ravel()

        return dataclasses.replace(jax.tree.map(padded, node), pairs=Segments(old.n_groups, width))

    return jax.tree.map(widened, tree, is_leaf=lambda node: isinstance(node, SlotArrays))


def outcome_slots(space: Space, steps: Steps) -> Int[np.ndarray, "steps"]:
    """The slot that `tabulate` gives to the outcome of each step."""
    return np.unique(steps.outcome_codes(space), return_inverse=True)[1]


def tabulate(
    space: Space,
    steps: Steps,
    *,
    min_slots: int = 0,
    counted: Bool[np.ndarray, "steps"] | None = None,
) -> SufficientStats:
    """Sum logged steps into sufficient statistics, in NumPy and in float64.

    Args:
        space: The states and actions that the steps are encoded in.
        steps: The observed transitions.
        min_slots: Pad to at least this many slots. A part of a log that is padded to the size of
            the whole log shares its compiled programs.
        counted: Count only these steps. The outcomes of the others keep their slots, with a
            count of 0, so that slots line up with those of the whole log.

    Returns:
        One slot for each distinct (s, a, s'), in that order, followed by padding.
    """
    codes, slot = np.unique(steps.outcome_codes(space), return_inverse=True)
    n_outcomes, reward = len(codes), steps.reward
    if counted is not None:
        slot, reward = slot[counted], reward[counted]
    count = np.bincount(slot, minlength=n_outcomes)
    mean = np.bincount(slot, reward, n_outcomes) / np.maximum(count, 1)
    scatter = np.bincount(slot, (reward - mean[slot]) ** 2, n_outcomes)
    pair, next_state = np.divmod(codes, space.n_states)
    state = pair // space.n_actions
    representative = _first_of_each(state * space.n_states + next_state, preferred=count > 0)
    n_padding = max(padded_slot_count(n_outcomes), min_slots) - n_outcomes

    def padded(items: np.ndarray, dtype: type, fill: int = 0) -> Array:
        return jnp.asarray(np.pad(items.astype(dtype), (0, n_padding), constant_values=fill))

    return SufficientStats(
        pairs=Segments(space.n_pairs, index=padded(pair, np.int32, space.n_pairs)),
        next_state=padded(next_state, np.int32),
        count=padded(count, np.int32),
        mean=padded(mean, float),
        scatter=padded(scatter, float),
        representative=padded(representative, np.int32, n_outcomes),
    )


def _first_of_each(
    group: Int[np.ndarray, "items"], preferred: Bool[np.ndarray, "items"]
) -> Int[np.ndarray, "items"]:
    """For each item, the first preferred item of its group, or else its group's first item."""
    _, first, group = np.unique(group, return_index=True, return_inverse=True)
    if not preferred.all():
        candidates = np.flatnonzero(preferred)
        has_preferred, first_candidate = np.unique(group[candidates], return_index=True)
        first[has_preferred] = candidates[first_candidate]
    return first[group]


def padded_slot_count(n_outcomes: int) -> int:
    """The number of slots, padding included, in which this many outcomes are packed."""
    return next((n for n in SMALL_SLOT_COUNTS if n_outcomes <= n), padded_size(n_outcomes))
