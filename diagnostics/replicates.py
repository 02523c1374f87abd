"""Simulating replicates of a log, and setting the log's statistics beside theirs.

A replicate is a log that could have been seen if a hypothesis held. The predictive checks and the
Markov check differ in the hypothesis and the statistics, and share the rest.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.figure import Figure

from induct.diagnostics.plots import canvas
from induct.mdp.steps import Steps

# A larger log is checked on a random choice of this many steps, which bounds the cost of a replicate.
MAX_CHECKED_STEPS = 50_000
# A misfit is over this many of the replicates' sds from their mean. Being outside all n replicates
# is not enough, since a sound log is above them all with chance 1 / (n + 1) for each statistic.
MIN_MISFIT_SDS = 3.5

# The statistics of one log, by the names that findings print.
Statistics = dict[str, float]


def subsample(n: int, rng: np.random.Generator) -> Int[np.ndarray, "kept"]:
    """Choose at most `MAX_CHECKED_STEPS` of `n` positions at random, and return them in order."""
    return np.sort(rng.choice(n, min(n, MAX_CHECKED_STEPS), replace=False))


def one_by_one(steps: Steps, rng: np.random.Generator) -> Steps:
    """At most `MAX_CHECKED_STEPS` of the steps, chosen at random, with no counts."""
    ends = np.cumsum(steps.times)
    row = np.searchsorted(ends, subsample(int(steps.times.sum()), rng), "right")
    return steps._replace(count=None, gaps=None).select(row)


def draw_successors(
    rng: np.random.Generator,
    transition: Float[np.ndarray, "rows states"],
    row: Int[np.ndarray, "steps"],
) -> Int[np.ndarray, "steps"]:
    """Draw a next state for each step, from that step's row of `transition`, by inverting its CDF."""
    n_rows, n_states = transition.shape
    cumulative = np.cumsum(transition, 1)
    cdf = np.nan_to_num(cumulative / np.maximum(cumulative[:, -1:], 1e-300))
    # With row i's CDF shifted to (i, i + 1], all rows form one sorted array, and one search serves.
    shifted_cdfs = (cdf + np.arange(n_rows)[:, None]).ravel()
    return np.searchsorted(shifted_cdfs, row + rng.random(len(row)), "right") % n_states


def compare_with_replicates(
    observed: Statistics,
    replicated: pd.DataFrame,
    tolerance: Mapping[str, float],
    *,
    one_sided: bool,
) -> pd.DataFrame:
    """Set each statistic of a log beside those of its replicates, and mark the misfits.

    A misfit lies outside all the replicates, and further from their mean than both its tolerance
    and `MIN_MISFIT_SDS` of their sds.

    Args:
        observed: The statistics of the log.
        replicated: The same statistics as columns, with a row for each replicate.
        tolerance: For each statistic, a difference that is too small to matter.
        one_sided: Whether only a statistic above its replicates can be a misfit.

    Returns:
        A row for each statistic: its value in the log, the replicates' 90% interval, the share of
            replicates that are at least as large, and `misfit`.
    """
    of_log = pd.Series(observed, dtype=float)
    outside = of_log > replicated.max()
    if not one_sided:
        outside |= of_log < replicated.min()
    negligible_gap = pd.Series(tolerance, dtype=float)[of_log.index]
    min_gap = np.maximum(MIN_MISFIT_SDS * replicated.std(), negligible_gap)
    columns = {
        "log": of_log,
        "replicated 5%": replicated.quantile(0.05),
        "replicated 95%": replicated.quantile(0.95),
        # A replicate that differs by rounding error counts as equal.
        "P(replicate >= log)": (replicated >= of_log - 1e-12).mean(),
        "misfit": outside & ((of_log - replicated.mean()).abs() > min_gap),
    }
    return pd.DataFrame(columns).rename_axis("statistic")


def plot_replicates(table: pd.DataFrame, replicated: pd.DataFrame) -> Figure:
    """Plot a histogram of each statistic's replicates, with the log's value as a line.

    Args:
        table: From `compare_with_replicates`. The line of a misfit is red.
        replicated: The replicates that it was given.
    """
    panel_width = max(canvas.WIDE_FIGURE / max(len(table), 2), 2.4)
    figure, panels = canvas.panels(len(table), width=panel_width, height=2.7)
    for axes, (name, row) in zip(panels, table.iterrows(), strict=True):
        # Matplotlib cannot cut a range of mere rounding error into bins.
        values = canvas.without_outliers(replicated[name]).round(12)
        axes.hist(values, bins=15, color=canvas.BLUE, alpha=0.45)
        axes.axvline(row["log"], color=canvas.RED if row["misfit"] else "black", linewidth=2)
        canvas.hide_y_axis(axes)
        axes.locator_params("x", nbins=3)
        canvas.title(axes, str(name), width=26)
    figure.supxlabel("The line is the log, and the bars are its replicates.", fontsize=9)
    return figure
