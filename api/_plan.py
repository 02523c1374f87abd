"""`plan`: a policy recommended from a log, with a value that the choosing has not inflated."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import jax
import pandas as pd
import xarray as xr

from induct._fit import as_belief
from induct.agents.objectives import CVaR, Mean, Objective, Quantile
from induct.agents.offline import PLANNERS
from induct.agents.offline.base import Planner
from induct.agents.offline.exact import KnownModelPlanner
from induct.agents.offline.recommend import is_large
from induct.agents.offline.safe import Safe, SafePlanner
from induct.beliefs.belief import Belief
from induct.beliefs.export import wording
from induct.beliefs.planning import plan_policy
from induct.beliefs.spec import EvaluationSpec
from induct.data import validation
from induct.data.files import require_no_overwrite, write_table
from induct.data.netcdf import write_netcdf
from induct.data.policies import MAX_POLICY_ENTRIES
from induct.diagnostics.plan_tables import actions_table, changes_table
from induct.diagnostics.summaries import describe_posterior
from induct.priors.lookups import require_dense_fits

PLAN_FILES = ("posterior.nc", "actions.csv", "changes.csv", "policy.csv")
DEFAULT_FOLDS, FOLDS_IF_LARGE = 5, 2
# The objectives that can be named, and that take a level.
RISK_OBJECTIVES: dict[str, Callable[[float], Any]] = {
    "safe": Safe,
    "cvar": CVaR,
    "quantile": Quantile,
}
# The planner and the method that plan for `Safe`.
SAFE_PLANNER = ("bbi", "1")


@dataclass(frozen=True, eq=False)
class Plan:
    """What `plan` returns: a recommended policy, and the posterior of what it is worth.

    The policy is planned on the whole log. Its values are cross-fitted, which removes the luck of
    having chosen it there. The tables' probabilities and gains are the posterior's, and are not.

    Attributes:
        policy: The recommended actions, with the columns `[time,] state, action, probability,
            visits, probability_best`. `evaluate` takes it as a policy. `probability_best` is the
            posterior chance that the action has the highest Q among the state's candidates, and NaN
            if there is only one.
        actions: The same columns for every action that was a candidate.
        posterior: A DataTree with the cross-fitted `start_value`, `value` and `q`, the logging
            policy's `reference_value`, and the paired `gain`.
        changes: The states in which the plan departs from the logging policy, the largest
            `expected_gain` first. It takes `action` more often, with `probability` in place of
            `logged_probability`, mostly `instead_of` another. `visits` are those of `action`.
            `expected_gain` is the state's part of the gain, and `probability_gain` the chance that
            it is positive.
        inputs: The files that the plan was made from, which `save` will not overwrite.
    """

    policy: pd.DataFrame
    actions: pd.DataFrame
    posterior: xr.DataTree
    changes: pd.DataFrame
    inputs: tuple[Path, ...] = ()

    @classmethod
    def of(cls, posterior: xr.DataTree, belief: Belief | None = None) -> "Plan":
        """The plan that has this `posterior`. Without its belief, labels are as a file stores them."""
        labels = () if belief is None else (belief.states.to_index(), belief.actions.to_index())
        actions, changes = actions_table(posterior, *labels), changes_table(posterior, *labels)
        taken = actions[actions["probability"] > 0].reset_index(drop=True)
        return cls(taken, actions, posterior, changes, () if belief is None else belief.files)

    def save(self, folder: str | os.PathLike) -> None:
        """Write policy.csv, actions.csv, changes.csv and posterior.nc in a folder.

        Raises:
            ValueError: If one of them is a file that the plan was made from. Nothing is written.
        """
        posterior, *tables = outputs = [Path(folder, name) for name in PLAN_FILES]
        require_no_overwrite(outputs, self.inputs)
        write_netcdf(self.posterior, posterior)
        for table, path in zip((self.actions, self.changes, self.policy), tables, strict=True):
            write_table(table, path)

    def __repr__(self) -> str:
        table = self.policy.to_string(
            index=False, max_rows=12, na_rep="", float_format="{:.3f}".format
        )
        return f"{describe_posterior(self.posterior)}\n{table}"

    def _repr_html_(self) -> str:
        table = self.policy.to_html(
            index=False, max_rows=20, na_rep="", float_format="{:.3f}".format
        )
        return f"<pre>{escape(describe_posterior(self.posterior))}</pre>{table}"


def plan(
    belief: Any,
    *,
    discount: float,
    horizon: int | None = None,
    objective: Any = None,
    deterministic: bool = False,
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
    (Algorithm 1), and so as to leave the logging policy only as far as the evidence bears. It takes
    only actions that the log tried in that state, unless the prior declares or learns about others.

    The log that chose a policy flatters it. So the log is split into folds, a policy is planned
    without each, and the luck that those show is taken off the values.

    Args:
        belief: From `fit`; or a known model, whose optimal policy and values are then exact. Its
            gain is over the uniform policy.
        discount: As for `evaluate`.
        horizon: As for `evaluate`. With a horizon, the policy depends on the step.
        objective: "safe", the default, raises a low quantile of the gain, and may mix actions.
            "safe:0.05" or `Safe(0.05)` sets that quantile. The others are of the start value's
            posterior: "mean", "cvar:0.1", "quantile:0.1", or an object such as `CVaR(0.1)`. With
            another planner or method, the default is "mean".
        deterministic: Whether to keep only the likeliest action of each state.
        start: As for `evaluate`.
        planner: "bbi", or "iibac", which gives a stochastic policy and maximises the mean.
        method: The planner's source of value distributions: "1" (the default), "2" or "3" for BBI,
            and "3b" (the default) or "2b" for II-BAC.
        folds: The number of folds. By default 5, or 2 for a very large log.
        draws: As for `evaluate`. The default is halved for a very large log.
        name: As for `compare`.
        reference_name: As for `compare`.
        unit: As for `compare`.
        seed: Decides the folds and the draws.
        progress: As for `evaluate`.

    Returns:
        The policy and its changes from current practice as tables, and
            the posterior of its value and gain.
    """
    belief = as_belief(belief)
    method, chosen = _choose_planner(planner, method)
    if objective is None:
        objective = "safe" if (planner, method) == SAFE_PLANNER else "mean"
    scoring = _as_objective(objective)
    if isinstance(scoring, Safe):
        if (planner, method) != SAFE_PLANNER:
            raise ValueError(
                "The objective safe needs the planner bbi and method 1. Here, use mean."
            )
        chosen, scoring = SafePlanner(scoring), Mean()
    if belief.log.is_model and not chosen.uses_value_model:
        chosen = KnownModelPlanner()
    chosen.require_supported(scoring, horizon)
    names = wording(belief, name=name, reference_name=reference_name, unit=unit)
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

    settings = {
        "planner": planner,
        "method": method,
        "folds": None if belief.log.is_model else folds,
        "objective": objective if isinstance(objective, str) else repr(objective),
        "deterministic": bool(deterministic),
        **names,
    }
    posterior = plan_policy(
        spec,
        chosen,
        scoring,
        folds=folds,
        deterministic=deterministic,
        progress=progress,
        settings=settings,
    )
    return Plan.of(posterior, belief)


