"""Draws of the transition probabilities P(s' | row), in three forms behind one protocol.

| Kernel | Stores for each row | Suits |
|---|---|---|
| `DenseKernel` | A number for every state | Few states |
| `ListedKernel` | A fixed list of successors | A known support |
| `MixtureKernel` | The observed successors, a few drawn ones, and a share of a parent | Many states |

Draws are the last axis of every value array, so that a sparse lookup reads them side by side.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from induct.mdp.numerics.linalg import MAX_UNROLLED_TERMS, contract, sum_last_axis, sum_over_states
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
    """Each row's probability, divided between the next states that were observed and the rest.

    Attributes:
        seen: The probability of each observed outcome; 0 for an empty slot.
        unseen: The probability of each of the row's other successors. How many entries there are
            depends on the kernel, and an observed successor has 0 here.
    """

    seen: Float[Array, "outcomes draws"]
    unseen: Float[Array, "rows successors draws"]


class Kernel(Protocol):
    """A batch of draws of each row's distribution over next states. It must be a pytree."""

    def expect(self, values: Values) -> RowValues:
        """Σ_s' P(s' | row) V(s'), in each draw."""
        ...

    def dense(self) -> Float[Array, "draws rows states"]:
        """The probability of every next state. This can be large: see `MAX_DENSE_OUTCOMES`."""
        ...

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        """The probabilities of observed and other outcomes, to average rewards that depend on s'."""
        ...


@pytree
class DenseKernel:
    """A probability for every next state of every row, stored as `mass * scale`.

    Attributes:
        mass: The probabilities, up to a factor for each row.
        scale: That factor, or None for 1. Keeping it apart saves a pass over `mass`.
    """

    mass: Float[Array, "draws rows states"]
    scale: Float[Array, "draws rows"] | None = None

    @classmethod
    def normalising(cls, mass: Float[Array, "draws rows states"]) -> "DenseKernel":
        """The kernel whose rows are proportional to `mass`."""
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
        # An empty slot points past the last row, so that it reads 0 and clears nothing.
        row = jnp.where(rows.of_slots(stats.count) > 0, rows.outcomes.group, rows.size)
        observed = jnp.moveaxis(self.dense(), 0, -1).at[row, rows.of_slots(stats.next_state)]
        return OutcomeProbabilities(
            seen=observed.get(mode="fill", fill_value=0), unseen=observed.set(0, mode="drop")
        )


def matching_slots(
    successor: Int[Array, "rows successors"], rows: Rows, stats: SufficientStats
) -> Int[Array, "outcomes successors"]:
    """For each observed outcome, 1 where its row lists its next state, and 0 elsewhere."""
    same = rows.outcomes.broadcast(successor) == rows.of_slots(stats.next_state)[:, None]
    return (same & (rows.of_slots(stats.count) > 0)[:, None]).astype(jnp.int32)


@pytree
class ListedKernel:
    """Probabilities on a short list of next states for each row.

    Attributes:
        n_states: The number of states.
        successor: The listed next states. If one is listed twice, its probabilities add.
        probability: The probability of each entry of the list.
    """

    n_states: int = static()
    successor: Int[Array, "rows successors"]
    probability: Float[Array, "rows successors draws"]

    def expect(self, values: Values) -> RowValues:
        terms = self.probability * take(values, self.successor)
        by_row = Segments(len(self.successor), width=self.successor.shape[1])
        return by_row.sum(terms.reshape(self.successor.size, -1))

    def dense(self) -> Float[Array, "draws rows states"]:
        n_rows, _, n_draws = self.probability.shape
        empty = jnp.zeros((n_rows, self.n_states, n_draws), self.probability.dtype)
        filled = empty.at[jnp.arange(n_rows)[:, None], self.successor].add(self.probability)
        return jnp.moveaxis(filled, -1, 0)

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        match = matching_slots(self.successor, rows, stats)
        seen = (match[..., None] * rows.outcomes.broadcast(self.probability)).sum(1)
        never_seen = rows.outcomes.sum(match) == 0
        return OutcomeProbabilities(seen, unseen=self.probability * never_seen[..., None])


@pytree
class CommonRow:
    """One distribution over all states, which is the last parent of a `MixtureKernel`.

    Attributes:
        probability: The probability of each state.
    """

    probability: Float[Array, "states draws"]

    def expect(self, values: Values) -> Float[Array, "1 draws"]:
        """Σ_s' P(s') V(s'), as a single row."""
        return sum_over_states(self.probability * values)[None]

    def dense(self) -> Float[Array, "draws 1 states"]:
        """The probabilities, as a single row."""
        return self.probability.T[:, None]

    def at_slots(self, stats: SufficientStats) -> Float[Array, "slots draws"]:
        """The probability of each slot's next state."""
        return take(self.probability, stats.next_state)


