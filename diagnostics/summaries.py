"""Summaries of results: the few lines that they print as, and small tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from induct.diagnostics.estimate import HIGH_QUANTILE, LOW_QUANTILE, Estimate
from induct.diagnostics.results import (
    acting_states,
    at_first_step,
    draws_of,
    is_exact,
    is_plan,
    labels_of,
    method_of,
)

# A policy that meets an untried action with at least this chance gets a warning.
MAX_UNTRIED_SHARE = 0.05
# The end of a sentence whose subject is a method.
UNDERSTATES_SPREAD = "understates the uncertainty, often tenfold. Method 1 is exact."


def describe_posterior(posterior: xr.DataTree) -> str:
    """Summarize a posterior or a plan: its question, the start value, any gain, and any cautions."""
    settings = posterior.attrs
    value = Estimate.of_draws(posterior["posterior"]["start_value"])
    horizon = f", horizon {settings['horizon']}" if "horizon" in settings else ""
    if is_exact(posterior):
        return _describe_exact(
            posterior, f"Policy {settings['policy']}, discount {settings['discount']:g}{horizon}"
        )
    lines = [
        f"Policy {settings['policy']}, discount {settings['discount']:g}{horizon}, "
        f"method {settings['method']}, {settings['draws']:,} draws",
        f"Start value: {value} (mean and 90% interval), sd {value.format(value.sd)}",
    ]
    if is_plan(posterior):
        lines[1] += f", cross-fitted over {settings['folds']} folds"
    if "gain" in posterior["posterior"]:
        reference, gain = draws_of(posterior, "reference_value"), draws_of(posterior, "gain")
        lines.append(f"Policy {settings['reference']}: {Estimate.of_draws(reference)}")
        lines.append(
            f"Gain over it: {Estimate.of_draws(gain)}, positive with probability {(gain > 0).mean():.2f}"
        )
    if "logged_return" in posterior["constant_data"]:
        plain = Estimate.of_mean(posterior["constant_data"]["logged_return"])
        lines.append(f"Plain mean return of the logged episodes: {plain}")
    if settings["untried_share"] >= MAX_UNTRIED_SHARE:
        lines.append(
            f"With chance {settings['untried_share']:.2f} the policy takes an action that the log never "
            "tried in that state. From there on the value rests on the prior."
        )
    if "sd_ratio" in posterior["weights"]:
        lines.append(f"The sd is {float(posterior['weights']['sd_ratio']):.2f} of Method 1's.")
    if method_of(posterior).understates_spread:
        lines.append(f"This method {UNDERSTATES_SPREAD}")
    return "\n".join(lines)


def _describe_exact(posterior: xr.DataTree, question: str) -> str:
    lines = [
        f"{question}, known model",
        f"Start value: {draws_of(posterior, 'start_value').mean():.6g} (exact)",
    ]
    if "gain" in posterior["posterior"]:
        lines.append(
            f"Policy {posterior.attrs['reference']}: {draws_of(posterior, 'reference_value').mean():.6g}"
        )
        lines.append(f"Gain over it: {draws_of(posterior, 'gain').mean():.6g}")
    return "\n".join(lines)


def state_table(tree: xr.DataTree, max_states: int) -> pd.DataFrame:
    """The value and the policy's likeliest action in the most visited states."""
    shown = acting_states(tree, max_states)
    value, policy = draws_of(tree, "value")[:, shown], at_first_step(tree, "policy")[shown]
    low, high = np.quantile(value, [LOW_QUANTILE, HIGH_QUANTILE], 0)
    action = policy.argmax(1)
    columns = {
        "visits": at_first_step(tree, "visits")[shown].sum(1),
        "mean value": value.mean(0),
        "5%": low,
        "95%": high,
        "action": labels_of(tree, "action")[action],
        "taken with probability": policy.max(1),
    }
    if "probability_best" in tree["constant_data"]:
        columns["best with probability"] = at_first_step(tree, "probability_best")[shown, action]
    return pd.DataFrame(columns, pd.Index(labels_of(tree, "state")[shown], name="state"))


def estimate_table(estimates: Mapping[str, Estimate], index_name: str) -> pd.DataFrame:
    """A row for each named estimate, with the columns `mean`, `sd`, `low` and `high`."""
    return pd.DataFrame(list(estimates.values()), pd.Index(list(estimates), name=index_name))


def run_table(results: xr.Dataset) -> pd.DataFrame:
    """Each agent's mean totals at the last step, with 90% intervals over seeds."""
    last = results.isel(step=-1)
    columns = {}
    for name, title in (("cumulative_reward", "total reward"), ("regret", "regret")):
        if name in last:
            by_agent = last[name].transpose("agent", "seed").values
            columns[title] = [str(Estimate.of_mean(by_seed)) for by_seed in by_agent]
    return pd.DataFrame(columns, index=results["agent"].values)


def describe_run(results: xr.Dataset) -> str:
    """Summarize the result of `run`: a heading, and `run_table`."""
    return (
        f"{results.attrs['environment']}, {results.attrs['steps']:,} steps, "
        f"{results.sizes['seed']} seeds (mean and 90% interval)\n{run_table(results).to_string()}"
    )
