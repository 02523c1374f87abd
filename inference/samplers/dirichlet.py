"""Samplers for `dirichlet_transitions`: an independent Dirichlet over all states for each pair."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.samplers.base import TransitionSampler
from induct.inference.samplers.sparse_dirichlet import draw_sparse_dirichlet, single_parent
from induct.mdp.kernels import CommonRow, DenseKernel, Kernel
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows
from induct.mdp.space import Space, Support, TransitionArray
from induct.mdp.stats import SufficientStats
from induct.models.distributions import CountDirichlet, SparseCounts
from induct.models.transitions import dirichlet_transitions


@pytree
class DirichletSampler(TransitionSampler):
    """Draws each row in full from its posterior, Dir(concentration + counts).

    Attributes:
        concentration: One number for all entries, or one for each (s, a, s').
    """

    concentration: Float[ArrayLike, ""] | TransitionArray

    @property
    def dense(self) -> bool:
        return True

    def support(self, space: Space) -> Support:
        return (jnp.asarray(self.concentration) * space.exists[None, None]) > 0

    def _prior_and_counts(
        self, space: Space, stats: SufficientStats, rows: Rows
    ) -> tuple[Float[Array, "... states"], SparseCounts]:
        prior = stats.over_successors(jnp.asarray(self.concentration, float) * space.exists)
        if prior.ndim > 1:
            prior = rows.of_pairs(prior).reshape(*rows.shape, -1)
        successor, count = rows.of_slots(stats.next_state), rows.of_slots(stats.count)
        return prior, SparseCounts(rows.outcomes.group, successor, count)

    def guide(self, space: Space, stats: SufficientStats) -> TransitionArray:
        prior, counts = self._prior_and_counts(space, stats, Rows.all(space, stats))
        return dirichlet_transitions(space, prior, counts)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: None,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> Kernel:
        posterior = CountDirichlet(*self._prior_and_counts(space, stats, rows), rows.shape)
        return DenseKernel.normalising(posterior.sample_mass(key, n))


@pytree
class SparseDirichletSampler(DirichletSampler):
    """The same posterior for one concentration on many states, with nothing of size states x states.

    Attributes:
        atoms: The unseen successors drawn for each row. See `sparse_dirichlet`.
    """

    atoms: int = static(default=4)

    @property
    def dense(self) -> bool:
        return False

    def draw(
        self,
        key: PRNGKeyArray,
        latent: None,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> Kernel:
        n_states = space.exists.sum()
        uniform = CommonRow(
            jnp.repeat(stats.over_successors(space.exists)[:, None] / n_states, n, 1).astype(float)
        )
        return draw_sparse_dirichlet(
            key,
            outcomes=rows.outcomes,
            successor=rows.of_slots(stats.next_state),
            counts=rows.of_slots(stats.count),
            concentration=self.concentration * n_states,
            parent_of=single_parent(rows.size),
            parent=uniform,
            atoms=self.atoms,
        )
