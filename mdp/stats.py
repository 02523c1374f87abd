"""Sufficient statistics: a count and centred reward moments for each observed (s, a, s')."""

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


class Transitions(NamedTuple):
    """A batch in which item i happened `count[i]` times; a count of 0 is padding.

    A transition that ends an episode has a terminal state as its `next_state`.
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
    """How many rewards, their mean, and their summed squared deviation from it."""

    n: Int[Array, "*shape"]
    mean: Float[Array, "*shape"]
    scatter: Float[Array, "*shape"]

    def pooled(self, groups: Segments) -> "Moments":
        n = groups.sum(self.n)
        mean = groups.sum(self.n * self.mean) / jnp.maximum(n, 1)
        between = self.n * (self.mean - groups.broadcast(mean)) ** 2
        return Moments(n, mean, groups.sum(self.scatter + between))


@pytree
class SlotArrays:
    """Arrays with one item for each slot of a table, which `widen` keeps in step with it.

    Attributes:
        pairs: The pair s * n_actions + a of each slot.
    """

    pairs: Segments


@pytree
class SufficientStats(SlotArrays):
    """Outcomes ordered by pair. A slot with count 0 is empty.

    A table made from a log is packed. An agent's has the same number of slots for every pair, so
    that `add` runs inside a compiled loop.

    Attributes:
        leader: What `representatives` returns, worked out in advance for a packed table.
    """

    next_state: Int[Array, "outcomes"]
    count: Int[Array, "outcomes"]
    mean: Float[Array, "outcomes"]
    scatter: Float[Array, "outcomes"]
    representative: Int[Array, "outcomes"] | None = None

    @classmethod
    def empty(cls, space: Space, width: int = 1) -> "SufficientStats":
        whole = jnp.zeros(space.n_pairs * width, jnp.int32)
        real = jnp.zeros(space.n_pairs * width)
        return cls(Segments(space.n_pairs, width), whole, whole, real, real)

    @property
    def rewards(self) -> Moments:
        return Moments(self.count, self.mean, self.scatter)

    def visits(self, space: Space) -> Int[Array, "states actions"]:
        return self.pairs.sum(self.count).reshape(space.allowed.shape)

    def tried(self, space: Space) -> PairMask:
        """The pairs that were seen at least once, in NumPy. It takes the statistics of a log."""
        pairs = np.asarray(self.pairs.index)[np.asarray(self.count) > 0]
        return np.bincount(pairs, minlength=space.n_pairs).reshape(space.allowed.shape) > 0

    def representatives(self, space: Space) -> Int[Array, "outcomes"]:
        """For each outcome, the first with the same state and next state, under any action."""
        if self.representative is not None:
            return self.representative
        after = jnp.where(self.count > 0, self.next_state, -1).reshape(space.n_states, -1)
        slot = jnp.arange(after.size, dtype=jnp.int32).reshape(after.shape)
        same = after[:, :, None] == after[:, None]
        return jnp.where(same, slot[:, None], after.size).min(-1).ravel()

    def to_dense(
        self, space: Space, items: Shaped[Array, "outcomes"]
    ) -> Shaped[Array, "states actions states"]:
        """One number for each slot, laid out by (s, a, s') with 0 for outcomes not seen."""
        dense = jnp.zeros((space.n_pairs, space.n_states), items.dtype)
        dense = dense.at[self.pairs.group, self.next_state].add(items, mode="drop")
        return dense.reshape(*space.allowed.shape, -1)

    def dense_counts(self, space: Space) -> Int[Array, "states actions states"]:
        """How often each (s, a, s') was seen."""
        return self.to_dense(space, self.count)

    def add(self, space: Space, batch: Transitions) -> "SufficientStats":
        """The table with the batch counted in. No pair may have more successors than slots."""
        pair = batch.state * space.n_actions + batch.action
        next_state, slot = self._claim_slots(pair, batch)

        def per_slot(items: Array) -> Array:
            return jax.ops.segment_sum(items, slot, self.count.size)

        # Deviations are taken from a reward of the slot itself, so that nothing large cancels.
        first = jnp.full_like(self.mean, -jnp.inf).at[slot].max(batch.reward, mode="drop")
        origin = jnp.where((self.count == 0) & (first > -jnp.inf), first, self.mean)
        deviation = batch.reward - origin.at[slot].get(mode="clip")
        count = self.count + per_slot(batch.count.astype(self.count.dtype))
        shift = per_slot(batch.count * deviation) / jnp.maximum(count, 1)
        scatter = self.scatter + per_slot(batch.count * deviation**2) - count * shift**2
        return SufficientStats(
            self.pairs, next_state, count, origin + shift, jnp.maximum(scatter, 0)
        )

    def _claim_slots(
        self, pair: Int[Array, "batch"], batch: Transitions
    ) -> tuple[Int[Array, "outcomes"], Int[Array, "batch"]]:
        """The successors with the new ones in free slots, and the slot of each item."""
        width, nowhere = self.pairs.width, self.count.size
        free = jnp.iinfo(jnp.int32).max

        def claim(k: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
            successors, slot = found
            here = pair * width + k
            waiting = (slot == nowhere) & (batch.count > 0)
            claimant = jnp.where(waiting & (self.count[here] == 0), batch.next_state, free)
            successors = successors.at[here].min(claimant.astype(jnp.int32))
            mine = waiting & (successors[here] == batch.next_state)
            return successors, jnp.where(mine, here, slot).astype(jnp.int32)

        known = jnp.where(self.count > 0, self.next_state, free)
        unplaced = jnp.full(pair.shape, nowhere, jnp.int32)
        successors, slot = lax.fori_loop(0, width, claim, (known, unplaced))
        return jnp.where(successors == free, 0, successors), slot


def at_outcomes(
    values: PairValues | TransitionArray, stats: SufficientStats
) -> Float[Array, "outcomes"]:
    """Look up, for each slot, a value that is given by (s, a) or by (s, a, s')."""
    if values.ndim == 2:
        return take(values.ravel(), stats.pairs.group)
    by_pair = values.reshape(-1, values.shape[-1])
    return by_pair.at[stats.pairs.group, stats.next_state].get(mode="clip")


def widen(tree: Tree, width: int) -> Tree:
    """`tree` with `width` slots a pair in every table, and in all that is stored by outcome."""

    def grown(node: Any) -> Any:
        if not isinstance(node, SlotArrays):
            return node
        old = node.pairs

        def padded(items: Array) -> Array:
            by_pair = items.reshape(old.n_groups, old.width)
            return jnp.pad(by_pair, ((0, 0), (0, width - old.width))).ravel()

        return dataclasses.replace(jax.tree.map(padded, node), pairs=Segments(old.n_groups, width))

    return jax.tree.map(grown, tree, is_leaf=lambda node: isinstance(node, SlotArrays))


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
    representative = _first_of_each(
        pair // space.n_actions * space.n_states + next_state, count > 0
    )
    n_padding = max(padded_outcomes(n_outcomes), min_slots) - n_outcomes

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


def padded_outcomes(size: int) -> int:
    """Small tables are cheap, so they are rounded coarsely and share compiled programs more."""
    return next((room for room in (64, 256, 1024, 2048) if size <= room), padded_size(size))
