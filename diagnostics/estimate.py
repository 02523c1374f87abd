"""A number with its uncertainty, and how it is printed."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# The probability inside every interval that is shown.
LEVEL = 0.9
LOW_QUANTILE, HIGH_QUANTILE = (1 - LEVEL) / 2, (1 + LEVEL) / 2


class Estimate(NamedTuple):
    """A mean, with its sd and its central 90% interval. It prints as `mean [low, high]`.

    Attributes:
        mean: The point estimate.
        sd: The sd of posterior draws, or the standard error of a sample's mean.
        low: The interval's lower end.
        high: The interval's upper end.
    """

    mean: float
    sd: float
    low: float
    high: float

    @classmethod
    def of_draws(cls, draws: ArrayLike) -> "Estimate":
        """The mean, sd and quantiles of draws from a posterior, in an array of any shape."""
        flat = np.ravel(draws)
        low, high = np.quantile(flat, [LOW_QUANTILE, HIGH_QUANTILE])
        return cls(float(flat.mean()), float(flat.std(ddof=1)), float(low), float(high))

    @classmethod
    def of_mean(cls, sample: ArrayLike) -> "Estimate":
        """The mean of independent observations, with its standard error and Student interval."""
        from scipy.special import stdtrit

        flat = np.ravel(sample)
        mean, n = float(flat.mean()), len(flat)
        error = float(flat.std(ddof=1)) / math.sqrt(n) if n > 1 else math.nan
        margin = float(stdtrit(n - 1, HIGH_QUANTILE)) * error
        return cls(mean, error, mean - margin, mean + margin)

    def format(self, number: float) -> str:
        """Write a number with as many decimals as show three significant digits of the sd."""
        # An sd that is NaN, rounding error or huge is no guide to the precision.
        sd_is_usable = self.sd > 1e-9 * abs(self.mean) and 1e-9 < self.sd < 1e15
        if not sd_is_usable:
            return f"{number:,.6g}"
        decimals = max(2 - math.floor(math.log10(self.sd)), 0)
        return f"{number:,.{decimals}f}"

    def __str__(self) -> str:
        if math.isnan(self.sd):
            return self.format(self.mean)
        return f"{self.format(self.mean)} [{self.format(self.low)}, {self.format(self.high)}]"
