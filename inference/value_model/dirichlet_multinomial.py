"""The Dirichlet-multinomial likelihood of each row, accurate at any count.

For a row with concentrations α_t and counts n_t, whose sums are A and N,

    P(D | α) = Γ(A) / Γ(A + N) × Π_t Γ(α_t + n_t) / Γ(α_t)

Its log is `log_evidence + log_constant`. The second term does not depend on α, and at large counts
it would swamp the first in float32, so it is added only where the evidence is reported.
"""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, PRNGKeyArray

from induct.mdp.space import PairValues, TransitionArray
from induct.mdp.stats import at_outcomes
from induct.models.distributions import SupportDirichlet
from induct.models.linked import Given

# Stirling's series for log Γ(x) ends in 1 / 12x - 1 / 360x³ + 1 / 1260x⁵. Highest power first.
STIRLING_COEFFICIENTS = (1 / 1260, -1 / 360, 1 / 12)
# The series is taken at x + 4, where it is accurate to 1e-7, and Γ(x + 1) = x Γ(x) leads back to x.
STIRLING_SHIFT = 4


def sum_by_row(given: Given, by_outcome: Float[Array, "outcomes"]) -> PairValues:
    """Sum a number for each logged (s, a, s') over the successors s'."""
    return given.stats.pairs.sum(by_outcome).reshape(given.shape)


def _log_gamma_ratio(n: Array, step: Array) -> Array:
    """log Γ(n + step) / Γ(n) for n >= 1, by Stirling's series.

    Two `gammaln`s would cancel at large counts, and their gradient is several times slower.
    """

    def tail(x: Array) -> Array:
        return jnp.polyval(jnp.array(STIRLING_COEFFICIENTS), x**-2) / x

    m = n + STIRLING_SHIFT
    leading_terms = (m + step - 0.5) * jnp.log1p(step / m) + step * (jnp.log(m) - 1)
    recurrence = jnp.log(math.prod(1 + step / (n + k) for k in range(STIRLING_SHIFT)))
    return leading_terms + tail(m + step) - tail(m) - recurrence


def _log_rising_factorial(base: Array, count: Array) -> Array:
    """log Γ(base + count) / Γ(base), less log Γ(count), which in float32 would swamp it."""
    base, n = jnp.where(count > 0, base, 1), jnp.maximum(count, 1).astype(float)
    ratio = _log_gamma_ratio(n, base) - _log_gamma_ratio(jnp.ones(()), base) + jnp.log(base)
    return jnp.where(count > 0, ratio, 0)


def log_evidence(alpha: TransitionArray, given: Given) -> PairValues:
    """The Dirichlet-multinomial log probability of each row's transitions, less `log_constant`."""
    stats = given.stats.of_transitions()
    base = at_outcomes(alpha, stats)
    if stats.censoring is not None:
        # The censored steps come after the others, and go on with the mass of all that do.
        going_on = (alpha + stats.dense_counts(given.space)) @ stats.censoring.continuing
        base = jnp.where(stats.next_state < given.n_states, base, at_outcomes(going_on, stats))
    numerator = sum_by_row(given, _log_rising_factorial(base, stats.count))
    return numerator - _log_rising_factorial(alpha.sum(-1), stats.visits(given.space))


def log_constant(given: Given) -> PairValues:
    """Σ_t log Γ(n_t) - log Γ(N), which `log_evidence` and every `MarginalLikelihood` leave out."""
    stats = given.stats.of_transitions()
    count, visits = stats.count, stats.visits(given.space)
    return sum_by_row(given, gammaln(jnp.maximum(count, 1.0))) - gammaln(jnp.maximum(visits, 1.0))


def sample_dirichlet_posterior(
    key: PRNGKeyArray, alpha: TransitionArray, given: Given, shape: tuple[int, ...] = ()
) -> Float[Array, "*shape states actions states"]:
    """Draw every row from Dir(alpha + the logged counts), given also the censored steps that went on."""
    stats = given.stats.of_transitions()
    alpha = alpha + stats.dense_counts(given.space)
    if stats.censoring is None:
        return SupportDirichlet(alpha).sample(key, shape)
    # Those steps move a Beta share of the row to the states that go on. One key gives both Dirichlets
    # the same proportions among these states.
    key, share_key = jax.random.split(key)
    went_on = stats.censored_counts(given.space)[..., None]
    going_on = jnp.where(went_on > 0, alpha * stats.censoring.continuing, alpha)
    odds = jnp.concatenate([went_on, alpha.sum(-1, keepdims=True)], -1)
    share = SupportDirichlet(odds).sample(share_key, shape)[..., :1]
    whole, part = (SupportDirichlet(each).sample(key, shape) for each in (alpha, going_on))
    return whole + share * (part - whole)
