"""How far does the prior pull the start value, the gain and each well-visited state from the log?"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.figure import Figure
from scipy import stats

from induct.beliefs.belief import Belief, require_log
from induct.data import validation
from induct.diagnostics.findings import NEGLIGIBLE_DIFFERENCE, Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import at_first_step, is_debiased, labels_of
from induct.diagnostics.terms import Terms

# A state is well visited if the log has this many steps from it.
WELL_VISITED = 30
# A bias of this many sds makes a 90% interval cover 74%.
MAX_PULL = 1.0
# A sound prior pulls a few states that far, so a warning takes more than this share of them.
MAX_PULLED_SHARE = 0.2


def check_prior_pull(posterior: Any, belief: Belief, *, draws: int = 400) -> Finding:
    """Measure the prior's pull on the start value, on any gain, and on each well-visited state.

    A pull is the median of the posterior less that of the debiased draws, in sds of the latter. A
    state is well visited if the log has 30 steps from it.

    It warns if the result is not debiased, and the start value, the gain or over a fifth of those
    states are pulled by more than one sd and by more than 2%. Of a debiased result it says how much
    was removed.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`. A plan's policy is judged on the
            whole log, with no cross-fitting.
        belief: The belief that it came from.
        draws: The number of fresh draws of each distribution, at least 40.

    Returns:
        A finding whose table has both medians, the sd, the `pull` and whether it is `large`: first
            for the start value and any gain, then for the states, the most pulled first.

    Raises:
        ValueError: If the result is not of this belief.
    """
    context = ResultContext.of(posterior, require_log(belief))
    tree, terms = context.tree, Terms.of(context.tree)
    draws = min(validation.whole("draws", draws, 40), max(context.question["draws"], 40))
    pulled, debiased = (context.exact_draws(draws, debias=debias) for debias in (False, True))
    titles = {"start_value": terms.start_value, "gain": terms.gain}
    totals = _pulls(
        *(
            np.column_stack([each[name] for name in titles if name in each])
            for each in (pulled, debiased)
        )
    ).set_axis([title for name, title in titles.items() if name in pulled])
    chosen = at_first_step(tree, "visits").sum(1) >= WELL_VISITED
    states = _pulls(pulled["value"][:, chosen], debiased["value"][:, chosen])
    states = states.set_axis(labels_of(tree, "state")[chosen])
    return _finding(totals, states.sort_values("pull", key=abs, ascending=False), is_debiased(tree))


def _pulls(
    pulled: Float[np.ndarray, "draws values"], debiased: Float[np.ndarray, "others values"]
) -> pd.DataFrame:
    """By medians and quartiles, since a posterior at discount 1 can have a heavy tail."""
    with_prior, without = np.median(pulled, 0), np.median(debiased, 0)
    sd = np.subtract(*np.quantile(debiased, [0.75, 0.25], 0)) / (2 * stats.norm.ppf(0.75))
    shift = with_prior - without
    pull = shift / np.maximum(sd, 1e-9 * abs(without) + 1e-300)
    large = (abs(pull) > MAX_PULL) & (abs(shift) > NEGLIGIBLE_DIFFERENCE * abs(without))
    columns = {"with the prior": with_prior, "debiased": without, "sd": sd, "pull": pull}
    return pd.DataFrame(columns | {"large": large})


def _finding(totals: pd.DataFrame, states: pd.DataFrame, is_removed: bool) -> Finding:
    pulls = " and ".join(f"the {name} by {pull:+.1f} sds" for name, pull in totals["pull"].items())
    sentence = f"The prior {'would pull' if is_removed else 'pulls'} {pulls}"
    if len(states):
        sentence += (
            f", and {states['large'].sum():,} of {len(states):,} well-visited states by over 1 sd"
        )
    is_large = totals["large"].any() or states["large"].sum() > MAX_PULLED_SHARE * len(states)
    if is_removed:
        sentence += ". Debiasing has removed that."
    elif is_large:
        sentence += ". Unless you are sure of the prior, evaluate with debias=True."
    else:
        sentence += "."
    table = pd.concat([totals, states]).rename_axis("state")
    passed = is_removed or not is_large
    return Finding("prior pull", passed, sentence, table, partial(_plot, totals, states))


def _plot(totals: pd.DataFrame, states: pd.DataFrame) -> Figure:
    """Each state's pull against its value, with a line for the start value and for the gain."""
    figure, (axes,) = canvas.panels()
    axes.axhspan(-MAX_PULL, MAX_PULL, color=canvas.LIGHT_GREY, alpha=0.5, linewidth=0)
    points = axes.plot(states["debiased"], states["pull"], "o", color=canvas.BLUE, alpha=0.5)[0]
    lines = [
        (axes.axhline(pull, color=colour), name)
        for (name, pull), colour in zip(totals["pull"].items(), canvas.COLOURS[1:], strict=False)
    ]
    canvas.legend(axes, [(points, "a well-visited state"), *lines])
    axes.set(xlabel="debiased median", ylabel="pull, in sds")
    canvas.title(axes, "How far the prior pulls from the log")
    return figure
