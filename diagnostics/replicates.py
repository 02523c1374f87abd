"""What the predictive and Markov checks share: setting a log's statistics beside those of replicates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.figure import Figure

from induct.diagnostics.plots import canvas

# A larger log is checked on a random choice of this many steps.
MAX_CHECKED_STEPS = 50_000
# A misfit lies outside all the replicates, and this many of their sds from their mean.
MISFIT_SDS = 3.5
Statistics = dict[str, float]


def subsample(n: int, rng: np.random.Generator) -> Int[np.ndarray, "kept"]:
    return np.sort(rng.choice(n, min(n, MAX_CHECKED_STEPS), replace=False))


def joint_codes(first: np.ndarray, second: np.ndarray) -> Int[np.ndarray, "steps"]:
    """Numbers the distinct combinations of two whole numbers, neither negative, from 0."""
    return pd.factorize(first.astype(np.int64) * (second.max(initial=0) + 1) + second)[0]


def draw_successors(
    rng: np.random.Generator, transition: Float[np.ndarray, "rows states"], row: np.ndarray
) -> Int[np.ndarray, "steps"]:
    """One search serves all steps, with row i's cumulative probabilities laid on (i, i + 1]."""
    cumulative = np.cumsum(transition, 1)
    cumulative = cumulative / np.maximum(cumulative[:, -1:], 1e-300)
    laid = (np.nan_to_num(cumulative) + np.arange(len(transition))[:, None]).ravel()
    return np.searchsorted(laid, row + rng.random(len(row)), "right") % transition.shape[1]


def judge_statistics(
    observed: Statistics, replicated: pd.DataFrame, slack: Mapping[str, float], one_sided: bool
) -> pd.DataFrame:
    seen = pd.Series(observed, dtype=float)
    gap = seen - replicated.mean()
    outside = (seen > replicated.max()) | ((seen < replicated.min()) & (not one_sided))
    least = np.maximum(MISFIT_SDS * replicated.std(), pd.Series(slack, dtype=float)[seen.index])
    columns = {
        "log": seen,
        "replicated 5%": replicated.quantile(0.05),
        "replicated 95%": replicated.quantile(0.95),
        "P(replicate >= log)": (replicated >= seen - 1e-12).mean(),
        "misfit": outside & (gap.abs() > least),
    }
    return pd.DataFrame(columns).rename_axis("statistic")


def plot_replicates(table: pd.DataFrame, replicated: pd.DataFrame) -> Figure:
    figure, row = canvas.panels(len(table), max(9.6 / max(len(table), 2), 2.4), 2.7)
    for axes, (name, line) in zip(row, table.iterrows(), strict=True):
        kept, colour = canvas.bulk(replicated[name]), canvas.RED if line["misfit"] else "black"
        axes.hist(kept.round(12), 15, color=canvas.BLUE, alpha=0.45)
        axes.axvline(line["log"], color=colour, linewidth=2)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.locator_params("x", nbins=3)
        canvas.title(axes, str(name), 26)
    figure.supxlabel("The line is the log, and the bars are its replicates.", fontsize=9)
    return figure
