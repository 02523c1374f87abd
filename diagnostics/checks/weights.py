"""Are the draws sound? Their effective number, the agreement of the chains, and the importance weights."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.results import as_tree
from induct.inference.errors import is_constant
from induct.inference.value_model.finite_horizon import MIN_STAGE_ESS
from induct.inference.value_model.infinite_horizon import MAX_KHAT, MIN_MDP_ESS

WARNING_RHAT = 1.1
# With this many effective draws the error of the mean is a seventh of the posterior sd.
MIN_ESS = 50.0


def effective_draws(tree: xr.DataTree) -> float:
    from arviz_stats.base import array_stats

    chains = tree["posterior"]["start_value"].values
    if is_constant(chains) or chains.shape[1] < 4:
        return float(chains.size)
    return float(min(array_stats.ess(chains), chains.size))


def check_weights(posterior: Any) -> Finding:
    """Whether the importance weights are spread out, and the chains agree."""
    from arviz_stats.base import array_stats

    tree = as_tree(posterior)
    weights, chains = tree["weights"], tree["posterior"]["start_value"].values
    rows = [("effective draws", effective_draws(tree), MIN_ESS, np.inf)]
    if len(chains) > 1 and chains.shape[1] >= 4 and not is_constant(chains):
        rows.append(("R-hat", float(array_stats.rhat(chains)), -np.inf, WARNING_RHAT))
    if "stage_ess" in weights:
        least = float(weights["stage_ess"].min())
        rows.append(("weight ESS of the worst stage", least, MIN_STAGE_ESS, np.inf))
    elif "khat" in weights:
        rows.append(("weight ESS", float(weights["ess"]), MIN_ESS, np.inf))
        # Where most of the weight is spread evenly, a tail fit says nothing.
        most = MAX_KHAT if weights["ess"] < chains.size / 2 else np.inf
        rows.append(("Pareto k-hat", float(weights["khat"]), -np.inf, most))
    if "mdp_ess" in weights:
        rows.append(("ESS of the link's MDPs", float(weights["mdp_ess"]), MIN_MDP_ESS, np.inf))
    table = pd.DataFrame(rows, columns=["measure", "value", "least", "most"]).set_index("measure")
    table["ok"] = table["value"].between(table["least"], table["most"])
    passed = bool(table["ok"].all())
    told = table if passed else table[~table["ok"]]
    numbers = ", ".join(f"{name} {round(value, 2):,g}" for name, value in told["value"].items())
    sentence = (
        f"The draws are sound ({numbers})."
        if passed
        else f"The draws may not represent the posterior ({numbers}). Ask for more, and leave the "
        "estimator at its default."
    )
    table = table.replace({"least": {-np.inf: np.nan}, "most": {np.inf: np.nan}})
    return Finding("weights", passed, sentence, table, partial(_plot_weights, tree))


def _plot_weights(tree: xr.DataTree) -> Figure:
    weights = tree["weights"]
    staged, tempered = "stage_ess" in weights, "rise_ess" in weights
    figure, row = canvas.panels(2, 4.8) if staged or tempered else canvas.panels()
    for chain, colour in zip(tree["posterior"]["start_value"].values, canvas.COLOURS, strict=False):
        canvas.density(row[0], chain, colour, shade=False)
    row[0].set(xlabel="start value", ylim=(0, None))
    canvas.title(row[0], "The chains, which should agree")
    if staged:
        row[1].plot(weights["step"], weights["stage_ess"], color=canvas.BLUE)
        row[1].axhline(MIN_STAGE_ESS, color=canvas.RED, linestyle=":")
        row[1].set_xlabel("step")
    elif tempered:
        row[1].plot(weights["temperature"].T, weights["rise_ess"].T, ".-", color=canvas.BLUE)
        row[1].set_xlabel("temperature")
    for axes in row[1:]:
        axes.set_ylim(0, None)
        canvas.title(axes, "Effective size of the weights")
    return figure
