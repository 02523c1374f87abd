"""Does a method's posterior match the exact draws of Method 1 or 1b?"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int
from matplotlib.figure import Figure
from scipy import stats

from induct.beliefs.belief import Belief
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.plots.values import plot_value
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import acting_states, draws_of, labels_of, method_of
from induct.diagnostics.summaries import UNDERSTATES_SPREAD
from induct.inference.errors import effective_draws

# How far a method may be from the exact draws: by a factor in its sd, and by a Wasserstein distance
# in units of the exact sd. Each limit is widened by some Monte Carlo errors.
MAX_SD_FACTOR = 1.15
MAX_WASSERSTEIN_SDS = 0.15
MONTE_CARLO_ERRORS = 3
# Very heavy tails make the sd's Monte Carlo error huge, but a factor of this size is no accident.
MAX_WIDENED_SD_FACTOR = 2
# A known value has a spread of rounding error only. Its sd is raised to this share of the values' size.
MIN_RELATIVE_SD = 1e-7

# Draws of the start value in column 0, and of each state's value in the other columns.
ValueColumns = Float[np.ndarray, "draws values"]


def check_method(posterior: Any, belief: Belief) -> Finding:
    """Compare a result's draws with fresh exact draws of the same question.

    The exact draws are by Method 1 with a horizon and Method 1b without, from another seed, and
    are debiased if the result is. For the start value and for each state's value, the check measures
    the ratio of the two sds, and the Wasserstein distance between the two sets of draws in units of
    the exact sd.

    Only the start value is judged. It warns if the sds differ by over a factor of 1.15, or the
    distance is over 0.15, each beyond three Monte Carlo errors. A factor of over 2 always warns.

    Args:
        posterior: The result of `evaluate` or `compare`.
        belief: The belief that it came from.

    Returns:
        A finding whose table has both means, the sd ratio and the distance: first for the start
            value, then for each state that is not terminal. Its `data` is the exact result.

    Raises:
        ValueError: If the result is a plan, or is of another log or prior than the belief.
    """
    context = ResultContext.of(posterior, belief)
    context.require_evaluated()
    other_seed = (context.question["seed"] + 1) % 2**32
    return _finding(context.tree, exact=context.evaluate(belief, seed=other_seed))


def check_known_narrow(posterior: xr.DataTree) -> Finding | None:
    """Warn if the method is known to understate the spread, else return None. It needs no belief."""
    if not method_of(posterior).understates_spread:
        return None
    sentence = f"Method {posterior.attrs['method']} {UNDERSTATES_SPREAD}"
    table = pd.DataFrame([Estimate.of_draws(draws_of(posterior, "start_value"))])
    return Finding("method", False, sentence, table, partial(plot_value, posterior))


def _value_columns(tree: xr.DataTree, states: Int[np.ndarray, "chosen"]) -> ValueColumns:
    return np.column_stack([draws_of(tree, "start_value"), draws_of(tree, "value")[:, states]])


def _floored_sd(draws: ValueColumns, exact: ValueColumns) -> Float[np.ndarray, "values"]:
    """The sd of each column, kept above rounding error so that a known value has an sd ratio of 1."""
    return np.maximum(draws.std(0), max(MIN_RELATIVE_SD * abs(exact).mean(), 1e-300))


def _compare(draws: ValueColumns, exact: ValueColumns, states: np.ndarray) -> pd.DataFrame:
    """The finding's table. `states` labels the columns after the first."""
    exact_sd = _floored_sd(exact, exact)
    distance = np.array(list(map(stats.wasserstein_distance, draws.T, exact.T)))
    return pd.DataFrame(
        {
            "mean": draws.mean(0),
            "exact mean": exact.mean(0),
            "sd ratio": _floored_sd(draws, exact) / exact_sd,
            "Wasserstein / exact sd": distance / exact_sd,
        },
        pd.Index(["start value", *states], name="state"),
    )


def _tolerances(exact: ValueColumns, mean_error: float) -> tuple[float, float]:
    """The largest |log sd ratio| and the largest distance that pass, for the start value.

    Args:
        exact: The exact draws.
        mean_error: The Monte Carlo error of the difference of the two means, in sds.
    """
    standardized = (exact[:, 0] - exact[:, 0].mean()) / _floored_sd(exact, exact)[0]
    # By the delta method, the log of an sd has half the relative error of the variance.
    log_sd_error = mean_error * np.std(standardized**2) / 2
    max_log_ratio = min(
        np.log(MAX_SD_FACTOR) + MONTE_CARLO_ERRORS * log_sd_error, np.log(MAX_WIDENED_SD_FACTOR)
    )
    return max_log_ratio, MAX_WASSERSTEIN_SDS + MONTE_CARLO_ERRORS * mean_error


def _finding(tree: xr.DataTree, exact: xr.DataTree) -> Finding:
    method, states = tree.attrs["method"], acting_states(tree)
    draws, exact_draws = _value_columns(tree, states), _value_columns(exact, states)
    table = _compare(draws, exact_draws, labels_of(tree, "state")[states])
    ratio, distance = table[["sd ratio", "Wasserstein / exact sd"]].iloc[0]
    sizes = [effective_draws(each["posterior"]["start_value"].values) for each in (tree, exact)]
    mean_error = np.sqrt(1 / sizes[0] + 1 / sizes[1])
    max_log_ratio, max_distance = _tolerances(exact_draws, mean_error)
    spread_matches = abs(np.log(ratio)) <= max_log_ratio
    passed = bool(spread_matches and distance <= max_distance)
    if passed:
        outcome = "matches the exact draws"
    elif spread_matches:
        outcome = "is off centre"
    else:
        outcome = "is too narrow" if ratio < 1 else "is too wide"
    sentence = (
        f"Method {method} {outcome}: its sd is {ratio:.2f} times that of Method "
        f"{exact.attrs['method']}, and their Wasserstein distance is {distance:.2f} exact sds."
    )
    if not passed and method_of(tree).uses_value_model:
        sentence += " It has a prior of its own, on values, which may be the cause."
    plot = partial(_plot, draws, exact_draws, table, method)
    return Finding("method", passed, sentence, table, plot, exact)


def _plot(draws: ValueColumns, exact: ValueColumns, table: pd.DataFrame, method: str) -> Figure:
    """Both densities of the start value, and each state's sd ratio against its distance."""
    figure, (left, right) = canvas.panels(2)
    entries = [
        (canvas.density(left, draws[:, 0], canvas.RED), f"method {method}"),
        (canvas.density(left, exact[:, 0]), "exact"),
    ]
    canvas.legend(left, entries)
    left.set(xlabel="start value", ylim=(0, None))
    canvas.title(left, f"Method {method} against the exact draws")

    states = table.iloc[1:]
    right.plot(
        states["Wasserstein / exact sd"], states["sd ratio"], "o", color=canvas.RED, alpha=0.6
    )
    right.plot(0, 1, "*", color=canvas.BLUE, markersize=14, clip_on=False)
    right.set(xlabel="Wasserstein distance, in exact sds", ylabel="sd ratio")
    right.set(xlim=(0, None), ylim=(0, max(1.2, right.get_ylim()[1])))
    canvas.title(right, "Each state; the star is perfect agreement")
    return figure
