"""The checks that `diagnose` and the report run, and the sentence that states the result."""

from collections.abc import Callable
from functools import partial

import xarray as xr

from induct.beliefs.belief import Belief
from induct.diagnostics.checks.coverage import check_coverage
from induct.diagnostics.checks.markov import check_markov
from induct.diagnostics.checks.method import check_known_narrow, check_method_if_inexact
from induct.diagnostics.checks.predictive import check_predictive
from induct.diagnostics.checks.prior_share import check_prior_share
from induct.diagnostics.checks.returns import check_returns
from induct.diagnostics.checks.uncertainty import uncertainty_sources_if_small
from induct.diagnostics.checks.weights import check_weights
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Finding, Verdict
from induct.diagnostics.results import draws_of, is_exact, is_plan
from induct.diagnostics.summaries import describe_posterior


def _with_result_seed(
    check: Callable[..., Finding | None], tree: xr.DataTree, belief: Belief
) -> Finding | None:
    return check(belief, seed=int(tree.attrs["seed"]))


# Add a check to one of these three lists to have it run. A check returns None where it does not apply.
RESULT_CHECKS: tuple[Callable[[xr.DataTree], Finding | None], ...] = (
    check_weights,
    check_known_narrow,
    check_returns,
    check_coverage,
)
# These take the belief and a seed. They need no policy, so they also judge a belief by itself.
LOG_CHECKS: tuple[Callable[..., Finding | None], ...] = (check_predictive, check_markov)
# These need both the result and its belief. A finding replaces an earlier one of the same name.
BELIEF_CHECKS: tuple[Callable[[xr.DataTree, Belief], Finding | None], ...] = (
    check_method_if_inexact,
    check_prior_share,
    *(partial(_with_result_seed, check) for check in LOG_CHECKS),
    uncertainty_sources_if_small,
)


def judge_result(tree: xr.DataTree, belief: Belief | None = None) -> Verdict:
    """Run every check that applies to a posterior or a plan."""
    if is_exact(tree):
        return Verdict(" ".join(f"{line}." for line in describe_posterior(tree).splitlines()), {})
    findings = [check(tree) for check in RESULT_CHECKS]
    if belief is not None:
        findings += [check(tree, belief) for check in BELIEF_CHECKS]
    return Verdict(_answer(tree), {found.name: found for found in findings if found})


def judge_belief(belief: Belief) -> Verdict:
    """Run the checks that need no policy."""
    if belief.log.is_model:
        return Verdict(belief.ends.describe(), {})
    answer = "This is a prior fitted to a log. Evaluate a policy or plan one to see values."
    findings = [check(belief, seed=0) for check in LOG_CHECKS]
    return Verdict(answer, {found.name: found for found in findings if found})


def _answer(tree: xr.DataTree) -> str:
    """The start value, and any gain over a reference policy, in plain sentences."""
    settings, value = tree.attrs, Estimate.of_draws(draws_of(tree, "start_value"))
    horizon = f" over {settings['horizon']:,} steps" if "horizon" in settings else ""
    answer = (
        f"At discount {settings['discount']:g}{horizon}, {_policy_phrase(settings['policy'])} is worth "
        f"{value.format(value.mean)}, and with probability 90% between {value.format(value.low)} "
        f"and {value.format(value.high)}."
    )
    if "gain" in tree["posterior"]:
        gain = draws_of(tree, "gain")
        answer += (
            f" It gains {Estimate.of_draws(gain)} over {_policy_phrase(settings['reference'])}, and is the "
            f"better one in {(gain > 0).mean():.0%} of the draws."
        )
    if is_plan(tree):
        answer += " These values are cross-fitted: judged on data that had no part in the planning."
    return answer


def _policy_phrase(policy: str) -> str:
    """A result records its policy as one of a few words, or else as the file that it was read from."""
    named = policy in ("logged", "uniform", "planned", "given")
    return f"the {policy} policy" if named else f"the policy in {policy}"
