"""Plots that compare the actions in a state."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from induct.diagnostics.plots import canvas
from induct.diagnostics.plots.canvas import MOST_LABELS, plain
from induct.diagnostics.results import (
    acting_states,
    as_tree,
    at_first_step,
    draws_of,
    find_state,
    labels_of,
    probability_best,
)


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
        for y, x in np.argwhere(shown.notna()).tolist():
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