def _as_objective(objective: Any) -> Objective | Safe:
    if isinstance(objective, Safe):
        return objective
    if not isinstance(objective, str):
        if not callable(objective) or isinstance(objective, type):
            raise ValueError(
                f"objective must be such as induct.CVaR(0.1) or 'cvar:0.1', not {objective!r}."
            )
        # A plain function has to be wrapped to pass through `jit`.
        is_pytree = not jax.tree_util.all_leaves([objective])
        return objective if is_pytree else jax.tree_util.Partial(objective)
    name, _, level = objective.lower().partition(":")
    if (
        validation.one_of("objective", name, ("mean", *RISK_OBJECTIVES)) in ("mean", "safe")
        and not level
    ):
        return Mean() if name == "mean" else Safe()
    if name == "mean" or not level.replace(".", "", 1).isdigit():
        raise ValueError(
            f"The objective must be safe, safe:LEVEL, mean, cvar:LEVEL or quantile:LEVEL, not {objective!r}."
        )
    return RISK_OBJECTIVES[name](float(level))


def _choose_planner(name: str, method: Any) -> tuple[str, Planner]:
    by_method = PLANNERS[validation.one_of("planner", name, PLANNERS)]
    method = next(iter(by_method)) if method is None else str(method)
    return method, by_method[validation.one_of(f"method of {name}", method, by_method)]
