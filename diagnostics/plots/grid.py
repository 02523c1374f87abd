"""A posterior drawn on the map of a grid world."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from induct.diagnostics.plots import canvas
from induct.diagnostics.results import as_tree, at_first_step, draws_of, labels_of
from induct.environments.catalogue import CATALOGUE
from induct.environments.grids import MOVES
from induct.environments.tabular import Environment


def plot_grid(posterior: Any, env: Environment | str, *, layer: int = 0) -> Figure:
    """Maps of the value's mean and sd, with the policy's arrows, each as long as it is likely.

    Args:
        env: The environment that the log came from, or its name.
        layer: Which state to show where a cell has several, as the maze has for the flags held.
    """
    tree = as_tree(posterior)
    loaded = CATALOGUE[env]() if isinstance(env, str) and env in CATALOGUE else env
    if not isinstance(loaded, Environment) or loaded.cells is None:
        raise ValueError(f"{env!r} is not an environment whose states lie on a map.")
    states, actions = (
        pd.Index(list(map(str, known))).get_indexer(labels_of(tree, kind).astype(str))
        for kind, known in (("state", loaded.states), ("action", loaded.actions))
    )
    if min(states.min(), actions.min()) < 0:
        raise ValueError(f"This result has states or actions that {loaded.name} does not have.")
    layers = pd.DataFrame(loaded.cells).groupby([0, 1]).cumcount().to_numpy()
    shown = np.flatnonzero(layers[states] == layer)
    if not len(shown):
        raise ValueError(f"This result has no state in layer {layer!r} of {loaded.name}.")
    row, column = loaded.cells[states[shown]].T
    height, width = loaded.cells.max(0) + 1
    value, policy = draws_of(tree, "value")[:, shown], at_first_step(tree, "policy")[shown]
    figure, both = canvas.panels(2, 4.8, float(np.clip(0.5 + 3.7 * height / width, 2, 6)))
    maps = {"Mean value": (value.mean(0), "viridis"), "Posterior sd": (value.std(0), "magma")}
    for axes, (name, (numbers, colours)) in zip(both, maps.items(), strict=True):
        image = np.full((height, width), np.nan)
        image[row, column] = numbers
        figure.colorbar(axes.imshow(image, cmap=colours), shrink=0.85)
        axes.set(xticks=[], yticks=[], facecolor="#dddddd")
        axes.spines[:].set_visible(False)
        canvas.title(axes, name + " (grey: not in the log)" * bool(np.isnan(image).any()))
    if len(loaded.actions) == len(MOVES):
        cell, action = np.nonzero(policy > 0.05)
        down, right = np.array(MOVES)[actions[action]].T * 0.46 * np.sqrt(policy[cell, action])
        in_cells: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1}
        look: dict[str, Any] = {"color": "white", "edgecolor": "black", "linewidth": 0.4}
        both[0].quiver(column[cell], row[cell], right, down, width=0.06, **in_cells, **look)
        canvas.title(both[0], "Mean value, and the policy")
    return figure
