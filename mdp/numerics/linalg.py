"""Matrix products and searches, in the forms that XLA compiles well."""

import functools
import itertools
import operator

import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, Int

from induct.mdp.numerics.segments import take

# Up to this many terms, a written-out sum or comparison beats a library call or a bisection.
MAX_UNROLLED_TERMS = 12


def contract(
    spec: str, left: Float[Array, "..."], right: Float[Array, "..."]
) -> Float[Array, "..."]:
    """`einsum` in full precision. A GPU must be asked for it; on a CPU asking is 15 times slower."""
    return lax.platform_dependent(
        left,
        right,
        cpu=functools.partial(jnp.einsum, spec),
        default=functools.partial(jnp.einsum, spec, precision=lax.Precision.HIGHEST),
    )


def sum_last_axis(values: Float[Array, "... terms"]) -> Float[Array, "..."]:
    """The sum over the last axis."""
    if values.shape[-1] > 2 * MAX_UNROLLED_TERMS:
        return values.sum(-1)
    return functools.reduce(operator.add, (values[..., k] for k in range(values.shape[-1])))


def max_last_axis(values: Float[Array, "... terms"]) -> Float[Array, "..."]:
    """The maximum over the last axis."""
    if values.shape[-1] > 2 * MAX_UNROLLED_TERMS:
        return values.max(-1)
    return functools.reduce(jnp.maximum, (values[..., k] for k in range(values.shape[-1])))


def search_sorted(
    edges: Float[Array, "all"], first: Int[Array, "*shape"], n: int, point: Float[Array, "*shape"]
) -> Int[Array, "*shape"]:
    """The index of the first of `edges[first : first + n]` to reach `point`, or of the last."""
    first = jnp.broadcast_to(first, point.shape)
    if n <= MAX_UNROLLED_TERMS:
        passed = ((take(edges, first + k) < point).astype(first.dtype) for k in range(n - 1))
        return sum(passed, first)
    halves = []
    while n > 1:
        halves.append(n // 2)
        n -= n // 2

    def narrow(first: Array, half: Array) -> tuple[Array, None]:
        return jnp.where(take(edges, first + half - 1) < point, first + half, first), None

    return lax.scan(narrow, first, jnp.array(halves, first.dtype))[0]


def cumsum_last_axis(values: Float[Array, "... terms"]) -> Float[Array, "... terms"]:
    """The running sum over the last axis, by products with a triangle of ones, block by block.

    XLA's own `cumsum` takes several nanoseconds a term.
    """
    n = values.shape[-1]
    if n <= MAX_UNROLLED_TERMS:
        return jnp.stack(list(itertools.accumulate(values[..., k] for k in range(n))), -1)
    block = next((size for size in range(32, 7, -1) if n % size == 0), min(n, 16))
    padded = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -n % block)])
    triangle = jnp.triu(jnp.ones((block, block), values.dtype))
    within = contract("mk,kj->mj", padded.reshape(-1, block), triangle)
    within = within.reshape(*values.shape[:-1], -1, block)
    before = cumsum_last_axis(within[..., -1]) - within[..., -1]
    return (within + before[..., None]).reshape(padded.shape)[..., :n]


# jaxlib shares a batch of LAPACK calls among XLA's threads and waits for them. When as many programs
# as there are threads do so at once, they wait for ever. These two take one matrix at a time.


def solve_each(
    matrices: Float[Array, "n size size"], targets: Float[Array, "n size"]
) -> Float[Array, "n size"]:
    return lax.map(lambda pair: jnp.linalg.solve(*pair), (matrices, targets))


@sequential_vmap
def triangular_factor(factor: Float[Array, "rank size"]) -> Float[Array, "size size"]:
    """R with RᵀR = factorᵀ factor."""
    return jnp.linalg.qr(factor, mode="r")
