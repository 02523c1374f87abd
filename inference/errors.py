"""Failures of inference, which are errors and never results."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int

from induct.models.pytree import pytree


class InferenceError(RuntimeError):
    """A sampler or solver failed, so there is no result to give."""


@pytree
class Divergences:
    """Kept in a sampler's state, since compiled code cannot raise."""

    failed: Int[Array, "..."]
    steps: Int[Array, "..."]


def divergences_in(state: Any) -> list[Divergences]:
    leaves = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Divergences))
    return [leaf for leaf in leaves if isinstance(leaf, Divergences)]


def require_no_divergence(state: Any) -> None:
    """More than a stray one in a hundred means that part of the posterior is out of reach."""
    for tally in divergences_in(state):
        failed, steps = np.ravel(tally.failed), np.ravel(tally.steps)
        for i in np.flatnonzero(failed > 2 + steps / 100)[:1]:
            raise InferenceError(
                f"NUTS diverged in {failed[i]} of {steps[i]} steps on the prior's NumPyro model, so "
                "its draws cannot be trusted. Check that the model gives every logged transition some "
                "probability, write scales in non-centred form, and avoid Dirichlets of tiny concentration."
            )
