"""Are the draws sound? Their effective number, the chains' agreement, and the importance weights."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.results import as_tree
from induct.inference.errors import MIN_CHAIN_LENGTH, effective_draws, is_constant
from induct.inference.value_model.finite_horizon import MIN_STAGE_ESS
from induct.inference.value_model.infinite_horizon import MAX_KHAT, MIN_MDP_ESS

# The customary limit of Gelman and Rubin's statistic.
WARNING_RHAT = 1.1
# With this many effective draws the error of the mean is a seventh of the posterior sd.
MIN_ESS = 50.0


class _Measure(NamedTuple):
    """A diagnostic of the draws, and the range in which it passes."""

    name: str
    value: float
    low: float = -np.inf
    high: float = np.inf


def check_weights(posterior: Any) -> Finding:
    """Check that a result has enough effective draws, chains that agree, and even importance weights.

    The effective sample size (ESS) and R-hat of the start value are by ranks (Vehtari, Gelman,
    Simpson, Carpenter and Bürkner, 2021). The other measures are those that the method recorded in
    the result's group `weights`, so they depend on the method. It warns on any of these:

    - Under 50 effective draws, or an R-hat over 1.1.
    - In a backward pass, a stage whose weights have an ESS under 4.
    - With one set of importance weights, an ESS under 50; or a Pareto k-hat over 0.7 while the ESS
      is under half the draws.
    - Under 2 effective MDPs in the link's mean (Eq. 8 of the paper).

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`.

    Returns:
        A finding whose table has each measure's `value`, the `least` and the `most` that pass, and
            whether it is `ok`.
    """
    tree = as_tree(posterior)
    measures = _chain_measures(tree) + _weight_measures(tree)
    return _finding(measures, tree)


def _chain_measures(tree: xr.DataTree) -> list[_Measure]:
    from arviz_stats.base import array_stats

    chains = tree["posterior"]["start_value"].values
    measures = [_Measure("effective draws", round(effective_draws(chains)), low=MIN_ESS)]
    if len(chains) > 1 and chains.shape[1] >= MIN_CHAIN_LENGTH and not is_constant(chains):
        measures.append(_Measure("R-hat", float(array_stats.rhat(chains)), high=WARNING_RHAT))
    return measures


def _weight_measures(tree: xr.DataTree) -> list[_Measure]:
    weights, draws = tree["weights"], tree["posterior"]["start_value"].size
    measures = []
    if "stage_ess" in weights:
        worst = float(weights["stage_ess"].min())
        measures.append(_Measure("weight ESS of the worst stage", worst, low=MIN_STAGE_ESS))
    elif "khat" in weights:
        ess = float(weights["ess"])
        # Where most of the weight is spread evenly, a fit to the tail says nothing.
        max_khat = MAX_KHAT if ess < draws / 2 else np.inf
        measures.append(_Measure("weight ESS", ess, low=MIN_ESS))
        measures.append(_Measure("Pareto k-hat", float(weights["khat"]), high=max_khat))
    if "mdp_ess" in weights:
        mdp_ess = float(weights["mdp_ess"])
        measures.append(_Measure("ESS of the link's MDPs", mdp_ess, low=MIN_MDP_ESS))
    return measures


def _finding(measures: list[_Measure], tree: xr.DataTree) -> Finding:
    columns = ["measure", "value", "least", "most"]
    table = pd.DataFrame(measures, columns=columns).set_index("measure")
    table["ok"] = table["value"].between(table["least"], table["most"])
    passed = bool(table["ok"].all())
    quoted = table if passed else table[~table["ok"]]
    numbers = ", ".join(f"{name} {round(value, 2):,g}" for name, value in quoted["value"].items())
    if passed:
        sentence = f"The draws are sound ({numbers})."
    else:
        sentence = (
            f"The draws may not represent the posterior ({numbers}). Ask for more, and leave the "
            "estimator at its default."
        )
    # A limit that is absent shows as a blank.
    table = table.replace({"least": {-np.inf: np.nan}, "most": {np.inf: np.nan}})
    return Finding("weights", passed, sentence, table, partial(_plot, tree))


def _plot(tree: xr.DataTree) -> Figure:
    """Each chain's density, and the weights' ESS by stage or by temperature if there is one."""
    weights = tree["weights"]
    staged, tempered = "stage_ess" in weights, "rise_ess" in weights
    figure, panels = canvas.panels(2 if staged or tempered else 1)
    left = panels[0]
    for chain, colour in zip(tree["posterior"]["start_value"].values, canvas.COLOURS, strict=False):
        canvas.density(left, chain, colour, shade=False)
    left.set(xlabel="start value", ylim=(0, None))
    canvas.title(left, "The chains, which should agree")
    if len(panels) == 1:
        return figure

    right = panels[1]
    if staged:
        right.plot(weights["step"], weights["stage_ess"], color=canvas.BLUE)
        right.axhline(MIN_STAGE_ESS, color=canvas.RED, linestyle=":")
        right.set_xlabel("step")
    else:
        right.plot(weights["temperature"].T, weights["rise_ess"].T, ".-", color=canvas.BLUE)
        right.set_xlabel("temperature")
    right.set_ylim(0, None)
    canvas.title(right, "Effective size of the weights")
    return figure
