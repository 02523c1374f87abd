"""Running a method on a question about a belief. The verbs and the checks both evaluate through this."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import xarray as xr

from induct.beliefs.belief import Belief
from induct.beliefs.export import export_result, wording
from induct.beliefs.reachability import RARE_EXIT, Reachability
from induct.beliefs.spec import EvaluationSpec
from induct.data import validation
from induct.inference.debias.bounds import clipped, value_bounds
from induct.inference.debias.values import Debiaser
from induct.inference.errors import require_no_endless_draw
from induct.inference.methods import METHODS, exact_method, method_names
from induct.inference.methods.base import EvaluationJob, Method
from induct.inference.progress import Progress, no_progress, progress_bar
from induct.inference.query import Proportions, ValueDraws, ValueRequest
from induct.mdp.rows import Rows
from induct.priors.lookups import require_dense_fits

# The default prior's sparse rows can form a loop that all but never ends. So at discount 1 an episode
# of the log's mean length is discounted by this much in all, and no draw is over 10,000 of them.
LEAST_DISCOUNTING = 1e-4
# A gain under this share of the value is 0.
ROUNDING_ERROR = 1e-12


def choose_method(name: Any, horizon: int | None) -> Method:
    """The method of this name, or the exact one for None, checked to suit the horizon."""
    if name is None:
        return exact_method(horizon)
    method = METHODS[validation.one_of("method", str(name), METHODS)]
    if method.has_horizon != (horizon is not None):
        problem = (
            "needs a horizon. Without one" if method.has_horizon else "has no horizon. With one"
        )
        others = ", ".join(method_names(has_horizon=horizon is not None))
        raise ValueError(f"Method {method.name} {problem}, use {others}.")
    return method


def choose_debias(debias: Any, belief: Belief, method: Method) -> bool:
    """Whether to debias: as asked, or by default where the method is exact and the prior the default."""
    if debias is None:
        return method.exact and belief.prior.is_default_on_mdps and not belief.log.is_model
    if not isinstance(debias, bool | np.bool_):
        raise ValueError(f"debias must be True, False or None, not {debias!r}.")
    if debias and not method.exact:
        raise ValueError(f"Method {method.name} cannot be debiased: that is for Methods 1 and 1b.")
    return bool(debias) and not belief.log.is_model


def debiaser_for(
    spec: EvaluationSpec, request: ValueRequest, policies: Iterable[Proportions]
) -> Debiaser:
    """What debiases a request for these policies. Use it within `jax.enable_x64(True)`."""
    # A few steps that happened to go round in a loop would make the count model stay there for ever.
    keep_prior = np.zeros_like(spec.allowed)
    for policy in policies:
        chances = policy.mean.mean(0)
        reachability = Reachability.of(spec.encoded, chances, by_log=True)
        loops = reachability.brief_loops()
        if spec.discount == 1 and spec.horizon is None:
            loops |= reachability.closed_loops()
        keep_prior |= loops[:, None] & (chances >= RARE_EXIT)
    return Debiaser.of(spec.encoded, spec.encoded.steps, request, keep_prior)


def draw_values(
    spec: EvaluationSpec,
    policies: Sequence[Proportions],
    *,
    debias: bool,
    method: Method | None = None,
    estimator: str | None = None,
    on_progress: Progress = no_progress,
    adjust: Callable[[ValueDraws, Rows], ValueDraws] | None = None,
) -> tuple[ValueDraws, Rows]:
    """The values of an encoded policy and of any reference policy, and the rows that Q is on.

    The method is the exact one unless it is given. `adjust` is applied before debiased draws are
    kept within the range that the rewards allow.
    """
    method, encoded = method or exact_method(spec.horizon), spec.encoded
    never_stops = spec.discount == 1 and spec.horizon is None
    if never_stops and not debias and spec.belief.prior.is_default_on_mdps and len(encoded.episode):
        spec = replace(spec, discount=1 - LEAST_DISCOUNTING / spec.look_ahead)
    with jax.enable_x64(True):
        if method.uses_value_model:
            rows, value_model = Rows.all(encoded.space, encoded.stats), spec.value_model()
        else:
            rows, value_model = spec.rows(*policies), None
        query, *reference = (spec.query(rows, policy) for policy in policies)
        request = ValueRequest(query, spec.with_q, *reference)
        debiaser = debiaser_for(spec, request, policies) if debias else None
        job = EvaluationJob(
            encoded, request, spec.draws, spec.seed, value_model, estimator, on_progress, debiaser
        )
        draws = method.evaluate(job)
    if spec.discount == 1 and never_stops and not debias:
        require_no_endless_draw(np.asarray(draws.values.value))
    if adjust is not None:
        draws = adjust(draws, rows)
    if debias and encoded.prior.known_rewards is None:
        draws = clipped(
            draws, *value_bounds(encoded.space, encoded.steps, spec.discount, spec.horizon)
        )
    if (gain := draws.extra.get("gain")) is not None:
        # Two policies that are the same must not seem to differ by rounding error.
        gain[abs(gain) <= ROUNDING_ERROR * abs(draws.values.start_value)] = 0
    return draws, rows


def evaluate_policies(
    belief: Belief,
    policies: Mapping[str, Any],
    *,
    method: str | None = None,
    estimator: str | None = None,
    debias: bool | None = None,
    otherwise: str | None = None,
    names: Mapping[str, Any] | None = None,
    progress: bool = False,
    **question: Any,
) -> xr.DataTree:
    """Draw the posterior of a policy's value and, in the same MDPs, of a reference policy's.

    Args:
        belief: The posterior over MDPs.
        policies: The user's policy under "policy", and any reference policy under "reference".
        method: The name of a method, or None for the exact one.
        estimator: One of the method's estimators, or None for its default.
        debias: Whether to remove the prior's pull, or None for the default.
        otherwise: What the policies do in the states that they leave out.
        names: The keywords of `wording`.
        progress: Whether to show a progress bar.
        **question: The keywords of `EvaluationSpec.of`.

    Returns:
        The result of `induct.evaluate`, or with a reference that of `induct.compare`.
    """
    chosen = choose_method(method, question["horizon"])
    _require_estimator(chosen, estimator)
    spec = EvaluationSpec.of(belief, **question, padded=not chosen.uses_value_model)
    debias = choose_debias(debias, belief, chosen)
    settings: dict[str, Any] = {role: _describe(policy) for role, policy in policies.items()}
    settings |= {"method": chosen.name, "debias": debias, **wording(belief, **(names or {}))}
    if otherwise is not None:
        settings["otherwise"] = otherwise
    if "reference" not in policies:
        settings["estimator"] = estimator
    encoded = [spec.encode_policy(policy, otherwise) for policy in policies.values()]
    if chosen.max_outcomes is not None:
        require_dense_fits(spec.encoded.context, f"Method {chosen.name}", chosen.max_outcomes)
    with progress_bar(spec.draws, " draws", progress) as advance:
        draws, rows = draw_values(
            spec, encoded, debias=debias, method=chosen, estimator=estimator, on_progress=advance
        )
    return export_result("posterior", spec, draws, rows, encoded, settings)


def _require_estimator(method: Method, estimator: str | None) -> None:
    if estimator is None:
        return
    if not method.estimators:
        raise ValueError(
            f"Method {method.name} has no choice of estimator: that is for Methods 2 and 3."
        )
    validation.one_of("estimator", estimator, method.estimators)


def _describe(policy: Any) -> str:
    return os.fspath(policy) if isinstance(policy, str | os.PathLike) else "given"
