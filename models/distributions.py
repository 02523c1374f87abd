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


class Beta(dist.Beta):
    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        both = jnp.stack(jnp.broadcast_arrays(self.concentration1, self.concentration0), -1)
        logs = variates.log_gamma(key, both, (*sample_shape, *both.shape))
        return jax.nn.sigmoid(logs[..., 0] - logs[..., 1])


class CountDirichlet(dist.Dirichlet):
    """Dirichlet(prior + counts), for counts that are sparse.

    Before normalising, a row is Gamma(count) where there are counts, plus Gamma(prior) everywhere.
    An entry whose prior is 0 is outside the support.

    Args:
        prior: One row for all, or one for each.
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
        mass = self.sample_mass(key, math.prod(sample_shape))
        return (mass / mass.sum(-1, keepdims=True)).reshape(self.shape(sample_shape))

    def sample_mass(self, key: PRNGKeyArray, n: int) -> Float[Array, "n rows columns"]:
        """Draws that are not yet normalised, with the batch flattened."""
        prior_key, count_key = jax.random.split(key)
        shape = (n, math.prod(self.batch_shape), self.event_shape[0])
        prior = self.prior if self.prior.ndim == 1 else self.prior.reshape(shape[1:])

        def jeffreys() -> Array:
            return (variates.half_gamma(prior_key, shape) * (2 * prior).astype(jnp.float32)).astype(
                float
            )

        def general() -> Array:
            # Small concentrations underflow, so a row with no counts is scaled by its largest entry.
            logs = variates.log_gamma(prior_key, prior, shape)
            visited = jax.ops.segment_sum(self.counts, self.row, shape[1]) > 0
            return jnp.exp(logs - jnp.where(visited[:, None], 0, logs.max(-1, keepdims=True)))

        mass = lax.cond(jnp.all((prior == 0.5) | (prior == 0)), jeffreys, general)
        seen = variates.gamma(count_key, self.counts, (n, self.counts.size))
        return mass.at[:, self.row, self.column].add(seen, mode="drop")
