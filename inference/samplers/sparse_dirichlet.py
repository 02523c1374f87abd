"""Draws of Dirichlet(counts + c G) over many states, which store only a few numbers a row.

Before it is normalised, such a row is a Gamma(count) mass at each observed successor, plus a
Gamma(c) mass spread as a draw of the Dirichlet process DP(c, G). That draw can put mass on every
state, so it is approximated with m *atoms*, which are states drawn from G:

    k Σ_j w_j δ(atom_j) + (1 - k) G,    w ~ Dirichlet(c / m, ..., c / m),    k = 1 / sqrt(1 + c / m)

For any m, this k makes the mean and covariance of the row exact. The whole distribution becomes
exact as c / m tends to 0. The result is a `MixtureKernel` with G as its parent, and can be the G of
a further level.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from induct.mdp.kernels import CommonRow, MixtureKernel
from induct.mdp.numerics import variates
from induct.mdp.numerics.linalg import cumsum_last_axis, search_sorted
from induct.mdp.numerics.segments import Segments, take

# One index for each atom of each row in each draw.
AtomIndices = Int[Array, "atoms rows draws"]


def draw_sparse_dirichlet(
    key: PRNGKeyArray,
    outcomes: Segments,
    successor: Int[Array, "outcomes"],
    counts: Int[Array, "outcomes"],
    concentration: ArrayLike,
    parent_of: Segments,
    parent: MixtureKernel | CommonRow,
    atoms: int,
    representative: Int[Array, "outcomes"] | None = None,
    staying: ArrayLike | None = None,
) -> MixtureKernel:
    """Draw each row from Dirichlet(counts + c G), once for each draw of G.

    Args:
        key: The random key.
        outcomes: The observed outcomes, grouped by row.
        successor: The next state of each outcome.
        counts: The count of each outcome.
        concentration: c.
        parent_of: The rows, grouped by the row of `parent` that is their G.
        parent: The draws of G.
        atoms: m, the number of atoms in a row. More follow the Dirichlet's higher moments more
            closely, and cost more time and memory.
        representative: As in `MixtureKernel`.
        staying: If the rows are the states, a further concentration of each on itself.
    """
    count_key, mass_key, atom_key = jax.random.split(key, 3)
    n_rows, n_draws = outcomes.n_groups, parent.probability.shape[1]
    observed_mass = variates.gamma(count_key, counts[:, None], (len(counts), n_draws))
    log_atom_mass = variates.log_gamma(mass_key, concentration / atoms, (atoms, n_rows, n_draws))
    atom = _sample_atoms(atom_key, parent, parent_of.group, atoms)
    # k: the fraction of their mass that the atoms keep. The rest goes to the parent.
    kept = jnp.full((atoms, 1, 1), lax.rsqrt(1 + jnp.asarray(concentration, float) / atoms))
    if staying is not None:
        # The state itself is one more atom, which keeps all its mass.
        shape = (1, n_rows, n_draws)
        log_mass = variates.log_gamma(jax.random.fold_in(mass_key, 1), staying, shape)
        log_atom_mass = jnp.concatenate([log_atom_mass, log_mass])
        atom = jnp.concatenate([atom, lax.broadcasted_iota(atom.dtype, shape, 1)])
        kept = jnp.concatenate([kept, jnp.ones((1, 1, 1))])
    # Small concentrations underflow, so a row with no counts is scaled by its largest atom.
    has_counts = outcomes.sum(counts)[:, None] > 0
    atom_mass = jnp.exp(log_atom_mass - jnp.where(has_counts, 0, log_atom_mass.max(0)))
    normaliser = lax.optimization_barrier(1 / sum(atom_mass, start=outcomes.sum(observed_mass)))
    kernel = MixtureKernel(
        outcomes=outcomes,
        successor=successor,
        atom=atom,
        probability=observed_mass * outcomes.broadcast(normaliser),
        share=sum((1 - kept) * atom_mass) * normaliser,
        atom_probability=kept * atom_mass * normaliser,
        parent_of=parent_of,
        parent=parent,
        representative=representative,
    )
    return lax.optimization_barrier(kernel)


def single_parent(n_rows: int) -> Segments:
    """The `parent_of` of rows that all share one parent row, as those of a `CommonRow` do."""
    return Segments(1, width=n_rows)


def _sample_atoms(
    key: PRNGKeyArray,
    parent: MixtureKernel | CommonRow,
    parent_row: Int[Array, "rows"],
    atoms: int,
    stream: int = 0,
) -> AtomIndices:
    """Draw `atoms` states for each row from its row of `parent`, by inverting the CDF.

    A mixture's CDF runs over its observed successors, then its atoms, then its own parent's share.
    """
    n_items, n_draws = parent.probability.shape
    level = variates.uniform(key, (atoms, len(parent_row), n_draws), stream).astype(float)
    if isinstance(parent, CommonRow):
        all_states = Segments(1, width=n_items)
        return _invert_cdf(all_states, parent.probability, jnp.zeros_like(parent_row), level)

    outcome = _invert_cdf(parent.outcomes, parent.probability, parent_row, level)
    state = take(parent.successor, outcome)
    cdf = take(parent.outcomes.sum(parent.probability), parent_row)
    for atom, probability in zip(parent.atom, parent.atom_probability, strict=True):
        state = jnp.where(level > cdf, take(atom, parent_row), state)
        cdf += take(probability, parent_row)
    grandparent_row = take(parent.parent_of.group, parent_row)
    inherited = _sample_atoms(key, parent.parent, grandparent_row, atoms, stream + 1)
    return jnp.where(level > cdf, inherited, state)


def _invert_cdf(
    groups: Segments,
    weights: Float[Array, "items draws"],
    group: Int[Array, "rows"],
    level: Float[Array, "atoms rows draws"],
) -> AtomIndices:
    """The item of each row's group at which the running weight reaches `level`.

    The result is arbitrary where `level` is above the group's total weight.
    """
    n_items, n_draws = weights.shape
    # The running weights of all draws are searched as one flat array.
    draw_start = jnp.arange(n_draws, dtype=jnp.int32) * n_items
    if groups.index is None:
        cdf = cumsum_last_axis(weights.T.reshape(n_draws, groups.n_groups, groups.width)).ravel()
        group_start = draw_start + group[:, None] * groups.width
        return search_sorted(cdf, group_start, groups.width, level) - draw_start
    # Packed groups have one running weight across them all, so `level` is raised by earlier groups'.
    totals = groups.sum(weights)
    before_group = take(cumsum_last_axis(totals.T).T - totals, group)
    cdf = cumsum_last_axis(weights.T).ravel()
    return search_sorted(cdf, draw_start, n_items, before_group + level) - draw_start
