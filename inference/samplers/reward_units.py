"""Fitting the origin and the scales of the default prior on rewards to the data (empirical Bayes)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from induct.mdp.numerics.variances import POOLED_WEIGHT, borrowed_variance, moderated_variance
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats
from induct.models.rewards import RewardUnits

# Equal rewards show no scale. It is then this many times their size, or 1 if they are all 0, so
# that a reward not yet seen may be much larger.
EQUAL_REWARDS_SCALE = 10
# The least variance, in scale², which keeps precisions finite.
MIN_VARIANCE = 1e-24


def running_reward_units(space: Space, stats: SufficientStats) -> RewardUnits:
    """The units of an agent, which fits them again under `jit` whenever it draws.

    For the location and scale, each distinct outcome counts once however often it was seen. An agent
    must expect surprises, so every effect is on the scale of all rewards.
    """
    seen = stats.count > 0
    n_outcomes = jnp.maximum(seen.sum(), 1)
    # Averaging differences from one of the means gives equal rewards their exact location.
    origin = stats.mean[seen.argmax()]
    location = origin + (seen * (stats.mean - origin)).sum() / n_outcomes
    squares = seen * (stats.mean - location) ** 2 + stats.scatter / jnp.maximum(stats.count, 1)
    scale = jnp.sqrt(squares.sum() / n_outcomes)

    # Relative to the location, a smaller spread is rounding error: 2e-6 in float32, 3e-17 in float64.
    min_relative_scale = 1000 * jnp.finfo(scale.dtype).eps ** 1.25
    scale_if_equal = jnp.where(location == 0, 1, EQUAL_REWARDS_SCALE * abs(location))
    scale = jnp.where(scale <= min_relative_scale * abs(location), scale_if_equal, scale)

    scatter, repeats = (
        stats.pairs.sum(stats.scatter) / scale**2,
        stats.pairs.sum(stats.count - seen),
    )
    common = (scatter.sum() + 1) / (repeats.sum(dtype=float) + 1)
    noise = (scatter + POOLED_WEIGHT * common) / (repeats + POOLED_WEIGHT)
    return RewardUnits(location, scale, noise.reshape(space.allowed.shape))


def fit_reward_units(space: Space, stats: SufficientStats) -> RewardUnits:
    """The units of a log, in which each pair has its own scales. The layout must be packed."""
    location, scale = map(float, jax.jit(running_reward_units)(space, stats)[:2])
    seen = np.asarray(stats.count) > 0
    pair, count, mean, scatter = (np.asarray(x)[seen] for x in (stats.pairs.index, *stats.rewards))
    mean, scatter = (mean - location) / scale, scatter / scale / scale

    def by_pair(items: np.ndarray) -> Float[np.ndarray, "states actions"]:
        return np.bincount(pair, items, space.n_pairs).reshape(space.allowed.shape)

    visits = by_pair(count)
    # Differences from a pair's first outcome are exactly 0 where its rewards are equal.
    deviation = mean - mean[np.searchsorted(pair, pair)]
    deviation -= (by_pair(count * deviation) / visits.clip(1)).ravel()[pair]
    smallest_step = np.diff(np.unique(mean)).min(initial=1)
    noise = _pair_variances(moderated_variance, by_pair(scatter), by_pair(count - 1), smallest_step)
    # A pair's own spread would give more weight to the outcomes of pairs whose rewards were all
    # equal, which biases the effect of a next state where only some steps are paid.
    total_scatter = by_pair(scatter + count * deviation**2)
    spread = _pair_variances(borrowed_variance, total_scatter, (visits - 1).clip(0), smallest_step)
    typical = np.median(spread[visits > 0]) if seen.any() else 1.0
    # If a share p of the outcomes end an episode, their effect can explain a variance of 1 with 1 / p.
    n_ends = np.isin(np.asarray(stats.next_state)[seen], np.flatnonzero(space.terminal)).sum()
    end_variance = space.terminal * (n_ends > 0) * seen.sum() / max(n_ends, 1)
    fitted = (location, scale, noise, spread, typical, end_variance)
    return RewardUnits(*(jnp.asarray(x, float) for x in fitted))


def _pair_variances(
    pool: Callable[[np.ndarray, np.ndarray, Any], np.ndarray],
    scatter: Float[np.ndarray, "states actions"],
    repeats: Int[np.ndarray, "states actions"],
    smallest_step: float,
) -> Float[np.ndarray, "states actions"]:
    """Each pair's variance, pooled with its action's, which is pooled with that of the whole log.

    Args:
        pool: How a variance is pooled with a wider group's.
        scatter: The sum of squared deviations.
        repeats: Its degrees of freedom.
        smallest_step: The least difference between two mean rewards. If rewards only ever repeat
            exactly, a deviation is expected to be of this size, and not that of the largest reward.
    """
    expected = smallest_step**2 if repeats.any() and not scatter.any() else 1.0
    variance = moderated_variance(np.asarray(scatter.sum()), repeats.sum(), expected)
    variance = pool(scatter.sum(0), repeats.sum(0), variance)
    return np.maximum(pool(scatter, repeats, variance), MIN_VARIANCE)
