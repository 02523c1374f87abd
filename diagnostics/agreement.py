"""How far posteriors are from each other: a method from the exact draws, one prior from another."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from matplotlib.figure import Figure
from scipy import stats

from induct.diagnostics import canvas
from induct.diagnostics.findings import NEGLIGIBLE, Finding
from induct.diagnostics.health import effective_draws
from induct.diagnostics.plots import plot_side_by_side
from induct.diagnostics.results import acting_states, draws_of, labels_of
from induct.diagnostics.summaries import Estimate

Draws = Float[np.ndarray, "draws"]
# What a method may differ by, beyond three Monte Carlo errors: in sd, and in exact sds of distance.
SD_FACTOR, DISTANCE = 1.15, 0.15
MOST_APART = 0.5


def apart(first: Draws, second: Draws) -> float:
    """The share of one distribution that does not overlap the other, from 0 to 1.

    This is Kuiper's distance, which is the total variation where the densities cross at most twice.
    """
    both = np.concatenate([first, second])
    ours, theirs = (np.searchsorted(np.sort(x), both, "right") / len(x) for x in (first, second))
    return float(np.ptp(ours - theirs))


def barely_differ(first: Draws, second: Draws) -> bool:
    """Two very narrow posteriors may not overlap, and still give the same answer."""
    distance = stats.wasserstein_distance(first, second)
    return bool(distance <= NEGLIGIBLE * min(abs(first.mean()), abs(second.mean())))


def against_exact(tree: xr.DataTree, exact: xr.DataTree) -> Finding:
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
    if not passed and method[0] in "23":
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


def across_priors(trees: Mapping[str, xr.DataTree]) -> Finding:
    draws = {name: draws_of(tree, "start_value") for name, tree in trees.items()}
    estimates = {name: Estimate.of_draws(each) for name, each in draws.items()}
    table = pd.DataFrame(list(estimates.values()), pd.Index(list(draws), name="prior"))
    gap, first, second = max((apart(draws[a], draws[b]), a, b) for a, b in combinations(draws, 2))
    passed = all(
        apart(a, b) <= MOST_APART or barely_differ(a, b) for a, b in combinations(draws.values(), 2)
    )
    sentence = (
        f"The answer {'holds across these priors' if passed else 'depends on the prior'}. The "
        f"furthest apart are {first}, {estimates[first]}, and {second}, {estimates[second]}, which "
        f"overlap by {1 - gap:.0%}."
    )
    return Finding("sensitivity", passed, sentence, table, partial(plot_side_by_side, draws), trees)
