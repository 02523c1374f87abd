"""Priors on rewards.

Each model records the expected rewards as the site `reward_mean`, and returns the likelihood of a
logged reward. Expected rewards are given for each (s, a), or for each (s, a, s').
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import lax
from jaxtyping import Array, Float

from induct.mdp.space import Space
from induct.models.distributions import Beta, Gamma, Normal, deterministic, sample
from induct.models.likelihoods import (
    BernoulliLikelihood,
    GaussianLikelihood,
    RewardArray,
    RewardLikelihood,
)

# The prior on each effect's variance is as strong as this many observations: the fewest with which
# its mean is finite.
VARIANCE_PRIOR_WEIGHT = 3
# The three effects and the noise are expected to explain equal shares of the rewards' variance.
TYPICAL_EFFECT_VARIANCE = 0.25


class RewardUnits(NamedTuple):
    """The origin and the scales in which the default prior is stated. Variances are in scale².

    Attributes:
        location: A typical reward.
        scale: The spread of all rewards.
        noise: For each pair, the variance of its rewards within one next state.
        spread: The same over all next states. It is the action's, unless the pair's is clearly less.
        typical_spread: That of a typical pair.
        end_variance: For each terminal state, the prior variance of its effect. It is 0 for a state
            whose effect is pooled with the others'.
    """

    location: Float[Array, ""] | float
    scale: Float[Array, ""] | float
    noise: Float[Array, "#states #actions"] | float
    spread: Float[Array, "#states #actions"] | float = 1.0
    typical_spread: Float[Array, ""] | float = 1.0
    end_variance: Float[Array, "#states"] | float = 0.0


def hierarchical_rewards(space: Space, units: RewardUnits) -> GaussianLikelihood:
    """The default prior: crossed random effects of the next state, the pair and the outcome.

        centre ~ N(0, 1),   σ_u², σ_v², σ_w² ~ InverseGamma(3/2, 3/8)
        u(s')       ~ N(centre, σ_u² typical_spread),   or N(centre, end_variance) if s' is terminal
        v(s, a)     ~ N(0, σ_v²)
        w(s, a, s') ~ N(0, σ_w² spread(s, a))
        reward      ~ N(location + scale (u + v + w), scale² noise(s, a))

    Where rewards follow from the next state alone, or from the pair alone, the other effects
    shrink to nothing, and unseen outcomes are predicted well. Only v is on the scale of all
    the rewards, so that one pair's huge reward does not blur the others'. A terminal state is not
    pooled with the rest, since an episode's last step often pays as no other does.

    Args:
        space: The states and actions.
        units: The location and the scales.
    """
    n_states, n_actions = space.allowed.shape
    location, scale, noise, spread, typical_spread, end_variance = units

    def iid(name: str, distribution: dist.Distribution, *shape: int) -> Array:
        return sample(name, distribution.expand(shape).to_event())

    half_weight = VARIANCE_PRIOR_WEIGHT / 2
    variance_prior = dist.InverseGamma(half_weight, half_weight * TYPICAL_EFFECT_VARIANCE)
    centre = iid("reward_centre", dist.Normal())
    sd_u, sd_v, sd_w = jnp.sqrt(iid("effect_variances", variance_prior, 3))
    sd_u = jnp.sqrt(jnp.where(end_variance > 0, end_variance, sd_u**2 * typical_spread))
    u = iid("next_effect", dist.Normal(centre, sd_u), n_states)
    v = iid("pair_effect", dist.Normal(0, sd_v), n_states, n_actions)
    sd_w *= jnp.sqrt(spread)[..., None]
    w = iid("outcome_effect", dist.Normal(0, sd_w), n_states, n_actions, n_states)
    mean = deterministic("reward_mean", location + scale * (u + v[..., None] + w))
    return GaussianLikelihood(mean, jnp.full((n_states, n_actions), 1 / (scale**2 * noise)))


def normal_gamma_rewards(
    mu: RewardArray, kappa: RewardArray, alpha: RewardArray, beta: RewardArray
) -> GaussianLikelihood:
    """The paper's prior (section 4.1), independently for each pair or outcome.

        precision ~ Gamma(alpha, beta)
        mean      ~ N(mu, 1 / (kappa precision))
        reward    ~ N(mean, 1 / precision)

    It is conjugate, so with updated parameters it is also the posterior.
    """
    precision = sample("reward_precision", Gamma(alpha, beta, validate_args=False).to_event())
    sd = lax.rsqrt(kappa * precision)
    mean = sample("reward_mean", Normal(mu, sd, validate_args=False).to_event())
    return GaussianLikelihood(mean, precision)


def beta_bernoulli_rewards(alpha: RewardArray, beta: RewardArray) -> BernoulliLikelihood:
    """Rewards of 0 or 1, independently for each pair or outcome.

        mean ~ Beta(alpha, beta),   reward ~ Bernoulli(mean)

    It is conjugate, so with updated parameters it is also the posterior.
    """
    mean = sample("reward_mean", Beta(alpha, beta, validate_args=False).to_event())
    return BernoulliLikelihood(mean)


def known_rewards(mean: RewardArray) -> RewardLikelihood:
    """Expected rewards with no uncertainty. Logged rewards then tell nothing."""
    return RewardLikelihood(deterministic("reward_mean", mean))
