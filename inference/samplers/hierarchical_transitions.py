"""A Gibbs sampler for `hierarchical_transitions`, the default prior on transitions.

The model has three levels, each a Dirichlet about the one above it:

    overall   G       ~ Dir(c_overall / S)                  counts: the states' tables drawn from G
    state     G_s     ~ Dir(c_state (ρ δ_s + (1 - ρ) G))    counts: the tables of the state's rows
    row       P(s, a) ~ Dir(c_row G_s)                      counts: the observed transitions

The latent state is the concentrations, ρ and the table counts, which `chinese_restaurant` explains.
Given those, every level is a Dirichlet with known counts, so `draw` samples from G down to P. A
sweep draws G and G_s, and then updates the concentrations and tables from the rows upwards.

All is stored by slot. A quantity of (s, s') is kept in the slot that represents it: see
`SufficientStats.representatives`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from induct.inference.samplers.base import TransitionSampler
from induct.inference.samplers.chinese_restaurant import (
    thin_tables,
    update_concentration,
    update_level,
)
from induct.inference.samplers.sparse_dirichlet import draw_sparse_dirichlet, single_parent
from induct.mdp.kernels import CommonRow, GroupRows, MixtureKernel
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import Segments, take
from induct.mdp.rows import Rows
from induct.mdp.space import Space, TransitionArray
from induct.mdp.state_groups import StateGroups
from induct.mdp.stats import SlotArrays, SufficientStats
from induct.models.transitions import hierarchical_transitions

# Keeps G_s finite in a state whose gamma variates all underflow to 0.
MIN_TOTAL_MASS = 1e-30


@pytree
class Seating(SlotArrays):
    """The table counts of the Chinese restaurant franchise.

    Attributes:
        in_row: The tables of each (s, a, s') in its row. They are the counts of G_s.
        in_state: The tables of each (s, s') in its state that were drawn from G, and so are its
            counts. It is 0 in the slots that represent none.
    """

    in_row: Int[Array, "slots"]
    in_state: Int[Array, "slots"]


@pytree
class HierarchyState:
    """The sampler's latent state.

    Attributes:
        row: The concentration c_row.
        state: The concentration c_state.
        overall: The concentration c_overall, which stays 1 unless the prior is open-ended.
        seating: The table counts.
        stickiness: ρ, or None if the prior is open-ended, where it is 0.
    """

    row: Float[Array, ""]
    state: Float[Array, ""]
    overall: Float[Array, ""]
    seating: Seating
    stickiness: Float[Array, ""] | None = None


@pytree
class HierarchicalTransitionSampler(TransitionSampler):
    """Samples the concentrations and table counts by MCMC, and draws sparse rows given them.

    Attributes:
        atoms: The unseen successors drawn for each row. See `sparse_dirichlet`.
        open_ended: As in `hierarchical_transitions`.
        groups: As in `hierarchical_transitions`.
    """

    atoms: int = static(default=4)
    open_ended: bool = static(default=False)
    groups: StateGroups | None = None
    has_density = False
    warmup = 60

    def model(self, space: Space) -> TransitionArray:
        return hierarchical_transitions(space, self.open_ended, self.groups)

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> HierarchyState:
        c_row, c_state = jnp.exp(variates.normal(key, (2,))).astype(float)
        no_tables = jnp.zeros_like(stats.count)
        seating = Seating(stats.pairs, in_row=no_tables, in_state=no_tables)
        stickiness = None if self.open_ended else jnp.full((), 0.5, float)
        return HierarchyState(c_row, c_state, jnp.ones(()), seating, stickiness)

    def sweep(
        self, key: PRNGKeyArray, latent: HierarchyState, space: Space, stats: SufficientStats
    ) -> HierarchyState:
        g_key, g_state_key, row_key, state_key, overall_key = jax.random.split(key, 5)
        by_state = _StateSlots.of(space, stats)
        stickiness = latent.stickiness
        may_stick = (stickiness is not None) & (stats.next_state == by_state.states.group)
        seating = _seat_new_outcomes(latent.seating, stats, by_state, may_stick)

        # Downwards: G and then G_s, at the next state of each slot.
        overall, _ = self._draw_overall(g_key, latent.overall, seating.in_state, space, stats, n=1)
        g = from_overall = overall.at_slots(stats)[:, 0]
        if stickiness is not None:
            from_overall *= 1 - stickiness
            g = from_overall + stickiness * may_stick
        g_state = _draw_state_probabilities(g_state_key, latent.state, seating.in_row, g, by_state)

        # Upwards: each level's new tables are the counts of the next.
        c_row, in_row = update_level(
            row_key,
            latent.row,
            counts=stats.count,
            base=g_state,
            totals=stats.pairs.sum(stats.count),
        )
        c_state, in_state = update_level(
            state_key,
            latent.state,
            counts=by_state.sum_over_actions(in_row),
            base=g,
            totals=by_state.states.sum(in_row),
        )
        c_overall = latent.overall
        if self.open_ended:
            c_overall = _update_overall_concentration(
                overall_key, c_overall, in_state, space, stats
            )
        else:
            chance = jnp.where(may_stick, from_overall / g, 1)
            stickiness, in_state = _update_stickiness(overall_key, in_state, chance)
        seating = Seating(stats.pairs, in_row, in_state)
        return HierarchyState(c_row, c_state, c_overall, seating, stickiness)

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
        overall, overall_of = self._draw_overall(
            overall_key, latent.overall, latent.seating.in_state, space, stats, n
        )
        staying = None if latent.stickiness is None else latent.state * latent.stickiness
        g_state = draw_sparse_dirichlet(
            state_key,
            outcomes=stats.pairs.merged(space.n_actions),
            successor=stats.next_state,
            counts=latent.seating.in_row,
            concentration=latent.state if staying is None else latent.state - staying,
            parent_of=overall_of,
            parent=overall,
            staying=staying,
            atoms=self.atoms,
            representative=stats.representatives(space),
        )
        return draw_sparse_dirichlet(
            row_key,
            outcomes=rows.outcomes,
            successor=rows.of_slots(stats.next_state),
            counts=rows.of_slots(stats.count),
            concentration=latent.row,
            parent_of=rows.states,
            parent=g_state,
            atoms=self.atoms,
        )

    def _draw_overall(
        self,
        key: PRNGKeyArray,
        concentration: Float[Array, ""],
        in_state: Int[Array, "slots"],
        space: Space,
        stats: SufficientStats,
        n: int,
    ) -> tuple[CommonRow | GroupRows, Segments]:
        """Draw G ~ Dir(the states' tables + c_overall / S). Returns its rows, and each state's row."""
        alpha = stats.sum_by_next_state(space, in_state)
        alpha += concentration * stats.over_successors(space.exists) / space.exists.sum()
        log_mass = variates.log_gamma(key, alpha[:, None], (len(alpha), n))
        if self.groups is None:
            return CommonRow(jax.nn.softmax(log_mass, 0)), single_parent(space.n_states)
        rows_of_states = Segments(self.groups.n_groups, index=self.groups.group)
        return _rows_of_groups(log_mass, self.groups), rows_of_states


class _StateSlots(NamedTuple):
    """The slots as the state level sees them: by (s, s'), whatever the action.

    Attributes:
        states: The slots, grouped by state.
        representative: The slot that stands for each slot's (s, s').
        is_representative: True in exactly one slot for each observed (s, s').
    """

    states: Segments
    representative: Int[Array, "slots"]
    is_representative: Bool[Array, "slots"]

    @classmethod
    def of(cls, space: Space, stats: SufficientStats) -> "_StateSlots":
        representative, states = stats.representatives(space), stats.pairs.merged(space.n_actions)
        is_representative = (representative == jnp.arange(len(representative))) & (stats.count > 0)
        return cls(states, representative, is_representative)

    def sum_over_actions(self, tables: Int[Array, "slots"]) -> Int[Array, "slots"]:
        """The total of each (s, s') in the slot that represents it, and 0 in the other slots."""
        return jax.ops.segment_sum(tables, self.representative, len(self.representative))


def _seat_new_outcomes(
    seating: Seating, stats: SufficientStats, by_state: _StateSlots, may_stick: Bool[Array, "slots"]
) -> Seating:
    """Give each outcome that is new since the last sweep the one table it must have at each level.

    A new outcome may also have become the representative of its (s, s'), and then takes its tables.
    One that may be due to stickiness needs no table from G.
    """
    in_row = jnp.maximum(seating.in_row, stats.count > 0)
    in_state = jnp.maximum(
        by_state.sum_over_actions(seating.in_state), by_state.is_representative & ~may_stick
    )
    return Seating(stats.pairs, in_row, in_state)


def _rows_of_groups(log_mass: Float[Array, "successors draws"], groups: StateGroups) -> GroupRows:
    """G as each group has it, from the gamma variates of one Dirichlet over all the states.

    A Dirichlet's proportions within a block are independent of the block's total. So that one draw
    gives the posterior of each group's proportions, and of the share of the common states.
    """
    n_groups, (size, n) = groups.n_groups, log_mass.shape
    block = jnp.where(groups.common, n_groups, groups.group)
    block = jnp.pad(block, (0, size - len(block)), constant_values=n_groups)
    largest = jax.ops.segment_max(log_mass, block, n_groups + 1).clip(jnp.finfo(log_mass.dtype).min)
    mass = jnp.exp(log_mass - take(largest, block))
    within = mass / take(jax.ops.segment_sum(mass, block, n_groups + 1), block).clip(1)
    is_common = (block == n_groups)[:, None]
    common_share = (jax.nn.softmax(log_mass, 0) * is_common).sum(0)
    by_state = within * jnp.where(is_common, common_share, 1 - common_share)
    order = jnp.argsort(block).astype(jnp.int32)
    return GroupRows(
        outcomes=Segments(n_groups, index=block[order]),
        successor=order,
        probability=take(by_state, order),
        atom=jnp.zeros((0, n_groups, n), jnp.int32),
        atom_probability=jnp.zeros((0, n_groups, n)),
        share=jnp.broadcast_to(common_share, (n_groups, n)),
        parent_of=single_parent(n_groups),
        parent=CommonRow(within * is_common),
        by_state=by_state,
    )


def _update_stickiness(
    key: PRNGKeyArray, tables: Int[Array, "slots"], chance: Float[Array, "slots"]
) -> tuple[Float[Array, ""], Int[Array, "slots"]]:
    """Draw which tables came from G, each with this chance, and ρ given the rest. Returns both."""
    table_key, beta_key = jax.random.split(key)
    from_overall = thin_tables(table_key, tables, chance)
    counts = jnp.stack([(tables - from_overall).sum(), from_overall.sum()])
    mass = variates.gamma(beta_key, 1 + counts, (2,))
    return mass[0] / mass.sum(), from_overall


def _draw_state_probabilities(
    key: PRNGKeyArray,
    concentration: Float[Array, ""],
    in_row: Int[Array, "slots"],
    g: Float[Array, "slots"],
    by_state: _StateSlots,
) -> Float[Array, "slots"]:
    """Draw G_s ~ Dir(the rows' tables + c_state G), and return G_s(s') for each slot.

    The successors never seen from s are merged into one, which leaves the others' draw exact.
    """
    states, representative, is_representative = by_state
    g_unseen = jnp.maximum(1 - states.sum(g * is_representative), 0)
    alpha_seen = by_state.sum_over_actions(in_row) + concentration * g * is_representative
    alpha = jnp.concatenate([alpha_seen, concentration * g_unseen])
    seen, unseen = jnp.split(variates.gamma(key, alpha, alpha.shape), [len(alpha_seen)])
    total = jnp.maximum(states.sum(seen) + unseen, MIN_TOTAL_MASS)
    return take(seen / states.broadcast(total), representative)


def _update_overall_concentration(
    key: PRNGKeyArray,
    concentration: Float[Array, ""],
    in_state: Int[Array, "slots"],
    space: Space,
    stats: SufficientStats,
) -> Float[Array, ""]:
    """Update c_overall. The top level is one group, with a uniform base and no need of tables."""
    counts = stats.sum_by_next_state(space, in_state)
    uniform = space.exists / space.exists.sum()
    return update_concentration(key, concentration, counts, uniform, counts.sum(keepdims=True))
