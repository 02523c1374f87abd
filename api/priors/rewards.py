"""Declarations of priors on rewards."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from induct import checks
from induct.models import rewards as models
from induct.models.effects import HierarchicalRewards as Effects
from induct.models.effects import Units
from induct.models.prior import RewardPrior
from induct.priors.declaration import Declaration, Frame
from induct.priors.lookups import by_outcome, refuse_where

PER = ("pair", "outcome")
_fit_units = jax.jit(Units.of)


def require_rewards(frame: Frame) -> None:
    if frame.log is not None and not frame.log.has_rewards:
        raise ValueError(
            "The log has no column 'reward'. Name it with reward='NAME' (--column reward=NAME) or "
            "cost='NAME', or declare known rewards in the prior."
        )


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalRewards(Declaration, section="rewards", kind="hierarchical"):
    """Effects of the pair and of the next state, in the unit of the logged rewards. The default."""

    def build(self, frame: Frame) -> RewardPrior:
        require_rewards(frame)
        return Effects(None if frame.table is None else _fit_units(frame.table))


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
        checks.one_of("rewards.per", self.per, PER)

    def build(self, frame: Frame) -> RewardPrior:
        require_rewards(frame)
        return models.NormalGammaRewards(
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
        checks.one_of("rewards.per", self.per, PER)

    def build(self, frame: Frame) -> RewardPrior:
        require_rewards(frame)
        if frame.log is not None:
            for row in np.flatnonzero(~np.isin(frame.log.reward, (0, 1)))[:1].tolist():
                raise ValueError(
                    f"{frame.log.where(row)}: the reward is {frame.log.reward[row]:g}, but a "
                    "Beta-Bernoulli prior takes only 0 and 1."
                )
        return models.BetaBernoulliRewards(self.alpha, self.beta, per_outcome=self.per == "outcome")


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

    def build(self, frame: Frame) -> RewardPrior:
        ((name, source),) = self.settings().items()
        given = by_outcome(source, frame, f"rewards.{name}", name) * (1 if name == "reward" else -1)
        refuse_where(
            ~np.isfinite(given), frame, lambda at: f"rewards.{name} gives no finite {name}"
        )
        return models.KnownRewards(jnp.asarray(_simplified(given, frame)))


def _simplified(given: np.ndarray, frame: Frame) -> np.ndarray:
    """Without the axes on which it does not depend, which spares dense draws."""
    allowed, exists = np.asarray(frame.space.allowed), np.asarray(frame.space.exists)
    given = np.where(np.isfinite(given), given, 0)
    if given.shape[2] > 1 and (given[..., exists] == given[..., :1]).all():
        return given[..., :1]
    if given.shape[2] > 1 and given.shape[:2] == allowed.shape:
        used = given[allowed]
        return used[None, :1] if (used == used[0]).all() else given
    return given
