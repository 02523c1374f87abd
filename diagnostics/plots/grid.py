"""A posterior drawn on the map of a grid world."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from induct.diagnostics.plots import canvas
from induct.diagnostics.results import as_tree, at_first_step, labels_of
from induct.diagnostics.terms import Terms, shown_draws
from induct.environments.catalogue import CATALOGUE
from induct.environments.grids import MOVES
from induct.environments.tabular import Environment

# An action gets an arrow only if it is likelier than this, so that the map stays legible.
MIN_ARROW_PROBABILITY = 0.05
# The arrow of a certain action, in cells. It stops just short of its cell's edge.
MAX_ARROW_LENGTH = 0.46


def plot_grid(posterior: Any, env: Environment | str, *, layer: int = 0) -> Figure:
    """Plot the posterior mean and sd of each state's value on the map of a grid world.

    If the actions are the four moves, arrows on the first map show the policy at the first step.
    A likelier action has a longer arrow. Cells that the result has no state for are grey.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`.
        env: The environment that the log came from, or its name in the catalogue.
        layer: Which state to show, from 0, where a cell has several, as the maze has for the flags held.

    Returns:
        A matplotlib figure of two maps.

    Raises:
        ValueError: If the environment has no map or lacks some of the result's states or actions,
            or if the result has no state in this layer.
    """
    tree = as_tree(posterior)
    grid = CATALOGUE[env]() if isinstance(env, str) and env in CATALOGUE else env
    if not isinstance(grid, Environment) or grid.cells is None:
        raise ValueError(f"{env!r} is not an environment whose states lie on a map.")
    states = _positions_in(grid.states, labels_of(tree, "state"))
    actions = _positions_in(grid.actions, labels_of(tree, "action"))
    if min(states.min(), actions.min()) < 0:
        raise ValueError(f"This result has states or actions that {grid.name} does not have.")
    # A state's layer is the number of earlier states in its cell.
    layers = pd.DataFrame(grid.cells).groupby([0, 1]).cumcount().to_numpy()
    shown = np.flatnonzero(layers[states] == layer)
    if not len(shown):
        raise ValueError(f"This result has no state in layer {layer!r} of {grid.name}.")

    cells, value = grid.cells[states[shown]], shown_draws(tree, "value")[:, shown]
    height, width = shape = tuple(grid.cells.max(0) + 1)
    inches_high = float(np.clip(0.5 + 3.7 * height / width, 2, 6))
    figure, (left, right) = canvas.panels(2, height=inches_high)
    has_arrows = len(grid.actions) == len(MOVES)
    title = f"Mean {Terms.of(tree).value}" + ", and the policy" * has_arrows
    _draw_map(left, shape, cells, value.mean(0), title=title, cmap="viridis")
    _draw_map(right, shape, cells, value.std(0), title="Posterior sd", cmap="magma")
    if has_arrows:
        _draw_policy(left, cells, at_first_step(tree, "policy")[shown], np.array(MOVES)[actions])
    return figure


def _positions_in(known: Iterable[Any], labels: np.ndarray) -> Int[np.ndarray, "labels"]:
    """The position of each label among the known ones, matched by text; -1 if it is not there."""
    return pd.Index(list(map(str, known))).get_indexer(labels.astype(str))


def _draw_map(
    axes: Axes,
    shape: tuple[int, ...],
    cells: Int[np.ndarray, "states 2"],
    values: Float[np.ndarray, "states"],
    *,
    title: str,
    cmap: str,
) -> None:
    image = np.full(shape, np.nan)
    image[cells[:, 0], cells[:, 1]] = values
    axes.figure.colorbar(axes.imshow(image, cmap=cmap), shrink=0.85)
    axes.set(xticks=[], yticks=[], facecolor=canvas.LIGHT_GREY)
    axes.spines[:].set_visible(False)
    canvas.title(axes, f"{title} (grey: not in the log)" if np.isnan(image).any() else title)


def _draw_policy(
    axes: Axes,
    cells: Int[np.ndarray, "states 2"],
    policy: Float[np.ndarray, "states actions"],
    moves: Int[np.ndarray, "actions 2"],
) -> None:
    """An arrow for each likely action, as long as the square root of its probability."""
    state, action = np.nonzero(policy > MIN_ARROW_PROBABILITY)
    row, column = cells[state].T
    down, right = moves[action].T * MAX_ARROW_LENGTH * np.sqrt(policy[state, action])
    in_cell_units: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1}
    style: dict[str, Any] = {"color": "white", "edgecolor": "black", "linewidth": 0.4}
    axes.quiver(column, row, right, down, width=0.06, **in_cell_units, **style)
