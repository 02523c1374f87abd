"""Cross-fitting: valuing a planned policy on data that had no part in choosing it.

A policy looks better than it is on the log that chose it, because it picks the actions that were
lucky there. So the log is split into folds, and each fold values the policy planned on the others.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int
from scipy.stats import trim_mean

from induct.mdp.steps import Steps

# A log with fewer episodes than this is cut into about as many blocks of consecutive steps.
MIN_UNITS = 30
# So is a log in which one episode is over this share of the steps.
MAX_EPISODE_SHARE = 0.1
# A fold's mean leaves out this share of its draws at each end, since at discount 1 a rare draw
# that hardly ends has a huge value.
TRIMMED_SHARE = 0.05


def assign_folds(
    episode: Int[np.ndarray, "steps"], folds: int, seed: int
) -> Int[np.ndarray, "steps"]:
    """Deal a log's steps into folds at random, by whole episodes where there are enough of them.

    Args:
        episode: The number of each step's episode, in order.
        folds: The number of folds.
        seed: Decides the split.

    Returns:
        The fold of each step.
    """
    unit = independent_units(episode)
    return np.random.default_rng(seed).permutation(unit[-1] + 1)[unit] % folds


def independent_units(episode: Int[np.ndarray, "steps"]) -> Int[np.ndarray, "steps"]:
    """Number the episodes from 0 or, if there are too few of them, blocks of consecutive steps."""
    n_steps, begins = len(episode), np.diff(episode, prepend=-1) != 0
    if begins.sum() < MIN_UNITS or np.bincount(episode).max() / n_steps > MAX_EPISODE_SHARE:
        begins = begins | (np.arange(n_steps) % max(n_steps // MIN_UNITS, 1) == 0)
    return np.cumsum(begins) - 1


def split_into_folds(
    steps: Steps, episode: Int[np.ndarray, "steps"], folds: int, seed: int
) -> Callable[[int], Int[np.ndarray, "steps"]]:
    """A function from a fold to the number of times that each step is in it.

    A row with a count stands for steps of many episodes, so its count is shared among the folds.
    """
    if steps.count is None:
        fold_of_step = assign_folds(episode, folds, seed)
        return lambda fold: (fold_of_step == fold) * 1
    shares = np.random.default_rng(seed).multinomial(steps.count, np.full(folds, 1 / folds))
    return lambda fold: shares[:, fold]


def pool_folds(by_fold: Sequence[Any], draws: int) -> Any:
    """Join the folds' draws, after shifting each fold's trimmed mean to the average of those means.

    The result has the spread of a single fold. Averaging the folds would narrow it, but would
    shrink neither the prior's pull on a fold nor the gap to the policy planned on the whole log,
    and the folds are not independent.

    Args:
        by_fold: For each fold, a pytree of arrays with the draws last.
        draws: How many to keep in all.
    """

    def pooled(*parts: np.ndarray) -> np.ndarray:
        means = [trim_mean(part, TRIMMED_SHARE, -1)[..., None] for part in parts]
        shifted = [part - mean + np.mean(means, 0) for part, mean in zip(parts, means, strict=True)]
        # Interleaved, so that every chain has all the folds.
        return np.stack(shifted, -1).reshape(*parts[0].shape[:-1], -1)[..., :draws]

    return jax.tree.map(pooled, *by_fold)
