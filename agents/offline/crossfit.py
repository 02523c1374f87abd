"""Cross-fitting: measuring how much a log flatters the policy that was planned on it.

A policy looks better than it is on the log that chose it, because it picks the actions that were
lucky there. So the log is split into K folds, and a policy π_k is planned without each. With G the
estimated gain over the logging policy, the jackknife's estimate of that luck is

    (K - 1) × the mean over k of (G(π_k) without fold k - G(π_k) on the whole log)

Adding fold k moves the estimate 1/K of the way to what that fold alone shows of π_k.
"""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int
from scipy import stats

from induct.agents.offline.backups import BackupModel
from induct.inference.query import PolicyValues, Query, ValueDraws
from induct.inference.stages import mean_over_draws, values_by_step
from induct.mdp.kernels import Values
from induct.mdp.rows import Rows
from induct.mdp.steps import Steps

# A log with fewer episodes than this is cut into about as many blocks of consecutive steps.
MIN_UNITS = 30
# So is a log in which one episode is over this share of the steps.
MAX_EPISODE_SHARE = 0.1
# A mean over particles leaves out this share of them at each end, since at discount 1 a rare draw
# that hardly ends has a huge value.
TRIMMED_SHARE = 0.05
# Values and the shrinkage of their backups depend on each other, and are computed in turn this often.
SHRINKAGE_ROUNDS = 3
# The estimate of the luck is about as uncertain as it is large, up to this share of the gain's sd.
MAX_LUCK_ERROR = 0.75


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


@jax.jit
def estimate_gain(
    model: BackupModel, query: Query, logged: Query, rounds: ArrayLike
) -> Float[Array, "states"]:
    """Each state's gain over the logging policy. With one round, nothing is shrunk."""
    rounds = rounds if model.shrinks else 1

    def value_of(query: Query) -> Values:
        # To shrink a backup towards its state's common mean is to take that mean's actions instead.
        def shrunk(stage: tuple[Array, Array]) -> Float[Array, "rows"]:
            backups, policy, states = (
                model.backups(stage[0], query.discount),
                stage[1],
                query.rows.states,
            )
            moved = policy * backups.pull
            return policy - moved + backups.share * states.broadcast(states.sum(moved))

        def refine(_: Array, state: tuple[Array, Values]) -> tuple[Array, Values]:
            policy, guess = replace(query, policy=state[0]), state[1].mean(1)
            value, later = values_by_step(model.mdp, policy, mean_over_draws, guess=guess)
            return lax.map(shrunk, (later, own)), value

        own = jnp.broadcast_to(query.policy, (query.horizon or 1, query.rows.size))
        return lax.fori_loop(0, rounds, refine, (own, model.mdp.zero_values()))[1]

    gain = jnp.sort(value_of(query) - value_of(logged), 1)
    cut = int(TRIMMED_SHARE * gain.shape[1])
    return gain[:, cut : gain.shape[1] - cut].mean(1)


def beyond_noise(
    by_fold: Float[np.ndarray, "folds states"], start: Float[np.ndarray, "states"]
) -> Float[np.ndarray, "states"]:
    """The folds' mean luck, as far as it stands out from their disagreement (as by James and Stein)."""
    at_start = by_fold @ start
    noise = at_start.var(ddof=1) / len(by_fold)
    return by_fold.mean(0) * max(1 - noise / max(at_start.mean() ** 2, 1e-300), 0)


def without_luck(
    draws: ValueDraws,
    luck: Float[np.ndarray, "states"],
    start: Float[np.ndarray, "states"],
    rows: Rows,
    seed: int,
) -> ValueDraws:
    """Draws of a planned policy's values and gain on the whole log, less the luck and with its error."""
    values, gain, at_start = draws.values, draws.extra["gain"], float(start @ luck)
    low, high = np.quantile(gain, stats.norm.cdf([-1, 1]))
    error = min(1, MAX_LUCK_ERROR * (high - low) / 2 / max(abs(at_start), 1e-300))
    factor = 1 + error * np.random.default_rng(seed).standard_normal(len(gain))
    q, stages = values.q, values.stages
    if q is not None:
        q = q - np.append(luck, 0)[np.asarray(rows.states.group), None] * factor
    if stages is not None:
        stages = (
            stages - np.linspace(1, 0, len(stages), endpoint=False)[:, None] * at_start * factor
        )
    shifted = PolicyValues(
        values.value - luck[:, None] * factor, q, values.start_value - at_start * factor, stages
    )
    return replace(draws, values=shifted, extra={**draws.extra, "gain": gain - at_start * factor})
