"""Failures of inference, which are errors and never results."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

from induct.mdp.numerics.pytree import pytree

# A split R-hat above this is an error. `check_weights` warns well before.
MAX_RHAT = 1.2
# At discount 1, a draw this many times the median one comes from a loop that hardly ends.
MAX_RATIO_TO_MEDIAN = 1e6
# A shorter chain shows nothing of its autocorrelation.
MIN_CHAIN_LENGTH = 8


class InferenceError(RuntimeError):
    """A sampler or solver failed, so there is no result to give."""


@pytree
class Divergences:
    """A tally of NUTS's divergent steps, kept in the sampler's state since compiled code cannot raise."""

    failed: Int[Array, "..."]
    steps: Int[Array, "..."]


def divergences_in(state: Any) -> list[Divergences]:
    """The tallies anywhere in a pytree. There are none unless NUTS made it."""
    leaves = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Divergences))
    return [leaf for leaf in leaves if isinstance(leaf, Divergences)]


def require_no_divergence(state: Any) -> None:
    """Raise if over 1% of NUTS's steps diverged, which means that it misses part of the posterior."""
    for tally in divergences_in(state):
        failed, steps = np.ravel(tally.failed), np.ravel(tally.steps)
        # Two more are allowed, so that a short chain does not fail on a stray one.
        for i in np.flatnonzero(failed > 2 + steps / 100)[:1]:
            raise InferenceError(
                f"NUTS diverged in {failed[i]} of {steps[i]} steps on the prior's NumPyro model, so "
                "its draws cannot be trusted. Check that the model gives every logged transition some "
                "probability, write scales in non-centred form, and avoid Dirichlets of tiny concentration."
            )


def require_finite(*values: Any) -> None:
    """Raise unless all these draws of values are finite. None is passed over."""
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(values)):
        raise InferenceError(
            "In some posterior draws the policy's value is not finite, as happens when it never "
            "ends at discount 1. Give a horizon or a discount below 1."
        )


def require_no_endless_draw(values: Float[np.ndarray, "states draws"]) -> None:
    """Raise if some draw's values are so large that their mean would be that draw's alone."""
    largest = abs(values).max(0)
    if largest.max() > MAX_RATIO_TO_MEDIAN * np.median(largest) > 0:
        raise InferenceError(
            "In some posterior draws the policy all but never ends, and its value reaches "
            f"{largest.max():.0e}. Give a horizon or a discount below 1, or a prior that makes an end likelier."
        )


def is_constant(draws: np.ndarray) -> bool:
    """Whether draws differ by rounding error alone, so that no statistic of their spread means anything."""
    return bool(np.ptp(draws) <= 1e-9 * abs(draws).max())


def split_rhat(draws: Float[np.ndarray, "chains draws"]) -> float:
    """Split R-hat, or 1 for draws that are all the same."""
    return 1.0 if is_constant(draws) else float(split_gelman_rubin(draws))


def effective_draws(draws: Float[np.ndarray, "chains draws"]) -> float:
    """How many independent draws would give as good a mean, at most the number there are."""
    if draws.shape[1] < MIN_CHAIN_LENGTH or is_constant(draws):
        return float(draws.size)
    # By ranks, so that a heavy tail does not decide it (Vehtari and others, 2021).
    ranks = draws.ravel().argsort().argsort().reshape(draws.shape) * 1.0
    ess = float(effective_sample_size(ranks))
    return ess if 0 < ess < draws.size else float(draws.size)
