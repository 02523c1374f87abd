"""Plots of posteriors and of runs."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from induct.diagnostics.summaries import Estimate


def plot_value(posterior: xr.DataTree) -> Figure:
    draws = posterior["posterior"]["start_value"].values.ravel()
    value = Estimate.of_draws(draws)
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.hist(draws, 40, density=True)
    axes.axvspan(value.low, value.high, alpha=0.15)
    axes.set(xlabel="start value", title=f"{value} (mean and 90% interval)")
    return figure


def plot_learning(results: xr.Dataset) -> Figure:
    names = [name for name in ("cumulative_reward", "regret") if name in results]
    figure = Figure(figsize=(5 * len(names), 3.5), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        for agent in results["agent"].values:
            runs = results[name].sel(agent=agent).values
            axes.plot(results["step"], runs.mean(0), label=agent)
            axes.fill_between(results["step"], *np.quantile(runs, [0.05, 0.95], 0), alpha=0.2)
        axes.set(xlabel="step", ylabel=name.replace("_", " "))
        axes.legend()
    return figure
