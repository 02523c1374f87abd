"""Does the answer hold under other priors?"""

from collections.abc import Mapping
from functools import partial
from itertools import combinations
from typing import Any

import pandas as pd
import xarray as xr

from induct.beliefs.belief import Belief
from induct.diagnostics.distances import MAX_DISTANCE, barely_differ, kuiper_distance
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots.values import plot_side_by_side
from induct.diagnostics.result_context import ResultContext, under_priors
from induct.diagnostics.results import draws_of, is_plan


def check_sensitivity(posterior: Any, belief: Belief, priors: Any) -> Finding:
    """The same question under the belief's prior and others, side by side."""
    context = ResultContext.of(posterior, belief)
    # A plan's own method is that of its planner.
    method = None if is_plan(context.tree) else context.tree.attrs["method"]
    beliefs = under_priors(belief, priors)
    return _finding({name: context.evaluate(each, method=method) for name, each in beliefs.items()})


def _finding(trees: Mapping[str, xr.DataTree]) -> Finding:
    draws = {name: draws_of(tree, "start_value") for name, tree in trees.items()}
    estimates = {name: Estimate.of_draws(each) for name, each in draws.items()}
    table = pd.DataFrame(list(estimates.values()), pd.Index(list(draws), name="prior"))
    gap, first, second = max(
        (kuiper_distance(draws[a], draws[b]), a, b) for a, b in combinations(draws, 2)
    )
    passed = all(
        kuiper_distance(a, b) <= MAX_DISTANCE or barely_differ(a, b)
        for a, b in combinations(draws.values(), 2)
    )
    sentence = (
        f"The answer {'holds across these priors' if passed else 'depends on the prior'}. The "
        f"furthest apart are {first}, {estimates[first]}, and {second}, {estimates[second]}, which "
        f"overlap by {1 - gap:.0%}."
    )
    return Finding("sensitivity", passed, sentence, table, partial(plot_side_by_side, draws), trees)
