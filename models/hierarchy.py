"""The default prior on transitions: a hierarchical Dirichlet that learns how sparse rows are."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.models import variates
from induct.models.kernels import Everywhere, Pooled
from induct.models.pooling import draw_pooled, one_family
from induct.models.prior import Support
from induct.models.pytree import pytree, static
from induct.models.restaurant import LOG_SD, move_concentration, update_level
from induct.models.rows import Rows
from induct.models.segments import take
from induct.models.space import Space
from induct.models.table import PerOutcome, Table


@pytree
class Seating(PerOutcome):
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
class HierarchicalTransitions:
    """P(s, a) ~ Dir(c_row G_s), G_s ~ Dir(c_state G), G ~ Dir(c_overall / S), each c log-normal.

    An action is expected to lead where others from its state do, and a state to lead where others
    do, as far as the data bear that out. Sites: `row_concentration`, `state_concentration`,
    `overall_concentration`, `overall_successors`, `state_successors` and `transition`.

    Attributes:
        atoms: How finely a draw resolves successors that a row has not shown; see `pooling`.
        open_ended: Whether there may be states yet to be found, as for an agent. If not, c_overall
            is 1: a log's states are all there because it saw them, which is no sign that G is even.
    """

    atoms: int = static(default=4)
    open_ended: bool = static(default=False)
    dense = False
    warmup = 60

    def support(self, space: Space) -> Support:
        return space.exists[None, None]

    def model(self, space: Space) -> Float[Array, "states actions states"]:
        law = dist.LogNormal(0, LOG_SD)
        row, state = (numpyro.sample(f"{level}_concentration", law) for level in ("row", "state"))
        overall = numpyro.sample("overall_concentration", law) if self.open_ended else 1.0
        successors = jnp.full(space.n_states, 1 / space.n_states)
        levels = [("overall_successors", overall), ("state_successors", state), ("transition", row)]
        for depth, (site, concentration) in enumerate(levels):
            # NumPyro's Dirichlet clips its draws at 1e-38, which the next level would take to 0.
            alpha = jnp.maximum(concentration * successors, 1e-20)
            if depth:
                shape = (*space.allowed.shape[:depth], space.n_states)
                alpha = jnp.broadcast_to(alpha[..., None, :], shape)
            successors = jnp.asarray(numpyro.sample(site, dist.Dirichlet(alpha).to_event(depth)))
        return successors

    def init(self, key: PRNGKeyArray, space: Space, table: Table) -> HierarchyState:
        row, state = jnp.exp(variates.normal(key, (2,))).astype(float)
        nobody = jnp.zeros_like(table.count)
        return HierarchyState(row, state, jnp.ones(()), Seating(table.pairs, nobody, nobody))

    def _overall(
        self,
        key: PRNGKeyArray,
        latent: HierarchyState,
        in_state: Array,
        space: Space,
        table: Table,
        n: int,
    ) -> Float[Array, "states draws"]:
        counts = jax.ops.segment_sum(in_state, table.next_state, space.n_states)
        alpha = counts + latent.overall * space.exists / space.exists.sum()
        return jax.nn.softmax(variates.log_gamma(key, alpha[:, None], (space.n_states, n)), 0)

    def sweep(
        self, key: PRNGKeyArray, latent: HierarchyState, space: Space, table: Table
    ) -> HierarchyState:
        overall_key, state_key, *level_keys = jax.random.split(key, 5)
        leader, states = table.leaders(space), table.pairs.merged(space.n_actions)
        leads = (leader == jnp.arange(len(leader))) & (table.count > 0)

        def at_leaders(tables: Array) -> Array:
            return jax.ops.segment_sum(tables, leader, len(leader))

        # An outcome that is new since the last sweep has at least one table at each level.
        in_row = jnp.maximum(latent.seating.in_row, table.count > 0)
        in_state = jnp.maximum(at_leaders(latent.seating.in_state), leads)
        overall = take(
            self._overall(overall_key, latent, in_state, space, table, 1)[:, 0], table.next_state
        )
        # G_s on the successors seen from s, and on all the others together.
        others = jnp.maximum(1 - states.sum(overall * leads), 0)
        alpha = jnp.concatenate(
            [at_leaders(in_row) + latent.state * overall * leads, latent.state * others]
        )
        mass, rest = jnp.split(variates.gamma(state_key, alpha, alpha.shape), [len(leader)])
        by_state = take(mass / states.spread(jnp.maximum(states.sum(mass) + rest, 1e-30)), leader)

        row, in_row = update_level(
            level_keys[0], latent.row, table.count, by_state, table.pairs.sum(table.count)
        )
        state, in_state = update_level(
            level_keys[1], latent.state, at_leaders(in_row), overall, states.sum(in_row)
        )
        top = latent.overall
        if self.open_ended:
            counts = jax.ops.segment_sum(in_state, table.next_state, space.n_states)
            evenly = space.exists / space.exists.sum()
            top = move_concentration(
                level_keys[2], latent.overall, counts, evenly, counts.sum(keepdims=True)
            )
        return HierarchyState(row, state, top, Seating(table.pairs, in_row, in_state))

    def draw(
        self,
        key: PRNGKeyArray,
        latent: HierarchyState,
        space: Space,
        table: Table,
        rows: Rows,
        n: int,
    ) -> Pooled:
        overall_key, state_key, row_key = jax.random.split(key, 3)
        overall = Everywhere(
            self._overall(overall_key, latent, latent.seating.in_state, space, table, n)
        )
        by_state = draw_pooled(
            state_key,
            table.pairs.merged(space.n_actions),
            table.next_state,
            latent.seating.in_row,
            latent.state,
            one_family(space.n_states),
            overall,
            self.atoms,
            table.leaders(space),
        )
        successor, counts = rows.of_slots(table.next_state), rows.of_slots(table.count)
        return draw_pooled(
            row_key, rows.outcomes, successor, counts, latent.row, rows.states, by_state, self.atoms
        )
