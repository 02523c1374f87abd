"""A Gibbs sampler for `hierarchical_transitions`, the default prior on transitions."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.inference.samplers.base import TransitionSampler
from induct.inference.samplers.chinese_restaurant import move_concentration, update_level
from induct.inference.samplers.sparse_dirichlet import draw_sparse_dirichlet, single_parent
from induct.mdp.kernels import CommonRow, MixtureKernel
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import take
from induct.mdp.rows import Rows
from induct.mdp.space import Space, TransitionArray
from induct.mdp.stats import SlotArrays, SufficientStats
from induct.models.transitions import hierarchical_transitions


@pytree
class Seating(SlotArrays):
    """The tables of each outcome: in its row, and (at leaders) in its state."""

    in_row: Int[Array, "outcomes"]
    in_state: Int[Array, "outcomes"]


@pytree
class HierarchyState:
    row: Float[Array, ""]
    state: Float[Array, ""]
    overall: Float[Array, ""]
    seating: Seating


@pytree
class HierarchicalTransitionSampler(TransitionSampler):
    """Samples the concentrations and the table counts of the Chinese restaurant franchise.

    Attributes:
        atoms: The unseen successors drawn for each row. See `sparse_dirichlet`.
        open_ended: As for the model.
    """

    atoms: int = static(default=4)
    open_ended: bool = static(default=False)
    has_density = False
    warmup = 60

    def model(self, space: Space) -> TransitionArray:
        return hierarchical_transitions(space, self.open_ended)

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> HierarchyState:
        row, state = jnp.exp(variates.normal(key, (2,))).astype(float)
        nobody = jnp.zeros_like(stats.count)
        return HierarchyState(row, state, jnp.ones(()), Seating(stats.pairs, nobody, nobody))

    def _overall(
        self,
        key: PRNGKeyArray,
        latent: HierarchyState,
        in_state: Array,
        space: Space,
        stats: SufficientStats,
        n: int,
    ) -> Float[Array, "states draws"]:
        counts = jax.ops.segment_sum(in_state, stats.next_state, space.n_states)
        alpha = counts + latent.overall * space.exists / space.exists.sum()
        return jax.nn.softmax(variates.log_gamma(key, alpha[:, None], (space.n_states, n)), 0)

    def sweep(
        self, key: PRNGKeyArray, latent: HierarchyState, space: Space, stats: SufficientStats
    ) -> HierarchyState:
        overall_key, state_key, *level_keys = jax.random.split(key, 5)
        representative, states = stats.representatives(space), stats.pairs.merged(space.n_actions)
        leads = (representative == jnp.arange(len(representative))) & (stats.count > 0)

        def at_representatives(tables: Array) -> Array:
            return jax.ops.segment_sum(tables, representative, len(representative))

        # An outcome that is new since the last sweep has at least one table at each level.
        in_row = jnp.maximum(latent.seating.in_row, stats.count > 0)
        in_state = jnp.maximum(at_representatives(latent.seating.in_state), leads)
        overall = take(
            self._overall(overall_key, latent, in_state, space, stats, 1)[:, 0], stats.next_state
        )
        # G_s on the successors seen from s, and on all the others together.
        others = jnp.maximum(1 - states.sum(overall * leads), 0)
        alpha = jnp.concatenate(
            [at_representatives(in_row) + latent.state * overall * leads, latent.state * others]
        )
        mass, rest = jnp.split(variates.gamma(state_key, alpha, alpha.shape), [len(representative)])
        by_state = take(
            mass / states.broadcast(jnp.maximum(states.sum(mass) + rest, 1e-30)), representative
        )

        row, in_row = update_level(
            level_keys[0], latent.row, stats.count, by_state, stats.pairs.sum(stats.count)
        )
        state, in_state = update_level(
            level_keys[1], latent.state, at_representatives(in_row), overall, states.sum(in_row)
        )
        top = latent.overall
        if self.open_ended:
            counts = jax.ops.segment_sum(in_state, stats.next_state, space.n_states)
            evenly = space.exists / space.exists.sum()
            top = move_concentration(
                level_keys[2], latent.overall, counts, evenly, counts.sum(keepdims=True)
            )
        return HierarchyState(row, state, top, Seating(stats.pairs, in_row, in_state))

    def draw(
        self,
        key: PRNGKeyArray,
        latent: HierarchyState,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> MixtureKernel:
        overall_key, state_key, row_key = jax.random.split(key, 3)
        overall = CommonRow(
            self._overall(overall_key, latent, latent.seating.in_state, space, stats, n)
        )
        by_state = draw_sparse_dirichlet(
            state_key,
            stats.pairs.merged(space.n_actions),
            stats.next_state,
            latent.seating.in_row,
            latent.state,
            single_parent(space.n_states),
            overall,
            self.atoms,
            stats.representatives(space),
        )
        successor, counts = rows.of_slots(stats.next_state), rows.of_slots(stats.count)
        return draw_sparse_dirichlet(
            row_key, rows.outcomes, successor, counts, latent.row, rows.states, by_state, self.atoms
        )
