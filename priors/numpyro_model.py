"""A user's NumPyro model as a prior: checked, and put on the exact path where it is conjugate.

The model's arguments are any of `n_states`, `n_actions`, `states` and `actions`. Its sites, sampled
or deterministic, are `transition` (states, actions, states) and `reward_mean` (states, actions[,
states]), with `reward_precision` or `reward_sd` for normal rewards. Without either, rewards are 0
or 1, or else known.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from induct.data import validation
from induct.inference.samplers.base import MDPPrior
from induct.inference.samplers.conjugate_rewards import KnownRewardSampler
from induct.inference.samplers.dirichlet import DirichletSampler
from induct.inference.samplers.nuts import ModelParts, NumPyroPrior
from induct.inference.samplers.product import ProductPrior
from induct.inference.tracing import Sites, base_distribution, trace_model
from induct.models.likelihoods import BernoulliLikelihood, GaussianLikelihood, RewardLikelihood
from induct.priors.context import BuildContext
from induct.priors.declaration import Declaration
from induct.priors.lookups import refuse_where, require_dense_fits, successor_labels
from induct.priors.rewards import BetaBernoulli, HierarchicalRewards, NormalGamma, require_rewards
from induct.priors.supports import require_in_support
from induct.priors.transitions import Hierarchical

SITES = {
    "transitions": ("transition",),
    "rewards": ("reward_mean", "reward_precision", "reward_sd"),
}


def _bound(model: Callable[..., Any], context: BuildContext) -> Callable[[], Any]:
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


def _trace(model: Callable[[], Any], seed: int = 0) -> Sites:
    return trace_model(handlers.seed(model, seed))


def _latent(trace: Sites) -> dict[str, Any]:
    return {
        k: site["value"]
        for k, site in trace.items()
        if site["type"] == "sample" and not site["is_observed"]
    }


def _check(trace: Sites, context: BuildContext) -> None:
    by_pair = context.space.allowed.shape
    by_outcome = (*by_pair, context.space.n_states)
    for name in _latent(trace):
        if trace[name]["fn"].support.is_discrete:
            raise ValueError(
                f"The model's site {name!r} is discrete, which NUTS cannot sample. Sum it out."
            )
    for name, shapes in (("transition", [by_outcome]), ("reward_mean", [by_pair, by_outcome])):
        if name in trace and (shape := jnp.shape(trace[name]["value"])) not in shapes:
            ending = " The last state is the end of an episode." * (context.end is not None)
            raise ValueError(
                f"The model's site {name!r} has the shape {shape}, not {' or '.join(map(str, shapes))}.{ending}"
            )
    if "transition" in trace:
        transition = np.asarray(trace["transition"]["value"])
        total = transition.sum(-1, keepdims=True)
        bad = ~(abs(total - 1) < 1e-3) | (transition < 0).any(-1, keepdims=True)
        refuse_where(
            bad,
            context,
            lambda at: f"The model's site 'transition' is no distribution (sum {total[at]:.6g})",
        )


def _law(site: dict[str, Any] | None, kind: type) -> Any:
    """The site's distribution, less expansions, if it is of this kind."""
    law = site["fn"] if site and site["type"] == "sample" and not site["is_observed"] else None
    law = base_distribution(law)
    return law if isinstance(law, kind) else None


def _one_number(values: list[Any]) -> float | None:
    flat = np.concatenate([np.ravel(value) for value in values])
    return float(flat[0]) if np.allclose(flat, flat[0], rtol=1e-5, atol=0) else None


def _conjugate_transitions(traces: list[Sites], context: BuildContext) -> DirichletSampler | None:
    laws = [_law(trace["transition"], dist.Dirichlet) for trace in traces]
    if None in laws or not all(
        np.array_equal(law.concentration, laws[0].concentration) for law in laws
    ):
        return None
    alpha = np.broadcast_to(laws[0].concentration, traces[0]["transition"]["value"].shape)
    refuse_where(
        ~(alpha > 0),
        context,
        lambda at: f"The model's concentration must be positive, and is {alpha[at]:g}",
    )
    return DirichletSampler(_one_number([alpha]) or jnp.asarray(alpha, float))


def _conjugate_rewards(traces: list[Sites]) -> Declaration | KnownRewardSampler | None:
    means = [np.asarray(trace["reward_mean"]["value"]) for trace in traces]
    per = "pair" if means[0].ndim == 2 else "outcome"
    noisy = traces[0].keys() & SITES["rewards"][1:]
    if all(np.array_equal(mean, means[0]) for mean in means):
        return KnownRewardSampler(jnp.asarray(np.atleast_3d(means[0]), float))
    betas = [_law(trace["reward_mean"], dist.Beta) for trace in traces]
    if None not in betas and not noisy:
        numbers = [
            _one_number([getattr(law, f"concentration{k}") for law in betas]) for k in (1, 0)
        ]
        return None if None in numbers else BetaBernoulli(*numbers, per)  # type: ignore[call-arg, arg-type]
    normals = [_law(trace["reward_mean"], dist.Normal) for trace in traces]
    gammas = [_law(trace.get("reward_precision"), dist.Gamma) for trace in traces]
    if None in normals + gammas or traces[0]["reward_precision"]["value"].shape != means[0].shape:
        return None
    kappas = [
        1 / (law.scale**2 * trace["reward_precision"]["value"])
        for law, trace in zip(normals, traces, strict=True)
    ]
    parameters = (
        [law.loc for law in normals],
        kappas,
        [law.concentration for law in gammas],
        [law.rate for law in gammas],
    )
    numbers = [_one_number(values) for values in parameters]
    return None if None in numbers else NormalGamma(*numbers, per)  # type: ignore[call-arg, arg-type]


