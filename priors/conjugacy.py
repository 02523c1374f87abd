"""Recognising the conjugate sites of a user's NumPyro model, which need no MCMC.

The test is empirical. It compares a few draws from the prior, and takes a parameter to be fixed if
it is the same in all of them. A site is conjugate if its distribution is of a conjugate family, its
parameters are fixed, and nothing else in the model depends on it.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from induct.inference.samplers.base import RewardSampler, TransitionSampler
from induct.inference.samplers.conjugate_rewards import KnownRewardSampler
from induct.inference.samplers.dirichlet import DirichletSampler
from induct.inference.tracing import Site, Sites, base_distribution
from induct.priors.context import BuildContext
from induct.priors.lookups import refuse_where
from induct.priors.rewards import BetaBernoulli, NormalGamma
from induct.priors.user_model import SITES, BoundModel, has_noise_site, latent_values, prior_trace

# Parameters within this relative distance count as equal. NormalGamma's kappa is recovered by
# arithmetic on drawn values, so it differs between draws by rounding.
EQUAL_PARAMETERS = 1e-5


def conjugate_transitions(
    model: BoundModel, traces: Sequence[Sites], context: BuildContext
) -> TransitionSampler | None:
    """The exact sampler of the site `transition` if it is a fixed Dirichlet, or else None.

    Args:
        model: The user's model.
        traces: At least two independent draws from it.
        context: The problem that the prior is for.

    Raises:
        ValueError: If the site is a fixed Dirichlet with a concentration that is not positive.
    """
    if not _nothing_depends_on(SITES["transitions"], model, traces):
        return None
    dirichlets = _distributions(traces, "transition", dist.Dirichlet)
    if dirichlets is None or not _all_equal([each.concentration for each in dirichlets]):
        return None
    alpha = np.broadcast_to(dirichlets[0].concentration, traces[0]["transition"]["value"].shape)
    refuse_where(
        ~(alpha > 0),
        context,
        lambda at: f"The model's concentration must be positive, and is {alpha[at]:g}",
    )
    return DirichletSampler(_common_value([alpha]) or jnp.asarray(alpha, float))


def conjugate_rewards(
    model: BoundModel, traces: Sequence[Sites], context: BuildContext
) -> RewardSampler | None:
    """The exact sampler of the rewards if they are known, Beta-Bernoulli or NormalGamma, or else None.

    The last two must have the same parameters for every pair or outcome. The arguments are those of
    `conjugate_transitions`.
    """
    if not _nothing_depends_on(SITES["rewards"], model, traces):
        return None
    means = [np.asarray(trace["reward_mean"]["value"]) for trace in traces]
    if _all_equal(means):
        return KnownRewardSampler(jnp.asarray(np.atleast_3d(means[0]), float))
    per = "pair" if means[0].ndim == 2 else "outcome"
    declaration = _as_beta_bernoulli(traces, per) or _as_normal_gamma(traces, per)
    return None if declaration is None else declaration.build(context)


def _as_beta_bernoulli(traces: Sequence[Sites], per: str) -> BetaBernoulli | None:
    betas = _distributions(traces, "reward_mean", dist.Beta)
    if betas is None or has_noise_site(traces[0]):
        return None
    alpha = _common_value([each.concentration1 for each in betas])
    beta = _common_value([each.concentration0 for each in betas])
    if alpha is None or beta is None:
        return None
    return BetaBernoulli(alpha=alpha, beta=beta, per=per)


def _as_normal_gamma(traces: Sequence[Sites], per: str) -> NormalGamma | None:
    normals = _distributions(traces, "reward_mean", dist.Normal)
    gammas = _distributions(traces, "reward_precision", dist.Gamma)
    if normals is None or gammas is None:
        return None
    precisions = [trace["reward_precision"]["value"] for trace in traces]
    if precisions[0].shape != np.shape(traces[0]["reward_mean"]["value"]):
        return None
    # The mean's variance must be 1 / (kappa precision), with the same kappa in every draw.
    kappas = [
        1 / (normal.scale**2 * precision)
        for normal, precision in zip(normals, precisions, strict=True)
    ]
    mu = _common_value([each.loc for each in normals])
    kappa = _common_value(kappas)
    alpha = _common_value([each.concentration for each in gammas])
    beta = _common_value([each.rate for each in gammas])
    if mu is None or kappa is None or alpha is None or beta is None:
        return None
    return NormalGamma(mu=mu, kappa=kappa, alpha=alpha, beta=beta, per=per)


def _nothing_depends_on(names: Sequence[str], model: BoundModel, traces: Sequence[Sites]) -> bool:
    """Whether the rest of the model is unchanged when these sites take another draw's values."""
    original = traces[0]
    swapped = {name: value for name, value in latent_values(traces[1]).items() if name in names}
    changed = prior_trace(handlers.substitute(model, latent_values(original) | swapped))
    mdp_sites = SITES["transitions"] + SITES["rewards"]

    def effect(site: Site) -> Any:
        return site["fn"].log_prob(site["value"]) if site["type"] == "sample" else site["value"]

    return all(
        np.array_equal(effect(site), effect(original[name]))
        for name, site in changed.items()
        if name not in names and (site["type"] == "sample" or name in mdp_sites)
    )


def _distributions(traces: Sequence[Sites], name: str, family: type) -> list[Any] | None:
    """The site's distribution in each trace, or None unless it is latent and of this family in all."""
    if not all(name in latent_values(trace) for trace in traces):
        return None
    found = [base_distribution(trace[name]["fn"]) for trace in traces]
    return found if all(isinstance(each, family) for each in found) else None


def _all_equal(arrays: Sequence[Any]) -> bool:
    return all(np.array_equal(array, arrays[0]) for array in arrays)


def _common_value(arrays: Sequence[Any]) -> float | None:
    """The number that every entry of every array holds, or None if they differ."""
    flat = np.concatenate([np.ravel(array) for array in arrays])
    return float(flat[0]) if np.allclose(flat, flat[0], rtol=EQUAL_PARAMETERS, atol=0) else None
