"""Importance weights, and how healthy they are."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def effective_size(weights: Float[Array, "*batch n"]) -> Float[Array, "*batch"]:
    """Kish's effective sample size of weights that are not in logs."""
    return weights.sum(-1) ** 2 / jnp.sum(weights**2, -1)
