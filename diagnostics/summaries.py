"""Results in a few readable lines."""

import pandas as pd
import xarray as xr

from induct.diagnostics.estimate import Estimate
from induct.diagnostics.results import is_plan, method_of

# A policy that meets an untried action with at least this chance gets a warning.
MAX_UNTRIED_SHARE = 0.05
UNDERSTATES_SPREAD = "understates the uncertainty, often tenfold. Method 1 is exact."


def describe_posterior(posterior: xr.DataTree) -> str:
    settings = posterior.attrs
    value = Estimate.of_draws(posterior["posterior"]["start_value"])
    horizon = f", horizon {settings['horizon']}" if "horizon" in settings else ""
    lines = [
        f"Policy {settings['policy']}, discount {settings['discount']:g}{horizon}, "
        f"method {settings['method']}, {settings['draws']:,} draws",
        f"Start value: {value} (mean and 90% interval), sd {value.format(value.sd)}",
    ]
    if is_plan(posterior):
        lines[1] += f", cross-fitted over {settings['folds']} folds"
    if "gain" in posterior["posterior"]:
        reference, gain = (
            posterior["posterior"][name].values for name in ("reference_value", "gain")
        )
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


def run_table(results: xr.Dataset) -> pd.DataFrame:
    """Each agent's mean totals at the last step, with 90% intervals over seeds."""
    last = results.isel(step=-1)
    columns = {"cumulative_reward": "total reward", "regret": "regret"}
    return pd.DataFrame(
        {
            title: [
                str(Estimate.of_mean(runs)) for runs in last[name].transpose("agent", "seed").values
            ]
            for name, title in columns.items()
            if name in last
        },
        index=results["agent"].values,
    )


def describe_run(results: xr.Dataset) -> str:
    return (
        f"{results.attrs['environment']}, {results.attrs['steps']:,} steps, "
        f"{results.sizes['seed']} seeds (mean and 90% interval)\n{run_table(results).to_string()}"
    )
