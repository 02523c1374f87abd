"""Methods 2 (Eq. 4) and 2b (Eq. 7): the likelihood of values, by sampling MDPs from the link.

    P(D | V) = ∫ P(D | μ) dP(μ | V)

The link must be one that can be sampled. Its density is not needed.
"""

from jaxtyping import PRNGKeyArray

from induct.inference.methods.method3 import likelihood_by_reweighting
from induct.inference.value_model.likelihood import (
    MarginalLikelihood,
    RewardDraws,
    SampledLikelihood,
)
from induct.inference.value_model.method import ValueModelMethod
from induct.inference.value_model.traced_link import LINK_SAMPLES, TracedLink
from induct.models.linked import Given, ValueModel


def likelihood_by_sampling(
    key: PRNGKeyArray, model: ValueModel, given: Given, rewards: RewardDraws, printed: bool
) -> MarginalLikelihood:
    """Check that the link can be sampled, and choose the estimator of P(D | V).

    The arguments are those of `LikelihoodBuilder`.
    """
    if model.link.transitions_at_floor and not printed:
        # These transitions are Method 3's reference, whose posterior is a far better proposal.
        return likelihood_by_reweighting(key, model, given, rewards, printed)
    link = TracedLink.of(model, given, rewards, printed)
    if any(site["is_observed"] for site in link.other_sites):
        raise ValueError("This link has a factor, so it cannot be sampled. Use method 3 or 3b.")
    if (closed_form := link.closed_form()) is not None:
        return closed_form
    n = link.n_samples or LINK_SAMPLES
    return SampledLikelihood(model.link, link.seen, link.rows_independent, n, noisy=True)


METHOD_2 = ValueModelMethod("2", has_horizon=True, likelihood=likelihood_by_sampling)
METHOD_2B = ValueModelMethod("2b", has_horizon=False, likelihood=likelihood_by_sampling)
