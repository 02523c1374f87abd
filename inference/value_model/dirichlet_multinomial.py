"""The Dirichlet-multinomial likelihood of each row, accurate at any count."""

import math

import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from induct.mdp.space import PairValues, TransitionArray
from induct.mdp.stats import at_outcomes
from induct.models.linked import Given


def per_row(given: Given, by_outcome: Float[Array, "outcomes"]) -> PairValues:
    return given.stats.pairs.sum(by_outcome).reshape(given.shape)


def _log_gamma_ratio(n: Array, step: Array) -> Array:
    """log Γ(n + step) / Γ(n) for n >= 1, to 1e-7, by Stirling's series from n + 4.

    Two `gammaln`s would cancel at large counts, and their gradient is several times slower.
    """

    def tail(x: Array) -> Array:
        return jnp.polyval(jnp.array([1 / 1260, -1 / 360, 1 / 12]), x**-2) / x

    m = n + 4
    shifted = (m + step - 0.5) * jnp.log1p(step / m) + step * (jnp.log(m) - 1)
    shift = jnp.log(math.prod(1 + step / (n + k) for k in range(4)))
    return shifted + tail(m + step) - tail(m) - shift


def _log_rising(base: Array, count: Array) -> Array:
    """log Γ(base + count) / Γ(base), less log Γ(count), which in float32 would swamp it."""
    base, n = jnp.where(count > 0, base, 1), jnp.maximum(count, 1).astype(float)
    ratio = _log_gamma_ratio(n, base) - _log_gamma_ratio(jnp.ones(()), base) + jnp.log(base)
    return jnp.where(count > 0, ratio, 0)


def log_evidence(alpha: TransitionArray, given: Given) -> PairValues:
    """The Dirichlet-multinomial probability of each row's transitions, less `log_constant`."""
    seen = per_row(given, _log_rising(at_outcomes(alpha, given.stats), given.stats.count))
    return seen - _log_rising(alpha.sum(-1), given.stats.visits(given.space))


def log_constant(given: Given) -> PairValues:
    """What `log_evidence` and every marginal likelihood leave out. It depends on the counts alone."""
    count, visits = given.stats.count, given.stats.visits(given.space)
    return per_row(given, gammaln(jnp.maximum(count, 1.0))) - gammaln(jnp.maximum(visits, 1.0))
