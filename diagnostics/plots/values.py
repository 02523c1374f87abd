"""Plots of the posterior of values: at the start, by state and by stage."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from induct.diagnostics.estimate import Estimate
from induct.diagnostics.plots import canvas
from induct.diagnostics.plots.canvas import GREEN, MAX_LABELS, RED, axis_label
from induct.diagnostics.results import acting_states, as_tree, draws_of, find_state, labels_of
from induct.diagnostics.summaries import logged_returns
from induct.diagnostics.terms import Terms, policy_name, shown_draws


def plot_value(posterior: Any) -> Figure:
    """Plot the posterior density of the start value, with its central 90% shaded.

    For a plan or a comparison it also shows the reference policy's value and, in a second panel,
    the gain over it. A dotted line marks the mean logged return, if the result has one.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`. Or a dict that names several
            results, whose start values are then shown one below another.

    Returns:
        A matplotlib figure.
    """
    if isinstance(posterior, Mapping) and not isinstance(posterior, xr.DataTree | xr.Dataset):
        trees = {name: as_tree(each) for name, each in posterior.items()}
        every_terms = set(map(Terms.of, trees.values()))
        # Results that are read in different ways share no scale but that of their draws.
        terms = every_terms.pop() if len(every_terms) == 1 else Terms()
        return plot_side_by_side(
            {name: terms.sign * draws_of(tree, "start_value") for name, tree in trees.items()},
            terms,
        )
    tree = as_tree(posterior)
    terms, draws = Terms.of(tree), shown_draws(tree, "start_value")
    has_reference = "gain" in tree["posterior"]
    figure, panels = canvas.panels(2 if has_reference else 1)
    axes = panels[0]
    entries = [(canvas.density(axes, draws), f"policy {policy_name(tree)}")]
    if has_reference:
        reference = f"policy {policy_name(tree, 'reference')}"
        entries.append((canvas.density(axes, shown_draws(tree, "reference_value"), RED), reference))
        _draw_gain(panels[1], draws_of(tree, "gain"), reference, terms)
    if (returns := logged_returns(tree)) is not None:
        line = axes.axvline(returns.mean(), color="black", linestyle=":")
        entries.append((line, f"mean logged {terms.episode_return}"))
    if len(entries) > 1:
        # Make room for the legend above the densities.
        axes.set_ylim(0, (1 + 0.12 * len(entries)) * axes.get_ylim()[1])
        canvas.legend(axes, entries)
    axes.set(xlabel=axis_label(terms, terms.start_value), ylim=(0, None))
    canvas.title(axes, f"{Estimate.of_draws(draws)} (mean and 90% interval)")
    return figure


def _draw_gain(axes: Axes, gain: Float[np.ndarray, "draws"], reference: str, terms: Terms) -> None:
    canvas.density(axes, gain, GREEN)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.locator_params("x", nbins=5)
    axes.set(xlabel=axis_label(terms, f"{terms.gain} over {reference}"), ylim=(0, None))
    canvas.title(axes, f"{Estimate.of_draws(gain)}, P({terms.gain} > 0) = {(gain > 0).mean():.2f}")


def plot_side_by_side(draws: Mapping[Any, Float[np.ndarray, "draws"]], terms: Terms) -> Figure:
    """Plot several named sets of draws of the start value, with costs positive, a row for each."""
    if not draws:
        raise ValueError("There is no posterior to plot.")
    figure, (axes,) = canvas.panels(height=1.3 + 0.5 * len(draws))
    canvas.ridges(axes, list(draws.values()), draws)
    axes.set_xlabel(axis_label(terms, terms.start_value))
    canvas.title(axes, "Posteriors, with their median and 50% and 90% intervals")
    return figure


def plot_states(posterior: Any, states: Iterable[Any] | None = None) -> Figure:
    """Plot the posterior of each state's value.

    Up to 30 states get a labelled row each, with a density, a median, and 50% and 90% intervals.
    More are drawn as one fan chart, without labels and in order of their median value.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`.
        states: The labels of the states to show. By default all that are not terminal.

    Returns:
        A matplotlib figure.

    Raises:
        ValueError: If the result lacks one of the states, or there is none to show.
    """
    tree = as_tree(posterior)
    shown = acting_states(tree) if states is None else [find_state(tree, s) for s in states]
    if not len(shown):
        raise ValueError("There is no state to plot.")
    terms, value = Terms.of(tree), shown_draws(tree, "value")[:, shown]
    if len(shown) <= MAX_LABELS:
        figure, (axes,) = canvas.panels(height=canvas.height_for_rows(len(shown) + 3))
        canvas.ridges(axes, list(value.T), labels_of(tree, "state")[shown])
        axes.set(xlabel=axis_label(terms, terms.value), ylabel="state")
    else:
        figure, (axes,) = canvas.panels()
        by_median = np.argsort(np.median(value, 0))
        canvas.fan(axes, np.arange(len(shown)) + 1, value[:, by_median])
        axes.set_xlabel(f"the {len(shown):,} states, in order of {terms.value}")
        axes.set_ylabel(axis_label(terms, terms.value))
    canvas.title(axes, f"The {terms.value} of each state")
    return figure


def plot_stages(posterior: Any) -> Figure:
    """Plot the start value against the number of steps to go, as the backward pass built it up.

    The fan chart has the median, and 50% and 90% intervals. It runs from 0, with no steps to go, to
    the result's start value at the full horizon.

    Args:
        posterior: A result of `evaluate`, `compare` or `plan` that has a horizon.

    Returns:
        A matplotlib figure.

    Raises:
        ValueError: If the result has no horizon.
    """
    tree = as_tree(posterior)
    if "stages" not in tree:
        raise ValueError("This result has no stages, because it has no horizon.")
    terms, last_step_first = Terms.of(tree), shown_draws(tree, "start_value", "stages")[:, ::-1]
    by_steps_to_go = np.pad(last_step_first, ((0, 0), (1, 0)))
    figure, (axes,) = canvas.panels()
    canvas.fan(axes, np.arange(by_steps_to_go.shape[1]), by_steps_to_go)
    axes.set(xlabel="steps to go", ylabel=axis_label(terms, terms.start_value))
    canvas.title(axes, f"The backward pass of method {tree.attrs['method']}")
    return figure
