"""Conjugate priors on transitions."""

import jax.numpy as jnp
import numpyro
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.models.distributions import CountDirichlet
from induct.models.mdp import Dense
from induct.models.prior import Conjugate, Support
from induct.models.pytree import pytree
from induct.models.rows import Rows
from induct.models.space import Space
from induct.models.table import Table


@pytree
class DirichletTransitions(Conjugate):
    """An independent Dirichlet over all states for each (s, a). Site: `transition`."""

    concentration: Float[ArrayLike, ""] | Float[Array, "states actions states"]
    dense = True

    def support(self, space: Space) -> Support:
        return (jnp.asarray(self.concentration) * space.exists[None, None]) > 0

    def _posterior(self, space: Space, table: Table, rows: Rows) -> CountDirichlet:
        prior = jnp.asarray(self.concentration, float) * space.exists
        if prior.ndim > 1:
            prior = rows.of_pairs(prior).reshape(*rows.shape, -1)
        successor, count = rows.of_slots(table.next_state), rows.of_slots(table.count)
        return CountDirichlet(prior, rows.outcomes.group, successor, count, rows.shape)

    def guide(self, space: Space, table: Table) -> Float[Array, "states actions states"]:
        posterior = self._posterior(space, table, Rows.all(space, table))
        return jnp.asarray(numpyro.sample("transition", posterior.to_event(2)))

    def draw(
        self, key: PRNGKeyArray, latent: None, space: Space, table: Table, rows: Rows, n: int
    ) -> Dense:
        return Dense.normalising(self._posterior(space, table, rows).sample_mass(key, n))
