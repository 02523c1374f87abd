"""Consecutive items in groups: the outcomes of each row, or the rows of each state."""

import functools
import operator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, Shaped

from induct.mdp.numerics.pytree import pytree, static

# Up to this width XLA fuses a written-out sum with its producer, several times faster than a reduce.
UNROLLED_WIDTH = 16


def take(values: Shaped[Array, "n *rest"], index: Int[Array, "..."]) -> Shaped[Array, "..."]:
    """`values[index]`, where the padding index n reads the last value."""
    return values.at[index].get(mode="clip", wrap_negative_indices=False)


@pytree
class Segments:
    """Either `width` items in every group, or a sorted `index` of each item's group.

    An item whose index is `n_groups` is padding and is left out of sums.
    """

    n_groups: int = static()
    width: int = static(default=0)
    index: Int[Array, "items"] | None = None

    @property
    def group(self) -> Int[Array, "items"]:
        if self.index is None:
            return jnp.arange(self.n_groups * self.width, dtype=jnp.int32) // self.width
        return self.index

    def sum(self, items: Shaped[Array, "items *rest"]) -> Shaped[Array, "groups *rest"]:
        if self.index is not None:
            return jax.ops.segment_sum(items, self.index, self.n_groups, indices_are_sorted=True)
        grouped = items.reshape(self.n_groups, self.width, *items.shape[1:])
        if self.width > UNROLLED_WIDTH:
            return grouped.sum(1, dtype=items.dtype)
        return functools.reduce(operator.add, (grouped[:, k] for k in range(self.width)))

    def broadcast(self, groups: Shaped[Array, "groups *rest"]) -> Shaped[Array, "items *rest"]:
        """Each item gets its group's value."""
        if self.index is None:
            return jnp.repeat(groups, self.width, 0)
        return take(groups, self.index)

    def merged(self, factor: int) -> "Segments":
        """Every `factor` consecutive groups become one."""
        index = None if self.index is None else self.index // factor
        return Segments(self.n_groups // factor, self.width * factor, index)
