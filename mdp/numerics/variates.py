"""Bulk random variates for the inner loops.

On a CPU, `jax.random` takes 5 ns for a uniform and 300 ns for a gamma, which would be most of a
replan. Here a JAX key seeds a hashed counter, as in SplitMix, which XLA vectorises. Normal and
gamma variates are fitted quantile functions of those uniforms, so there is no rejection loop.
Variates have float32 resolution.

Calls with one key are independent if their `stream` differs, which is cheaper than splitting the
key. The gamma samplers use several streams themselves, so each call needs a key of its own.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray
from scipy import special

Shape = tuple[int, ...]
Stream = int | Int[Array, ""]

# Odd multipliers that spread consecutive streams over all 32 bits: 2³² over the golden ratio, and
# one of MurmurHash3's.
_STREAM_OFFSET = np.uint32(0x9E3779B9)
_STREAM_MASK = np.uint32(0x85EBCA6B)


def _scramble(word: Int[Array, "..."]) -> Int[Array, "..."]:
    """A bijection of 32-bit words with low avalanche bias (constants from hash-prospector)."""
    word = (word ^ (word >> 16)) * np.uint32(0x21F0AAAD)
    word = (word ^ (word >> 15)) * np.uint32(0x735A2D97)
    return word ^ (word >> 15)


def uniform_at(
    key: PRNGKeyArray, counter: Int[Array, "*shape"], stream: Stream = 0
) -> Float[Array, "*shape"]:
    """The variates at positions `counter` of the key's uniform sequence, strictly inside (0, 1)."""
    key_words = jax.random.key_data(key)
    stream_word = jnp.asarray(stream).astype(jnp.uint32)
    offset = key_words[0] + stream_word * _STREAM_OFFSET
    mask = key_words[-1] + stream_word * _STREAM_MASK
    bits = _scramble(_scramble(counter.astype(jnp.uint32) + offset) ^ mask)
    # The top 23 bits choose one of 2²³ equal intervals, whose midpoint is exact in float32.
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def uniform(key: PRNGKeyArray, shape: Shape, stream: Stream = 0) -> Float[Array, "..."]:
    """Independent uniform variates in float32, strictly inside (0, 1)."""
    return uniform_at(key, lax.iota(jnp.uint32, math.prod(shape)).reshape(shape), stream)


# The normal quantile at (1 + u) / 2 is u times this ratio of polynomials in -log(1 - u²). The
# coefficients are a minimax fit, with a relative error of 3e-7; XLA's own erfinv is thrice as slow.
_NUMERATOR = (1.03265203e-05, 0.00107521324, 0.0131250642, 0.0992929439, 0.489372936, 1.25331442)
_DENOMINATOR = (0.000117814196, 0.00296108836, 0.0324833143, 0.128669492, 1.0)


