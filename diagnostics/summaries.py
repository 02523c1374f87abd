"""Summaries of results: the few lines that they print as, and small tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from induct.diagnostics.estimate import HIGH_QUANTILE, LOW_QUANTILE, Estimate
from induct.diagnostics.results import (
    acting_states,
    at_first_step,
    draws_of,
    is_debiased,
    is_exact,
    is_plan,
    labels_of,
    method_of,
)
from induct.diagnostics.terms import Terms, policy_name, shown_draws

# A policy that meets an untried action with at least this chance gets a warning.
MAX_UNTRIED_SHARE = 0.05
# The end of a sentence whose subject is a method.
UNDERSTATES_SPREAD = "understates the uncertainty, often tenfold. Method 1 is exact."


def describe_posterior(posterior: xr.DataTree) -> str:
    """Summarize a posterior or a plan: its question, the start value, any gain, and any cautions."""
    settings, terms = posterior.attrs, Terms.of(posterior)
    horizon = f", horizon {settings['horizon']}" if "horizon" in settings else ""
    question = f"Policy {policy_name(posterior)}, discount {settings['discount']:g}{horizon}"
    if is_exact(posterior):
        return _describe_exact(posterior, question)
    value = Estimate.of_draws(shown_draws(posterior, "start_value"))
    lines = [
        f"{question}, method {settings['method']}, {settings['draws']:,} draws"
        + ", debiased" * is_debiased(posterior),
        f"{terms.start_value.capitalize()}: {terms.amount(value)} (mean and 90% interval), "
        f"sd {value.format(value.sd)}",
    ]
    if is_plan(posterior):
        lines[1] += f", cross-fitted over {settings['folds']} folds"
    if "gain" in posterior["posterior"]:
        reference, gain = shown_draws(posterior, "reference_value"), draws_of(posterior, "gain")
        lines += [
            f"Policy {policy_name(posterior, 'reference')}: {terms.amount(Estimate.of_draws(reference))}",
            f"{terms.gain.capitalize()} over it: {terms.amount(Estimate.of_draws(gain))}, "
            f"positive with probability {(gain > 0).mean():.2f}",
        ]
    if (returns := logged_returns(posterior)) is not None:
        plain = terms.amount(Estimate.of_mean(returns))
        lines.append(f"Plain mean {terms.episode_return} of the logged episodes: {plain}")
    return "\n".join(lines + _cautions(posterior))


def _cautions(posterior: xr.DataTree) -> list[str]:
    lines = [
        f"With chance {share:.2f} the {role} takes an action that the log never "
        "tried in that state. From there on the value rests on the prior."
        for role, share in untried_shares(posterior).items()
        if share >= MAX_UNTRIED_SHARE
    ]
    lines += filter(None, [new_sequence_caution(posterior), short_log_caution(posterior)])
    if "sd_ratio" in posterior["weights"]:
        lines.append(f"The sd is {float(posterior['weights']['sd_ratio']):.2f} of Method 1's.")
    if method_of(posterior).understates_spread:
        lines.append(f"This method {UNDERSTATES_SPREAD}")
    return lines


def untried_shares(posterior: xr.DataTree) -> dict[str, float]:
    """The chance of meeting a pair of which nothing is known, for the policy and for any reference."""
    names = {"policy": "untried_share", "reference policy": "reference_untried_share"}
    return {
        role: float(posterior.attrs[key]) for role, key in names.items() if key in posterior.attrs
    }


def new_sequence_caution(posterior: xr.DataTree) -> str:
    """A sentence if the policy takes actions in an order that the log avoided, or else nothing."""
    share = posterior.attrs.get("new_sequence_share", 0)
    if share < MAX_UNTRIED_SHARE:
        return ""
    return (
        f"Warning: with chance {share:.2f} the policy takes a sequence of actions that no logged episode "
        "took, such as a change of treatment. Its value holds only if the earlier action has no lasting effect."
    )


def short_log_caution(posterior: xr.DataTree) -> str:
    """A sentence if the log is so short that it may have missed a reward that matters, or else nothing."""
    share = posterior.attrs.get("unseen_share", 0)
    if share < MAX_UNTRIED_SHARE:
        return ""
    return (
        f"The log is only {1 / share - 1:.2g} times as long as a value looks ahead. It may never have "
        "shown a rare reward or state, and the interval cannot allow for one of unknown size."
    )


def logged_returns(tree: xr.DataTree) -> Float[np.ndarray, "episodes"] | None:
    """The return of each logged episode, with costs positive. None if the result has none."""
    if "logged_return" not in tree["constant_data"]:
        return None
    return Terms.of(tree).sign * tree["constant_data"]["logged_return"].values


def _describe_exact(posterior: xr.DataTree, question: str) -> str:
    terms = Terms.of(posterior)

    def amount(name: str) -> str:
        return terms.amount(f"{shown_draws(posterior, name).mean():.6g}")

    lines = [
        f"{question}, known model",
        f"{terms.start_value.capitalize()}: {amount('start_value')} (exact)",
    ]
    if "gain" in posterior["posterior"]:
        lines.append(f"Policy {policy_name(posterior, 'reference')}: {amount('reference_value')}")
        lines.append(f"{terms.gain.capitalize()} over it: {amount('gain')}")
    return "\n".join(lines)


def state_table(tree: xr.DataTree, max_states: int) -> pd.DataFrame:
    """The value and the policy's likeliest action in the most visited states."""
    shown = acting_states(tree, max_states)
    value, policy = shown_draws(tree, "value")[:, shown], at_first_step(tree, "policy")[shown]
    low, high = np.quantile(value, [LOW_QUANTILE, HIGH_QUANTILE], 0)
    action = policy.argmax(1)
    columns = {
        "visits": at_first_step(tree, "visits")[shown].sum(1),
        f"mean {Terms.of(tree).value}": value.mean(0),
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
