"""Building a prior on MDPs from a user's NumPyro model.

`user_model.py` binds and checks the model, and `conjugacy.py` finds the parts that can be sampled
exactly. Transitions and rewards each get a sampler of their own where they can. NUTS samples
whatever is left.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool
from numpyro import handlers

from induct.data import validation
from induct.inference.samplers.base import MDPPrior
from induct.inference.samplers.censored import with_censoring
from induct.inference.samplers.nuts import NumPyroPrior
from induct.inference.samplers.product import ProductPrior
from induct.inference.tracing import Sites
from induct.priors.conjugacy import conjugate_rewards, conjugate_transitions
from induct.priors.context import BuildContext
from induct.priors.declaration import Declaration
from induct.priors.lookups import require_dense_fits
from induct.priors.rewards import HierarchicalRewards, require_rewards
from induct.priors.supports import require_in_support
from induct.priors.transitions import Hierarchical
from induct.priors.user_model import (
    SITES,
    BoundModel,
    bind_models,
    check_sites,
    has_noise_site,
    latent_values,
    prior_trace,
    require_binary_rewards,
    run_model,
)

Part = Declaration | Callable[..., Any]

# The prior draws from which a model's support and its fixed parameters are read. Comparing takes
# two, and each costs one uncompiled run of the model.
N_TRACES = 3

_DEFAULTS: dict[str, Callable[[], Declaration]] = {
    "transitions": Hierarchical,
    "rewards": HierarchicalRewards,
}
_CONJUGATE_SAMPLER = {"transitions": conjugate_transitions, "rewards": conjugate_rewards}


def build_with_models(transitions: Part, rewards: Part, context: BuildContext) -> MDPPrior:
    """Build the prior on MDPs when one or both of its parts is a NumPyro model.

    Args:
        transitions: A declaration or a model.
        rewards: A declaration or a model. If one model is given for both parts, it may leave one of
            them out, which then gets the default prior.
        context: The problem that the prior is for.

    Raises:
        ValueError: If a model's arguments or sites are wrong, or it rules out a row of the log.
    """
    require_dense_fits(context, "A prior that is a NumPyro model")
    parts = {"transitions": transitions, "rewards": rewards}
    distinct = dict.fromkeys(parts.values())
    model = bind_models([part for part in distinct if not isinstance(part, Declaration)], context)
    traces = [prior_trace(model, seed) for seed in range(N_TRACES)]
    check_sites(traces[0], context)

    samplers: dict[str, Any] = {}  # None for a part that needs NUTS.
    conjugate_sites: list[str] = []
    for section, part in parts.items():
        if isinstance(part, Declaration):
            samplers[section] = part.build(context)
        elif SITES[section][0] in traces[0]:
            samplers[section] = _CONJUGATE_SAMPLER[section](model, traces, context)
            if samplers[section] is not None:
                conjugate_sites += SITES[section]
        else:
            default = _default_for(section, traces[0], one_model=transitions is rewards)
            samplers[section] = default.build(context)
        if section == "transitions" and samplers[section] is not None:
            samplers[section] = with_censoring(samplers[section], context.stats)
            context = replace(context, transitions=samplers[section])

    if all(sampler is not None for sampler in samplers.values()):
        return ProductPrior(**samplers)
    return _nuts_prior(model, traces, samplers, conjugate_sites, context)


def _default_for(section: str, trace: Sites, one_model: bool) -> Declaration:
    """The default prior of a part that has no site, if one model stands for both and gives the other."""
    if not one_model or not trace.keys() & {"transition", "reward_mean"}:
        raise ValueError(
            f"The model has no site {SITES[section][0]!r}. It has {validation.listing(trace)}."
        )
    return _DEFAULTS[section]()


def _nuts_prior(
    model: BoundModel,
    traces: Sequence[Sites],
    samplers: dict[str, Any],
    conjugate_sites: Sequence[str],
    context: BuildContext,
) -> NumPyroPrior:
    """The prior in which NUTS samples each part that has no sampler of its own."""
    possible = _checked_support(traces, context) if samplers["transitions"] is None else None
    if samplers["rewards"] is None:
        require_rewards(context)
        if not has_noise_site(traces[0]):
            require_binary_rewards(traces, context)

    latent = latent_values(traces[0])
    fixed = {name: value for name, value in latent.items() if name in conjugate_sites}
    if len(fixed) == len(latent):
        raise ValueError(
            "The model samples nothing. Declare known transitions with KnownTransitions."
        )
    # Nothing depends on the conjugate sites, so any value will do. NUTS must not see them.
    hidden = [name for section in SITES if samplers[section] is not None for name in SITES[section]]
    remainder = handlers.block(handlers.substitute(model, fixed), hide=hidden)
    return NumPyroPrior(user_model=partial(run_model, remainder), possible=possible, **samplers)


def _checked_support(
    traces: Sequence[Sites], context: BuildContext
) -> Bool[Array, "states actions states"]:
    """The transitions that any prior draw allows. Raises `ValueError` if the log has another."""
    possible = np.any([np.asarray(trace["transition"]["value"]) > 0 for trace in traces], 0)
    if (log := context.log) is not None:
        fits = possible[log.state, log.action, log.next_state] | log.censored
        require_in_support(fits, context, "the model")
    return jnp.asarray(possible)
