"""Checks that need only the result: its weights and chains, and what it recorded of the log."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from induct.diagnostics import canvas
from induct.diagnostics.findings import NEGLIGIBLE, Finding
from induct.diagnostics.plots import plot_value
from induct.diagnostics.results import as_tree, at_first_step, draws_of
from induct.diagnostics.summaries import Estimate
from induct.inference.staged_draws import LEAST_STAGE_ESS
from induct.inference.stationary import LEAST_MDP_ESS, MOST_KHAT

MOST_R_HAT = 1.1
# With this many effective draws the error of the mean is a seventh of the posterior sd.
LEAST_ESS = 50.0
MOST_UNTRIED = 0.05
# The tail of Student's t beyond which the posterior mean contradicts the plain mean.
CONTRADICTION = 0.001


def is_constant(draws: np.ndarray) -> bool:
    return bool(np.ptp(draws) <= 1e-9 * abs(draws).max())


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
    rows = [("effective draws", effective_draws(tree), LEAST_ESS, np.inf)]
    if len(chains) > 1 and chains.shape[1] >= 4 and not is_constant(chains):
        rows.append(("R-hat", float(array_stats.rhat(chains)), -np.inf, MOST_R_HAT))
    if "stage_ess" in weights:
        least = float(weights["stage_ess"].min())
        rows.append(("weight ESS of the worst stage", least, LEAST_STAGE_ESS, np.inf))
    elif "khat" in weights:
        rows.append(("weight ESS", float(weights["ess"]), LEAST_ESS, np.inf))
        # Where most of the weight is spread evenly, a tail fit says nothing.
        most = MOST_KHAT if weights["ess"] < chains.size / 2 else np.inf
        rows.append(("Pareto k-hat", float(weights["khat"]), -np.inf, most))
    if "mdp_ess" in weights:
        rows.append(("ESS of the link's MDPs", float(weights["mdp_ess"]), LEAST_MDP_ESS, np.inf))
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
        row[1].axhline(LEAST_STAGE_ESS, color=canvas.RED, linestyle=":")
        row[1].set_xlabel("step")
    elif tempered:
        row[1].plot(weights["temperature"].T, weights["rise_ess"].T, ".-", color=canvas.BLUE)
        row[1].set_xlabel("temperature")
    for axes in row[1:]:
        axes.set_ylim(0, None)
        canvas.title(axes, "Effective size of the weights")
    return figure


def check_returns(tree: xr.DataTree) -> Finding | None:
    """The plain mean return beside the logged policy's posterior, if the log has whole episodes."""
    if "logged_return" not in tree["constant_data"]:
        return None
    returns = tree["constant_data"]["logged_return"].values
    plain = Estimate.of_mean(returns)
    rows, passed = {"plain mean return": plain}, None
    sentence = f"The {len(returns):,} logged episodes returned {plain} on average"
    roles = {"policy": "start_value", "reference": "reference_value"}
    logged = [name for role, name in roles.items() if tree.attrs.get(role) == "logged"]
    if logged:
        rows["posterior of the logged policy"] = ours = Estimate.of_draws(draws_of(tree, logged[0]))
        reach = stats.t.isf(CONTRADICTION, len(returns) - 1) * plain.sd
        # Equal returns show no error, though a different one may only have been missed.
        reach = reach if not is_constant(returns) else 3 * ours.sd
        passed = bool(abs(ours.mean - plain.mean) <= max(reach, NEGLIGIBLE * abs(plain.mean)))
        sentence += (
            f", and the posterior for the logged policy agrees: {ours}."
            if passed
            else f", but the posterior for the logged policy is {ours}. The prior dominates the "
            "log, or the states leave out something that matters."
        )
    else:
        sentence += ", under the logged policy and not this one."
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="estimate"))
    return Finding("returns", passed, sentence, table, partial(plot_value, tree))


def check_coverage(tree: xr.DataTree) -> Finding:
    """Whether the log tried what the policy does."""
    share, policy = float(tree.attrs["untried_share"]), at_first_step(tree, "policy")
    edges = {"0": 0, "1": 1, "2-9": 2, "10-99": 10, "100 or more": 100}
    band = np.digitize(at_first_step(tree, "visits")[policy > 0], list(edges.values())) - 1
    table = pd.DataFrame(
        {"pairs that the policy uses": np.bincount(band, minlength=len(edges))},
        pd.Index(list(edges), name="times tried"),
    )
    passed = share < MOST_UNTRIED
    sentence = f"The policy meets an action of which nothing is known with chance {share:.2f}."
    sentence += " From there on the value rests on the prior." * (not passed)

    def plot() -> Figure:
        figure, (axes,) = canvas.panels(height=2.6)
        axes.bar(table.index, table.iloc[:, 0], color=[canvas.RED] + [canvas.BLUE] * 4)
        axes.set(xlabel="times tried in the log", ylabel="(state, action) pairs")
        canvas.title(axes, "The data behind the pairs that the policy uses")
        return figure

    return Finding("coverage", passed, sentence, table, plot)
