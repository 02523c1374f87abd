"""Methods 3 (Eq. 5) and 3b (Eq. 8): the likelihood of values, by reweighting posterior MDP draws.

    P(D | V) = P(D) ∫ P(μ | V) / β(μ) dβ(μ | D)

The link's density is needed, and it need not be one that can be sampled. The reference prior β is
Dir(floor), which keeps the ratio bounded for any link above the floor.
"""

import numpyro.distributions as dist
from jaxtyping import PRNGKeyArray

from induct.inference.tracing import base_distribution
from induct.inference.value_model.dirichlet_multinomial import sample_dirichlet_posterior
from induct.inference.value_model.likelihood import (
    MarginalLikelihood,
    RewardDraws,
    ReweightedLikelihood,
)
from induct.inference.value_model.method import ValueModelMethod
from induct.inference.value_model.traced_link import LINK_SAMPLES, TracedLink
from induct.models.linked import Given, ValueModel

# By default the reference draws hold about this many numbers, within the limits below.
REFERENCE_ENTRIES = 2**20
MAX_REFERENCE_SAMPLES = 256


def likelihood_by_reweighting(
    key: PRNGKeyArray, model: ValueModel, given: Given, rewards: RewardDraws, printed: bool
) -> MarginalLikelihood:
    """Check that the link has a density, and choose the estimator of P(D | V).

    The arguments are those of `LikelihoodBuilder`.
    """
    floor = given.full_floor()
    link = TracedLink.of(model, given, rewards, printed, transition=floor)
    if not model.link.fixes_transitions:
        _require_density(link)
    if (closed_form := link.closed_form()) is not None:
        return closed_form
    affordable = min(max(REFERENCE_ENTRIES // floor.size, LINK_SAMPLES), MAX_REFERENCE_SAMPLES)
    reference = sample_dirichlet_posterior(key, floor, given, (link.n_samples or affordable,))
    return ReweightedLikelihood(model.link, link.seen, link.rows_independent, reference)


def _require_density(link: TracedLink) -> None:
    is_sampled = link.sites["transition"]["type"] == "sample"
    if not is_sampled or not all(site["is_observed"] for site in link.other_sites):
        raise ValueError(
            "Methods 3 and 3b need the link's density: 'transition' must be a sample site, and "
            "the only one besides 'reward_mean' and factors. Use method 2 or 2b."
        )
    reward = link.sites.get("reward_mean", {}).get("fn")
    if reward is not None and not isinstance(base_distribution(reward), dist.Normal):
        raise ValueError("Methods 3 and 3b need a Normal 'reward_mean'. Use method 2 or 2b.")


METHOD_3 = ValueModelMethod("3", has_horizon=True, likelihood=likelihood_by_reweighting)
METHOD_3B = ValueModelMethod("3b", has_horizon=False, likelihood=likelihood_by_reweighting)
