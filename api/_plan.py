"""`plan`: a policy recommended from a log, with a value that the choosing has not inflated."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from induct._fit import as_belief
from induct.agents.objectives import CVaR, Mean, Objective, Quantile
from induct.agents.offline import PLANNERS
from induct.agents.offline.base import Planner
from induct.agents.offline.exact import KnownModelPlanner
from induct.agents.offline.recommend import Recommendation, Recommender, is_large
from induct.beliefs.export import by_step_and_pair, export_result, wording
from induct.beliefs.spec import EvaluationSpec
from induct.data import validation
from induct.data.files import require_no_overwrite, write_table
from induct.data.netcdf import write_netcdf
from induct.data.policies import MAX_POLICY_ENTRIES
from induct.diagnostics.summaries import describe_posterior
from induct.inference.query import Proportions
from induct.priors.lookups import require_dense_fits

PLAN_FILES = ("posterior.nc", "actions.csv", "policy.csv")
DEFAULT_FOLDS, FOLDS_IF_LARGE = 3, 2
# The objectives that can be named, and that take a level.
RISK_OBJECTIVES: dict[str, Callable[[float], Objective]] = {"cvar": CVaR, "quantile": Quantile}


@dataclass(frozen=True, eq=False)
class Plan:
    """What `plan` returns: a recommended policy, and the posterior of what it is worth.

    The policy is planned on the whole log. Its values are cross-fitted: they are those of policies
    planned in the same way on parts of the log, each judged on the part that it did not see.

    Attributes:
        policy: The recommended actions, with the columns `[time,] state, action, probability,
            visits, probability_best`. `evaluate` takes it as a policy. `probability_best` is the
            posterior chance that the action has the highest Q among the state's candidates. It
            comes from the whole log, and is not cross-fitted.
        actions: The same columns for every action that was a candidate.
        posterior: A DataTree with the cross-fitted `start_value`, `value` and `q`, the logging
            policy's `reference_value`, and the paired `gain`.
        inputs: The files that the plan was made from, which `save` will not overwrite.
    """

    policy: pd.DataFrame
    actions: pd.DataFrame
    posterior: xr.DataTree
    inputs: tuple[Path, ...] = ()

    def save(self, folder: str | os.PathLike) -> None:
        """Write policy.csv, actions.csv and posterior.nc in a folder.

        Raises:
            ValueError: If one of them is a file that the plan was made from. Nothing is written.
        """
        posterior, actions, policy = outputs = [Path(folder, name) for name in PLAN_FILES]
        require_no_overwrite(outputs, self.inputs)
        write_netcdf(self.posterior, posterior)
        write_table(self.actions, actions)
        write_table(self.policy, policy)

    def __repr__(self) -> str:
        return f"{describe_posterior(self.posterior)}\n{self.policy.to_string(index=False, max_rows=12)}"

    def _repr_html_(self) -> str:
        table = self.policy.to_html(index=False, max_rows=20)
        return f"<pre>{escape(describe_posterior(self.posterior))}</pre>{table}"


def plan(
    belief: Any,
    *,
    discount: float,
    horizon: int | None = None,
    objective: Any = "mean",
    start: Any = None,
    planner: str = "bbi",
    method: str | None = None,
    folds: int | None = None,
    draws: int | None = None,
    name: str | None = None,
    reference_name: str | None = None,
    unit: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Plan:
    """Recommend a policy, and estimate its value and its gain over the logging policy.

    The policy is planned on the whole log, by default with Bayesian Backwards Induction
    (Algorithm 1) on posterior MDP draws. It takes only actions that the log tried in that state,
    unless the prior declares or learns about others.

    The log that chose a policy would flatter it, so the values are cross-fitted. The log is split
    into folds, and each fold values the policy that was planned on the others. The estimate errs
    low and wide, because each part holds less data than the whole.

    Args:
        belief: From `fit`; or a known model, whose optimal policy and values are then exact. Its
            gain is over the uniform policy.
        discount: As for `evaluate`.
        horizon: As for `evaluate`. With a horizon, the policy depends on the step.
        objective: What to maximise of the start value's posterior: "mean", "cvar:0.1",
            "quantile:0.1", or an object such as `CVaR(0.1)`.
        start: As for `evaluate`.
        planner: "bbi", or "iibac", which gives a stochastic policy and maximises the mean.
        method: The planner's source of value distributions: "1" (the default), "2" or "3" for BBI,
            and "3b" (the default) or "2b" for II-BAC.
        folds: The number of folds. By default 3, or 2 for a very large log.
        draws: As for `evaluate`. The default is halved for a very large log.
        name: As for `compare`.
        reference_name: As for `compare`.
        unit: As for `compare`.
        seed: Decides the folds and the draws.
        progress: As for `evaluate`.

    Returns:
        The policy as a table, and the posterior of its value and gain.
    """
    belief, scoring = as_belief(belief), _as_objective(objective)
    method, chosen = _choose_planner(planner, method)
    names = wording(belief, name=name, reference_name=reference_name, unit=unit)
    reference = "uniform" if belief.log.is_model else "logged"
    if belief.log.is_model and not chosen.uses_value_model:
        chosen = KnownModelPlanner()
    chosen.require_supported(scoring, horizon)
    spec = EvaluationSpec.of(
        belief,
        discount=discount,
        horizon=horizon,
        start=start,
        draws=draws,
        seed=seed,
        padded=not chosen.uses_value_model,
    )
    if (spec.horizon or 1) * spec.allowed.size > MAX_POLICY_ENTRIES:
        raise ValueError(
            f"A policy for {horizon:,} steps would have over {MAX_POLICY_ENTRIES:,} entries. "
            "Plan with no horizon."
        )
    if chosen.max_outcomes is not None:
        require_dense_fits(spec.encoded.context, f"Method {method}", chosen.max_outcomes)
    large = is_large(spec.encoded.stats)
    if folds is None:
        folds = FOLDS_IF_LARGE if large else DEFAULT_FOLDS
    folds = validation.whole("folds", folds, 2, 100)
    if large and draws is None:
        spec = replace(spec, draws=spec.draws // 2)

    with jax.enable_x64(True):
        found = _recommender(spec, chosen, scoring, reference).recommend(
            folds, spec.draws, progress
        )

    settings = {
        "policy": "planned",
        "reference": reference,
        "planner": planner,
        "method": method,
        "folds": None if belief.log.is_model else folds,
        "objective": objective if isinstance(objective, str) else repr(objective),
        **names,
    }
    constants = {"probability_best": by_step_and_pair(found.probability_best)}
    policies = [Proportions(found.policy), spec.encode_policy(reference)]
    tree = export_result("plan", spec, found.values, found.rows, policies, settings, constants)
    actions = _table_of_candidates(spec, found)
    taken = actions[actions["probability"] > 0].reset_index(drop=True)
    return Plan(taken, actions, tree, belief.files)


def _as_objective(objective: Any) -> Objective:
    if not isinstance(objective, str):
        if not callable(objective) or isinstance(objective, type):
            raise ValueError(
                f"objective must be such as induct.CVaR(0.1) or 'cvar:0.1', not {objective!r}."
            )
        # A plain function has to be wrapped to pass through `jit`.
        is_pytree = not jax.tree_util.all_leaves([objective])
        return objective if is_pytree else jax.tree_util.Partial(objective)
    name, _, level = objective.lower().partition(":")
    if validation.one_of("objective", name, ("mean", *RISK_OBJECTIVES)) == "mean" and not level:
        return Mean()
    if name == "mean" or not level.replace(".", "", 1).isdigit():
        raise ValueError(
            f"The objective must be mean, cvar:LEVEL or quantile:LEVEL, not {objective!r}."
        )
    return RISK_OBJECTIVES[name](float(level))


def _choose_planner(name: str, method: Any) -> tuple[str, Planner]:
    by_method = PLANNERS[validation.one_of("planner", name, PLANNERS)]
    method = next(iter(by_method)) if method is None else str(method)
    return method, by_method[validation.one_of(f"method of {name}", method, by_method)]


def _recommender(
    spec: EvaluationSpec, planner: Planner, objective: Objective, reference: str
) -> Recommender:
    return Recommender(
        planner=planner,
        objective=objective,
        value_model=spec.value_model() if planner.uses_value_model else None,
        chains=spec.encoded,
        steps=spec.encoded.steps,
        episode=spec.encoded.episode,
        logged=spec.encode_policy(reference),
        start=spec.start,
        discount=spec.discount,
        horizon=spec.horizon,
        allow_untried=spec.belief.prior.structure.allowed is not None,
        with_q=spec.with_q,
        seed=spec.seed,
    )


def _table_of_candidates(spec: EvaluationSpec, found: Recommendation) -> pd.DataFrame:
    step, state, action = at = np.nonzero(np.isfinite(found.probability_best))
    columns = {
        "state": spec.belief.states.to_index()[state],
        "action": spec.belief.actions.to_index()[action],
        "probability": found.policy[at],
        "visits": spec.visits[state, action],
        "probability_best": found.probability_best[at],
    }
    return pd.DataFrame(columns if spec.horizon is None else {"time": step, **columns})
