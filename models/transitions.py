"""Dirichlet priors on transitions, over all states or on a declared support, and known transitions."""

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from induct.models.distributions import CountDirichlet
from induct.models.kernels import Dense, Everywhere, Listed, Pooled, matching_slots
from induct.models.pooling import draw_pooled, one_family
from induct.models.prior import Conjugate, Support
from induct.models.pytree import pytree, static
from induct.models.rows import Rows
from induct.models.segments import take
from induct.models.space import Space
from induct.models.table import Table

Transition = Float[Array, "states actions states"]


@pytree
class DirichletTransitions(Conjugate):
    """An independent Dirichlet over all states for each (s, a). Site: `transition`."""

    concentration: Float[ArrayLike, ""] | Transition

    @property
    def dense(self) -> bool:
        return True

    def support(self, space: Space) -> Support:
        return (jnp.asarray(self.concentration) * space.exists[None, None]) > 0

    def _posterior(self, space: Space, table: Table, rows: Rows) -> CountDirichlet:
        prior = jnp.asarray(self.concentration, float) * space.exists
        if prior.ndim > 1:
            prior = rows.of_pairs(prior).reshape(*rows.shape, -1)
        successor, count = rows.of_slots(table.next_state), rows.of_slots(table.count)
        return CountDirichlet(prior, rows.outcomes.group, successor, count, rows.shape)

    def guide(self, space: Space, table: Table) -> Transition:
        posterior = self._posterior(space, table, Rows.all(space, table))
        return jnp.asarray(numpyro.sample("transition", posterior.to_event(2)))

    def draw(
        self, key: PRNGKeyArray, latent: None, space: Space, table: Table, rows: Rows, n: int
    ) -> Dense | Pooled:
        return Dense.normalising(self._posterior(space, table, rows).sample_mass(key, n))


@pytree
class SparseDirichletTransitions(DirichletTransitions):
    """The same model for one concentration on many states, drawn with a few atoms a row."""

    atoms: int = static(default=4)

    @property
    def dense(self) -> bool:
        return False

    def draw(
        self, key: PRNGKeyArray, latent: None, space: Space, table: Table, rows: Rows, n: int
    ) -> Pooled:
        n_states = space.exists.sum()
        evenly = Everywhere(jnp.repeat(space.exists[:, None] / n_states, n, 1).astype(float))
        successor, count = rows.of_slots(table.next_state), rows.of_slots(table.count)
        total = self.concentration * n_states
        return draw_pooled(
            key, rows.outcomes, successor, count, total, one_family(rows.size), evenly, self.atoms
        )


@pytree
class OnSupport(Conjugate):
    """The part shared by priors whose rows have listed successors. A weight of 0 is padding."""

    successor: Int[Array, "states actions slots"]
    weight: Float[Array, "states actions slots"]

    def support(self, space: Space) -> Support:
        return self._transition(space, self.weight) > 0

    def _transition(
        self, space: Space, probability: Float[Array, "states actions slots"]
    ) -> Transition:
        rows = Rows.all(space)
        listed = Listed(
            space.n_states, rows.of_pairs(self.successor), rows.of_pairs(probability)[..., None]
        )
        return listed.dense().reshape(*space.allowed.shape, -1)

    def _matches(self, rows: Rows, table: Table) -> Int[Array, "outcomes slots"]:
        return matching_slots(
            rows.of_pairs(jnp.where(self.weight > 0, self.successor, -1)), rows, table
        )

    def _counts(self, rows: Rows, table: Table) -> Int[Array, "rows slots"]:
        """An outcome that fits several slots is counted in the first."""
        match = self._matches(rows, table)
        first = match * (jnp.cumsum(match, 1) == 1)
        return rows.outcomes.sum(first * rows.of_slots(table.count)[:, None])


