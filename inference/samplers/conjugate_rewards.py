"""Samplers for the conjugate priors on rewards, and for known rewards."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.samplers.base import RewardSampler
from induct.mdp.censored_kernels import over_logged_outcomes
from induct.mdp.core import expected_reward
from induct.mdp.kernels import Kernel, RowValues
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows
from induct.mdp.space import Space
from induct.mdp.stats import Moments, SufficientStats
from induct.models.distributions import Beta, Gamma, Normal
from induct.models.likelihoods import RewardLikelihood
from induct.models.rewards import beta_bernoulli_rewards, known_rewards, normal_gamma_rewards

# Draws of the expected reward, and of the sd of one reward about it.
MeanAndSd = tuple[Float[Array, "draws *cells"], Float[Array, "draws *cells"]]
# A vague prior's precision can underflow to 0.
MIN_PRECISION = 1e-30


@pytree
class IndependentRewardSampler(RewardSampler):
    """An independent conjugate prior for each cell. A subclass writes the posterior of one cell.

    Attributes:
        per_outcome: Whether a cell is an outcome (s, a, s'), rather than a pair (s, a).
    """

    per_outcome: bool = static(default=False, kw_only=True)

    def _posterior_model(self, seen: Moments) -> RewardLikelihood:
        """Run the NumPyro model with its parameters updated by each cell's rewards."""
        raise NotImplementedError

    def _sample(self, key: PRNGKeyArray, seen: Moments, n: int) -> MeanAndSd:
        """`n` draws from the same posterior, without NumPyro's handlers."""
        raise NotImplementedError

    def guide(self, space: Space, stats: SufficientStats) -> RewardLikelihood:
        if self.per_outcome:
            return self._posterior_model(
                Moments(*(stats.to_dense(space, x) for x in stats.rewards))
            )
        by_pair = stats.rewards.pooled(stats.pairs)
        return self._posterior_model(Moments(*(x.reshape(space.allowed.shape) for x in by_pair)))

    def draw(
        self,
        key: PRNGKeyArray,
        latent: None,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        kernel: Kernel,
        n: int,
    ) -> tuple[RowValues, RowValues]:
        if not self.per_outcome:
            mean, sd = self._sample(key, rows.rewards(stats).pooled(rows.outcomes), n)
            return mean.T, sd.T
        seen_key, unseen_key = jax.random.split(key)
        probability = over_logged_outcomes(kernel, stats, rows, n).split(rows, stats)
        seen_mean, seen_sd = self._sample(seen_key, rows.rewards(stats), n)
        no_data = Moments(*jnp.zeros((3, *probability.unseen.shape[:2])))
        unseen_mean, unseen_sd = self._sample(unseen_key, no_data, n)

        def over_next_states(seen: Array, unseen: Array) -> RowValues:
            from_seen = rows.outcomes.sum(probability.seen * seen.T)
            return from_seen + (probability.unseen * jnp.moveaxis(unseen, 0, -1)).sum(1)

        mean = over_next_states(seen_mean, unseen_mean)
        square = over_next_states(seen_mean**2 + seen_sd**2, unseen_mean**2 + unseen_sd**2)
        return mean, jnp.sqrt(jnp.maximum(square - mean**2, 0))


@pytree
class NormalGammaSampler(IndependentRewardSampler):
    """For `normal_gamma_rewards`, whose parameters these are."""

    mu: Float[ArrayLike, ""]
    kappa: Float[ArrayLike, ""]
    alpha: Float[ArrayLike, ""]
    beta: Float[ArrayLike, ""]

    def _updated(self, seen: Moments) -> tuple[Any, Any, Any, Any]:
        """The posterior's mu, kappa, alpha and beta."""
        kappa = self.kappa + seen.n
        mu = self.mu + seen.n / kappa * (seen.mean - self.mu)
        prior_error = self.kappa * seen.n / kappa * (seen.mean - self.mu) ** 2
        return mu, kappa, self.alpha + seen.n / 2, self.beta + (seen.scatter + prior_error) / 2

    def _posterior_model(self, seen: Moments) -> RewardLikelihood:
        return normal_gamma_rewards(*self._updated(seen))

    def _sample(self, key: PRNGKeyArray, seen: Moments, n: int) -> MeanAndSd:
        precision_key, mean_key = jax.random.split(key)
        mu, kappa, alpha, beta = self._updated(seen)
        precision = Gamma(alpha, beta, validate_args=False).sample(precision_key, (n,))
        precision = jnp.maximum(precision, MIN_PRECISION)
        mean = Normal(mu, lax.rsqrt(kappa * precision), validate_args=False).sample(mean_key)
        return mean, lax.rsqrt(precision)


@pytree
class BetaBernoulliSampler(IndependentRewardSampler):
    """For `beta_bernoulli_rewards`, whose parameters these are."""

    alpha: Float[ArrayLike, ""]
    beta: Float[ArrayLike, ""]
    binary = True

    def _updated(self, seen: Moments) -> tuple[Any, Any]:
        """The posterior's alpha and beta."""
        ones = seen.n * seen.mean
        return self.alpha + ones, self.beta + jnp.maximum(seen.n - ones, 0)

    def _posterior_model(self, seen: Moments) -> RewardLikelihood:
        return beta_bernoulli_rewards(*self._updated(seen))

    def _sample(self, key: PRNGKeyArray, seen: Moments, n: int) -> MeanAndSd:
        chance = Beta(*self._updated(seen), validate_args=False).sample(key, (n,))
        return chance, jnp.sqrt(chance * (1 - chance))


@pytree
class KnownRewardSampler(RewardSampler):
    """For `known_rewards`.

    Attributes:
        reward: The expected reward of each (s, a, s'), with length 1 on axes that do not matter.
    """

    reward: Float[Array, "#states #actions #states"]

    @property
    def known(self) -> Float[Array, "#states #actions #states"]:
        return self.reward

    @property
    def dense(self) -> bool:
        # Rewards that depend on both the pair and the next state are averaged over dense rows.
        return self.reward.shape[2] > 1 and self.reward.shape[:2] != (1, 1)

    def guide(self, space: Space, stats: SufficientStats) -> RewardLikelihood:
        reward = jnp.broadcast_to(self.reward, (*space.allowed.shape, self.reward.shape[2]))
        return known_rewards(reward[..., 0] if reward.shape[2] == 1 else reward)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: None,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        kernel: Kernel,
        n: int,
    ) -> tuple[RowValues, RowValues]:
        return expected_reward(self.reward[None], space, rows, kernel, n), jnp.zeros((1, 1))
