"""The NumPyro distributions that the models use: NumPyro's densities, with faster samplers."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.mdp.numerics import variates
from induct.mdp.numerics.variates import Shape


class Gamma(dist.Gamma):
    """NumPyro's Gamma, sampled by `variates`."""

    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        return variates.gamma(key, self.concentration, sample_shape + self.batch_shape) / self.rate


class Normal(dist.Normal):
    """NumPyro's Normal, sampled by `variates`."""

    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        return self.loc + self.scale * variates.normal(key, sample_shape + self.batch_shape)


class Beta(dist.Beta):
    """NumPyro's Beta, sampled by `variates`."""

    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        both = jnp.stack(jnp.broadcast_arrays(self.concentration1, self.concentration0), -1)
        logs = variates.log_gamma(key, both, (*sample_shape, *both.shape))
        return jax.nn.sigmoid(logs[..., 0] - logs[..., 1])


class SparseCounts(NamedTuple):
    """The nonzero entries of a matrix of counts. A `row` one past the last is padding."""

    row: Int[Array, "entries"]
    column: Int[Array, "entries"]
    counts: Int[Array, "entries"]

    @classmethod
    def of(cls, counts: Int[Array, "*batch columns"]) -> "SparseCounts":
        """List every entry of an array, with its batch axes flattened into rows."""
        n_columns = counts.shape[-1]
        row, column = jnp.indices((counts.size // n_columns, n_columns)).reshape(2, -1)
        return cls(row, column, counts.ravel())


class CountDirichlet(dist.Dirichlet):
    """Dirichlet(prior + counts), which is fast to sample where the counts are sparse.

    Before normalising, a row is Gamma(count) where there are counts, plus Gamma(prior) everywhere.

    Args:
        prior: The concentrations: one row for all, or one for each. An entry of 0 is impossible.
        seen: The counts, whose rows index the flattened batch.
        batch_shape: The shape of the batch of rows.
    """

    pytree_data_fields = ("prior", "seen")

    def __init__(
        self, prior: Float[Array, "... columns"], seen: SparseCounts, batch_shape: Shape
    ) -> None:
        self.prior, self.seen = prior, seen
        shape = (*batch_shape, prior.shape[-1])
        flat = jnp.broadcast_to(prior, shape).reshape(-1, shape[-1])
        concentration = flat.at[seen.row, seen.column].add(seen.counts, mode="drop").reshape(shape)
        super().__init__(concentration, validate_args=False)

    @classmethod
    def of(
        cls, prior: Float[Array, "*batch columns"], counts: Float[Array, "*batch columns"]
    ) -> "CountDirichlet":
        """From counts of the same shape as the prior."""
        return cls(prior, SparseCounts.of(counts), prior.shape[:-1])

    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        mass = self.sample_mass(key, math.prod(sample_shape))
        return (mass / mass.sum(-1, keepdims=True)).reshape(self.shape(sample_shape))

    def sample_mass(self, key: PRNGKeyArray, n: int) -> Float[Array, "n rows columns"]:
        """`n` draws that are not yet normalised, with the batch flattened."""
        prior_key, count_key = jax.random.split(key)
        row, column, counts = self.seen
        shape = (n, math.prod(self.batch_shape), self.event_shape[0])
        prior = self.prior if self.prior.ndim == 1 else self.prior.reshape(shape[1:])

        def jeffreys() -> Array:
            # The paper's concentration of 1/2 has a much faster sampler.
            possible = (2 * prior).astype(jnp.float32)
            return (variates.half_gamma(prior_key, shape) * possible).astype(float)

        def general() -> Array:
            # Small concentrations underflow, so a row with no counts is scaled by its largest entry.
            logs = variates.log_gamma(prior_key, prior, shape)
            visited = jax.ops.segment_sum(counts, row, shape[1]) > 0
            return jnp.exp(logs - jnp.where(visited[:, None], 0, logs.max(-1, keepdims=True)))

        prior_mass = lax.cond(jnp.all((prior == 0.5) | (prior == 0)), jeffreys, general)
        count_mass = variates.gamma(count_key, counts, (n, counts.size))
        return prior_mass.at[:, row, column].add(count_mass, mode="drop")


class SupportDirichlet(dist.Dirichlet):
    """A Dirichlet in which an entry of concentration 0 is outside the support.

    Draws from one key at nearby concentrations are near each other.
    """

    def __init__(self, concentration: Float[Array, "*batch columns"]) -> None:
        super().__init__(concentration, validate_args=False)

    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        shape = self.shape(sample_shape)
        # Flat, since XLA does not vectorise a short last axis.
        flat = jnp.broadcast_to(lax.stop_gradient(self.concentration), shape).ravel()
        return jax.nn.softmax(variates.log_gamma(key, flat, flat.shape).reshape(shape))

    def log_prob(self, value: Float[Array, "*batch columns"]) -> Float[Array, "*batch"]:  # type: ignore[override]
        alpha = jnp.where(self.concentration > 0, self.concentration, 1)
        logs = jnp.log(jnp.maximum(value, jnp.finfo(value.dtype).tiny))
        normaliser = gammaln(alpha).sum(-1) - gammaln(jnp.sum(self.concentration, -1))
        return ((alpha - 1) * logs).sum(-1) - normaliser


def sample(name: str, distribution: dist.Distribution) -> Array:
    """`numpyro.sample`, with the result as a JAX array."""
    return jnp.asarray(numpyro.sample(name, distribution))


def deterministic(name: str, value: Array) -> Array:
    """`numpyro.deterministic`, with the result as a JAX array."""
    return jnp.asarray(numpyro.deterministic(name, value))
