"""Declarations of priors on rewards."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from induct.data import validation
from induct.inference.samplers.base import RewardSampler
from induct.inference.samplers.conjugate_rewards import (
    BetaBernoulliSampler,
    KnownRewardSampler,
    NormalGammaSampler,
)
from induct.inference.samplers.hierarchical_rewards import (
    HierarchicalRewardSampler,
    fit_reward_units,
)
from induct.priors.context import BuildContext
from induct.priors.declaration import Declaration
from induct.priors.lookups import by_outcome, refuse_where

PER = ("pair", "outcome")
_fit_units = jax.jit(fit_reward_units)


def require_rewards(context: BuildContext) -> None:
    if context.log is not None and not context.log.has_rewards:
        raise ValueError(
            "The log has no column 'reward'. Name it with reward='NAME' (--column reward=NAME) or "
            "cost='NAME', or declare known rewards in the prior."
        )


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalRewards(Declaration, section="rewards", kind="hierarchical"):
    """Effects of the pair and of the next state, in the unit of the logged rewards. The default."""

    def build(self, context: BuildContext) -> RewardSampler:
        require_rewards(context)
        return HierarchicalRewardSampler(
            None if context.stats is None else _fit_units(context.stats)
        )


@dataclass(frozen=True, eq=False, repr=False)
class NormalGamma(Declaration, section="rewards", kind="normal-gamma"):
    """precision ~ Gamma(alpha, beta) and mean ~ N(mu, 1 / (kappa precision)), per pair or outcome."""

    mu: float = 0.0
    kappa: float = 1.0
    alpha: float = 1.0
    beta: float = 1.0
    per: str = "pair"
    finite = ("mu",)
    positive = ("kappa", "alpha", "beta")

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.one_of("rewards.per", self.per, PER)

    def build(self, context: BuildContext) -> RewardSampler:
        require_rewards(context)
        return NormalGammaSampler(
            self.mu, self.kappa, self.alpha, self.beta, per_outcome=self.per == "outcome"
        )


@dataclass(frozen=True, eq=False, repr=False)
class BetaBernoulli(Declaration, section="rewards", kind="beta-bernoulli"):
    """Rewards of 0 or 1, with the chance of 1 ~ Beta(alpha, beta), per pair or outcome."""

    alpha: float = 1.0
    beta: float = 1.0
    per: str = "pair"
    positive = ("alpha", "beta")

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.one_of("rewards.per", self.per, PER)

    def build(self, context: BuildContext) -> RewardSampler:
        require_rewards(context)
        if context.log is not None:
            for row in np.flatnonzero(~np.isin(context.log.reward, (0, 1)))[:1].tolist():
                raise ValueError(
                    f"{context.log.where(row)}: the reward is {context.log.reward[row]:g}, but a "
                    "Beta-Bernoulli prior takes only 0 and 1."
                )
        return BetaBernoulliSampler(self.alpha, self.beta, per_outcome=self.per == "outcome")


@dataclass(frozen=True, eq=False, repr=False)
class KnownRewards(Declaration, section="rewards", kind="known"):
    """Expected rewards, or costs, of (state, action) or (state, action, next_state).

    Either is a number, an array, a function, a mapping, or a table with the column `reward` or `cost`.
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
        given = by_outcome(source, context, f"rewards.{name}", name) * (
            1 if name == "reward" else -1
        )
        refuse_where(
            ~np.isfinite(given), context, lambda at: f"rewards.{name} gives no finite {name}"
        )
        return KnownRewardSampler(jnp.asarray(_simplified(given, context)))


def _simplified(given: np.ndarray, context: BuildContext) -> np.ndarray:
    """Without the axes on which it does not depend, which spares dense draws."""
    allowed, exists = np.asarray(context.space.allowed), np.asarray(context.space.exists)
    given = np.where(np.isfinite(given), given, 0)
    if given.shape[2] > 1 and (given[..., exists] == given[..., :1]).all():
        return given[..., :1]
    if given.shape[2] > 1 and given.shape[:2] == allowed.shape:
        used = given[allowed]
        return used[None, :1] if (used == used[0]).all() else given
    return given
