"""Sparse draws of Dirichlet(counts + c G), where G is itself a sparse distribution.

A row is Gamma(count) at each observed successor, plus Gamma(c) times a draw of the Dirichlet
process DP(c, G). That draw has no end of atoms. It is replaced by m atoms from G with
Dirichlet(c / m) weights, shrunk towards G by 1 / sqrt(1 + c / m). For any m, this leaves the mean
and covariance of the row exact; it is exact in law as c / m tends to 0.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from induct.mdp.kernels import CommonRow, MixtureKernel
from induct.mdp.numerics import variates
from induct.mdp.numerics.linalg import cumsum_last_axis, search_sorted
from induct.mdp.numerics.segments import Segments, take

Picks = Int[Array, "atoms rows draws"]


def _pick_item(
    groups: Segments,
    weights: Float[Array, "items draws"],
    group: Int[Array, "rows"],
    point: Float[Array, "atoms rows draws"],
) -> Picks:
    """The item of each row's group at which the running weight reaches `point`."""
    n_items, n_draws = weights.shape
    base = jnp.arange(n_draws, dtype=jnp.int32) * n_items
    if groups.index is None:
        edges = cumsum_last_axis(weights.T.reshape(n_draws, groups.n_groups, groups.width))
        return (
            search_sorted(edges.ravel(), base + group[:, None] * groups.width, groups.width, point)
            - base
        )
    totals = groups.sum(weights)
    before = take(cumsum_last_axis(totals.T).T - totals, group)
    return search_sorted(cumsum_last_axis(weights.T).ravel(), base, n_items, before + point) - base


def _sample_parent(
    key: PRNGKeyArray,
    parent: MixtureKernel | CommonRow,
    family: Int[Array, "rows"],
    atoms: int,
    stream: int = 0,
) -> Picks:
    """Successors drawn from the parent of each row."""
    n_items, n_draws = parent.probability.shape
    point = variates.uniform(key, (atoms, len(family), n_draws), stream).astype(float)
    if isinstance(parent, CommonRow):
        return _pick_item(Segments(1, n_items), parent.probability, jnp.zeros_like(family), point)
    picked = take(parent.successor, _pick_item(parent.outcomes, parent.probability, family, point))
    passed = take(parent.outcomes.sum(parent.probability), family)
    for atom, probability in zip(parent.atom, parent.atom_probability, strict=True):
        picked = jnp.where(point > passed, take(atom, family), picked)
        passed += take(probability, family)
    inherited = _sample_parent(
        key, parent.parent, take(parent.parent_of.group, family), atoms, stream + 1
    )
    return jnp.where(point > passed, inherited, picked)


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
) -> MixtureKernel:
    count_key, mass_key, atom_key = jax.random.split(key, 3)
    n_rows, n_draws = outcomes.n_groups, parent.probability.shape[1]
    own = variates.gamma(count_key, counts[:, None], (len(counts), n_draws))
    logs = variates.log_gamma(mass_key, concentration / atoms, (atoms, n_rows, n_draws))
    # Small concentrations underflow, so a row with no counts is scaled by its largest atom.
    mass = jnp.exp(logs - jnp.where(outcomes.sum(counts)[:, None] > 0, 0, logs.max(0)))
    scale = lax.optimization_barrier(1 / sum(mass, outcomes.sum(own)))
    kept = lax.rsqrt(1 + jnp.asarray(concentration, float) / atoms)
    atom = _sample_parent(atom_key, parent, parent_of.group, atoms)
    probability, share = own * outcomes.broadcast(scale), (1 - kept) * mass.sum(0) * scale
    drawn = MixtureKernel(
        outcomes,
        successor,
        probability,
        atom,
        kept * mass * scale,
        share,
        parent_of,
        parent,
        representative,
    )
    return lax.optimization_barrier(drawn)


def single_parent(n_rows: int) -> Segments:
    return Segments(1, n_rows)
