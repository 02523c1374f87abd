"""Plots of posteriors, plans and runs. Each returns a matplotlib figure."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from induct.diagnostics import canvas
from induct.diagnostics.canvas import COLOURS, GREEN, MOST_LABELS, RED, plain
from induct.diagnostics.results import (
    acting_states,
    as_tree,
    at_first_step,
    draws_of,
    find_state,
    labels_of,
    probability_best,
)
from induct.diagnostics.summaries import Estimate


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


def plot_q(posterior: Any, state: Any = None) -> Figure:
    """Q of each action in a state, by default the likeliest start."""
    tree = as_tree(posterior)
    likeliest = int(tree["constant_data"]["start"].values.argmax())
    s = likeliest if state is None else find_state(tree, state)
    q, visits = draws_of(tree, "q")[:, s], at_first_step(tree, "visits")[s]
    allowed = np.flatnonzero(np.isfinite(q[0]))
    shown = np.sort(allowed[np.argsort(-visits[allowed], kind="stable")[:MOST_LABELS]])
    names = labels_of(tree, "action")
    figure, (axes,) = canvas.panels(height=canvas.listed_height(len(shown) + 3))
    canvas.ridges(axes, list(q[:, shown].T), names[shown])
    counts = axes.secondary_yaxis("right")
    counts.set_yticks(range(len(shown)), [f"{n:,}" for n in visits[shown]], fontsize=9)
    counts.set_ylabel("times tried")
    axes.set(xlabel="Q", ylabel="action")
    some = f", for the {len(shown)} most tried actions" * (len(shown) < len(allowed))
    canvas.title(axes, f"Q in state {plain(labels_of(tree, 'state')[s])}{some}")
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


def plot_best_action(posterior: Any, states: Iterable[Any] | None = None) -> Figure:
    """The probability that each action is best, in these states or in the most visited."""
    tree = as_tree(posterior)
    chance = probability_best(tree)
    chosen = [find_state(tree, s) for s in states or ()] or acting_states(tree, MOST_LABELS)
    shown = chance.reindex(labels_of(tree, "state")[chosen])
    likeliest = np.argsort(-shown.sum().to_numpy(), kind="stable")[:MOST_LABELS]
    shown = shown.iloc[:, np.sort(likeliest)]
    figure, (axes,) = canvas.panels(height=0.5 + canvas.listed_height(len(shown)))
    axes.set_facecolor("#dddddd")
    top = max(np.nan_to_num(shown.to_numpy()).max(), 0.1)
    figure.colorbar(axes.imshow(shown, cmap="Blues", vmin=0, vmax=top, aspect="auto"), aspect=30)
    if shown.shape[1] <= 10:
        for y, x in np.argwhere(shown.notna()):
            p = shown.iat[y, x]
            colour = "white" if p > 0.6 * top else "black"
            axes.text(x, y, f"{p:.2f}", ha="center", va="center", fontsize=8, color=colour)
    names = [plain(action, 16) for action in shown.columns]
    crowded = max(map(len, names)) * len(names) > 55
    axes.set_xticks(range(len(names)), names, rotation=90 * crowded, fontsize=8)
    canvas.name_rows(axes, shown.index)
    axes.set(xlabel="action" + " (grey: no candidate)" * bool(shown.isna().any(axis=None)))
    axes.set(ylabel="state", ylim=(len(shown) - 0.5, -0.5))
    some = f", in {len(shown)} of {len(chance):,} states" * (len(shown) < len(chance))
    canvas.title(axes, f"The probability that an action is best{some}")
    return figure


def plot_growth(start_value: xr.DataArray) -> Figure:
    """A fan chart of draws by (draw, transitions)."""
    figure, (axes,) = canvas.panels()
    canvas.fan(axes, start_value["transitions"].values, start_value.values)
    axes.set(xscale="log", xlabel="transitions seen", ylabel="start value")
    canvas.title(axes, "The posterior as the log arrives")
    return figure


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
