"""Sufficient statistics: a count and centred reward moments for each observed (s, a, s')."""

import dataclasses
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from induct.models.pytree import pytree
from induct.models.segments import Segments
from induct.models.space import Space, padded_size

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


class Moments(NamedTuple):
    """How many rewards, their mean, and their summed squared deviation from it."""

    n: Int[Array, "*shape"]
    mean: Float[Array, "*shape"]
    scatter: Float[Array, "*shape"]

    def pooled(self, groups: Segments) -> "Moments":
        n = groups.sum(self.n)
        mean = groups.sum(self.n * self.mean) / jnp.maximum(n, 1)
        between = self.n * (self.mean - groups.spread(mean)) ** 2
        return Moments(n, mean, groups.sum(self.scatter + between))


@pytree
class PerOutcome:
    """Arrays with one item for each slot of a table, which `widen` keeps in step with it.

    Attributes:
        pairs: The pair s * n_actions + a of each slot.
    """

    pairs: Segments


@pytree
class Table(PerOutcome):
    """Outcomes ordered by pair. A slot with count 0 is empty.

    A table made from a log is packed. An agent's has the same number of slots for every pair, so
    that `add` runs inside a compiled loop.

    Attributes:
        leader: What `leaders` returns, worked out in advance for a packed table.
    """

    next_state: Int[Array, "outcomes"]
    count: Int[Array, "outcomes"]
    mean: Float[Array, "outcomes"]
    scatter: Float[Array, "outcomes"]
    leader: Int[Array, "outcomes"] | None = None

    @classmethod
    def empty(cls, space: Space, width: int = 1) -> "Table":
        whole = jnp.zeros(space.n_pairs * width, jnp.int32)
        real = jnp.zeros(space.n_pairs * width)
        return cls(Segments(space.n_pairs, width), whole, whole, real, real)

    @property
    def rewards(self) -> Moments:
        return Moments(self.count, self.mean, self.scatter)

    def visits(self, space: Space) -> Int[Array, "states actions"]:
        return self.pairs.sum(self.count).reshape(space.allowed.shape)

    def leaders(self, space: Space) -> Int[Array, "outcomes"]:
        """For each outcome, the first with the same state and next state, under any action."""
        if self.leader is not None:
            return self.leader
        after = jnp.where(self.count > 0, self.next_state, -1).reshape(space.n_states, -1)
        slot = jnp.arange(after.size, dtype=jnp.int32).reshape(after.shape)
        same = after[:, :, None] == after[:, None]
        return jnp.where(same, slot[:, None], after.size).min(-1).ravel()

    def dense_counts(self, space: Space) -> Int[Array, "states actions states"]:
        counts = jnp.zeros((space.n_pairs, space.n_states), jnp.int32)
        counts = counts.at[self.pairs.group, self.next_state].add(self.count, mode="drop")
        return counts.reshape(*space.allowed.shape, -1)

    def add(self, space: Space, batch: Transitions) -> "Table":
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
        return Table(self.pairs, next_state, count, origin + shift, jnp.maximum(scatter, 0))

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


def widen(tree: Tree, width: int) -> Tree:
    """`tree` with `width` slots a pair in every table, and in all that is stored by outcome."""

    def grown(node: Any) -> Any:
        if not isinstance(node, PerOutcome):
            return node
        old = node.pairs

        def padded(items: Array) -> Array:
            by_pair = items.reshape(old.n_groups, old.width)
            return jnp.pad(by_pair, ((0, 0), (0, width - old.width))).ravel()

        return dataclasses.replace(jax.tree.map(padded, node), pairs=Segments(old.n_groups, width))

    return jax.tree.map(grown, tree, is_leaf=lambda node: isinstance(node, PerOutcome))


def tabulate(
    space: Space,
    state: Int[np.ndarray, "steps"],
    action: Int[np.ndarray, "steps"],
    reward: Float[np.ndarray, "steps"],
    next_state: Int[np.ndarray, "steps"],
    room: int = 0,
) -> Table:
    """The packed table of a log, summed on the host in float64, with at least `room` slots."""
    code = (np.asarray(state, np.int64) * space.n_actions + action) * space.n_states + next_state
    codes, slot, count = np.unique(code, return_inverse=True, return_counts=True)
    mean = np.bincount(slot, reward, len(codes)) / count
    scatter = np.bincount(slot, (reward - mean[slot]) ** 2, len(codes))
    pair, successor = np.divmod(codes, space.n_states)
    move = pair // space.n_actions * space.n_states + successor
    _, first, same_move = np.unique(move, return_index=True, return_inverse=True)

    def padded(items: np.ndarray, kind: type, fill: int = 0) -> Array:
        padding = (0, max(padded_outcomes(len(codes)), room) - len(codes))
        return jnp.asarray(np.pad(items.astype(kind), padding, constant_values=fill))

    return Table(
        Segments(space.n_pairs, index=padded(pair, np.int32, space.n_pairs)),
        padded(successor, np.int32),
        padded(count, np.int32),
        padded(mean, float),
        padded(scatter, float),
        padded(first[same_move], np.int32, len(codes)),
    )


def padded_outcomes(size: int) -> int:
    """Small tables are cheap, so they are rounded coarsely and share compiled programs more."""
    return next((room for room in (64, 256, 1024, 2048) if size <= room), padded_size(size))
