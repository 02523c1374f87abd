"""Importance weights: resampling by them, and measures of how uneven they are."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.mdp.numerics import variates

Tree = TypeVar("Tree")


def effective_size(weights: Float[Array, "*batch n"]) -> Float[Array, "*batch"]:
    """Kish's effective sample size, (Σ w)² / Σ w², of weights that are not in logs."""
    return weights.sum(-1) ** 2 / jnp.sum(weights**2, -1)


def resample(key: PRNGKeyArray, log_weights: Float[Array, "n"], size: int) -> Int[Array, "size"]:
    """The indices of `size` particles, by systematic resampling. Copies come out side by side."""
    # Imported late because it is slow, and whole because two threads that import its submodules
    # at once can each find the other's half loaded.
    import blackjax

    return blackjax.smc.resampling.systematic(key, jax.nn.softmax(log_weights), size)


def sample_candidate(
    key: PRNGKeyArray, log_weights: Float[Array, "n *blocks"], candidates: Tree
) -> Tree:
    """Draw one of n candidates in proportion to its weight, independently in each block.

    It uses the Gumbel-max trick, for which the weights need not be normalised.

    Args:
        key: The random key.
        log_weights: The weight of each candidate in each block.
        candidates: A pytree of arrays whose leading axes broadcast with those of `log_weights`.

    Returns:
        The same pytree without its first axis.
    """
    gumbel = -jnp.log(-jnp.log(variates.uniform(key, log_weights.shape)))
    index = (log_weights + gumbel).argmax(0, keepdims=True)

    def chosen(items: Array) -> Array:
        trailing = (1,) * (items.ndim - index.ndim)
        return jnp.take_along_axis(items, index.reshape(index.shape + trailing), 0)[0]

    return jax.tree.map(chosen, candidates)


@jax.jit
def pareto_khat(log_weights: Float[Array, "n"]) -> Float[Array, ""]:
    """The shape k of a generalised Pareto distribution fitted to the largest weights.

    Over 0.7 the weights are unreliable (Vehtari, Simpson, Gelman, Yao and Gabry, "Pareto smoothed
    importance sampling"). Where no fit is possible it is 0 for even weights, and otherwise infinite.
    """
    import blackjax

    khat = blackjax.diagnostics.psis_weights(log_weights)[1]
    is_even = effective_size(jax.nn.softmax(log_weights)) > len(log_weights) / 2
    # The fit is NaN when the largest weights tie, as well as when all but a few are 0.
    return jnp.where(jnp.isnan(khat), jnp.where(is_even, 0, jnp.inf), khat)
