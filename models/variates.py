"""Bulk random variates for the inner loops.

On a CPU, `jax.random` takes 5 ns for a uniform and 300 ns for a gamma, which would be most of a
replan. Here a JAX key seeds a hashed counter, as in SplitMix, which XLA vectorises. Variates have
float32 resolution. One key serves several independent calls if their `stream` differs.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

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


def _sine(angle: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Taylor series, good to float32 within ±π/2; XLA's own sine is up to ten times slower."""
    total = jnp.ones_like(angle)
    for order in (11, 9, 7, 5, 3):
        total = 1 - total * (angle * angle) * (1 / (order * (order - 1)))
    return angle * total


def normal(key: PRNGKeyArray, shape: Shape, stream: Stream = 0) -> Float[Array, "..."]:
    """Standard normals by Box-Muller. Uses `stream` and `stream + 1`."""
    radius = jnp.sqrt(-2 * jnp.log(uniform(key, shape, stream)))
    return radius * _sine(math.pi * (uniform(key, shape, stream + 1) - 0.5))


def gamma_half(key: PRNGKeyArray, shape: Shape) -> Float[Array, "..."]:
    """Gamma(1/2), that is Z²/2: both halves of a Box-Muller pair, with no square root."""
    half = (*shape[:-1], (shape[-1] + 1) // 2)
    total = -jnp.log(uniform(key, half))
    share = _sine(math.pi / 2 * uniform(key, half, 1)) ** 2
    # Without the barrier XLA computes the pair once for each half.
    total, first = lax.optimization_barrier((total, total * jnp.minimum(share, 1.0)))
    return jnp.concatenate([first, total - first], -1)[..., : shape[-1]]


def _cubic_remainder(t: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """log(1 + t) less its cubic, by series where subtracting would cancel."""
    series = t**4 * (-1 / 4 + t * (1 / 5 + t * (-1 / 6 + t * (1 / 7 - t / 8))))
    return jnp.where(abs(t) < 0.1, series, jnp.log(1 + t) - t + t * t / 2 - t**3 / 3)


def _gamma_from_one(key: PRNGKeyArray, alpha: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Marsaglia and Tsang's rejection sampler, for alpha >= 1, on the whole array at once."""
    d = alpha - 1 / 3

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        stream, drawn = state
        t = normal(key, d.shape, stream) * lax.rsqrt(9 * d)
        log_u = jnp.log(uniform(key, d.shape, stream + 2))
        proposal = jnp.where((t > -1) & (log_u < 3 * d * _cubic_remainder(t)), d * (1 + t) ** 3, -1)
        return stream + 3, jnp.where(drawn < 0, proposal, drawn)

    # Gamma(1) needs no rejection, and a NaN must not loop for ever.
    exponential = -jnp.log(uniform(key, d.shape, 1))
    start = jnp.where((alpha > 1) & (alpha < jnp.inf), -1, alpha * exponential)
    return lax.while_loop(lambda state: state[1].min() < 0, attempt, (jnp.int32(2), start))[1]


def _gamma_parts(
    key: PRNGKeyArray, alpha: ArrayLike, shape: Shape
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """Gamma(alpha) as x * exp(y), by Gamma(alpha) = Gamma(alpha + 1) U^(1 / alpha) below one."""
    alpha = jnp.broadcast_to(jnp.asarray(alpha, jnp.float32), shape)
    small = alpha < 1
    shrink = jnp.where(small, jnp.log(uniform(key, shape)) / alpha, 0.0)
    return _gamma_from_one(key, alpha + small), shrink


def gamma(key: PRNGKeyArray, alpha: ArrayLike, shape: Shape) -> Float[Array, "..."]:
    """Gamma(alpha, 1). Gamma(0) is 0, and a tiny alpha underflows to it: see `log_gamma`."""
    body, shrink = _gamma_parts(key, alpha, shape)
    return (body * jnp.exp(shrink)).astype(float)


def log_gamma(key: PRNGKeyArray, alpha: ArrayLike, shape: Shape) -> Float[Array, "..."]:
    """The logarithm of Gamma(alpha, 1), finite for any positive alpha."""
    body, shrink = _gamma_parts(key, alpha, shape)
    return (jnp.log(body) + shrink).astype(float)
