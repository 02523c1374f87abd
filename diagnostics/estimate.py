"""A number with its uncertainty, and how it is printed."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# The probability inside every interval that is shown.
LEVEL = 0.9


class Estimate(NamedTuple):
    """A mean, with its sd and its central 90% interval."""

    mean: float
    sd: float
    low: float
    high: float

    @classmethod
    def of_draws(cls, draws: ArrayLike) -> "Estimate":
        flat = np.ravel(draws)
        low, high = np.quantile(flat, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        return cls(float(flat.mean()), float(flat.std(ddof=1)), float(low), float(high))

    @classmethod
    def of_mean(cls, sample: ArrayLike) -> "Estimate":
        """The mean of independent observations, with its standard error and Student interval."""
        from scipy.special import stdtrit

        flat = np.ravel(sample)
        mean, n = float(flat.mean()), len(flat)
        error = float(flat.std(ddof=1)) / math.sqrt(n) if n > 1 else math.nan
        reach = float(stdtrit(n - 1, (1 + LEVEL) / 2)) * error
        return cls(mean, error, mean - reach, mean + reach)

    def format(self, number: float) -> str:
        """With as many decimals as the sd calls for."""
        if not self.sd > 1e-9 * abs(self.mean) or not 1e-9 < self.sd < 1e15:
            return f"{number:,.6g}"
        return f"{number:,.{max(2 - math.floor(math.log10(self.sd)), 0)}f}"

    def __str__(self) -> str:
        if math.isnan(self.sd):
            return self.format(self.mean)
        return f"{self.format(self.mean)} [{self.format(self.low)}, {self.format(self.high)}]"
