"""The likelihood of a log given an MDP, computed from the log's sufficient statistics."""

import math

import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import xlogy
from jaxtyping import Array, ArrayLike, Float

from induct.mdp.numerics.pytree import pytree
from induct.mdp.space import TransitionArray
from induct.mdp.stats import SufficientStats, at_outcomes
from induct.mdp.steps import ANY_STATE, CONTINUING_STATE, Steps

# One number for each (s, a), or for each (s, a, s').
RewardArray = Float[Array, "states actions"] | Float[Array, "states actions states"]
# The names of the two factors that hold the likelihood.
TRANSITIONS_SITE, REWARDS_SITE = "transitions_seen", "rewards_seen"


@pytree
class RewardLikelihood:
    """The distribution of one reward given the MDP. This base class is for known rewards.

    Attributes:
        mean: The expected reward.
    """

    mean: RewardArray

    def log_likelihood(self, stats: SufficientStats) -> Float[Array, "outcomes"]:
        """The log density of all the rewards seen with each outcome."""
        return jnp.zeros(stats.count.shape)

    def noise_variance(self) -> RewardArray | None:
        """The variance of a reward about `mean`, or None if it is no parameter of the model."""
        return None

    def simulate(self, rng: np.random.Generator, steps: Steps) -> Float[np.ndarray, "steps"]:
        """Draw a new reward for each of these steps."""
        return _at_steps(self.mean, steps)


@pytree
class GaussianLikelihood(RewardLikelihood):
    """reward ~ N(mean, 1 / precision)."""

    precision: RewardArray

    def log_likelihood(self, stats: SufficientStats) -> Float[Array, "outcomes"]:
        stats = _with_known_cells(stats, self.mean, self.precision)
        mean, precision = at_outcomes(self.mean, stats), at_outcomes(self.precision, stats)
        squares = stats.scatter + stats.count * (stats.mean - mean) ** 2
        return (stats.count * jnp.log(precision / (2 * math.pi)) - precision * squares) / 2

    def noise_variance(self) -> RewardArray:
        return 1 / self.precision

    def simulate(self, rng: np.random.Generator, steps: Steps) -> Float[np.ndarray, "steps"]:
        return rng.normal(_at_steps(self.mean, steps), _at_steps(self.precision, steps) ** -0.5)


@pytree
class BernoulliLikelihood(RewardLikelihood):
    """reward ~ Bernoulli(mean)."""

    def log_likelihood(self, stats: SufficientStats) -> Float[Array, "outcomes"]:
        stats = _with_known_cells(stats, self.mean)
        chance, wins = at_outcomes(self.mean, stats), stats.count * stats.mean
        return xlogy(wins, chance) + xlogy(stats.count - wins, 1 - chance)

    def simulate(self, rng: np.random.Generator, steps: Steps) -> Float[np.ndarray, "steps"]:
        return (rng.random(len(steps.pair)) < _at_steps(self.mean, steps)) * 1.0


def _with_known_cells(stats: SufficientStats, *parameters: RewardArray) -> SufficientStats:
    """A censored step's reward is left out if its distribution depends on the next state."""
    by_next_state = any(values.ndim == 3 and values.shape[2] > 1 for values in parameters)
    return stats.seen_only() if by_next_state else stats


def _at_steps(values: RewardArray, steps: Steps) -> Float[np.ndarray, "steps"]:
    n_states, n_actions = values.shape[:2]
    by_outcome = np.broadcast_to(np.atleast_3d(np.asarray(values)), (n_states, n_actions, n_states))
    return by_outcome.reshape(-1, n_states)[steps.pair, steps.next_state]


def outcome_probabilities(
    transition: TransitionArray, stats: SufficientStats
) -> Float[Array, "outcomes"]:
    """P(s' | s, a) for each slot. For a censored step it is P(not ended | s, a) if it went on, else 1."""
    probability = at_outcomes(transition, stats)
    if stats.censoring is None:
        return probability
    extra = stats.next_state - transition.shape[2]
    goes_on = at_outcomes(transition @ stats.censoring.continuing, stats)
    return jnp.select([extra == ANY_STATE, extra == CONTINUING_STATE], [1.0, goes_on], probability)


def transition_log_likelihood(
    transition: TransitionArray, stats: SufficientStats
) -> Float[Array, "outcomes"]:
    """count × the log of its probability for each observed outcome, and 0 for padding."""
    probability = jnp.where(stats.count > 0, outcome_probabilities(transition, stats), 1)
    return xlogy(stats.count.astype(float), probability)


def gap_log_likelihood(transition: TransitionArray, stats: SufficientStats) -> Float[ArrayLike, ""]:
    """What the log's gaps add to `transition_log_likelihood`."""
    if stats.censoring is None or stats.censoring.gaps is None:
        return 0.0
    return stats.censoring.gaps.log_likelihood(transition, stats.censoring.continuing)


def observe(transition: TransitionArray, rewards: RewardLikelihood, stats: SufficientStats) -> None:
    """Add the likelihood of a log to the NumPyro model that is being run."""
    numpyro.factor(
        TRANSITIONS_SITE,
        transition_log_likelihood(transition, stats).sum() + gap_log_likelihood(transition, stats),
    )
    numpyro.factor(REWARDS_SITE, rewards.log_likelihood(stats).sum())