def _is_isolated(model: Callable[[], Any], traces: list[Sites], names: tuple[str, ...]) -> bool:
    """Whether nothing else in the model depends on these sites."""
    swapped = {name: value for name, value in _latent(traces[1]).items() if name in names}
    changed = _trace(handlers.substitute(model, _latent(traces[0]) | swapped))

    def effect(site: dict[str, Any]) -> Any:
        return site["fn"].log_prob(site["value"]) if site["type"] == "sample" else site["value"]

    others = [
        k
        for k, site in changed.items()
        if k not in names and (site["type"] == "sample" or k in sum(SITES.values(), ()))
    ]
    return all(np.array_equal(effect(changed[name]), effect(traces[0][name])) for name in others)


def _parts(model: Callable[[], Any]) -> ModelParts:
    values = {name: site["value"] for name, site in trace_model(model).items()}
    rewards: RewardLikelihood | None = None
    if "reward_mean" in values:
        mean = values["reward_mean"]
        rewards = BernoulliLikelihood(mean)
        if values.keys() & SITES["rewards"][1:]:
            precision = (
                values["reward_sd"] ** -2.0 if "reward_sd" in values else values["reward_precision"]
            )
            by_pair = jnp.ndim(precision) == 2 and mean.ndim == 3
            rewards = GaussianLikelihood(
                mean, jnp.broadcast_to(precision[..., None] if by_pair else precision, mean.shape)
            )
    return ModelParts(values.get("transition"), rewards)


def build_with_models(transitions: Any, rewards: Any, context: BuildContext) -> MDPPrior:
    """Either argument is a declaration or a model. One model given as both may leave a part to the default."""
    require_dense_fits(context, "A prior that is a NumPyro model")
    given = {"transitions": transitions, "rewards": rewards}
    models = [
        _bound(part, context)
        for part in dict.fromkeys(given.values())
        if not isinstance(part, Declaration)
    ]

    def model() -> None:
        for each in models:
            each()

    traces = [_trace(model, seed) for seed in range(3)]
    _check(traces[0], context)
    built: dict[str, Any] = {}
    settled: dict[str, Any] = {}
    for section, part in given.items():
        names = SITES[section]
        if not isinstance(part, Declaration) and names[0] not in traces[0]:
            if transitions is not rewards or not traces[0].keys() & {"transition", "reward_mean"}:
                raise ValueError(
                    f"The model has no site {names[0]!r}. It has {validation.listing(traces[0])}."
                )
            part = Hierarchical() if section == "transitions" else HierarchicalRewards()
        elif not isinstance(part, Declaration):
            part = None
            if _is_isolated(model, traces, names):
                part = (
                    _conjugate_transitions(traces, context)
                    if section == "transitions"
                    else _conjugate_rewards(traces)
                )
            if part is not None:
                settled |= {k: v for k, v in _latent(traces[0]).items() if k in names}
        built[section] = part.build(context) if isinstance(part, Declaration) else part
    if None not in built.values():
        return ProductPrior(**built)
    possible = None
    if built["transitions"] is None:
        possible = np.any([np.asarray(trace["transition"]["value"]) > 0 for trace in traces], 0)
        if context.log is not None:
            require_in_support(
                possible[context.log.state, context.log.action, context.log.next_state],
                context,
                "the model",
            )
    if built["rewards"] is None:
        require_rewards(context)
        if not traces[0].keys() & SITES["rewards"][1:]:
            _require_chances(traces, context)
    if not _latent(traces[0]).keys() - settled.keys():
        raise ValueError(
            "The model samples nothing. Declare known transitions with KnownTransitions."
        )
    hidden = [
        *settled,
        *(name for k, part in built.items() if part is not None for name in SITES[k]),
    ]
    program = handlers.block(handlers.substitute(model, settled), hide=hidden)
    return NumPyroPrior(
        partial(_parts, program), None if possible is None else jnp.asarray(possible), **built
    )


def _require_chances(traces: list[Sites], context: BuildContext) -> None:
    means = np.array([trace["reward_mean"]["value"] for trace in traces])
    if (
        means.min() < 0
        or means.max() > 1
        or (context.log is not None and not np.isin(context.log.reward, (0, 1)).all())
    ):
        raise ValueError(
            "The model needs a site 'reward_sd' or 'reward_precision', unless rewards are 0 or 1."
        )
