"""Importance weights, and how healthy they are."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.mdp.numerics import variates

Tree = TypeVar("Tree")


def effective_size(weights: Float[Array, "*batch n"]) -> Float[Array, "*batch"]:
    """Kish's effective sample size of weights that are not in logs."""
    return weights.sum(-1) ** 2 / jnp.sum(weights**2, -1)


def resample(key: PRNGKeyArray, log_weights: Float[Array, "n"], size: int) -> Int[Array, "size"]:
    """Systematic resampling. The copies of a particle come out side by side."""
    # Imported late because it is slow, and whole because two threads that import its submodules
    # at once can each find the other's half loaded.
    import blackjax

    return blackjax.smc.resampling.systematic(key, jax.nn.softmax(log_weights), size)


def pick(key: PRNGKeyArray, log_weights: Float[Array, "n *blocks"], candidates: Tree) -> Tree:
    """One of the n candidates in each block. Their arrays begin with the axes of the weights."""
    gumbel = -jnp.log(-jnp.log(variates.uniform(key, log_weights.shape)))
    index = (log_weights + gumbel).argmax(0, keepdims=True)

    def chosen(items: Array) -> Array:
        trailing = (1,) * (items.ndim - index.ndim)
        return jnp.take_along_axis(items, index.reshape(index.shape + trailing), 0)[0]

    return jax.tree.map(chosen, candidates)


@jax.jit
def pareto_khat(log_weights: Float[Array, "n"]) -> Float[Array, ""]:
    """The tail index of the weights: over 0.7 they are unreliable, and at inf they collapsed."""
    import blackjax

    khat = blackjax.diagnostics.psis_weights(log_weights)[1]
    healthy = effective_size(jax.nn.softmax(log_weights)) > len(log_weights) / 2
    # The fit is NaN when the largest weights tie, as well as when all but a few are 0.
    return jnp.where(jnp.isnan(khat), jnp.where(healthy, 0, jnp.inf), khat)