@pytree
class MixtureKernel:
    """Rows that can reach every state, stored with nothing of size rows x states.

    A row mixes point masses δ on its observed successors, point masses on a few drawn states
    (its atoms), and a row of a parent kernel:

        P(· | row) = Σ probability δ(successor) + Σ atom_probability δ(atom) + share parent(·)

    Under the default prior, a pair's parent is its state's row in a second `MixtureKernel`, whose
    own parent is a `CommonRow`. `inference.samplers.sparse_dirichlet` draws these kernels.

    Attributes:
        outcomes: The observed successors, grouped by row.
        successor: The next state of each.
        probability: The weight of each. Atoms and the parent may add more to the same state.
        atom: The drawn states, which differ from draw to draw.
        atom_probability: The weight of each atom.
        share: The weight of the parent.
        parent_of: The rows, grouped by their row of the parent.
        parent: The kernel that rows inherit from.
        representative: If a row can hold one successor several times, as a state's row does under
            several actions, the first outcome with that successor.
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
        observed = self.outcomes.sum(self.probability * take(values, self.successor))
        n_draws = values.shape[1]
        # Each draw has its own atoms, so they index the flattened (state, draw).
        at_atoms = take(values.ravel(), self.atom * n_draws + jnp.arange(n_draws, dtype=jnp.int32))
        inherited = self.parent_of.broadcast(lax.optimization_barrier(self.parent.expect(values)))
        return sum(self.atom_probability * at_atoms, start=observed + self.share * inherited)

    def dense(self) -> Float[Array, "draws rows states"]:
        parent_rows = jax.vmap(self.parent_of.broadcast)(self.parent.dense())
        total = parent_rows * self.share.T[..., None]
        total = total.at[:, self.outcomes.group, self.successor].add(
            self.probability.T, mode="drop"
        )
        _, row, draw = jnp.indices(self.atom.shape, sparse=True)
        return total.at[draw, row, self.atom].add(self.atom_probability)

    def _at_outcomes(
        self, under_parent: Float[Array, "outcomes draws"]
    ) -> Float[Array, "outcomes draws"]:
        """The probability of each observed successor from all three parts, given the parent's."""
        total, by_outcome = self.probability, self.outcomes.broadcast
        if self.representative is not None:
            merged = jax.ops.segment_sum(total, self.representative, len(total))
            total = take(merged, self.representative)
        for atom, probability in zip(self.atom, self.atom_probability, strict=True):
            total += by_outcome(probability) * (by_outcome(atom) == self.successor[:, None])
        return total + by_outcome(self.share) * under_parent

    def at_slots(self, stats: SufficientStats) -> Float[Array, "slots draws"]:
        """The probability of each slot's next state. Only a parent has every slot as an outcome."""
        return self._at_outcomes(self.parent.at_slots(stats))

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        """As `Kernel.split`, with all of a row's unseen successors as one.

        They then share one draw of their reward, which can only overstate its uncertainty.
        """
        seen = self._at_outcomes(rows.of_slots(self.parent.at_slots(stats)))
        seen *= (rows.of_slots(stats.count) > 0)[:, None]
        unseen = jnp.maximum(1 - self.outcomes.sum(seen), 0)
        return OutcomeProbabilities(seen, unseen[:, None])


@pytree
class GroupRows(MixtureKernel):
    """A distribution for each group of states: over the group's own states, or else the common ones.

    Attributes:
        by_state: The probability of each state, in the rows that can lead to it.
    """

    by_state: Float[Array, "states draws"] | None = None

    def at_slots(self, stats: SufficientStats) -> Float[Array, "slots draws"]:
        """The probability of each slot's next state, which is in its own state's group or common."""
        assert self.by_state is not None
        return take(self.by_state, stats.next_state)


def as_dense(kernel: Kernel) -> DenseKernel:
    """The kernel stored in full, without a copy if it already is."""
    return kernel if isinstance(kernel, DenseKernel) else DenseKernel(kernel.dense())


def listed_to_dense(
    successor: Int[Array, "states actions successors"],
    probability: Float[Array, "states actions successors"],
) -> TransitionArray:
    """Probabilities of listed successors, laid out by (s, a, s')."""
    n_states, n_actions, n_successors = successor.shape
    kernel = ListedKernel(
        n_states, successor.reshape(-1, n_successors), probability.reshape(-1, n_successors, 1)
    )
    return kernel.dense().reshape(n_states, n_actions, n_states)
