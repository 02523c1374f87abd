"""Does the posterior of the logging policy agree with the plain mean of the logged returns?"""

from functools import partial

import numpy as np
import xarray as xr
from jaxtyping import Float
from scipy import stats

from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import NEGLIGIBLE_DIFFERENCE, Finding
from induct.diagnostics.plots.values import plot_value
from induct.diagnostics.summaries import estimate_table, logged_returns
from induct.diagnostics.terms import Terms, shown_draws
from induct.inference.errors import is_constant

# The posterior mean contradicts the plain mean if it is in a tail of Student's t of this probability.
TAIL_PROBABILITY = 0.001
# Equal returns have no standard error, though a different one may only have been missed. The means
# may then differ by this many posterior sds.
MAX_SDS_FROM_EQUAL_RETURNS = 3


def check_returns(tree: xr.DataTree) -> Finding | None:
    """Compare the logging policy's posterior mean with the plain mean of the logged returns.

    The plain mean needs no prior and no Markov property, so a gap points to a fault in one of them.
    It warns if the posterior mean is outside the plain mean's 99.8% Student interval, and over 2%
    from it. If the result has no value of the logging policy, it only reports the plain mean.

    Args:
        tree: The result of `evaluate` or `compare`, or a plan's posterior.

    Returns:
        A finding whose table has both estimates. None if the result holds no returns, as when an
            episode was cut short or the start is not the log's.
    """
    if (returns := logged_returns(tree)) is None:
        return None
    terms, plain, posterior = Terms.of(tree), Estimate.of_mean(returns), _logging_policy_value(tree)
    estimates, passed = {f"plain mean {terms.episode_return}": plain}, None
    verb = "cost" if terms.is_cost else "returned"
    sentence = f"The {len(returns):,} logged episodes {verb} {terms.amount(plain)} on average"
    if posterior is None:
        sentence += ", under the logged policy and not this one."
    else:
        estimates["posterior of the logged policy"] = posterior
        passed = _agree(returns, plain, posterior)
        if passed:
            sentence += f", and the posterior for the logged policy agrees: {posterior}."
        else:
            sentence += (
                f", but the posterior for the logged policy is {posterior}. The prior dominates the "
                "log, or the states leave out something that matters."
            )
    table = estimate_table(estimates, "estimate")
    return Finding("returns", passed, sentence, table, partial(plot_value, tree))


def _logging_policy_value(tree: xr.DataTree) -> Estimate | None:
    """The logging policy's start value, if it is the result's policy or its reference."""
    for role, variable in (("policy", "start_value"), ("reference", "reference_value")):
        if tree.attrs.get(role) == "logged":
            return Estimate.of_draws(shown_draws(tree, variable))
    return None


def _agree(returns: Float[np.ndarray, "episodes"], plain: Estimate, posterior: Estimate) -> bool:
    if is_constant(returns):
        margin = MAX_SDS_FROM_EQUAL_RETURNS * posterior.sd
    else:
        margin = stats.t.isf(TAIL_PROBABILITY, len(returns) - 1) * plain.sd
    negligible = NEGLIGIBLE_DIFFERENCE * abs(plain.mean)
    return bool(abs(posterior.mean - plain.mean) <= max(margin, negligible))
