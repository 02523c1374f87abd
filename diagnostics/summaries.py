"""Results in a few readable lines."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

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


def describe_posterior(posterior: xr.DataTree) -> str:
    settings = posterior.attrs
    value = Estimate.of_draws(posterior["posterior"]["start_value"])
    horizon = f", horizon {settings['horizon']}" if "horizon" in settings else ""
    lines = [
        f"Policy {settings['policy']}, discount {settings['discount']:g}{horizon}, "
        f"method {settings['method']}, {settings['draws']:,} draws",
        f"Start value: {value} (mean and 90% interval), sd {value.format(value.sd)}",
    ]
    if settings["kind"] == "plan":
        lines[1] += f", cross-fitted over {settings['folds']} folds"
    if "gain" in posterior["posterior"]:
        reference, gain = (
            posterior["posterior"][name].values for name in ("reference_value", "gain")
        )
        lines.append(f"Policy {settings['reference']}: {Estimate.of_draws(reference)}")
        lines.append(
            f"Gain over it: {Estimate.of_draws(gain)}, positive with probability {(gain > 0).mean():.2f}"
        )
    if "logged_return" in posterior["constant_data"]:
        plain = Estimate.of_mean(posterior["constant_data"]["logged_return"])
        lines.append(f"Plain mean return of the logged episodes: {plain}")
    if settings["untried_share"] >= 0.05:
        lines.append(
            f"With chance {settings['untried_share']:.2f} the policy takes an action that the log never "
            "tried in that state. From there on the value rests on the prior."
        )
    if "sd_ratio" in posterior["weights"]:
        lines.append(f"The sd is {float(posterior['weights']['sd_ratio']):.2f} of Method 1's.")
    if settings["method"] in ("1-paper", "mean-field"):
        lines.append("This method understates the uncertainty, often tenfold. Method 1 is exact.")
    return "\n".join(lines)


def run_table(results: xr.Dataset) -> pd.DataFrame:
    """Each agent's mean totals at the last step, with 90% intervals over seeds."""
    last = results.isel(step=-1)
    columns = {"cumulative_reward": "total reward", "regret": "regret"}
    return pd.DataFrame(
        {
            title: [
                str(Estimate.of_mean(runs)) for runs in last[name].transpose("agent", "seed").values
            ]
            for name, title in columns.items()
            if name in last
        },
        index=results["agent"].values,
    )


def describe_run(results: xr.Dataset) -> str:
    return (
        f"{results.attrs['environment']}, {results.attrs['steps']:,} steps, "
        f"{results.sizes['seed']} seeds (mean and 90% interval)\n{run_table(results).to_string()}"
    )
