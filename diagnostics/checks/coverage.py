"""Did the log try the actions that the policy takes?"""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.results import at_first_step
from induct.diagnostics.summaries import (
    MAX_UNTRIED_SHARE,
    new_sequence_caution,
    short_log_caution,
    untried_shares,
)

# The table's rows, each with the fewest visits that fall in it.
VISIT_BINS = {"0": 0, "1": 1, "2-9": 2, "10-99": 10, "100 or more": 100}


def check_coverage(tree: xr.DataTree) -> Finding:
    """Check that the log has data on the (state, action) pairs that the policy uses.

    The statistic is the result's `untried_share`: the discounted chance that the policy ever takes
    a pair of which nothing is known (see `Reachability`). It warns at 0.05 or more, for the policy
    or for its reference, and at the same chance of a sequence of actions that the log avoided.
    It makes a note if the log is under 19 times as long as a value looks ahead.

    Args:
        tree: The result of `evaluate` or `compare`, or a plan's posterior.

    Returns:
        A finding whose table counts the policy's pairs at the first step by how often they were tried.
    """
    shares = untried_shares(tree)
    role = max(shares, key=shares.__getitem__)
    passed: bool | None = shares[role] < MAX_UNTRIED_SHARE
    sentence = (
        f"The {role} meets an action of which nothing is known with chance {shares[role]:.2f}."
    )
    if not passed:
        sentence += " From there on the value rests on the prior."
    if caution := new_sequence_caution(tree):
        passed, sentence = False, f"{sentence} {caution}"
    if caution := short_log_caution(tree):
        passed, sentence = None if passed else False, f"{sentence} {caution}"
    table = _count_pairs_by_visits(tree)
    return Finding("coverage", passed, sentence, table, partial(_plot, table))


def _count_pairs_by_visits(tree: xr.DataTree) -> pd.DataFrame:
    visits = at_first_step(tree, "visits")[at_first_step(tree, "policy") > 0]
    bin_of_pair = np.digitize(visits, list(VISIT_BINS.values())) - 1
    return pd.DataFrame(
        {"pairs that the policy uses": np.bincount(bin_of_pair, minlength=len(VISIT_BINS))},
        pd.Index(list(VISIT_BINS), name="times tried"),
    )


def _plot(table: pd.DataFrame) -> Figure:
    """The table as bars, with the untried pairs in red."""
    figure, (axes,) = canvas.panels(height=2.6)
    colours = [canvas.RED] + [canvas.BLUE] * (len(table) - 1)
    axes.bar(table.index, table["pairs that the policy uses"], color=colours)
    axes.set(xlabel="times tried in the log", ylabel="(state, action) pairs")
    canvas.title(axes, "The data behind the pairs that the policy uses")
    return figure
