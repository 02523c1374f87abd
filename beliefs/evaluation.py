"""Running a method on a question about a belief. The verbs and the checks both evaluate through this."""

import os
from collections.abc import Mapping
from typing import Any

import jax
import xarray as xr

from induct.beliefs.belief import Belief
from induct.beliefs.export import export_result
from induct.beliefs.spec import EvaluationSpec
from induct.data import validation
from induct.inference.methods import METHODS, exact_method, method_names
from induct.inference.methods.base import EvaluationJob, Method
from induct.inference.progress import progress_bar
from induct.inference.query import ValueRequest
from induct.mdp.rows import Rows
from induct.priors.lookups import require_dense_fits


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


def evaluate_policies(
    belief: Belief,
    policies: Mapping[str, Any],
    *,
    method: str | None = None,
    estimator: str | None = None,
    progress: bool = False,
    **question: Any,
) -> xr.DataTree:
    """Draw the posterior of a policy's value and, in the same MDPs, of a reference policy's.

    Args:
        belief: The posterior over MDPs.
        policies: The user's policy under "policy", and any reference policy under "reference".
        method: The name of a method, or None for the exact one.
        estimator: One of the method's estimators, or None for its default.
        progress: Whether to show a progress bar.
        **question: The keywords of `EvaluationSpec.of`.

    Returns:
        The result of `induct.evaluate`, or with a reference that of `induct.compare`.
    """
    chosen = choose_method(method, question["horizon"])
    _require_estimator(chosen, estimator)
    spec = EvaluationSpec.of(belief, **question, padded=not chosen.uses_value_model)
    encoded, encoded_policies = spec.encoded, list(map(spec.encode_policy, policies.values()))
    if chosen.max_outcomes is not None:
        require_dense_fits(encoded.context, f"Method {chosen.name}", chosen.max_outcomes)
    with jax.enable_x64(True), progress_bar(spec.draws, " draws", progress) as advance:
        if chosen.uses_value_model:
            rows, value_model = Rows.all(encoded.space, encoded.stats), spec.value_model()
        else:
            rows, value_model = spec.rows(*encoded_policies), None
        query, *reference = (spec.query(rows, policy) for policy in encoded_policies)
        request = ValueRequest(query, spec.with_q, *reference)
        job = EvaluationJob(
            encoded, request, spec.draws, spec.seed, value_model, estimator, advance
        )
        draws = chosen.evaluate(job)
    settings: dict[str, Any] = {role: _describe(policy) for role, policy in policies.items()}
    settings["method"] = chosen.name
    if not reference:
        settings["estimator"] = estimator
    return export_result("posterior", spec, draws, rows, encoded_policies[0], settings)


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
