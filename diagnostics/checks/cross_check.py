"""Does the posterior agree with estimates that use no model?"""

from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from induct.beliefs.belief import Belief, require_log
from induct.diagnostics.findings import Finding
from induct.diagnostics.model_free import NotApplicable, cross_check, describe_cross_check
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import is_plan
from induct.diagnostics.terms import Terms


def check_model_free(posterior: Any, belief: Belief) -> Finding:
    """Compare the start value, and any gain, with two estimates that need no prior and no Markov property.

    They are per-decision weighted importance sampling and the weighted doubly robust estimator. The
    logging policy is estimated from the log, and the intervals are by a bootstrap of episodes. They
    apply if the log has 20 episodes, and if about 10 of them follow the policy at every step that
    matters. Otherwise the finding says why the check was not run.

    It warns if an estimate is over 2.58 sds from the posterior mean, by the larger of the two sds,
    and by over 2% of the value.

    Args:
        posterior: The result of `evaluate` or `compare`. For a plan the check is not run.
        belief: The belief that it came from.

    Returns:
        A finding whose table has the mean, sd and 90% interval of the posterior and of each
            estimate, and whether that estimate `disagrees`.

    Raises:
        ValueError: If the result is not of this belief.
    """
    context = ResultContext.of(posterior, require_log(belief))
    if is_plan(context.tree):
        return Finding.not_run("model-free", "The log that chose a plan would flatter it.")
    try:
        table = cross_check(context)
    except NotApplicable as reason:
        return Finding.not_run("model-free", str(reason))
    terms = Terms.of(context.tree)
    sentence, passed = " ".join(describe_cross_check(table, terms)), not table["disagrees"].any()
    if passed:
        sentence += " That agrees with the posterior."
    return Finding("model-free", passed, sentence, table, partial(_plot, table, terms))


def _plot(table: pd.DataFrame, terms: Terms) -> Figure:
    """Each estimate with its interval, in red if it disagrees."""
    quantities = table.index.unique("quantity")
    figure, panels = canvas.panels(len(quantities), height=2.3)
    for axes, quantity in zip(panels, quantities, strict=True):
        rows = table.loc[quantity]
        canvas.intervals(axes, rows["mean"], rows["low"], rows["high"], rows["disagrees"])
        axes.set_xlabel(canvas.axis_label(terms, quantity))
        axes.locator_params("x", nbins=4)
    canvas.title(panels[0], "Estimates and 90% intervals")
    return figure
