"""Declarations of priors on rewards."""

from dataclasses import dataclass

from induct.models.prior import RewardPrior
from induct.models.rewards import NormalGammaRewards
from induct.priors.declaration import Declaration, Frame


@dataclass(frozen=True, eq=False, repr=False)
class NormalGamma(Declaration, section="rewards", kind="normal-gamma"):
    """precision ~ Gamma(alpha, beta) and mean ~ N(mu, 1 / (kappa precision)), for each (s, a)."""

    mu: float = 0.0
    kappa: float = 1.0
    alpha: float = 1.0
    beta: float = 1.0
    finite = ("mu",)
    positive = ("kappa", "alpha", "beta")

    def build(self, frame: Frame) -> RewardPrior:
        return NormalGammaRewards(self.mu, self.kappa, self.alpha, self.beta)
