"""Products, reductions, searches and linear solves, in the forms that XLA runs well.

Each function computes what its `jax.numpy` counterpart does, and says why it stands in for it.
"""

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
# The same limit for a plain sum or maximum, whose terms are cheaper.
MAX_UNROLLED_REDUCTION = 2 * MAX_UNROLLED_TERMS
# The block sizes of a running sum. A larger block costs more products, and leaves fewer blocks.
MIN_BLOCK, DEFAULT_BLOCK, MAX_BLOCK = 8, 16, 32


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
    """The sum over the last axis, written out if it is short, since XLA reduces that slowly."""
    if values.shape[-1] > MAX_UNROLLED_REDUCTION:
        return values.sum(-1)
    return functools.reduce(operator.add, (values[..., k] for k in range(values.shape[-1])))


def sum_over_states(values: Float[Array, "states draws"]) -> Float[Array, "draws"]:
    """The sum over the first axis, as a product with ones where it is large.

    XLA gives a large sum to a library that allocates at every call. In a long loop, glibc does not
    reuse that memory, and the process grows by gigabytes.
    """
    if values.shape[1] == 1 or len(values) <= MAX_UNROLLED_REDUCTION:
        return values.sum(0)
    return contract("s,sd->d", jnp.ones(len(values), values.dtype), values)


def max_last_axis(values: Float[Array, "... terms"]) -> Float[Array, "..."]:
    """The maximum over the last axis, written out if it is short, as in `sum_last_axis`."""
    if values.shape[-1] > MAX_UNROLLED_REDUCTION:
        return values.max(-1)
    return functools.reduce(jnp.maximum, (values[..., k] for k in range(values.shape[-1])))


def search_sorted(
    edges: Float[Array, "all"], first: Int[Array, "*shape"], n: int, point: Float[Array, "*shape"]
) -> Int[Array, "*shape"]:
    """Search for many points at once, each in its own sorted slice of one flat array.

    With cumulative probabilities as edges and uniform points, this draws from many categorical
    distributions without gathering a copy of each.

    Args:
        edges: Ascending within each slice.
        first: Where each point's slice begins.
        n: The length of every slice.
        point: The values to search for.

    Returns:
        The index in `edges` of the slice's first edge that is at least `point`, or else of its last.
    """
    first = jnp.broadcast_to(first, point.shape)
    if n <= MAX_UNROLLED_TERMS:
        passed = ((take(edges, first + k) < point).astype(first.dtype) for k in range(n - 1))
        return sum(passed, first)
    halves = []
    while n > 1:
        halves.append(n // 2)
        n -= n // 2

    def bisect(first: Array, half: Array) -> tuple[Array, None]:
        return jnp.where(take(edges, first + half - 1) < point, first + half, first), None

    return lax.scan(bisect, first, jnp.array(halves, first.dtype))[0]


def cumsum_last_axis(values: Float[Array, "... terms"]) -> Float[Array, "... terms"]:
    """The running sum over the last axis, by products with a triangle of ones, block by block.

    XLA's own `cumsum` takes several nanoseconds a term.
    """
    n = values.shape[-1]
    if n <= MAX_UNROLLED_TERMS:
        return jnp.stack(list(itertools.accumulate(values[..., k] for k in range(n))), -1)
    # A block size that divides n needs no padding.
    divisors = (size for size in range(MAX_BLOCK, MIN_BLOCK - 1, -1) if n % size == 0)
    block = next(divisors, min(n, DEFAULT_BLOCK))
    padded = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -n % block)])
    triangle = jnp.triu(jnp.ones((block, block), values.dtype))
    within_block = contract("mk,kj->mj", padded.reshape(-1, block), triangle)
    within_block = within_block.reshape(*values.shape[:-1], -1, block)
    before_block = cumsum_last_axis(within_block[..., -1]) - within_block[..., -1]
    return (within_block + before_block[..., None]).reshape(padded.shape)[..., :n]


def solve_each(
    matrices: Float[Array, "n size size"], targets: Float[Array, "n size"]
) -> Float[Array, "n size"]:
    """Solve `matrices[i] @ x[i] = targets[i]` by LU, one system at a time.

    A batched call can deadlock. jaxlib shares a batch of LAPACK calls among XLA's threads and waits
    for them, so if as many programs as there are threads do so at once, none can go on.
    """
    return lax.map(lambda system: jnp.linalg.solve(*system), (matrices, targets))


@sequential_vmap
def triangular_factor(factor: Float[Array, "rank size"]) -> Float[Array, "size size"]:
    """The upper triangular R with RᵀR = factorᵀ factor, by QR.

    Under `vmap` it takes one matrix at a time, for the reason given in `solve_each`.
    """
    return jnp.linalg.qr(factor, mode="r")
