"""One level of the Gibbs sampler of a hierarchical Dirichlet (Teh and others, 2006).

Groups have counts of items, each group Dirichlet(c G) and integrated out. An item's "tables" are
how many of its observations were fresh draws from G: they are the counts of the level above.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.mdp.numerics import variates
from induct.models.transitions import LOG_CONCENTRATION_SD

PROPOSALS = 3
# An item's first observations get a coin each; the tables of the rest are drawn by their moments.
EXACT_SEATS = 8


def log_gamma_ratio(
    x: Float[Array, "*shape"], step: Float[Array, "*shape"], y: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """log Γ(y) - log Γ(x) for y = x + step, by Stirling, free of the cancellation of large counts."""

    def correction(z: Array) -> Array:
        return (1 / 12 - 1 / (360 * z * z)) / z

    low, high = x + 3, y + 3
    stirling = (low - 0.5) * jnp.log1p(step / low) + step * (jnp.log(high) - 1)
    shifted = jnp.log(y / x * ((y + 1) / (x + 1)) * ((y + 2) / (x + 2)))
    return stirling + correction(high) - correction(low) - shifted


def move_concentration(
    key: PRNGKeyArray,
    concentration: Float[Array, ""],
    counts: Int[Array, "items"],
    base: Float[Array, "items"],
    totals: Int[Array, "groups"],
) -> Float[Array, ""]:
    """Metropolis steps on log c under the Dirichlet-multinomial likelihood.

    Step sizes are random over two decades, which suits little data and much without tuning.
    """
    steps = variates.normal(key, (PROPOSALS,)) * 2 * 0.01 ** variates.uniform(key, (PROPOSALS,), 1)
    thresholds = jnp.log(variates.uniform(key, (PROPOSALS,), 2))
    weight = jnp.concatenate([jnp.maximum(base, 1e-20), jnp.ones(len(totals))]).astype(jnp.float32)
    n = jnp.concatenate([counts, totals]).astype(jnp.float32)
    sign = jnp.where(jnp.arange(len(n)) < len(counts), 1, -1) * (n > 0)

    def propose(now: Array, move: tuple[Array, Array]) -> tuple[Array, None]:
        step, threshold = move
        old, new = now * weight, now * jnp.exp(step) * weight
        rising = log_gamma_ratio(old + n, new - old, new + n) - log_gamma_ratio(old, new - old, new)
        prior = -step * (step / 2 + jnp.log(now)) / LOG_CONCENTRATION_SD**2
        accept = threshold < lax.optimization_barrier(sign * rising).sum(dtype=float) + prior
        return jnp.where(accept, now * jnp.exp(step), now), None

    return lax.scan(propose, concentration.astype(jnp.float32), (steps, thresholds))[0].astype(
        float
    )


def sample_table_counts(
    key: PRNGKeyArray, counts: Int[Array, "items"], mass: Float[Array, "items"]
) -> Int[Array, "items"]:
    """The number of tables: Σ Bernoulli(mass / (mass + i)) over i below the count."""
    mass, n = mass.astype(jnp.float32), counts.astype(jnp.float32)
    tables = (counts > 0).astype(jnp.int32)
    for i in range(1, EXACT_SEATS):
        tables += (i < counts) & (variates.uniform(key, counts.shape, i) * (mass + i) < mass)
    rest = jnp.maximum(n - EXACT_SEATS, 0)
    near = mass + EXACT_SEATS - 0.5
    mean = mass * jnp.log1p(rest / near)
    squares = mass / near * mass / (near + rest) * rest
    return tables + jnp.minimum(_binomial_like(key, mean, squares), rest.astype(jnp.int32))


def _binomial_like(
    key: PRNGKeyArray, mean: Float[Array, "items"], squares: Float[Array, "items"]
) -> Int[Array, "items"]:
    """A sum of coins whose chances sum to `mean`, and their squares to `squares`."""
    level = variates.uniform(key, mean.shape)
    chance = jnp.clip(squares / jnp.maximum(mean, 1e-20), 1e-6, 0.999)
    trials = mean / chance
    term = jnp.exp(trials * jnp.log1p(-chance))
    below, few = term, jnp.zeros(mean.shape, jnp.int32)
    for k in range(10):
        few += (below < level) & (k < trials)
        term *= (trials - k) / (k + 1) * chance / (1 - chance)
        below += term
    many = jnp.round(mean + jnp.sqrt(mean * (1 - chance)) * variates.normal_quantile(level))
    return jnp.where((mean < 3) & (chance < 0.7), few, jnp.maximum(many, 0).astype(jnp.int32))


def update_level(
    key: PRNGKeyArray,
    concentration: Float[Array, ""],
    counts: Int[Array, "items"],
    base: Float[Array, "items"],
    totals: Int[Array, "groups"],
) -> tuple[Float[Array, ""], Int[Array, "items"]]:
    move_key, seat_key = jax.random.split(key)
    concentration = move_concentration(move_key, concentration, counts, base, totals)
    return concentration, lax.optimization_barrier(
        sample_table_counts(seat_key, counts, concentration * base)
    )
