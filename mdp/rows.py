"""The pairs that a computation needs, so that no others are drawn.

A *row* is one chosen pair; the name is that of its row in the transition matrix. To evaluate a
deterministic policy, for example, takes one row for each state. Rows are ordered by pair, and
`Rows` ties three flat axes together by two sets of segments:

    outcomes  --(Rows.outcomes)-->  rows  --(Rows.states)-->  states

The axis `outcomes` holds the slots that belong to the chosen rows, while `slots` is the axis of the
whole statistics. So `rows.outcomes.sum(rows.of_slots(stats.count))` is each row's number of visits,
and `rows.states.sum(policy * q)` is each state's value. Both `outcomes` and `rows` may be padded.

A method named `of_...` selects from a full array, and one named `to_...` expands to a full array.
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Shaped

from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import Segments, take
from induct.mdp.space import Space
from induct.mdp.stats import Moments, SufficientStats, padded_slot_count

# The fixed-width layout is faster than the packed one, so it may be this many times as long.
MAX_FIXED_WIDTH_OVERHEAD = 1.5
# Up to this many items, a layout's length does not depend on its widest group. Otherwise similar
# small logs would each be compiled, which takes longer than the faster layout saves.
MAX_SMALL_LAYOUT = 4096
# On up to this many pairs it costs little to make each a row, which lets more logs share a program.
FEW_PAIRS = 1024


@pytree
class Rows:
    """A choice of pairs, and of the slots that belong to them.

    Attributes:
        n_actions: The number of actions in the space.
        states: The rows, grouped by state.
        outcomes: The chosen slots, grouped by row.
        pair: The pair of each row, or None if every pair is a row. Padding is `n_pairs`.
        slot: The chosen slots, or None if all are. Padding is one past the last slot.
    """

    n_actions: int = static()
    states: Segments
    outcomes: Segments
    pair: Int[Array, "rows"] | None = None
    slot: Int[Array, "outcomes"] | None = None

    @classmethod
    def all(cls, space: Space, stats: SufficientStats | None = None) -> "Rows":
        """A row for every pair. Without `stats`, the slots are those of `SufficientStats.empty`."""
        outcomes = Segments(space.n_pairs, 1) if stats is None else stats.pairs
        return cls(space.n_actions, Segments(space.n_states, space.n_actions), outcomes)

    @classmethod
    def where(
        cls,
        used: Bool[np.ndarray, "states actions"],
        stats: SufficientStats,
        every_slot: bool = False,
    ) -> "Rows":
        """A row for each marked pair. It runs in NumPy, so it cannot be called under `jit`.

        Args:
            used: The pairs to choose.
            stats: The statistics whose slots are to be chosen with them.
            every_slot: Leave room for all the slots of `stats`, so that the number of outcomes
                does not depend on which pairs are used.
        """
        n_states, n_actions = used.shape
        used_pairs = np.flatnonzero(used)
        states, pair = _lay_out(
            used_pairs,
            group=used_pairs // n_actions,
            n_groups=n_states,
            fill=used.size,
            packed_size=_padded_row_count(used),
        )

        # The extra entry is for the padding pair.
        row_of_pair = np.full(used.size + 1, -1)
        row_of_pair[pair] = np.arange(len(pair))
        row_of_slot = row_of_pair[_pair_of_each_slot(stats)]
        n_slots = len(row_of_slot)
        used_slots = np.flatnonzero((row_of_slot >= 0) & (np.asarray(stats.count) > 0))
        outcomes, slot = _lay_out(
            used_slots,
            group=row_of_slot[used_slots],
            n_groups=len(pair),
            fill=n_slots,
            packed_size=n_slots if every_slot else padded_slot_count(len(used_slots)),
        )
        return cls(n_actions, states, outcomes, jnp.asarray(pair), jnp.asarray(slot))

    @property
    def size(self) -> int:
        """The number of rows, padding included."""
        return self.outcomes.n_groups

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape of a NumPyro site with one value a row."""
        return (self.states.n_groups, self.n_actions) if self.pair is None else (self.size,)

    def of_pairs(self, values: Shaped[Array, "states actions *rest"]) -> Shaped[Array, "rows ..."]:
        """Select each row's value. A padding row gets the last pair's."""
        flat = values.reshape(-1, *values.shape[2:])
        return flat if self.pair is None else take(flat, self.pair)

    def of_pairs_numpy(self, values: Shaped[np.ndarray, "*pairs"]) -> Shaped[np.ndarray, "rows"]:
        """As `of_pairs` for one number a pair, in NumPy. A padding row gets 0."""
        return _select(values.ravel(), self.pair)

    def of_slots_numpy(self, values: Shaped[np.ndarray, "slots"]) -> Shaped[np.ndarray, "outcomes"]:
        """As `of_slots`, in NumPy."""
        return _select(values, self.slot)

    def to_pairs(
        self, values: Shaped[Array, "rows *rest"], fill: float
    ) -> Shaped[Array, "states actions *rest"]:
        """Lay the rows' values out by (s, a), with `fill` for the pairs that were not chosen."""
        rest = values.shape[1:]
        if self.pair is not None:
            filled = jnp.full((self.states.n_groups * self.n_actions, *rest), fill, values.dtype)
            values = filled.at[self.pair].set(values, mode="drop")
        return values.reshape(-1, self.n_actions, *rest)

    def to_pairs_numpy(
        self, values: Shaped[np.ndarray, "rows *rest"], fill: float
    ) -> Shaped[np.ndarray, "states actions *rest"]:
        """As `to_pairs`, in NumPy, so that exporting a result compiles nothing."""
        n_pairs, rest = self.states.n_groups * self.n_actions, values.shape[1:]
        # Padding rows point one past the last pair.
        filled = np.full((n_pairs + 1, *rest), fill, values.dtype)
        filled[slice(n_pairs) if self.pair is None else np.asarray(self.pair)] = values
        return filled[:-1].reshape(-1, self.n_actions, *rest)

    def of_policy(self, policy: Shaped[Array, "states actions"]) -> Shaped[Array, "rows"]:
        """As `of_pairs`, but a padding row gets 0, so that a policy never takes it."""
        flat = policy.ravel()
        return flat if self.pair is None else flat.at[self.pair].get(mode="fill", fill_value=0)

    def of_slots(self, values: Shaped[Array, "slots *rest"]) -> Shaped[Array, "outcomes *rest"]:
        """Select the values of the chosen slots. Padding gets 0."""
        return values if self.slot is None else values.at[self.slot].get(mode="fill", fill_value=0)

    def rewards(self, stats: SufficientStats) -> Moments:
        """The reward moments of each chosen outcome."""
        return Moments(*map(self.of_slots, stats.rewards))