def _polynomial(highest_first: Sequence[Any], x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The polynomial with these coefficients at x, by Horner's rule."""
    return functools.reduce(lambda total, coefficient: total * x + coefficient, highest_first)


def normal_quantile(level: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The standard normal quantile Φ⁻¹(level), accurate at the levels that `uniform` can give."""
    w = -jnp.log(4 * level * (1 - level))
    return (2 * level - 1) * _polynomial(_NUMERATOR, w) / _polynomial(_DENOMINATOR, w)


def normal(key: PRNGKeyArray, shape: Shape, stream: Stream = 0) -> Float[Array, "..."]:
    """Independent standard normal variates in float32."""
    # The barriers make two short flat loops, which fill the processor's pipeline better than one.
    level = lax.optimization_barrier(uniform(key, (math.prod(shape),), stream))
    return lax.optimization_barrier(normal_quantile(level)).reshape(shape)


# sin(πu / 2) / u as a polynomial in u², to 1e-8 on [0, 1].
_SINE = (0.000151671704, -0.00467414384, 0.0796899183, -0.64596376, 1.57079632)


def half_gamma(key: PRNGKeyArray, shape: Shape) -> Float[Array, "..."]:
    """Independent Gamma(1/2, 1) variates, which the paper's prior needs for each unseen outcome.

    Such a variate is half a squared normal. So, as in the Box-Muller transform, an exponential
    times the sin² and the cos² of a uniform angle gives two.
    """
    n_rows = math.prod(shape[:-1])
    half_shape = (-(-n_rows // 2), shape[-1])
    level, angle = (
        lax.optimization_barrier(uniform(key, (math.prod(half_shape),), stream))
        for stream in (0, 1)
    )
    exponential = lax.optimization_barrier(-jnp.log(level)).reshape(half_shape)
    # The angle and its complement, in right angles: the sine of the second is the first's cosine.
    u = abs(jnp.arange(2, dtype=jnp.float32)[:, None, None] - angle.reshape(half_shape))
    both = exponential * (u * _polynomial(_SINE, u * u)) ** 2
    return both.reshape(-1, shape[-1])[:n_rows].reshape(shape)


# The gamma quantile is fitted from this shape α on. Smaller shapes are raised to it.
_MIN_FITTED_SHAPE = 3
# The fit's degree in z / √α, for each power of 1 / α.
_DEGREES = (10, 8, 6, 4, 2)
# The normal quantile of the most extreme level that `uniform` gives.
_MAX_NORMAL_SCORE = 5.3


@functools.cache
def _cube_root_series() -> list[list[float]]:
    """The coefficients c of (quantile / α)^(1/3) = 1 + Σ c[k][i] α^-k (z / √α)^i.

    The first terms are Wilson and Hilferty's (1931) approximation. All are fitted to SciPy's
    quantiles by weighted least squares, on a grid that is denser towards its extremes.
    """
    grid = np.meshgrid(np.sin(np.linspace(0.03, np.pi / 2, 24)), np.cos(np.linspace(0, np.pi, 60)))
    # The sd of Gamma(α) / α, which is 1 / √α.
    sd = grid[0].ravel() / _MIN_FITTED_SHAPE**0.5
    z = _MAX_NORMAL_SCORE * grid[1].ravel()
    excess = np.cbrt(special.gammaincinv(sd**-2, special.ndtr(z)) * sd**2) - 1
    # The constant term is left out: it is 0.
    powers = [(k, i) for k, degree in enumerate(_DEGREES) for i in range(degree + 1)][1:]
    terms = np.array([sd ** (2 * k) * (z * sd) ** i for k, i in powers])
    # Errors count in sds, and for less in the tails, where they move the level less.
    weight = np.exp(-(z**2) / 5) / sd
    fitted = np.append(0, np.linalg.lstsq((terms * weight).T, excess * weight)[0])
    return [row.tolist() for row in np.split(fitted, np.cumsum(np.add(_DEGREES, 1))[:-1])]


def gamma_quantile(
    alpha: Float[Array, "*shape"], z: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """The quantile of Gamma(alpha, 1) at the level Φ(z), to 1e-6 in that level, for alpha ≥ 3."""
    sd = lax.rsqrt(alpha)
    coefficients = [_polynomial(row[::-1], z * sd) for row in _cube_root_series()]
    excess = _polynomial(coefficients[::-1], sd * sd)
    # α (1 + excess)³, expanded so that a small excess is not rounded away.
    return alpha + alpha * excess * (3 + excess * (3 + excess))


def _gamma_parts(
    key: PRNGKeyArray, alpha: ArrayLike, shape: Shape
) -> tuple[Float[Array, "..."], Float[Array, "..."] | float]:
    """Flat arrays x and y such that x exp(y) is Gamma(alpha, 1).

    A small shape is raised to the fitted range by Gamma(α) = Gamma(α + 1) U^(1/α), for a uniform
    U. The powers of U can underflow, so y is the logarithm of their product.
    """
    flat_alpha = lax.optimization_barrier(
        jnp.broadcast_to(jnp.asarray(alpha, jnp.float32), shape).ravel()
    )
    z = normal(key, flat_alpha.shape)
    uniforms = [uniform(key, flat_alpha.shape, stream=k + 1) for k in range(_MIN_FITTED_SHAPE)]
    if jnp.issubdtype(jnp.result_type(alpha), jnp.integer):
        # For a small count it is a sum of as many exponentials, which takes one logarithm in all.
        factors = (jnp.where(k < flat_alpha, u, 1) for k, u in enumerate(uniforms[:-1]))
        small = lax.optimization_barrier(abs(jnp.log(functools.reduce(jnp.multiply, factors))))
        return jnp.where(flat_alpha < _MIN_FITTED_SHAPE, small, gamma_quantile(flat_alpha, z)), 0.0
    log_factors = (
        jnp.where(flat_alpha + k < _MIN_FITTED_SHAPE, jnp.log(u) / (flat_alpha + k), 0)
        for k, u in enumerate(uniforms)
    )
    raised_alpha = flat_alpha + jnp.maximum(jnp.ceil(_MIN_FITTED_SHAPE - flat_alpha), 0)
    return lax.optimization_barrier(
        (gamma_quantile(raised_alpha, z), functools.reduce(jnp.add, log_factors))
    )


def gamma(key: PRNGKeyArray, alpha: ArrayLike, shape: Shape) -> Float[Array, "..."]:
    """Independent Gamma(alpha, 1) variates, with `alpha` broadcast to `shape`.

    Gamma(0) is 0, and a tiny alpha underflows to 0: use `log_gamma` where that matters.
    """
    variate, log_factor = _gamma_parts(key, alpha, shape)
    return lax.optimization_barrier(variate * jnp.exp(log_factor)).astype(float).reshape(shape)


def log_gamma(key: PRNGKeyArray, alpha: ArrayLike, shape: Shape) -> Float[Array, "..."]:
    """The logarithms of independent Gamma(alpha, 1) variates, finite for any positive alpha."""
    variate, log_factor = _gamma_parts(key, alpha, shape)
    return lax.optimization_barrier(jnp.log(variate) + log_factor).astype(float).reshape(shape)
