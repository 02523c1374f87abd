"""Declarations of priors on rewards. Their NumPyro models are in `models/rewards.py`."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from induct.data import validation
from induct.inference.samplers.base import RewardSampler
from induct.inference.samplers.conjugate_rewards import (
    BetaBernoulliSampler,
    KnownRewardSampler,
    NormalGammaSampler,
)
from induct.inference.samplers.hierarchical_rewards import HierarchicalRewardSampler
from induct.inference.samplers.reward_units import fit_reward_units
from induct.priors.context import BuildContext
from induct.priors.declaration import Declaration
from induct.priors.lookups import read_numbers, refuse_where

PER_CHOICES = ("pair", "outcome")


def require_rewards(context: BuildContext) -> None:
    """Raise `ValueError` if there is a log and it has no rewards to learn from."""
    if context.log is not None and not context.log.has_rewards:
        raise ValueError(
            "The log has no column 'reward'. Name it with reward='NAME' (--column reward=NAME) or "
            "cost='NAME', or declare known rewards in the prior."
        )


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalRewards(Declaration, section="rewards", kind="hierarchical"):
    """The default prior on rewards: random effects of the next state, the pair and the outcome.

    The mean reward of (s, a, s') is u(s') + v(s, a) + w(s, a, s'), and the variance of each effect
    is learned. The rewards' location and scale, and each pair's noise, are first fitted to the data,
    so the posterior follows any change of unit or origin. It has no settings.

    In TOML it is `kind = "hierarchical"` under `[rewards]`.
    """

    def build(self, context: BuildContext) -> RewardSampler:
        require_rewards(context)
        units = None if context.stats is None else fit_reward_units(context.space, context.stats)
        return HierarchicalRewardSampler(units)


@dataclass(frozen=True, eq=False, repr=False)
class NormalGamma(Declaration, section="rewards", kind="normal-gamma"):
    """Normal rewards with a conjugate prior on mean and precision. The defaults give the paper's.

        precision ~ Gamma(alpha, beta),   mean ~ N(mu, 1 / (kappa precision))

    The settings are in the rewards' own unit, so the defaults suit only rewards of about 1.

    In TOML it is `kind = "normal-gamma"` under `[rewards]`.

    Args:
        mu: The prior mean of the expected reward.
        kappa: The weight of `mu`, as a number of observations.
        alpha: The shape of the Gamma prior on the precision.
        beta: The rate of the Gamma prior on the precision.
        per: "pair" for an independent mean and precision at each (s, a), or "outcome" for one at
            each (s, a, s').
    """

    mu: float = 0.0
    kappa: float = 1.0
    alpha: float = 1.0
    beta: float = 1.0
    per: str = "pair"
    finite = ("mu",)
    positive = ("kappa", "alpha", "beta")

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.one_of("rewards.per", self.per, PER_CHOICES)

    def build(self, context: BuildContext) -> RewardSampler:
        require_rewards(context)
        return NormalGammaSampler(
            self.mu, self.kappa, self.alpha, self.beta, per_outcome=self.per == "outcome"
        )


@dataclass(frozen=True, eq=False, repr=False)
class BetaBernoulli(Declaration, section="rewards", kind="beta-bernoulli"):
    """Rewards of 0 or 1, with a conjugate prior on the probability of 1.

        mean ~ Beta(alpha, beta),   reward ~ Bernoulli(mean)

    Any other reward is an error. In TOML it is `kind = "beta-bernoulli"` under `[rewards]`.

    Args:
        alpha: The prior count of rewards of 1.
        beta: The prior count of rewards of 0.
        per: "pair" for an independent probability at each (s, a), or "outcome" for one at each
            (s, a, s').
    """

    alpha: float = 1.0
    beta: float = 1.0
    per: str = "pair"
    positive = ("alpha", "beta")

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.one_of("rewards.per", self.per, PER_CHOICES)

    def build(self, context: BuildContext) -> RewardSampler:
        require_rewards(context)
        log = context.log
        if log is not None and not (is_binary := np.isin(log.reward, (0, 1))).all():
            row = int(is_binary.argmin())
            raise ValueError(
                f"{log.where(row)}: the reward is {log.reward[row]:g}, but a Beta-Bernoulli prior "
                "takes only 0 and 1."
            )
        return BetaBernoulliSampler(self.alpha, self.beta, per_outcome=self.per == "outcome")


@dataclass(frozen=True, eq=False, repr=False)
class KnownRewards(Declaration, section="rewards", kind="known"):
    """Expected rewards with no uncertainty. Logged rewards are not used, and the log may have none.

    In TOML it is `kind = "known"` under `[rewards]`.

    Args:
        reward: The expected reward of each (s, a) or (s, a, s'). It is one number, an array, a
            function of (state, action) or (state, action, next_state), a mapping from a state or
            from such a tuple, or a table with the column `reward`. In a table, an absent column or
            an empty cell stands for all, and the more specific row wins. Outcomes that
            the prior on transitions rules out may be left out.
        cost: The negative of `reward`, in the same forms. A table has the column `cost`. Give
            exactly one of the two.
    """

    reward: Any = None
    cost: Any = None
    finite = tables = ("reward", "cost")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.reward is None) == (self.cost is None):
            raise ValueError("Known rewards need either rewards.reward or rewards.cost.")

    def build(self, context: BuildContext) -> RewardSampler:
        ((name, source),) = self.settings().items()
        key, sign = f"rewards.{name}", 1 if name == "reward" else -1
        reward = read_numbers(source, context, key, name) * sign
        missing = ~np.isfinite(reward)
        if context.transitions is not None and reward.shape[2] > 1 and missing.any():
            missing = missing & np.asarray(context.transitions.support(context.space))
        refuse_where(missing, context, lambda at: f"{key} gives no finite {name}")
        # The gaps that are left are padding, impossible or not allowed.
        reward = np.where(np.isfinite(reward), reward, 0)
        return KnownRewardSampler(jnp.asarray(_collapse_constant_axes(reward, context)))


def _collapse_constant_axes(
    reward: Float[np.ndarray, "#states #actions #states"], context: BuildContext
) -> Float[np.ndarray, "#states #actions #states"]:
    """Reduce rewards by outcome to rewards by pair or by next state, where that loses nothing.

    Rewards that depend on both would force dense draws of the transitions.
    """
    allowed, exists = np.asarray(context.space.allowed), np.asarray(context.space.exists)
    if reward.shape[2] == 1:
        return reward
    if (reward[..., exists] == reward[..., :1]).all():
        return reward[..., :1]
    if reward.shape[:2] == allowed.shape:
        rows = reward[allowed]
        if (rows == rows[0]).all():
            return rows[None, :1]
    return reward
