"""The (s, a) rows that a computation needs, so that no others are drawn."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Shaped

from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import Segments, take
from induct.mdp.space import Space
from induct.mdp.stats import Moments, SufficientStats, padded_outcomes


@pytree
class Rows:
    """A sorted choice of pairs, and of the table's slots that belong to them.

    Attributes:
        states: The state of each row.
        outcomes: The row of each chosen slot.
        pair: s * n_actions + a of each row, or None for all pairs.
        slot: The chosen slots, or None for all. An index past the table is padding.
    """

    n_actions: int = static()
    states: Segments
    outcomes: Segments
    pair: Int[Array, "rows"] | None = None
    slot: Int[Array, "outcomes"] | None = None

    @classmethod
    def all(cls, space: Space, stats: SufficientStats | None = None) -> "Rows":
        outcomes = Segments(space.n_pairs, 1) if stats is None else stats.pairs
        return cls(space.n_actions, Segments(space.n_states, space.n_actions), outcomes)

    @classmethod
    def where(
        cls,
        used: Bool[np.ndarray, "states actions"],
        stats: SufficientStats,
        every_slot: bool = False,
    ) -> "Rows":
        """The rows marked in `used`, chosen on the host.

        With `every_slot` there is room for the whole table, so that shapes depend on its size alone.
        """
        n_states, n_actions = used.shape
        pairs = np.flatnonzero(used)
        # Room in step with that for states, so that logs which share the one share the other.
        quarters = math.ceil(4 * len(pairs) / max(used.any(1).sum(), 1))
        room = max(-(-n_states * quarters // 4), 1)
        states, pair = _grouped(pairs, pairs // n_actions, n_states, used.size, room)
        row_of_pair = np.full(used.size + 1, -1)
        row_of_pair[pair] = np.arange(len(pair))
        row = row_of_pair[_slot_pairs(stats)]
        slots = np.flatnonzero((row >= 0) & (np.asarray(stats.count) > 0))
        room = len(row) if every_slot else padded_outcomes(len(slots))
        outcomes, slot = _grouped(slots, row[slots], len(pair), len(row), room)
        return cls(n_actions, states, outcomes, jnp.asarray(pair), jnp.asarray(slot))

    @property
    def size(self) -> int:
        return self.outcomes.n_groups

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape of a NumPyro site with one value a row."""
        return (self.states.n_groups, self.n_actions) if self.pair is None else (self.size,)

    def of_pairs(self, values: Shaped[Array, "states actions *rest"]) -> Shaped[Array, "rows ..."]:
        flat = values.reshape(-1, *values.shape[2:])
        return flat if self.pair is None else take(flat, self.pair)

    def to_pairs(
        self, values: Shaped[Array, "rows *rest"], fill: float
    ) -> Shaped[Array, "states actions *rest"]:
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
        """As `of_pairs`, with 0 on padding rows."""
        flat = policy.ravel()
        return flat if self.pair is None else flat.at[self.pair].get(mode="fill", fill_value=0)

    def of_slots(self, values: Shaped[Array, "slots *rest"]) -> Shaped[Array, "outcomes *rest"]:
        return values if self.slot is None else values.at[self.slot].get(mode="fill", fill_value=0)

    def rewards(self, stats: SufficientStats) -> Moments:
        """The reward moments of each chosen outcome."""
        return Moments(*map(self.of_slots, stats.rewards))


def _slot_pairs(stats: SufficientStats) -> Int[np.ndarray, "slots"]:
    if stats.pairs.index is None:
        return np.arange(stats.count.size) // stats.pairs.width
    return np.asarray(stats.pairs.index)


def _grouped(
    items: Int[np.ndarray, "n"],
    group: Int[np.ndarray, "n"],
    n_groups: int,
    fill: int,
    packed_size: int,
) -> tuple[Segments, Int[np.ndarray, "padded"]]:
    """Sorted items laid out in groups: of equal width if that wastes little, since it is faster."""
    sizes = np.bincount(group, minlength=n_groups)
    width = max(int(sizes.max()), 1)
    # A small layout must not depend on the widest group, or similar logs would each be compiled.
    if n_groups * width == packed_size or (
        (width == 1 or len(items) > 4096) and n_groups * width <= 1.5 * packed_size
    ):
        laid = np.full((n_groups, width), fill, np.int32)
        laid[group, np.arange(len(items)) - (np.cumsum(sizes) - sizes)[group]] = items
        return Segments(n_groups, width), laid.ravel()
    padding = (0, packed_size - len(items))
    index = np.pad(group, padding, constant_values=n_groups).astype(np.int32)
    laid = np.pad(items, padding, constant_values=fill).astype(np.int32)
    return Segments(n_groups, index=jnp.asarray(index)), laid