def _select(values: np.ndarray, index: Int[Array, "chosen"] | None) -> np.ndarray:
    return values if index is None else np.pad(values, (0, 1))[np.asarray(index)]


def _padded_row_count(used: Bool[np.ndarray, "states actions"]) -> int:
    """The number of states times the mean number of rows in a used state, rounded up to a quarter.

    Logs that are padded to the same number of states then tend to have the same number of rows.
    """
    n_used_states = max(used.any(1).sum(), 1)
    rows_per_state = math.ceil(4 * np.count_nonzero(used) / n_used_states) / 4
    return max(math.ceil(len(used) * rows_per_state), 1)


def _pair_of_each_slot(stats: SufficientStats) -> Int[np.ndarray, "slots"]:
    """`stats.pairs.group` in NumPy, which compiles nothing."""
    if stats.pairs.index is None:
        return np.arange(stats.count.size) // stats.pairs.width
    return np.asarray(stats.pairs.index)


def _lay_out(
    items: Int[np.ndarray, "n"],
    *,
    group: Int[np.ndarray, "n"],
    n_groups: int,
    fill: int,
    packed_size: int,
) -> tuple[Segments, Int[np.ndarray, "padded"]]:
    """Lay items out in segments: of fixed width if that wastes little room, and otherwise packed.

    Args:
        items: The indices to lay out.
        group: The group of each item, in ascending order.
        n_groups: The number of groups.
        fill: The index that marks padding.
        packed_size: The length of the packed layout.

    Returns:
        The segments, and the items with their padding.
    """
    sizes = np.bincount(group, minlength=n_groups)
    width = max(int(sizes.max()), 1)
    fixed_size = n_groups * width
    may_depend_on_width = width == 1 or len(items) > MAX_SMALL_LAYOUT
    wastes_little = fixed_size <= MAX_FIXED_WIDTH_OVERHEAD * packed_size
    if fixed_size == packed_size or (may_depend_on_width and wastes_little):
        group_start = np.cumsum(sizes) - sizes
        padded = np.full((n_groups, width), fill, np.int32)
        padded[group, np.arange(len(items)) - group_start[group]] = items
        return Segments(n_groups, width), padded.ravel()
    padding = (0, packed_size - len(items))
    index = np.pad(group, padding, constant_values=n_groups).astype(np.int32)
    packed = np.pad(items, padding, constant_values=fill).astype(np.int32)
    return Segments(n_groups, index=jnp.asarray(index)), packed
