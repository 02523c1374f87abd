"""Did the log try the actions that the policy takes?"""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.results import at_first_step
from induct.diagnostics.summaries import MAX_UNTRIED_SHARE


def check_coverage(tree: xr.DataTree) -> Finding:
    """Whether the log tried what the policy does."""
    share, policy = float(tree.attrs["untried_share"]), at_first_step(tree, "policy")
    edges = {"0": 0, "1": 1, "2-9": 2, "10-99": 10, "100 or more": 100}
    band = np.digitize(at_first_step(tree, "visits")[policy > 0], list(edges.values())) - 1
    table = pd.DataFrame(
        {"pairs that the policy uses": np.bincount(band, minlength=len(edges))},
        pd.Index(list(edges), name="times tried"),
    )
    passed = share < MAX_UNTRIED_SHARE
    sentence = f"The policy meets an action of which nothing is known with chance {share:.2f}."
    sentence += " From there on the value rests on the prior." * (not passed)

    def plot() -> Figure:
        figure, (axes,) = canvas.panels(height=2.6)
        axes.bar(table.index, table.iloc[:, 0], color=[canvas.RED] + [canvas.BLUE] * 4)
        axes.set(xlabel="times tried in the log", ylabel="(state, action) pairs")
        canvas.title(axes, "The data behind the pairs that the policy uses")
        return figure

    return Finding("coverage", passed, sentence, table, plot)
