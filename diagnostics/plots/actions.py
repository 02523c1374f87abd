"""Plots that compare the actions in a state."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from induct.diagnostics.plots import canvas
from induct.diagnostics.plots.canvas import MAX_LABELS, plain_label
from induct.diagnostics.results import (
    acting_states,
    as_tree,
    at_first_step,
    find_state,
    labels_of,
    positions_of_largest,
    probability_best,
)
from induct.diagnostics.terms import Terms, shown_draws

# With more actions than this, the cells of the heat map are too narrow to hold their numbers.
MAX_ANNOTATED_ACTIONS = 10
# The characters of action labels that fit side by side. Beyond this the labels are turned upright.
MAX_LABEL_CHARACTERS = 55


def plot_q(posterior: Any, state: Any = None) -> Figure:
    """Plot the posterior of Q for each action in a state, with how often the log tried it.

    Each allowed action gets a density, a median, and 50% and 90% intervals. Of over 30 actions, the
    30 most tried are shown.

    Args:
        posterior: A result of `evaluate`, `compare` or `plan` that has draws of `q`.
        state: The state's label. By default the likeliest first state.

    Returns:
        A matplotlib figure.

    Raises:
        ValueError: If the result has no draws of `q`, or no such state.
    """
    tree = as_tree(posterior)
    likeliest_start = int(tree["constant_data"]["start"].values.argmax())
    position = likeliest_start if state is None else find_state(tree, state)
    terms = Terms.of(tree)
    q, visits = shown_draws(tree, "q")[:, position], at_first_step(tree, "visits")[position]
    allowed = np.flatnonzero(np.isfinite(q[0]))
    shown = allowed[positions_of_largest(visits[allowed], MAX_LABELS)]

    figure, (axes,) = canvas.panels(height=canvas.height_for_rows(len(shown) + 3))
    canvas.ridges(axes, list(q[:, shown].T), labels_of(tree, "action")[shown])
    counts = axes.secondary_yaxis("right")
    counts.set_yticks(range(len(shown)), [f"{n:,}" for n in visits[shown]], fontsize=9)
    counts.set_ylabel("times tried")
    axes.set(
        xlabel=canvas.axis_label(terms, "Q, as a cost" if terms.is_cost else "Q"), ylabel="action"
    )
    title = f"Q in state {plain_label(labels_of(tree, 'state')[position])}"
    if len(shown) < len(allowed):
        title += f", for the {len(shown)} most tried actions"
    canvas.title(axes, title)
    return figure


def plot_best_action(posterior: Any, states: Iterable[Any] | None = None) -> Figure:
    """Plot the probability that each action is the best of its state, as a heat map.

    The numbers are those of `probability_best`. A cell is grey if its action is not allowed, or is
    one that the plan could not choose, or had to. Of over 30 actions, the 30 most often best are shown.

    Args:
        posterior: A plan, or a result of `evaluate` or `compare` that has draws of `q`.
        states: The labels of the states to show. By default the 30 most visited.

    Returns:
        A matplotlib figure.

    Raises:
        ValueError: If the result is no plan and has no draws of `q`, or lacks one of the states.
    """
    tree = as_tree(posterior)
    probability = probability_best(tree)
    named = [] if states is None else [find_state(tree, state) for state in states]
    chosen = named or acting_states(tree, MAX_LABELS)
    shown = probability.reindex(labels_of(tree, "state")[chosen])
    shown = shown.iloc[:, positions_of_largest(shown.sum().to_numpy(), MAX_LABELS)]

    figure, (axes,) = canvas.panels(height=0.5 + canvas.height_for_rows(len(shown)))
    figure.colorbar(_draw_heat_map(axes, shown), aspect=30)
    _label_actions(axes, shown.columns)
    canvas.label_rows(axes, shown.index)
    axes.set_xlabel("action (grey: no choice)" if shown.isna().any(axis=None) else "action")
    axes.set(ylabel="state", ylim=(len(shown) - 0.5, -0.5))
    title = "The probability that an action is best"
    if len(shown) < len(probability):
        title += f", in {len(shown)} of {len(probability):,} states"
    canvas.title(axes, title)
    return figure


def _draw_heat_map(axes: Axes, probability: pd.DataFrame) -> AxesImage:
    """Colour each cell, and write its number in it where there is room. NaN shows as grey."""
    axes.set_facecolor(canvas.LIGHT_GREY)
    darkest = max(np.nan_to_num(probability.to_numpy()).max(), 0.1)
    image = axes.imshow(probability, cmap="Blues", vmin=0, vmax=darkest, aspect="auto")
    if probability.shape[1] <= MAX_ANNOTATED_ACTIONS:
        for y, x in np.argwhere(probability.notna()).tolist():
            p = probability.iat[y, x]
            colour = "white" if p > 0.6 * darkest else "black"
            axes.text(x, y, f"{p:.2f}", ha="center", va="center", fontsize=8, color=colour)
    return image


def _label_actions(axes: Axes, actions: Iterable[Any]) -> None:
    labels = [plain_label(action, 16) for action in actions]
    crowded = max(map(len, labels)) * len(labels) > MAX_LABEL_CHARACTERS
    axes.set_xticks(range(len(labels)), labels, rotation=90 if crowded else 0, fontsize=8)
