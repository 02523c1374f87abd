"""Plots of the posterior of values: at the start, by state and by stage."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from induct.diagnostics.estimate import Estimate
from induct.diagnostics.plots import canvas
from induct.diagnostics.plots.canvas import GREEN, MOST_LABELS, RED, plain
from induct.diagnostics.results import acting_states, as_tree, draws_of, find_state, labels_of


def plot_value(posterior: Any) -> Figure:
    """The posterior of the start value, or of several if given a dict that names them.

    A plan or a comparison also shows the reference policy, and the gain over it.
    """
    if isinstance(posterior, Mapping) and not isinstance(posterior, xr.DataTree | xr.Dataset):
        return plot_side_by_side(
            {name: draws_of(as_tree(each), "start_value") for name, each in posterior.items()}
        )
    tree = as_tree(posterior)
    draws, paired = draws_of(tree, "start_value"), "gain" in tree["posterior"]
    figure, row = canvas.panels(2, 4.8) if paired else canvas.panels()
    axes = row[0]
    entries = [(canvas.density(axes, draws), f"policy {tree.attrs['policy']}")]
    if paired:
        reference, gain = f"policy {tree.attrs['reference']}", draws_of(tree, "gain")
        entries.append((canvas.density(axes, draws_of(tree, "reference_value"), RED), reference))
        canvas.density(row[1], gain, GREEN)
        row[1].axvline(0, color="black", linewidth=0.8)
        row[1].locator_params("x", nbins=5)
        row[1].set(xlabel=f"gain over {plain(reference)}", ylim=(0, None))
        canvas.title(row[1], f"{Estimate.of_draws(gain)}, P(gain > 0) = {(gain > 0).mean():.2f}")
    if "logged_return" in tree["constant_data"]:
        mean = float(tree["constant_data"]["logged_return"].mean())
        entries.append((axes.axvline(mean, color="black", linestyle=":"), "mean logged return"))
    if len(entries) > 1:
        axes.set_ylim(0, (1 + 0.12 * len(entries)) * axes.get_ylim()[1])
        canvas.legend(axes, entries)
    axes.set(xlabel="start value", ylim=(0, None))
    canvas.title(axes, f"{Estimate.of_draws(draws)} (mean and 90% interval)")
    return figure


def plot_side_by_side(draws: Mapping[Any, np.ndarray]) -> Figure:
    if not draws:
        raise ValueError("There is no posterior to plot.")
    figure, (axes,) = canvas.panels(height=1.3 + 0.5 * len(draws))
    canvas.ridges(axes, list(draws.values()), draws)
    axes.set_xlabel("start value")
    canvas.title(axes, "Posteriors, with their median and 50% and 90% intervals")
    return figure


def plot_states(posterior: Any, states: Iterable[Any] | None = None) -> Figure:
    """The value of each state, or of these. Many states are shown in order of value, unnamed."""
    tree = as_tree(posterior)
    shown = acting_states(tree) if states is None else [find_state(tree, s) for s in states]
    if not len(shown):
        raise ValueError("There is no state to plot.")
    value = draws_of(tree, "value")[:, shown]
    if len(shown) <= MOST_LABELS:
        figure, (axes,) = canvas.panels(height=canvas.listed_height(len(shown) + 3))
        canvas.ridges(axes, list(value.T), labels_of(tree, "state")[shown])
        axes.set(xlabel="value", ylabel="state")
    else:
        figure, (axes,) = canvas.panels()
        canvas.fan(axes, np.arange(len(shown)) + 1, value[:, np.argsort(np.median(value, 0))])
        axes.set(xlabel=f"the {len(shown):,} states, in order of value", ylabel="value")
    canvas.title(axes, "The value of each state")
    return figure


def plot_stages(posterior: Any) -> Figure:
    """A fan chart of the start value as the backward pass adds stages."""
    tree = as_tree(posterior)
    if "stages" not in tree:
        raise ValueError("This result has no stages, because it has no horizon.")
    stages = draws_of(tree, "start_value", "stages")[:, ::-1]
    figure, (axes,) = canvas.panels()
    canvas.fan(axes, np.arange(stages.shape[1] + 1), np.pad(stages, ((0, 0), (1, 0))))
    axes.set(xlabel="steps to go", ylabel="start value")
    canvas.title(axes, f"The backward pass of method {tree.attrs['method']}")
    return figure
