"""A policy recommended from a log, with an honest value."""

import operator
import os
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from induct import checks
from induct.agents.objectives import CVaR, Mean, Objective, Quantile
from induct.belief import Belief
from induct.crossfit import cross_fitted
from induct.diagnostics.summaries import describe_posterior
from induct.files import require_no_overwrite, save, write_csv
from induct.inference.parallel import Progress, in_threads
from induct.inference.query import Answer
from induct.models.rows import Rows
from induct.planners import planning_method
from induct.policies import MAX_ENTRIES
from induct.progress import progress_bar
from induct.questions import Question, Weights
from induct.recommending import Recommender

# With more outcomes than this, the default is two folds and half the draws.
MANY_OUTCOMES = 500_000
PLAN_FILES = ("posterior.nc", "actions.csv", "policy.csv")


@dataclass(frozen=True, eq=False)
class Plan:
    """
    Attributes:
        policy: The recommended actions: `[time,] state, action, probability, visits, probability_best`.
        actions: The same columns for every action that was a candidate.
        posterior: Cross-fitted `start_value`, `value` and `q`, with the logged policy's
            `reference_value` and the paired `gain`.
    """

    policy: pd.DataFrame
    actions: pd.DataFrame
    posterior: xr.DataTree
    inputs: tuple[Path, ...] = ()

    def save(self, folder: str | os.PathLike) -> None:
        """Writes policy.csv, actions.csv and posterior.nc."""
        posterior, actions, policy = outputs = [Path(folder, name) for name in PLAN_FILES]
        require_no_overwrite(outputs, self.inputs)
        save(self.posterior, posterior)
        write_csv(self.actions, actions)
        write_csv(self.policy, policy)

    def __repr__(self) -> str:
        return f"{describe_posterior(self.posterior)}\n{self.policy.to_string(index=False, max_rows=12)}"

    def _repr_html_(self) -> str:
        table = self.policy.to_html(index=False, max_rows=20)
        return f"<pre>{escape(describe_posterior(self.posterior))}</pre>{table}"


def as_objective(objective: Any) -> Objective:
    if not isinstance(objective, str):
        if not callable(objective) or isinstance(objective, type):
            raise ValueError(
                f"objective must be such as induct.CVaR(0.1) or 'cvar:0.1', not {objective!r}."
            )
        return (
            jax.tree_util.Partial(objective) if jax.tree_util.all_leaves([objective]) else objective
        )
    name, _, level = objective.lower().partition(":")
    if checks.one_of("objective", name, ("mean", "cvar", "quantile")) == "mean" and not level:
        return Mean()
    if name == "mean" or not level.replace(".", "", 1).isdigit():
        raise ValueError(
            f"The objective must be mean, cvar:LEVEL or quantile:LEVEL, not {objective!r}."
        )
    return CVaR(float(level)) if name == "cvar" else Quantile(float(level))


def _table(
    belief: Belief, policy: Weights, visits: np.ndarray, chance_best: np.ndarray, timed: bool
) -> pd.DataFrame:
    step, s, a = np.nonzero(np.isfinite(chance_best))
    columns = {
        "state": np.array(belief.states)[s],
        "action": np.array(belief.actions)[a],
        "probability": policy.values[step, s, a],
        "visits": visits[s, a],
        "probability_best": chance_best[step, s, a],
    }
    return pd.DataFrame({"time": step, **columns} if timed else columns)


def plan(
    belief: Belief,
    *,
    discount: float,
    horizon: int | None = None,
    objective: Any = "mean",
    start: Any = None,
    planner: str = "bbi",
    method: str | None = None,
    folds: int | None = None,
    draws: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Plan:
    """Plans on the whole log, and values the result by cross-fitting.

    Args:
        objective: What to maximise of the start value's posterior: "mean", `CVaR(0.1)`, "quantile:0.1".
        planner: "bbi", or "iibac", which gives a stochastic policy and maximises the mean.
        method: The planner's source of value distributions: 1, 2 or 3 for BBI, 2b or 3b for II-BAC.
        folds: By default 3, or 2 for a very large log.

    The other arguments are those of `evaluate`.
    """
    scoring = as_objective(objective)
    method = planning_method(planner, method, horizon, scoring)
    ask = Question.checked(
        belief, discount, horizon, start, draws, None, seed, padded=method == "1"
    )
    if (horizon or 1) * ask.allowed.size > MAX_ENTRIES:
        raise ValueError(
            f"A policy for {horizon:,} steps would have over {MAX_ENTRIES:,} entries. Plan with no horizon."
        )
    table = ask.encoded.table
    huge = table.count.size >= MANY_OUTCOMES
    folds = checks.whole("folds", 3 - huge if folds is None else folds, 2, 100)
    if huge and draws is None:
        ask = replace(ask, draws=ask.draws // 2)
    adviser, best_draws = Recommender(ask, planner, method, scoring), ask.draws // (1 + huge)

    def judge(report: Progress) -> tuple[Answer, Rows]:
        return cross_fitted(ask, adviser.planned, adviser.used, adviser.logged, folds, report)

    def ship(report: Progress) -> tuple[Weights, np.ndarray]:
        whole = Rows.where(adviser.used, table, every_slot=True)
        policy = adviser.planned(0, ask.chain(0), whole)
        return policy, adviser.chance_best(policy, whole, best_draws, report)[
            :, : len(belief.states)
        ]

    with jax.enable_x64(True), progress_bar(ask.draws + best_draws, " draws", progress) as advance:
        # Side by side, the two would need too much memory on a huge log.
        parts: list[Any] = (
            [judge(advance), ship(advance)]
            if huge
            else in_threads(operator.call, (judge, ship), advance)
        )
    (answer, rows), (shipped, chance_best) = parts
    settings = {
        "policy": "planned",
        "reference": "logged",
        "planner": planner,
        "method": method,
        "folds": folds,
        "objective": objective if isinstance(objective, str) else repr(objective),
    }
    tree = ask.export("plan", answer, rows, shipped, settings)
    by_step = xr.Variable(("step", "state", "action"), chance_best)
    tree["constant_data"]["probability_best"] = by_step if len(chance_best) > 1 else by_step[0]
    actions = _table(belief, shipped, adviser.visits, chance_best, horizon is not None)
    taken = actions[actions["probability"] > 0].reset_index(drop=True)
    return Plan(taken, actions, tree, belief.log.files + belief.prior.files)
