"""The checks that `diagnose` and the report run, and the sentence that states the result."""

from collections.abc import Callable
from functools import partial

import xarray as xr

from induct.beliefs.belief import Belief
from induct.diagnostics.checks.backtest import check_backtest
from induct.diagnostics.checks.coverage import check_coverage
from induct.diagnostics.checks.cross_check import check_model_free
from induct.diagnostics.checks.markov import check_markov
from induct.diagnostics.checks.method import check_known_narrow, check_method
from induct.diagnostics.checks.predictive import check_predictive
from induct.diagnostics.checks.prior_pull import check_prior_pull
from induct.diagnostics.checks.prior_share import check_prior_share
from induct.diagnostics.checks.returns import check_returns
from induct.diagnostics.checks.uncertainty import uncertainty_sources
from induct.diagnostics.checks.weights import check_weights
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Finding, Verdict
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import is_exact, is_plan, method_of
from induct.diagnostics.summaries import describe_posterior
from induct.diagnostics.terms import Terms, policy_phrase, shown_draws
from induct.inference.errors import InferenceError


def _with_result_seed(check: Callable[..., Finding], tree: xr.DataTree, belief: Belief) -> Finding:
    return check(belief, seed=int(tree.attrs["seed"]))


# Add a check to one of these three lists to have it run. A check returns None where it does not apply.
RESULT_CHECKS: tuple[Callable[[xr.DataTree], Finding | None], ...] = (
    check_weights,
    check_known_narrow,
    check_returns,
    check_coverage,
)
# These take the belief and a seed. They need no policy, so they also judge a belief by itself.
LOG_CHECKS: dict[str, Callable[..., Finding]] = {
    "posterior predictive": check_predictive,
    "Markov": check_markov,
}
# These need both the result and its belief. Each is under the name of its finding.
BELIEF_CHECKS: dict[str, Callable[[xr.DataTree, Belief], Finding]] = {
    "method": check_method,
    "prior share": check_prior_share,
    "prior pull": check_prior_pull,
    "model-free": check_model_free,
    "backtest": check_backtest,
    **{name: partial(_with_result_seed, check) for name, check in LOG_CHECKS.items()},
    "uncertainty": uncertainty_sources,
}
NEEDS_BELIEF = "It needs the log: pass the belief, or use --report."


def judge_result(tree: xr.DataTree, belief: Belief | None = None) -> Verdict:
    """Run every check that applies to a posterior or a plan, and list those that cannot be run."""
    if is_exact(tree):
        return Verdict(" ".join(f"{line}." for line in describe_posterior(tree).splitlines()), {})
    findings = {found.name: found for check in RESULT_CHECKS if (found := check(tree))}
    if belief is not None:
        ResultContext.of(tree, belief)
    for name, belief_check in BELIEF_CHECKS.items():
        if name == "method" and method_of(tree).exact:
            continue
        if belief is not None:
            findings[name] = _attempt(name, partial(belief_check, tree, belief))
        elif name not in findings:
            findings[name] = Finding.not_run(name, NEEDS_BELIEF)
    return Verdict.of(_answer(tree), findings.values())


def judge_belief(belief: Belief) -> Verdict:
    """Run the checks that need no policy."""
    if belief.log.is_model:
        return Verdict(belief.ends.describe(), {})
    answer = "This is a prior fitted to a log. Evaluate a policy or plan one to see values."
    findings = [
        _attempt(name, partial(check, belief, seed=0)) for name, check in LOG_CHECKS.items()
    ]
    reason = "It needs the result of evaluate, compare or plan."
    others = [Finding.not_run(name, reason) for name in BELIEF_CHECKS if name not in LOG_CHECKS]
    return Verdict.of(answer, findings + others)


def _attempt(name: str, check: Callable[[], Finding]) -> Finding:
    """A check that refuses or fails must not cost the others, so it is listed as not run."""
    try:
        return check()
    except (ValueError, InferenceError) as error:
        return Finding.not_run(name, str(error))


def _answer(tree: xr.DataTree) -> str:
    """The start value, and any gain over a reference policy, in plain sentences."""
    settings, terms = tree.attrs, Terms.of(tree)
    value = Estimate.of_draws(shown_draws(tree, "start_value"))
    horizon = f" over {settings['horizon']:,} steps" if "horizon" in settings else ""
    worth, gains = ("costs", "saves") if terms.is_cost else ("is worth", "gains")
    answer = (
        f"At discount {settings['discount']:g}{horizon}, {policy_phrase(tree)} {worth} "
        f"{terms.amount(value.format(value.mean))}, and with probability 90% between "
        f"{value.format(value.low)} and {value.format(value.high)}."
    )
    if "gain" in tree["posterior"]:
        gain = shown_draws(tree, "gain")
        answer += (
            f" It {gains} {terms.amount(Estimate.of_draws(gain))} over {policy_phrase(tree, 'reference')}, "
            f"and is the better one in {(gain > 0).mean():.0%} of the draws."
        )
    if is_plan(tree):
        answer += " These values are cross-fitted, which removes the luck of choosing on this log."
    return answer
