"""Does the answer hold under other priors?"""

from collections.abc import Mapping
from functools import partial
from itertools import combinations
from typing import Any

import xarray as xr

from induct.beliefs.belief import Belief
from induct.diagnostics.distances import barely_differ, kuiper_distance
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots.values import plot_side_by_side
from induct.diagnostics.result_context import ResultContext, under_priors
from induct.diagnostics.results import is_plan
from induct.diagnostics.summaries import estimate_table
from induct.diagnostics.terms import Terms, shown_draws

# Two posteriors disagree if more than this share of one lies outside the other.
MAX_KUIPER_DISTANCE = 0.5


def check_sensitivity(posterior: Any, belief: Belief, priors: Any) -> Finding:
    """Ask a result's question under other priors, and compare the posteriors of the start value.

    Each prior is fitted to the belief's log, and the policy is evaluated with the result's method,
    discount, horizon, start, draws and seed. The overlap of two posteriors is 1 less their Kuiper
    distance.

    It warns if any two overlap by under a half, unless they are within 2% of each other's value.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`. A plan's policy is held fixed, and
            is evaluated exactly on the whole log, with no cross-fitting.
        belief: The belief that it came from. Its prior is named "current".
        priors: A prior in any form that `fit` takes, a list of them, or a dict that names them.
            Each keeps the belief's declared structure.

    Returns:
        A finding whose table has the start value's mean, sd and 90% interval under each prior. Its
            `data` maps each prior's name to the result of `evaluate`.

    Raises:
        ValueError: If no prior is given, two have the same name, or the result is not of this belief.
    """
    context = ResultContext.of(posterior, belief)
    # The method that a plan records is its planner's, not one that drew its values.
    method = None if is_plan(context.tree) else context.tree.attrs["method"]
    beliefs = under_priors(belief, priors)
    # Another prior is debiased only if `evaluate` would do that by default.
    results = {
        name: context.evaluate(each, method=method, **({} if each is belief else {"debias": None}))
        for name, each in beliefs.items()
    }
    return _finding(results, Terms.of(context.tree))


def _finding(results: Mapping[str, xr.DataTree], terms: Terms) -> Finding:
    draws = {name: shown_draws(tree, "start_value") for name, tree in results.items()}
    distances = [(kuiper_distance(draws[a], draws[b]), a, b) for a, b in combinations(draws, 2)]
    passed = all(
        distance <= MAX_KUIPER_DISTANCE or barely_differ(draws[a], draws[b])
        for distance, a, b in distances
    )
    largest, first, second = max(distances)
    estimates = {name: Estimate.of_draws(each) for name, each in draws.items()}
    sentence = (
        f"The answer {'holds across these priors' if passed else 'depends on the prior'}. The "
        f"furthest apart are {first}, {estimates[first]}, and {second}, {estimates[second]}, which "
        f"overlap by {1 - largest:.0%}."
    )
    table, plot = estimate_table(estimates, "prior"), partial(plot_side_by_side, draws, terms)
    return Finding("sensitivity", passed, sentence, table, plot, results)
