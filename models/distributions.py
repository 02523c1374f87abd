"""NumPyro distributions with fast samplers. Densities are NumPyro's own."""

import math

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.models import variates
from induct.models.variates import Shape


class Gamma(dist.Gamma):
    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        return variates.gamma(key, self.concentration, sample_shape + self.batch_shape) / self.rate


class Normal(dist.Normal):
    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        return self.loc + self.scale * variates.normal(key, sample_shape + self.batch_shape)


class CountDirichlet(dist.Dirichlet):
    """Dirichlet(prior + counts), for counts that are sparse.

    Before normalising, a row is Gamma(count) where there are counts, plus Gamma(prior) everywhere.
    An entry whose prior is 0 is outside the support.

    Args:
        prior: Broadcasts to (*batch_shape, columns).
        row: Index into the flattened batch of each count; one past the end is padding.
    """

    pytree_data_fields = ("prior", "row", "column", "counts")

    def __init__(
        self,
        prior: Float[Array, "... columns"],
        row: Int[Array, "outcomes"],
        column: Int[Array, "outcomes"],
        counts: Int[Array, "outcomes"],
        batch_shape: Shape,
    ) -> None:
        self.prior, self.row, self.column, self.counts = prior, row, column, counts
        shape = (*batch_shape, prior.shape[-1])
        flat = jnp.broadcast_to(prior, shape).reshape(-1, shape[-1])
        concentration = flat.at[row, column].add(counts, mode="drop").reshape(shape)
        super().__init__(concentration, validate_args=False)

    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        prior_key, count_key = jax.random.split(key)
        shape = self.shape(sample_shape)
        flat_shape = (-1, math.prod(self.batch_shape), shape[-1])

        def jeffreys() -> Array:
            # The floor keeps a row from summing to 0, and the density finite.
            return (variates.gamma_half(prior_key, shape).astype(float) + 1e-12) * (self.prior > 0)

        def general() -> Array:
            # Small concentrations underflow, so a row with no counts is scaled by its largest entry.
            logs = variates.log_gamma(prior_key, self.prior, shape)
            visited = jax.ops.segment_sum(self.counts, self.row, flat_shape[1]) > 0
            largest = logs.max(-1, keepdims=True)
            return jnp.exp(logs - jnp.where(visited.reshape(*self.batch_shape, 1), 0, largest))

        halves = jnp.all((self.prior == 0.5) | (self.prior == 0))
        mass = lax.cond(halves, jeffreys, general).reshape(flat_shape)
        seen = variates.gamma(count_key, self.counts, (len(mass), self.counts.size))
        mass = mass.at[:, self.row, self.column].add(seen, mode="drop")
        return (mass * (1 / mass.sum(-1, keepdims=True))).reshape(shape)