def _dirichlet(prior: Float[Array, "*batch slots"], counts: Array) -> CountDirichlet:
    row, column = jnp.indices((prior.size // prior.shape[-1], prior.shape[-1])).reshape(2, -1)
    return CountDirichlet(prior, row, column, counts.ravel(), prior.shape[:-1])


def _sample_moves(posterior: CountDirichlet) -> Array:
    """The site `moves`. Padding slots become a free Dirichlet part that is normalised away."""
    real = posterior.prior > 0
    filled = _dirichlet(jnp.where(real, posterior.prior, 1), posterior.counts)
    moves = numpyro.sample("moves", filled.to_event()) * real
    return moves / moves.sum(-1, keepdims=True)


@pytree
class KnownTransitions(OnSupport):
    """`weight` is the probability. Site: `transition`, deterministic."""

    def guide(self, space: Space, table: Table) -> Transition:
        return jnp.asarray(
            numpyro.deterministic("transition", self._transition(space, self.weight))
        )

    def draw(
        self, key: PRNGKeyArray, latent: None, space: Space, table: Table, rows: Rows, n: int
    ) -> Listed:
        probability = jnp.repeat(rows.of_pairs(self.weight)[..., None], n, -1)
        return Listed(space.n_states, rows.of_pairs(self.successor), probability)


@pytree
class SupportTransitions(OnSupport):
    """Each row is Dirichlet(`weight`) on its own successors. Sites: `moves`, `transition`."""

    def guide(self, space: Space, table: Table) -> Transition:
        moves = _sample_moves(_dirichlet(self.weight, self._counts(Rows.all(space, table), table)))
        return jnp.asarray(numpyro.deterministic("transition", self._transition(space, moves)))

    def draw(
        self, key: PRNGKeyArray, latent: None, space: Space, table: Table, rows: Rows, n: int
    ) -> Listed:
        moves = _dirichlet(rows.of_pairs(self.weight), self._counts(rows, table)).sample(key, (n,))
        return Listed(space.n_states, rows.of_pairs(self.successor), jnp.moveaxis(moves, 0, -1))


@pytree
class SharedTransitions(OnSupport):
    """The rows of a group share one Dirichlet over their slots. Sites: `moves`, `transition`.

    Attributes:
        ambiguous: Whether an outcome can fit two slots, as at a wall. Which it was is then latent.
    """

    group: Int[Array, "states actions"]
    concentration: Float[Array, "groups slots"]
    ambiguous: bool = static()

    @property
    def warmup(self) -> int:  # type: ignore[override]
        return 100 * self.ambiguous

    def _group_counts(self, space: Space, table: Table) -> Int[Array, "groups slots"]:
        counts = self._counts(Rows.all(space, table), table)
        return jax.ops.segment_sum(counts, self.group.ravel(), len(self.concentration))

    def model(self, space: Space) -> Transition:
        return self._sites(space, jnp.zeros(self.concentration.shape, jnp.int32))

    def guide(self, space: Space, table: Table) -> Transition:
        if self.ambiguous:
            raise TypeError(
                "Shared moves that can coincide are not conjugate, so they have no guide."
            )
        return self._sites(space, self._group_counts(space, table))

    def _sites(self, space: Space, counts: Int[Array, "groups slots"]) -> Transition:
        moves = _sample_moves(_dirichlet(self.concentration, counts))[self.group]
        return jnp.asarray(numpyro.deterministic("transition", self._transition(space, moves)))

    def init(self, key: PRNGKeyArray, space: Space, table: Table) -> Array | None:
        return jnp.zeros_like(self.concentration) if self.ambiguous else None

    def sweep(
        self, key: PRNGKeyArray, latent: Array | None, space: Space, table: Table
    ) -> Array | None:
        if latent is None:
            return None
        move_key, split_key = jax.random.split(key)
        group = table.pairs.spread(self.group.ravel())
        moves = _dirichlet(self.concentration, latent).sample(move_key) + 1e-30
        odds = take(moves, group) * self._matches(Rows.all(space, table), table)
        odds = jnp.where(table.count[:, None] > 0, odds, 1)
        counts = jax.random.multinomial(split_key, table.count, odds / odds.sum(1, keepdims=True))
        return jax.ops.segment_sum(counts, group, len(latent)).astype(latent.dtype)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: Array | None,
        space: Space,
        table: Table,
        rows: Rows,
        n: int,
    ) -> Listed:
        counts = self._group_counts(space, table) if latent is None else latent
        moves = jnp.moveaxis(_dirichlet(self.concentration, counts).sample(key, (n,)), 0, -1)
        return Listed(
            space.n_states, rows.of_pairs(self.successor), take(moves, rows.of_pairs(self.group))
        )
