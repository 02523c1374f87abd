"""The learning curves of a run."""

from itertools import cycle

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from induct.diagnostics.estimate import Estimate
from induct.diagnostics.plots import canvas
from induct.diagnostics.plots.canvas import COLOURS, plain


def plot_learning(results: xr.Dataset) -> Figure:
    """Each agent's mean reward per step and regret, with 90% intervals of the mean over seeds."""
    if not isinstance(results, xr.Dataset) or "cumulative_reward" not in results:
        raise ValueError(f"Expected the result of run, not a {type(results).__name__}.")
    step = results["step"]
    curves = {"reward per step so far": results["cumulative_reward"] / np.maximum(step, 1)}
    if "regret" in results:
        curves["regret"] = results["regret"]
    figure, row = canvas.panels(len(curves), 4.8 if len(curves) > 1 else 6.4, 3.6)
    for (name, values), axes in zip(curves.items(), row, strict=True):
        entries = []
        styles = cycle([(colour, line) for line in ("-", "--", ":") for colour in COLOURS])
        for agent, (colour, line) in zip(results["agent"].values, styles, strict=False):
            runs = values.sel(agent=agent).transpose("step", "seed").values
            mean, _, low, high = np.array([Estimate.of_mean(seeds) for seeds in runs]).T
            axes.fill_between(step, low, high, color=colour, alpha=0.18, linewidth=0)
            entries.append((axes.plot(step, mean, line, color=colour)[0], agent))
        axes.set(xlabel="step", ylabel=name)
        axes.locator_params("x", nbins=5)
    if "optimal_gain" in results.attrs:
        best = row[0].axhline(results.attrs["optimal_gain"], color="black", linestyle=":")
        entries.append((best, "optimal"))
    canvas.legend(row[0], entries)
    seeds = results.sizes["seed"]
    over = f"mean of {seeds} seeds, with its 90% interval" if seeds > 1 else "one seed"
    canvas.title(row[0], f"{plain(results.attrs['environment'])}: {over}")
    return figure
