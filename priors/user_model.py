"""Binding a user's NumPyro model to a problem, and checking what it returns.

A model takes any of the arguments `n_states`, `n_actions`, `states` and `actions`. It gives the MDP
through these sites, each sampled or deterministic:

    transition                       (states, actions, states)
    reward_mean                      (states, actions) or (states, actions, states)
    reward_sd or reward_precision    broadcasts to reward_mean

With a noise site, rewards are normal. Without one they are known if `reward_mean` is fixed, and
otherwise they are 0 or 1.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from induct.data import validation
from induct.inference.samplers.nuts import ModelParts
from induct.inference.tracing import Sites, trace_model
from induct.models.likelihoods import BernoulliLikelihood, GaussianLikelihood, RewardLikelihood
from induct.priors.context import BuildContext
from induct.priors.lookups import refuse_where, successor_labels

BoundModel = Callable[[], Any]

NOISE_SITES = ("reward_precision", "reward_sd")
# The sites of each section of a prior. The first is required.
SITES = {"transitions": ("transition",), "rewards": ("reward_mean", *NOISE_SITES)}
# How far from 1 a drawn row of transitions may sum, which allows for rounding in float32.
ROW_SUM_TOLERANCE = 1e-3


def bind_models(models: Sequence[Callable[..., Any]], context: BuildContext) -> BoundModel:
    """Return one model without arguments that runs these in turn.

    Raises:
        ValueError: If a model requires an argument that is not one of the four on offer.
    """
    bound = [_bind(model, context) for model in models]

    def joint_model() -> None:
        for model in bound:
            model()

    return joint_model


def _bind(model: Callable[..., Any], context: BuildContext) -> BoundModel:
    states = successor_labels(context)
    offered = {
        "n_states": len(states),
        "n_actions": len(context.actions),
        "states": states,
        "actions": list(context.actions),
    }
    parameters = inspect.signature(model).parameters
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD:
            validation.one_of("argument of the prior's model", name, offered)
    return partial(model, **{name: offered[name] for name in parameters if name in offered})


def prior_trace(model: BoundModel, seed: int = 0) -> Sites:
    """Draw once from the model, and return its sites."""
    return trace_model(handlers.seed(model, seed))


def latent_values(trace: Sites) -> dict[str, Any]:
    """The value of each site that is sampled and not observed."""
    return {
        name: site["value"]
        for name, site in trace.items()
        if site["type"] == "sample" and not site["is_observed"]
    }


def has_noise_site(sites: dict[str, Any]) -> bool:
    """Whether the model gives the rewards an sd or a precision."""
    return any(name in sites for name in NOISE_SITES)


def check_sites(trace: Sites, context: BuildContext) -> None:
    """Raise `ValueError` for a discrete latent site, a wrong shape, or a row that is no distribution."""
    for name in latent_values(trace):
        if trace[name]["fn"].support.is_discrete:
            raise ValueError(
                f"The model's site {name!r} is discrete, which NUTS cannot sample. Sum it out."
            )
    by_pair = context.space.allowed.shape
    by_outcome = (*by_pair, context.space.n_states)
    for name, shapes in (("transition", [by_outcome]), ("reward_mean", [by_pair, by_outcome])):
        if name in trace and (shape := jnp.shape(trace[name]["value"])) not in shapes:
            expected = " or ".join(map(str, shapes))
            hint = "" if context.end is None else " The last state is the end of an episode."
            raise ValueError(
                f"The model's site {name!r} has the shape {shape}, not {expected}.{hint}"
            )
    if "transition" in trace:
        transition = np.asarray(trace["transition"]["value"])
        total = transition.sum(-1, keepdims=True)
        sums_to_one = abs(total - 1) < ROW_SUM_TOLERANCE
        refuse_where(
            ~sums_to_one | (transition < 0).any(-1, keepdims=True),
            context,
            lambda at: f"The model's site 'transition' is no distribution (sum {total[at]:.6g})",
        )


def require_binary_rewards(traces: Sequence[Sites], context: BuildContext) -> None:
    """Raise `ValueError` unless drawn means are probabilities and logged rewards are 0 or 1."""
    means = np.array([trace["reward_mean"]["value"] for trace in traces])
    log_is_binary = context.log is None or np.isin(context.log.reward, (0, 1)).all()
    if means.min() < 0 or means.max() > 1 or not log_is_binary:
        raise ValueError(
            "The model needs a site 'reward_sd' or 'reward_precision', unless rewards are 0 or 1."
        )


def run_model(model: BoundModel) -> ModelParts:
    """Run the model under the caller's handlers, and read the MDP from its sites."""
    values = {name: site["value"] for name, site in trace_model(model).items()}
    rewards = _reward_likelihood(values) if "reward_mean" in values else None
    return ModelParts(transition=values.get("transition"), rewards=rewards)


def _reward_likelihood(values: dict[str, Any]) -> RewardLikelihood:
    mean = values["reward_mean"]
    if not has_noise_site(values):
        return BernoulliLikelihood(mean)
    precision = values["reward_sd"] ** -2.0 if "reward_sd" in values else values["reward_precision"]
    if jnp.ndim(precision) == 2 and mean.ndim == 3:
        # One precision for each pair holds for all of its next states.
        precision = precision[..., None]
    return GaussianLikelihood(mean, jnp.broadcast_to(precision, mean.shape))
