"""Does a method's posterior match the exact draws of Method 1 or 1b?"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from induct.beliefs.belief import Belief
from induct.diagnostics.checks.weights import effective_draws
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.plots.values import plot_value
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import acting_states, draws_of, is_plan, labels_of, method_of
from induct.diagnostics.summaries import UNDERSTATES_SPREAD

# What a method may differ by, beyond three Monte Carlo errors: in sd, and in exact sds of distance.
SD_FACTOR, DISTANCE = 1.15, 0.15


def check_method(posterior: Any, belief: Belief) -> Finding:
    """The sd ratio and Wasserstein distance of a result to fresh exact draws, by Method 1 or 1b."""
    context = ResultContext.of(posterior, belief)
    context.require_evaluated()
    seed = (context.question["seed"] + 1) % 2**32
    return _compare_with_exact(context.tree, context.evaluate(belief, seed=seed))


def check_method_if_inexact(posterior: xr.DataTree, belief: Belief) -> Finding | None:
    """`check_method` for the result of an inexact method, and None for any other."""
    is_exact = is_plan(posterior) or method_of(posterior).exact
    return None if is_exact else check_method(posterior, belief)


def check_known_narrow(posterior: xr.DataTree) -> Finding | None:
    """A warning for a method that is known to understate the spread. It needs no belief."""
    if not method_of(posterior).understates_spread:
        return None
    sentence = f"Method {posterior.attrs['method']} {UNDERSTATES_SPREAD}"
    table = pd.DataFrame([Estimate.of_draws(draws_of(posterior, "start_value"))])
    return Finding("method", False, sentence, table, partial(plot_value, posterior))


def _compare_with_exact(tree: xr.DataTree, exact: xr.DataTree) -> Finding:
    """The first row of the table is the start value, and the others are the states."""
    shown = acting_states(tree)
    ours, theirs = (
        np.column_stack([draws_of(each, "start_value"), draws_of(each, "value")[:, shown]])
        for each in (tree, exact)
    )
    # Rounding error is all the spread of a value that is known, and is no ground for a ratio.
    floor = max(1e-7 * abs(theirs).mean(), 1e-300)
    sd = np.maximum(theirs.std(0), floor)
    table = pd.DataFrame(
        {
            "mean": ours.mean(0),
            "exact mean": theirs.mean(0),
            "sd ratio": np.maximum(ours.std(0), floor) / sd,
            "Wasserstein / exact sd": list(map(stats.wasserstein_distance, ours.T, theirs.T)) / sd,
        },
        pd.Index(["start value", *labels_of(tree, "state")[shown]], name="state"),
    )
    ratio, distance = table.iloc[0, 2:]
    error = np.sqrt(1 / effective_draws(tree) + 1 / effective_draws(exact))
    centred = (theirs[:, 0] - theirs[:, 0].mean()) / sd[0]
    sd_error = error * np.std(centred**2) / 2
    # Very heavy tails leave the sd unknown, and even then a factor of 2 is no accident.
    spread_ok = abs(np.log(ratio)) <= min(np.log(SD_FACTOR) + 3 * sd_error, np.log(2))
    passed = bool(spread_ok and distance <= DISTANCE + 3 * error)
    fault = "is off centre" if spread_ok else "is too narrow" if ratio < 1 else "is too wide"
    method = tree.attrs["method"]
    sentence = (
        f"Method {method} {'matches the exact draws' if passed else fault}: its sd is {ratio:.2f} "
        f"times that of Method {exact.attrs['method']}, and their Wasserstein distance is "
        f"{distance:.2f} exact sds."
    )
    if not passed and method_of(tree).uses_value_model:
        sentence += " It has a prior of its own, on values, which may be the cause."

    def plot() -> Figure:
        figure, (left, right) = canvas.panels(2, 4.8)
        marks = [canvas.density(left, ours[:, 0], canvas.RED), canvas.density(left, theirs[:, 0])]
        canvas.legend(left, list(zip(marks, (f"method {method}", "exact"), strict=True)))
        left.set(xlabel="start value", ylim=(0, None))
        canvas.title(left, f"Method {method} against the exact draws")
        right.plot(table.iloc[1:, 3], table.iloc[1:, 2], "o", color=canvas.RED, alpha=0.6)
        right.plot(0, 1, "*", color=canvas.BLUE, markersize=14, clip_on=False)
        right.set(xlabel="Wasserstein distance, in exact sds", ylabel="sd ratio")
        right.set(xlim=(0, None), ylim=(0, max(1.2, right.get_ylim()[1])))
        canvas.title(right, "Each state; the star is perfect agreement")
        return figure

    return Finding("method", passed, sentence, table, plot, exact)
