"""How much of the posterior rests on the prior, rather than on the log?"""

from dataclasses import replace
from functools import partial
from typing import Any

import xarray as xr

from induct.beliefs.belief import Belief
from induct.data import validation
from induct.diagnostics.distances import Draws, barely_differ, kuiper_distance
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots.values import plot_side_by_side
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import is_debiased
from induct.diagnostics.summaries import MAX_UNTRIED_SHARE, estimate_table
from induct.diagnostics.terms import Terms

# A posterior is prior-dominated if more than this share of it rests on the prior.
MAX_PRIOR_SHARE = 0.5


def check_prior_share(posterior: Any, belief: Belief, *, draws: int = 400) -> Finding:
    """Measure how much of the start value's posterior rests on the prior rather than on the log.

    The posterior is compared with what the log alone gives, which is the debiased draws. Both use
    the prior where the log has nothing. With u the discounted chance that the policy takes such an
    untried pair,

        prior share = 1 - (1 - u) × the overlap of the two distributions.

    So the share of a debiased result is u. For any other, Monte Carlo error alone gives about 10%.

    It warns if the share is over a half, unless u is at most a half and the two distributions are
    within 2% of each other's value. Debiasing leaves out a log's gaps, so for a log that has them a
    large share is only noted.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`. A plan's policy is judged on the
            whole log, with no cross-fitting.
        belief: The belief that it came from.
        draws: The number of fresh draws of each distribution, at least 40.

    Returns:
        A finding whose table has the mean, sd, 90% interval and prior share of both distributions.
            Its `data` is a Dataset of their draws, `posterior` and `log_alone`.

    Raises:
        ValueError: If the result is not of this belief.
    """
    context = ResultContext.of(posterior, belief)
    tree, draws = context.tree, validation.whole("draws", draws, 40)
    with_prior = log_alone = context.exact_draws(draws, debias=True)["start_value"]
    if not is_debiased(tree):
        with_prior = context.exact_draws(draws, debias=False)["start_value"]
    finding = _finding(with_prior, log_alone, float(tree.attrs["untried_share"]), Terms.of(tree))
    if belief.ends.steps.gaps is None or finding.passed or is_debiased(tree):
        return finding
    sentence = (
        "The posterior differs from what the log's single steps give. That leaves out the gaps, so "
        "it cannot tell how much rests on the prior. Use check_sensitivity."
    )
    return replace(finding, passed=None, sentence=sentence)


def _finding(with_prior: Draws, log_alone: Draws, untried_share: float, terms: Terms) -> Finding:
    overlap = 1 - kuiper_distance(with_prior, log_alone)
    share = 1 - (1 - untried_share) * overlap
    # Agreement shows nothing if both distributions rest on the prior's untried pairs.
    negligible = untried_share <= MAX_PRIOR_SHARE and barely_differ(with_prior, log_alone)
    passed = share <= MAX_PRIOR_SHARE or negligible

    draws = {"posterior": with_prior, "log alone": log_alone}
    estimates = {name: Estimate.of_draws(each) for name, each in draws.items()}
    table = estimate_table(estimates, terms.start_value)
    table["prior share"] = [share, untried_share]
    sentence = f"About {share:.0%} of this posterior rests on the prior."
    if with_prior is log_alone:
        sentence += " It is debiased, so it uses the prior only for untried actions."
    else:
        sentence += (
            f" It is {estimates['posterior']}, and the log alone gives {estimates['log alone']}."
        )
        if untried_share >= MAX_UNTRIED_SHARE:
            sentence += f" Both use the prior for untried actions, which come with chance {untried_share:.2f}."
    if not passed:
        sentence += " It is prior-dominated: collect more data, or be sure of the prior."
    elif share > MAX_PRIOR_SHARE:
        sentence += " The two differ too little to matter."
    data = xr.Dataset({"posterior": ("draw", with_prior), "log_alone": ("draw", log_alone)})
    plot = partial(plot_side_by_side, draws, terms)
    return Finding("prior share", passed, sentence, table, plot, data)
