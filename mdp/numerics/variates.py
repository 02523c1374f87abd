"""Bulk random variates for the inner loops.

On a CPU, `jax.random` takes 5 ns for a uniform and 300 ns for a gamma, which would be most of a
replan. Here a JAX key seeds a hashed counter, as in SplitMix, which XLA vectorises. Variates have
float32 resolution. One key serves several independent calls if their `stream` differs.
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


def _scramble(word: Int[Array, "..."]) -> Int[Array, "..."]:
    """A bijection of 32-bit words with low avalanche bias (constants from hash-prospector)."""
    word = (word ^ (word >> 16)) * np.uint32(0x21F0AAAD)
    word = (word ^ (word >> 15)) * np.uint32(0x735A2D97)
    return word ^ (word >> 15)


def uniform_at(
    key: PRNGKeyArray, counter: Int[Array, "*shape"], stream: Stream = 0
) -> Float[Array, "*shape"]:
    """The key's uniform variates number `counter`, strictly inside (0, 1)."""
    words = jax.random.key_data(key)
    lane = jnp.asarray(stream).astype(jnp.uint32)
    offset = words[0] + lane * np.uint32(0x9E3779B9)
    mask = words[-1] + lane * np.uint32(0x85EBCA6B)
    bits = _scramble(_scramble(counter.astype(jnp.uint32) + offset) ^ mask)
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def uniform(key: PRNGKeyArray, shape: Shape, stream: Stream = 0) -> Float[Array, "..."]:
    return uniform_at(key, lax.iota(jnp.uint32, math.prod(shape)).reshape(shape), stream)


# The normal quantile at (1 + u) / 2 is u times this ratio of polynomials in -log(1 - u²). The
# coefficients are a minimax fit, with a relative error of 3e-7; XLA's own erfinv is thrice as slow.
_ABOVE = (1.03265203e-05, 0.00107521324, 0.0131250642, 0.0992929439, 0.489372936, 1.25331442)
_BELOW = (0.000117814196, 0.00296108836, 0.0324833143, 0.128669492, 1.0)


def _polynomial(highest_first: Sequence[Any], x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return functools.reduce(lambda sum, coefficient: sum * x + coefficient, highest_first)


def normal_quantile(level: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """For levels that `uniform` can give."""
    w = -jnp.log(4 * level * (1 - level))
    return (2 * level - 1) * _polynomial(_ABOVE, w) / _polynomial(_BELOW, w)


def normal(key: PRNGKeyArray, shape: Shape, stream: Stream = 0) -> Float[Array, "..."]:
    # Two short flat loops fill the processor's pipeline better than one long one.
    level = lax.optimization_barrier(uniform(key, (math.prod(shape),), stream))
    return lax.optimization_barrier(normal_quantile(level)).reshape(shape)


# sin(πu / 2) / u as a polynomial in u², to 1e-8 on [0, 1].
_SINE = (0.000151671704, -0.00467414384, 0.0796899183, -0.64596376, 1.57079632)


def half_gamma(key: PRNGKeyArray, shape: Shape) -> Float[Array, "..."]:
    """Gamma(1/2) in pairs, as Box and Muller would: an exponential times sin² and cos² of an angle."""
    rows = math.prod(shape[:-1])
    half = (-(-rows // 2), shape[-1])
    level, angle = (lax.optimization_barrier(uniform(key, (math.prod(half),), k)) for k in (0, 1))
    radius = lax.optimization_barrier(-jnp.log(level)).reshape(half)
    u = abs(jnp.arange(2, dtype=jnp.float32)[:, None, None] - angle.reshape(half))
    pairs = radius * (u * _polynomial(_SINE, u * u)) ** 2
    return pairs.reshape(-1, shape[-1])[:rows].reshape(shape)


# From this shape on, a polynomial gives the gamma quantile: no loop, unlike a rejection sampler.
_LARGE_SHAPE = 3
_DEGREES = (10, 8, 6, 4, 2)


@functools.cache
def _cube_root_series() -> list[list[float]]:
    """c with (quantile / α)^(1/3) = 1 + Σ c[k][i] α^-k (z / √α)^i: Wilson and Hilferty's, carried on."""
    grid = np.meshgrid(np.sin(np.linspace(0.03, np.pi / 2, 24)), np.cos(np.linspace(0, np.pi, 60)))
    sd, z = grid[0].ravel() / _LARGE_SHAPE**0.5, 5.3 * grid[1].ravel()
    excess = np.cbrt(special.gammaincinv(sd**-2, special.ndtr(z)) * sd**2) - 1
    powers = [(k, i) for k, degree in enumerate(_DEGREES) for i in range(degree + 1)][1:]
    terms = np.array([sd ** (2 * k) * (z * sd) ** i for k, i in powers])
    weight = np.exp(-(z**2) / 5) / sd
    fitted = np.append(0, np.linalg.lstsq((terms * weight).T, excess * weight)[0])
    return [row.tolist() for row in np.split(fitted, np.cumsum(np.add(_DEGREES, 1))[:-1])]


def gamma_quantile(
    alpha: Float[Array, "*shape"], z: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """The quantile at the level of the normal score z, to 1e-6 in that level, for alpha >= 3."""
    sd = lax.rsqrt(alpha)
    rows = [_polynomial(row[::-1], z * sd) for row in _cube_root_series()]
    excess = _polynomial(rows[::-1], sd * sd)
    return alpha + alpha * excess * (3 + excess * (3 + excess))


def _gamma_parts(
    key: PRNGKeyArray, alpha: ArrayLike, shape: Shape
) -> tuple[Float[Array, "..."], Float[Array, "..."] | float]:
    """Gamma(alpha) as x exp(y), flat. A small shape is raised by Gamma(α) = Gamma(α + 1) U^(1/α)."""
    flat = lax.optimization_barrier(
        jnp.broadcast_to(jnp.asarray(alpha, jnp.float32), shape).ravel()
    )
    z = normal(key, flat.shape)
    levels = [uniform(key, flat.shape, k + 1) for k in range(_LARGE_SHAPE)]
    if jnp.issubdtype(jnp.result_type(alpha), jnp.integer):
        # A small count is a sum of as many exponentials, which takes one logarithm in all.
        factors = (jnp.where(k < flat, u, 1) for k, u in enumerate(levels[:-1]))
        small = lax.optimization_barrier(abs(jnp.log(functools.reduce(jnp.multiply, factors))))
        return jnp.where(flat < _LARGE_SHAPE, small, gamma_quantile(flat, z)), 0.0
    logs = (
        jnp.where(flat + k < _LARGE_SHAPE, jnp.log(u) / (flat + k), 0) for k, u in enumerate(levels)
    )
    raised = flat + jnp.maximum(jnp.ceil(_LARGE_SHAPE - flat), 0)
    return lax.optimization_barrier((gamma_quantile(raised, z), functools.reduce(jnp.add, logs)))


def gamma(key: PRNGKeyArray, alpha: ArrayLike, shape: Shape) -> Float[Array, "..."]:
    """Gamma(alpha, 1). Gamma(0) is 0, and a tiny alpha underflows to it: see `log_gamma`."""
    body, shrink = _gamma_parts(key, alpha, shape)
    return lax.optimization_barrier(body * jnp.exp(shrink)).astype(float).reshape(shape)


def log_gamma(key: PRNGKeyArray, alpha: ArrayLike, shape: Shape) -> Float[Array, "..."]:
    """The logarithm of Gamma(alpha, 1), finite for any positive alpha."""
    body, shrink = _gamma_parts(key, alpha, shape)
    return lax.optimization_barrier(jnp.log(body) + shrink).astype(float).reshape(shape)
