"""One level of the Gibbs sampler of a hierarchical Dirichlet (Teh, Jordan, Beal and Blei, 2006).

At a level, each *group* has counts of *items*, drawn from a distribution of its own that is
Dirichlet(c G) and is integrated out. Observations are then as in a Chinese restaurant process: each
either repeats an earlier one of its group, or is a fresh draw from the base distribution G and so
opens a *table*. Only those fresh draws are evidence on G, so an item's number of tables is its count
at the level above.

`update_level` samples the concentration c and the table counts. It works in float32.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.mdp.numerics import variates
from induct.models.transitions import LOG_CONCENTRATION_SD

# The Metropolis steps on a concentration in one sweep. Each is a pass over all the counts.
METROPOLIS_STEPS = 3
# A proposal's sd in log c is log-uniform between MAX_PROPOSAL_SD and this fraction of it. Those two
# decades suit both little data and much, with no tuning.
MAX_PROPOSAL_SD = 2
MIN_PROPOSAL_FRACTION = 0.01
# Keeps logarithms and ratios finite where a probability or an expected count has underflowed to 0.
MIN_POSITIVE = 1e-20
# An item's first observations each get their own Bernoulli draw, which costs a variate for every
# item. The tables of its later ones are drawn together, by their mean and variance.
MAX_EXACT_OBSERVATIONS = 8

# A binomial with mean and success probability below these is drawn by inverting the first terms of
# its distribution function. Any other is drawn as a rounded normal.
MAX_INVERTED_MEAN, MAX_INVERTED_PROBABILITY = 3, 0.7
INVERTED_TERMS = 10
# Keep a binomial's number of trials and its odds finite.
MIN_SUCCESS_PROBABILITY, MAX_SUCCESS_PROBABILITY = 1e-6, 0.999


def update_level(
    key: PRNGKeyArray,
    concentration: Float[Array, ""],
    counts: Int[Array, "items"],
    base: Float[Array, "items"],
    totals: Int[Array, "groups"],
) -> tuple[Float[Array, ""], Int[Array, "items"]]:
    """Update a level's concentration with its tables integrated out, and then draw the tables.

    Args:
        key: The random key.
        concentration: The current c.
        counts: The count of each item in its group, with all groups in one flat array.
        base: The probability of each item under its group's base distribution G.
        totals: The sum of each group's counts.

    Returns:
        The new concentration, and the number of tables of each item.
    """
    concentration_key, table_key = jax.random.split(key)
    concentration = update_concentration(concentration_key, concentration, counts, base, totals)
    tables = sample_table_counts(table_key, counts, concentration * base)
    return concentration, lax.optimization_barrier(tables)


def update_concentration(
    key: PRNGKeyArray,
    concentration: Float[Array, ""],
    counts: Int[Array, "items"],
    base: Float[Array, "items"],
    totals: Int[Array, "groups"],
) -> Float[Array, ""]:
    """Take random-walk Metropolis steps on log c. The arguments are those of `update_level`.

    The prior on log c is normal, and the likelihood is Dirichlet-multinomial:

        Π_items Γ(c base + count) / Γ(c base)  /  Π_groups Γ(c + total) / Γ(c)
    """
    shape = (METROPOLIS_STEPS,)
    widest_steps = variates.normal(key, shape) * MAX_PROPOSAL_SD
    steps = widest_steps * MIN_PROPOSAL_FRACTION ** variates.uniform(key, shape, stream=1)
    log_uniforms = jnp.log(variates.uniform(key, shape, stream=2))

    # Items and groups both give terms Γ(c weight + n) / Γ(c weight), so they share one array.
    weight = jnp.concatenate([jnp.maximum(base, MIN_POSITIVE), jnp.ones(len(totals))])
    weight = weight.astype(jnp.float32)
    n = jnp.concatenate([counts, totals]).astype(jnp.float32)
    sign = jnp.where(jnp.arange(len(n)) < len(counts), 1, -1) * (n > 0)

    def metropolis_step(current: Array, randomness: tuple[Array, Array]) -> tuple[Array, None]:
        step, log_uniform = randomness
        old, new = current * weight, current * jnp.exp(step) * weight
        terms = log_gamma_ratio(old + n, new - old, new + n) - log_gamma_ratio(old, new - old, new)
        log_prior_ratio = -step * (step / 2 + jnp.log(current)) / LOG_CONCENTRATION_SD**2
        log_likelihood_ratio = lax.optimization_barrier(sign * terms).sum(dtype=float)
        accept = log_uniform < log_likelihood_ratio + log_prior_ratio
        return jnp.where(accept, current * jnp.exp(step), current), None

    updated, _ = lax.scan(metropolis_step, concentration.astype(jnp.float32), (steps, log_uniforms))
    return updated.astype(float)


def log_gamma_ratio(
    x: Float[Array, "*shape"], step: Float[Array, "*shape"], y: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """log Γ(y) - log Γ(x) for y = x + step, without the cancellation of two large log Γ.

    The caller gives all three, because in float32 a small one cannot be recovered from the others.
    Stirling's series is poor near 0, so it is taken at x + 3 and y + 3, and brought back by
    Γ(z + 1) = z Γ(z).
    """

    def series_tail(z: Array) -> Array:
        return (1 / 12 - 1 / (360 * z * z)) / z

    shifted_x, shifted_y = x + 3, y + 3
    stirling = (shifted_x - 0.5) * jnp.log1p(step / shifted_x) + step * (jnp.log(shifted_y) - 1)
    shift = jnp.log(y / x * ((y + 1) / (x + 1)) * ((y + 2) / (x + 2)))
    return stirling + series_tail(shifted_y) - series_tail(shifted_x) - shift


def sample_table_counts(
    key: PRNGKeyArray, counts: Int[Array, "items"], mass: Float[Array, "items"]
) -> Int[Array, "items"]:
    """Draw each item's number of tables: Σ Bernoulli(mass / (mass + i)) over 0 ≤ i < count.

    The draw is exact up to a count of `MAX_EXACT_OBSERVATIONS`. The terms after that are replaced
    by one variate of about their mean and variance, so that the cost does not grow with the counts.

    Args:
        key: The random key.
        counts: How often each item was observed in its group.
        mass: The item's Dirichlet parameter, c G(item).
    """
    mass, n = mass.astype(jnp.float32), counts.astype(jnp.float32)
    # The first observation always opens a table.
    tables = (counts > 0).astype(jnp.int32)
    for i in range(1, MAX_EXACT_OBSERVATIONS):
        tables += (i < counts) & (variates.uniform(key, counts.shape, stream=i) * (mass + i) < mass)

    # The sums of the later probabilities and of their squares, as integrals by the midpoint rule.
    n_later = jnp.maximum(n - MAX_EXACT_OBSERVATIONS, 0)
    lower_limit = mass + MAX_EXACT_OBSERVATIONS - 0.5
    mean = mass * jnp.log1p(n_later / lower_limit)
    squares = mass / lower_limit * mass / (lower_limit + n_later) * n_later
    later_tables = _sample_bernoulli_sum(key, mean, squares)
    return tables + jnp.minimum(later_tables, n_later.astype(jnp.int32))


def thin_tables(
    key: PRNGKeyArray, tables: Int[Array, "items"], chance: Float[Array, "items"]
) -> Int[Array, "items"]:
    """Draw Binomial(tables, chance), by way of the rarer event, for which inversion is exact."""
    rarer = jnp.minimum(chance, 1 - chance).astype(jnp.float32)
    drawn = jnp.minimum(_sample_bernoulli_sum(key, tables * rarer, tables * rarer**2), tables)
    return jnp.where(chance <= 0.5, drawn, tables - drawn)


def _sample_bernoulli_sum(
    key: PRNGKeyArray, mean: Float[Array, "items"], squares: Float[Array, "items"]
) -> Int[Array, "items"]:
    """Approximate a sum of Bernoulli(p_i) with Σ p_i = `mean` and Σ p_i² = `squares`.

    It draws from the binomial of the same mean and variance, whose trials need not be whole.
    """
    level = variates.uniform(key, mean.shape)
    p = squares / jnp.maximum(mean, MIN_POSITIVE)
    p = jnp.clip(p, MIN_SUCCESS_PROBABILITY, MAX_SUCCESS_PROBABILITY)
    trials = mean / p

    pmf = jnp.exp(trials * jnp.log1p(-p))
    cdf, by_inversion = pmf, jnp.zeros(mean.shape, jnp.int32)
    for k in range(INVERTED_TERMS):
        by_inversion += (cdf < level) & (k < trials)
        pmf *= (trials - k) / (k + 1) * p / (1 - p)
        cdf += pmf

    by_normal = jnp.round(mean + jnp.sqrt(mean * (1 - p)) * variates.normal_quantile(level))
    invert = (mean < MAX_INVERTED_MEAN) & (p < MAX_INVERTED_PROBABILITY)
    return jnp.where(invert, by_inversion, jnp.maximum(by_normal, 0).astype(jnp.int32))
