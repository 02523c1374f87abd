"""Bulk random variates for the inner loops.

On a CPU, `jax.random` takes 5 ns for a uniform and 300 ns for a gamma, which would be most of a
replan. Here a JAX key seeds a hashed counter, as in SplitMix, which XLA vectorises. Variates have
float32 resolution. One key serves several independent calls if their `stream` differs.
"""

import functools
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


# The normal quantile at (1 + u) / 2 is u times this ratio of polynomials in -log(1 - u²). The
# coefficients are a minimax fit, with a relative error of 3e-7; XLA's own erfinv is thrice as slow.
_ABOVE = (1.03265203e-05, 0.00107521324, 0.0131250642, 0.0992929439, 0.489372936, 1.25331442)
_BELOW = (0.000117814196, 0.00296108836, 0.0324833143, 0.128669492, 1.0)


def normal_quantile(level: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """For levels that `uniform` can give."""
    w = -jnp.log(4 * level * (1 - level))
    above, below = (functools.reduce(lambda sum, c: sum * w + c, cs) for cs in (_ABOVE, _BELOW))
    return (2 * level - 1) * above / below


def normal(key: PRNGKeyArray, shape: Shape, stream: Stream = 0) -> Float[Array, "..."]:
    return normal_quantile(uniform(key, shape, stream))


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
        log_u = jnp.log(uniform(key, d.shape, stream + 1))
        proposal = jnp.where((t > -1) & (log_u < 3 * d * _cubic_remainder(t)), d * (1 + t) ** 3, -1)
        return stream + 2, jnp.where(drawn < 0, proposal, drawn)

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
