"""The learning curves of a run."""

from itertools import cycle

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from induct.diagnostics.estimate import Estimate
from induct.diagnostics.plots import canvas
from induct.diagnostics.plots.canvas import COLOURS, plain_label

# Agents differ by colour, and by line style once the colours run out.
STYLES = tuple((colour, line) for line in ("-", "--", ":") for colour in COLOURS)


def plot_learning(results: xr.Dataset) -> Figure:
    """Plot each agent's average reward so far, and its regret, against the step.

    A line is the mean over seeds, and its band is the 90% Student interval of that mean. The regret,
    and a dotted line at the optimal reward per step, are shown if the result has them.

    Args:
        results: The result of `run`.

    Returns:
        A matplotlib figure.
    """
    if not isinstance(results, xr.Dataset) or "cumulative_reward" not in results:
        raise ValueError(f"Expected the result of run, not a {type(results).__name__}.")
    average_reward = results["cumulative_reward"] / np.maximum(results["step"], 1)
    figure, panels = canvas.panels(2 if "regret" in results else 1, height=3.6)
    left = panels[0]
    entries = _draw_curves(left, average_reward, "reward per step so far")
    if "regret" in results:
        _draw_curves(panels[1], results["regret"], "regret")
    if "optimal_gain" in results.attrs:
        optimal = left.axhline(results.attrs["optimal_gain"], color="black", linestyle=":")
        entries.append((optimal, "optimal"))
    canvas.legend(left, entries)
    seeds = results.sizes["seed"]
    what_is_shown = f"mean of {seeds} seeds, with its 90% interval" if seeds > 1 else "one seed"
    canvas.title(left, f"{plain_label(results.attrs['environment'])}: {what_is_shown}")
    return figure


def _draw_curves(axes: Axes, values: xr.DataArray, ylabel: str) -> list[tuple[Line2D, str]]:
    """Draw each agent's mean over seeds in its band, and return the entries of a legend."""
    step, entries = values["step"], []
    for agent, (colour, line) in zip(values["agent"].values, cycle(STYLES)):
        by_step = values.sel(agent=agent).transpose("step", "seed").values
        mean, _, low, high = np.array([Estimate.of_mean(by_seed) for by_seed in by_step]).T
        axes.fill_between(step, low, high, color=colour, alpha=0.18, linewidth=0)
        entries.append((axes.plot(step, mean, line, color=colour)[0], agent))
    axes.set(xlabel="step", ylabel=ylabel)
    axes.locator_params("x", nbins=5)
    return entries
