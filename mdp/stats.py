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

A log's censored steps, whose next state was not seen, have slots too. Their `next_state` is one of
the two extra successors that `steps` defines.
"""

import dataclasses
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from induct.mdp.gaps import Gaps
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import Segments, take
from induct.mdp.space import PairMask, PairValues, Space, TransitionArray, padded_size
from induct.mdp.steps import ANY_STATE, CONTINUING_STATE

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
class Censoring:
    """What the statistics of a log with censored steps hold beside their slots.

    Attributes:
        n_extra: The number of extra successors in use: 2 if any step went on, and otherwise 1.
        continuing: Whether each state is not terminal.
        gaps: The log's gaps, if it has any that can be used.
    """

    n_extra: int = static()
    continuing: Bool[Array, "states"]
    gaps: Gaps | None = None


@pytree
class SufficientStats(SlotArrays):
    """All that a posterior needs of the data, by slot. The module docstring shows the layout.

    Attributes:
        next_state: The s' of the slot's outcome.
        count: How often the outcome was seen; 0 if the slot is empty.
        mean: The mean of its rewards.
        scatter: The sum of their squared deviations from the mean.
        representative: What `representatives` returns, stored in advance if the layout is packed.
        censoring: None unless some steps are censored.
    """

    next_state: Int[Array, "slots"]
    count: Int[Array, "slots"]
    mean: Float[Array, "slots"]
    scatter: Float[Array, "slots"]
    representative: Int[Array, "slots"] | None = None
    censoring: Censoring | None = None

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

    def n_successors(self, space: Space) -> int:
        """The number of states, plus the extra successors of censored steps."""
        return space.n_states + (self.censoring.n_extra if self.censoring else 0)

    def over_successors(
        self, values: Shaped[Array, "*batch states"]
    ) -> Shaped[Array, "*batch successors"]:
        """Numbers by next state, with a 0 added for each extra successor."""
        if self.censoring is None:
            return values
        return jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, self.censoring.n_extra)])

    def seen_only(self) -> "SufficientStats":
        """The statistics of the steps whose next state was seen, in the same slots."""
        if self.censoring is None:
            return self
        return self._without(self.next_state >= len(self.censoring.continuing), censoring=None)

    def of_transitions(self) -> "SufficientStats":
        """The statistics without the censored steps that show nothing but their reward."""
        if self.censoring is None or self.censoring.n_extra <= CONTINUING_STATE:
            return self.seen_only()
        any_state = len(self.censoring.continuing) + ANY_STATE
        return self._without(self.next_state == any_state, self.censoring)

    def _without(
        self, slots: Bool[Array, "slots"], censoring: Censoring | None
    ) -> "SufficientStats":
        next_state, count, mean, scatter = (
            jnp.where(slots, 0, x) for x in (self.next_state, *self.rewards)
        )
        return SufficientStats(
            self.pairs, next_state, count, mean, scatter, self.representative, censoring
        )

    def sum_by_next_state(
        self, space: Space, items: Shaped[Array, "slots *rest"]
    ) -> Shaped[Array, "successors *rest"]:
        """Sum items over the slots that lead to each successor. Those of empty slots must be 0."""
        return jax.ops.segment_sum(items, self.next_state, self.n_successors(space))

    def tried(self, space: Space) -> PairMask:
        """The pairs that were seen to lead somewhere, in NumPy. The layout must be packed."""
        seen = (np.asarray(self.count) > 0) & (np.asarray(self.next_state) < space.n_states)
        tried = np.bincount(np.asarray(self.pairs.index)[seen], minlength=space.n_pairs) > 0
        tried = tried.reshape(space.allowed.shape)
        if self.censoring is not None and (gaps := self.censoring.gaps) is not None:
            used = np.asarray(gaps.length) > 0
            tried[np.asarray(gaps.state)[used], np.asarray(gaps.actions)[0, used]] = True
        return tried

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

    def censored_counts(self, space: Space) -> Int[Array, "states actions"]:
        """How often each pair was seen only to go on."""
        went_on = self.next_state == space.n_states + CONTINUING_STATE
        return self.pairs.sum(self.count * went_on).reshape(space.allowed.shape)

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


def padded_slot_count(n_outcomes: int) -> int:
    """The number of slots, padding included, in which this many outcomes are packed."""
    return next((n for n in SMALL_SLOT_COUNTS if n_outcomes <= n), padded_size(n_outcomes))
