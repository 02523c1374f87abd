"""Sums and broadcasts over groups of consecutive items in a flat array.

A *segment* is one such group: the outcomes of one row, say, or the rows of one state. Segments let
groups of unequal size share one array. There are two layouts, with the same operations:

    fixed width   Segments(3, width=2)                  items  a b | c d | e f
    packed        Segments(3, index=[0, 0, 0, 2, 3])    items  a b c | | d | padding

Fixed width is faster, since a sum is a reshape. Packed wastes no room where sizes differ widely.
"""

import functools
import operator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, Shaped

from induct.mdp.numerics.pytree import pytree, static

# Up to this width XLA fuses a written-out sum with its producer, several times faster than a reduce.
MAX_UNROLLED_WIDTH = 16


def take(values: Shaped[Array, "n *rest"], index: Int[Array, "..."]) -> Shaped[Array, "..."]:
    """`values[index]` for indices that are not negative. The padding index n reads the last value."""
    return values.at[index].get(mode="clip", wrap_negative_indices=False)


@pytree
class Segments:
    """The division of a flat array's items into groups, by either `width` or `index`.

    Attributes:
        n_groups: The number of groups.
        width: The number of items in every group, or 0 if the layout is packed.
        index: If packed, the group of each item, in ascending order. An item whose index is
            `n_groups` is padding, and is left out of sums.
    """

    n_groups: int = static()
    width: int = static(default=0)
    index: Int[Array, "items"] | None = None

    @property
    def group(self) -> Int[Array, "items"]:
        """The group of each item, in either layout."""
        if self.index is None:
            return jnp.arange(self.n_groups * self.width, dtype=jnp.int32) // self.width
        return self.index

    def sum(self, items: Shaped[Array, "items *rest"]) -> Shaped[Array, "groups *rest"]:
        """The sum of each group's items; 0 for an empty group."""
        if self.index is not None:
            return jax.ops.segment_sum(items, self.index, self.n_groups, indices_are_sorted=True)
        grouped = items.reshape(self.n_groups, self.width, *items.shape[1:])
        if self.width > MAX_UNROLLED_WIDTH:
            return grouped.sum(1, dtype=items.dtype)
        return functools.reduce(operator.add, (grouped[:, k] for k in range(self.width)))

    def broadcast(self, groups: Shaped[Array, "groups *rest"]) -> Shaped[Array, "items *rest"]:
        """Give each item its group's value. Padding gets the last group's."""
        if self.index is None:
            return jnp.repeat(groups, self.width, 0)
        return take(groups, self.index)

    def shares(self, items: Shaped[Array, "items *rest"]) -> Shaped[Array, "items *rest"]:
        """Each item over its group's sum; 0 in a group whose items are all 0."""
        # A tiny floor would not do: XLA may multiply it into an earlier divisor, where it underflows.
        total = self.broadcast(self.sum(items))
        return items / jnp.where(total == 0, 1, total)

    def merged(self, factor: int) -> "Segments":
        """Join every `factor` consecutive groups into one, as the pairs of a state join into it."""
        index = None if self.index is None else self.index // factor
        return Segments(self.n_groups // factor, self.width * factor, index)
