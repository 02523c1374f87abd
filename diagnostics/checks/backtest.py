"""Does a belief fitted to half of the log predict what the other half went on to earn?"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from matplotlib.figure import Figure
from scipy import sparse, stats

from induct.agents.offline.crossfit import assign_folds, independent_units
from induct.beliefs.belief import Belief, require_log
from induct.beliefs.evaluation import draw_values
from induct.data import validation
from induct.diagnostics.estimate import HIGH_QUANTILE
from induct.diagnostics.findings import NEGLIGIBLE_DIFFERENCE, Finding, format_number
from induct.diagnostics.paths import NO_SEQUENCE, Paths, steps_since
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import is_debiased, positions_of_largest
from induct.diagnostics.terms import Terms

# The chance, at most, that a sound belief fails.
FALSE_ALARM_RATE = 0.01
# Returns are compared from this many of the most visited states, and from these quantiles of the steps.
MAX_STATES = 20
STEP_QUANTILES = (0.25, 0.5, 0.75)
# A comparison takes at least this many held-out paths.
MIN_PATHS = 10


def check_backtest(posterior: Any, belief: Belief, *, draws: int = 400) -> Finding:
    """Fit the belief to a random half of the episodes, and predict the returns of the other half.

    The prediction is the logging policy's value, by the exact method, debiased if the result is. It
    is compared with the mean held-out return from the episodes' start, from three later steps, and
    from the first visit to each of the 20 most visited states. A return that is cut off is completed
    with the predicted value. A log with few episodes is split by blocks of steps. A horizon H is
    replaced by a discount of at most 1 - 1/H.

    It warns if a comparison is off by over 2%, and by more than Student's t allows at level 0.01 for
    all of them together.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`, whose discount and seed are used.
        belief: The belief that it came from.
        draws: The number of posterior draws, at least 40.

    Returns:
        A finding whose table has, for each comparison, the number of `paths`, the `predicted` and the
            `observed` mean, their `standard error`, and whether it is a `misfit`.

    Raises:
        ValueError: If the result is not of this belief.
    """
    context = ResultContext.of(posterior, require_log(belief))
    draws = min(validation.whole("draws", draws, 40), max(context.question["draws"], 40))
    if belief.log.count is not None:
        return Finding.not_run("backtest", NO_SEQUENCE)
    spec = context.spec(draws)
    if spec.horizon is not None:
        spec = replace(spec, horizon=None, discount=min(spec.discount, 1 - 1 / spec.horizon))
    paths = Paths.of(belief, np.random.default_rng(spec.seed))
    held_out = assign_folds(spec.encoded.episode, 2, spec.seed) == 1
    first = paths.first | (np.diff(independent_units(spec.encoded.episode), prepend=-1) != 0)
    origins = _origins(belief, held_out, np.cumsum(first))
    if not origins:
        reason = f"It needs {MIN_PATHS} held-out episodes, or blocks of steps, that share a state."
        return Finding.not_run("backtest", reason)
    policy, training = (
        spec.encode_policy("logged"),
        replace(spec, encoded=spec.encoded.part(~held_out)),
    )
    drawn, _ = draw_values(training, [policy], debias=is_debiased(context.tree))
    is_last = np.roll(first, -1)
    rows = {
        name: _compare(paths, is_last, begins, np.asarray(drawn.values.value), spec.discount)
        for name, begins in origins.items()
    }
    return _finding(
        pd.DataFrame(rows.values(), pd.Index(rows, name="from")), Terms.of(context.tree)
    )


def _origins(
    belief: Belief, held_out: Bool[np.ndarray, "steps"], path: Int[np.ndarray, "steps"]
) -> dict[str, Int[np.ndarray, "paths"]]:
    """By name, the held-out steps from which returns are compared. A path gives at most one to each."""
    log = belief.ends.log
    step = steps_since(log.first)
    marked = {"the start": belief.ends.starts}
    for later in np.unique(np.quantile(step, STEP_QUANTILES).astype(int)):
        if later:
            marked[f"step {later}"] = step == later
    for state in positions_of_largest(np.bincount(log.state), MAX_STATES):
        marked[f"state {belief.states[state]}"] = log.state == state
    origins = {}
    for name, is_marked in marked.items():
        positions = np.flatnonzero(is_marked & held_out)
        origins[name] = positions[np.diff(path[positions], prepend=-1) != 0]
    return {name: begins for name, begins in origins.items() if len(begins) >= MIN_PATHS}


def _compare(
    paths: Paths,
    is_last: Bool[np.ndarray, "steps"],
    begins: Int[np.ndarray, "paths"],
    value: Float[np.ndarray, "states draws"],
    discount: float,
) -> dict[str, float]:
    """The predicted and the observed mean return from these steps to the ends of their paths."""
    lasts = np.flatnonzero(is_last)
    ends = lasts[np.searchsorted(lasts, begins)]
    lengths, n = ends - begins + 1, len(begins)
    path = np.repeat(np.arange(n), lengths)
    elapsed = steps_since(np.diff(path, prepend=-1) != 0)
    earned = np.bincount(path, discount**elapsed * paths.reward[begins[path] + elapsed])
    at_begin, at_end = (
        sparse.csr_array((weight, (np.arange(n), state)), (n, len(value)))
        for weight, state in (
            (np.ones(n), paths.state[begins]),
            (discount**lengths * 1.0, paths.next_state[ends]),
        )
    )
    centre = np.median(value, 1)
    predicted, observed = at_begin @ centre, earned + at_end @ centre
    low, high = np.quantile((at_begin - at_end).sum(0) @ value / n, stats.norm.cdf([-1, 1]))
    posterior_sd = (high - low) / 2
    # The halves are alike, so a smaller error of the held-out mean is the luck of missing a rare outcome.
    sampling_sd = max(np.std(observed - predicted, ddof=1) / np.sqrt(n), posterior_sd)
    return {
        "paths": n,
        "predicted": predicted.mean(),
        "observed": observed.mean(),
        "standard error": np.hypot(posterior_sd, sampling_sd),
    }


def _finding(table: pd.DataFrame, terms: Terms) -> Finding:
    table[["predicted", "observed"]] *= terms.sign
    error = (table["observed"] - table["predicted"]).abs()
    limit = stats.t.isf(FALSE_ALARM_RATE / 2 / len(table), table["paths"] - 1)
    negligible = NEGLIGIBLE_DIFFERENCE * table["observed"].abs()
    table["misfit"] = error > np.maximum(limit * table["standard error"], negligible)
    sentence = "Fitted to half of the log, the belief "
    if passed := not table["misfit"].any():
        sentence += (
            f"predicts the other half's {terms.episode_return}s in all {len(table)} comparisons."
        )
    else:
        worst = (error / table["standard error"])[table["misfit"]].idxmax()
        predicted, observed = map(format_number, table.loc[worst, ["predicted", "observed"]])
        sentence += (
            f"misses the other half's {terms.episode_return}s in {table['misfit'].sum()} of {len(table)} "
            f"comparisons. From {worst} it predicts {predicted}, and the mean was {observed}."
        )
    return Finding("backtest", passed, sentence, table, partial(_plot, table, terms))


def _plot(table: pd.DataFrame, terms: Terms) -> Figure:
    """Each comparison's error with its 90% interval, in red if it is a misfit."""
    figure, (axes,) = canvas.panels(height=canvas.height_for_rows(len(table)))
    error = table["observed"] - table["predicted"]
    margin = stats.norm.ppf(HIGH_QUANTILE) * table["standard error"]
    axes.axvline(0, color="black", linewidth=0.8)
    canvas.intervals(axes, error, error - margin, error + margin, table["misfit"])
    axes.set_xlabel(canvas.axis_label(terms, f"observed less predicted {terms.episode_return}"))
    canvas.title(axes, "Held-out episodes against their prediction")
    return figure
