"""Transition probabilities, stored densely, on listed successors, or pooled across rows.

Draws are the last axis of every value array, so that a sparse lookup reads them side by side.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from induct.mdp.numerics.linalg import MAX_UNROLLED_TERMS, contract, sum_last_axis
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import Segments, take
from induct.mdp.rows import Rows
from induct.mdp.space import TransitionArray
from induct.mdp.stats import SufficientStats

Values = Float[Array, "states draws"]
RowValues = Float[Array, "rows draws"]

# The largest states x actions x states that is stored in full: one draw is then 1 GB in float64.
MAX_DENSE_OUTCOMES = 2**27


class OutcomeProbabilities(NamedTuple):
    """The probability of each outcome in the table, and of each successor that is not in it."""

    seen: Float[Array, "outcomes draws"]
    unseen: Float[Array, "rows successors draws"]


class Kernel(Protocol):
    def expect(self, values: Values) -> RowValues:
        """Σ_s' P(s' | row) V(s')."""
        ...

    def dense(self) -> Float[Array, "draws rows states"]: ...

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities: ...


@pytree
class DenseKernel:
    """Probabilities are `mass * scale`: keeping the two apart saves a pass over the large one."""

    mass: Float[Array, "draws rows states"]
    scale: Float[Array, "draws rows"] | None = None

    @classmethod
    def normalising(cls, mass: Float[Array, "draws rows states"]) -> "DenseKernel":
        return cls(mass, 1 / sum_last_axis(mass))

    def expect(self, values: Values) -> RowValues:
        if len(values) <= MAX_UNROLLED_TERMS:
            columns = self.mass.T
            sums = sum(
                (columns[s] * values[s] for s in range(1, len(values))), columns[0] * values[0]
            )
        else:
            # The barriers stop XLA from folding the transposes into a slower product.
            product = contract("nrs,ns->nr", self.mass, lax.optimization_barrier(values.T))
            sums = lax.optimization_barrier(product).T
        return sums if self.scale is None else sums * self.scale.T

    def dense(self) -> Float[Array, "draws rows states"]:
        return self.mass if self.scale is None else self.mass * self.scale[..., None]

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        row = jnp.where(rows.of_slots(stats.count) > 0, rows.outcomes.group, rows.size)
        at = jnp.moveaxis(self.dense(), 0, -1).at[row, rows.of_slots(stats.next_state)]
        return OutcomeProbabilities(at.get(mode="fill", fill_value=0), at.set(0, mode="drop"))


def matching_slots(
    successor: Int[Array, "rows slots"], rows: Rows, stats: SufficientStats
) -> Int[Array, "outcomes slots"]:
    """1 for each listed successor of its row that an observed outcome could be."""
    same = rows.outcomes.broadcast(successor) == rows.of_slots(stats.next_state)[:, None]
    return (same & (rows.of_slots(stats.count) > 0)[:, None]).astype(jnp.int32)


@pytree
class ListedKernel:
    """A few listed successors in each row. A successor may be listed twice."""

    n_states: int = static()
    successor: Int[Array, "rows slots"]
    probability: Float[Array, "rows slots draws"]

    def expect(self, values: Values) -> RowValues:
        terms = self.probability * take(values, self.successor)
        return Segments(len(self.successor), self.successor.shape[1]).sum(
            terms.reshape(self.successor.size, -1)
        )

    def dense(self) -> Float[Array, "draws rows states"]:
        n_rows, _, n_draws = self.probability.shape
        empty = jnp.zeros((n_rows, self.n_states, n_draws), self.probability.dtype)
        filled = empty.at[jnp.arange(n_rows)[:, None], self.successor].add(self.probability)
        return jnp.moveaxis(filled, -1, 0)

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        match = matching_slots(self.successor, rows, stats)
        seen = (match[..., None] * rows.outcomes.broadcast(self.probability)).sum(1)
        return OutcomeProbabilities(
            seen, self.probability * (rows.outcomes.sum(match) == 0)[..., None]
        )


@pytree
class CommonRow:
    """One distribution over all states, for every row."""

    probability: Float[Array, "states draws"]

    def expect(self, values: Values) -> Float[Array, "1 draws"]:
        return (self.probability * values).sum(0, keepdims=True)

    def dense(self) -> Float[Array, "draws 1 states"]:
        return self.probability.T[:, None]

    def at_slots(self, stats: SufficientStats) -> Float[Array, "slots draws"]:
        return take(self.probability, stats.next_state)


@pytree
class MixtureKernel:
    """Each row has its own observed successors, a few drawn atoms, and a share of a parent row.

    Attributes:
        outcomes: The row of each observed successor.
        families: The parent row of each row.
        leader: Where several observed successors of a row are one state, the first of them.
    """

    outcomes: Segments
    successor: Int[Array, "outcomes"]
    probability: Float[Array, "outcomes draws"]
    atom: Int[Array, "atoms rows draws"]
    atom_probability: Float[Array, "atoms rows draws"]
    share: RowValues
    parent_of: Segments
    parent: "MixtureKernel | CommonRow"
    representative: Int[Array, "outcomes"] | None = None

    def expect(self, values: Values) -> RowValues:
        own = self.outcomes.sum(self.probability * take(values, self.successor))
        n_draws = values.shape[1]
        at_atoms = take(values.ravel(), self.atom * n_draws + jnp.arange(n_draws, dtype=jnp.int32))
        inherited = self.parent_of.broadcast(lax.optimization_barrier(self.parent.expect(values)))
        return sum(self.atom_probability * at_atoms, own + self.share * inherited)

    def dense(self) -> Float[Array, "draws rows states"]:
        inherited = (
            jax.vmap(self.parent_of.broadcast)(self.parent.dense()) * self.share.T[..., None]
        )
        own = inherited.at[:, self.outcomes.group, self.successor].add(
            self.probability.T, mode="drop"
        )
        _, row, draw = jnp.indices(self.atom.shape, sparse=True)
        return own.at[draw, row, self.atom].add(self.atom_probability)

    def _at_outcomes(
        self, inherited: Float[Array, "outcomes draws"]
    ) -> Float[Array, "outcomes draws"]:
        """The whole probability of each observed successor, given the parent's."""
        own, spread = self.probability, self.outcomes.broadcast
        if self.representative is not None:
            own = take(jax.ops.segment_sum(own, self.representative, len(own)), self.representative)
        for atom, probability in zip(self.atom, self.atom_probability, strict=True):
            own += spread(probability) * (spread(atom) == self.successor[:, None])
        return own + spread(self.share) * inherited

    def at_slots(self, stats: SufficientStats) -> Float[Array, "slots draws"]:
        """For a parent, whose outcomes are all the table's."""
        return self._at_outcomes(self.parent.at_slots(stats))

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        """Unseen successors count as one, which can only overstate the doubt about their rewards."""
        seen = self._at_outcomes(rows.of_slots(self.parent.at_slots(stats)))
        seen *= (rows.of_slots(stats.count) > 0)[:, None]
        return OutcomeProbabilities(seen, jnp.maximum(1 - self.outcomes.sum(seen), 0)[:, None])


def as_dense(kernel: Kernel) -> DenseKernel:
    """The kernel stored in full, without a copy if it already is."""
    return kernel if isinstance(kernel, DenseKernel) else DenseKernel(kernel.dense())


def listed_to_dense(
    successor: Int[Array, "states actions slots"], probability: Float[Array, "states actions slots"]
) -> TransitionArray:
    """Probabilities of listed successors, laid out by (s, a, s')."""
    n_states, n_actions, n_slots = successor.shape
    kernel = ListedKernel(
        n_states, successor.reshape(-1, n_slots), probability.reshape(-1, n_slots, 1)
    )
    return kernel.dense().reshape(n_states, n_actions, n_states)
