"""A result and its findings, in plain sentences."""

from collections.abc import Iterable

import pandas as pd
import xarray as xr

from induct.diagnostics.findings import Finding, Verdict
from induct.diagnostics.health import check_coverage, check_returns, check_weights
from induct.diagnostics.plots import plot_value
from induct.diagnostics.results import draws_of
from induct.diagnostics.summaries import Estimate

NARROW_METHODS = ("1-paper", "mean-field")


def _answer(tree: xr.DataTree) -> str:
    settings, value = tree.attrs, Estimate.of_draws(draws_of(tree, "start_value"))
    horizon = f" over {settings['horizon']:,} steps" if "horizon" in settings else ""
    answer = (
        f"At discount {settings['discount']:g}{horizon}, {_name(settings['policy'])} is worth "
        f"{value.format(value.mean)}, and with probability 90% between {value.format(value.low)} "
        f"and {value.format(value.high)}."
    )
    if "gain" in tree["posterior"]:
        gain = draws_of(tree, "gain")
        answer += (
            f" It gains {Estimate.of_draws(gain)} over {_name(settings['reference'])}, and is the "
            f"better one in {(gain > 0).mean():.0%} of the draws."
        )
    if settings["kind"] == "plan":
        answer += " These values are cross-fitted: judged on data that had no part in the planning."
    return answer


def _name(policy: str) -> str:
    named = policy in ("logged", "uniform", "planned", "given")
    return f"the {policy} policy" if named else f"the policy in {policy}"


def _known_narrow(tree: xr.DataTree) -> Finding | None:
    if (method := tree.attrs["method"]) not in NARROW_METHODS:
        return None
    sentence = f"Method {method} understates the uncertainty, often tenfold. Method 1 is exact."
    table = pd.DataFrame([Estimate.of_draws(draws_of(tree, "start_value"))])
    return Finding("method", False, sentence, table, lambda: plot_value(tree))


def verdict(tree: xr.DataTree, more: Iterable[Finding] = ()) -> Verdict:
    """The checks that need only the result, and `more`, which replace any of the same name."""
    own = check_weights(tree), _known_narrow(tree), check_returns(tree), check_coverage(tree)
    return Verdict(_answer(tree), {found.name: found for found in (*own, *more) if found})
