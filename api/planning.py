"""A policy recommended from a log, with an honest value."""

import functools
import os
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from induct import checks
from induct.agents.objectives import CVaR, Mean, Objective, Quantile
from induct.agents.offline import plan_offline
from induct.belief import Belief
from induct.crossfit import cross_fitted
from induct.diagnostics.summaries import describe_posterior
from induct.files import save, write_csv
from induct.inference.backward import Coupled, backward_pass
from induct.inference.direct import along_chain
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Query, policy_at
from induct.models.mdp import MDP, greedy
from induct.models.rows import Rows
from induct.models.solvers import policy_value
from induct.models.space import Space
from induct.planners import plan_by_agent, planning_method
from induct.policies import MAX_ENTRIES, uniform
from induct.priors.transitions import KnownTransitions, Shared
from induct.progress import progress_bar
from induct.questions import Question, Weights

# With more outcomes than this, the default is two folds.
MANY_OUTCOMES = 500_000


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

    def save(self, folder: str | os.PathLike) -> None:
        """Writes policy.csv, actions.csv and posterior.nc."""
        save(self.posterior, Path(folder, "posterior.nc"))
        write_csv(self.actions, Path(folder, "actions.csv"))
        write_csv(self.policy, Path(folder, "policy.csv"))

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


def _candidates(
    ask: Question, tried: Bool[np.ndarray, "states actions"]
) -> Bool[np.ndarray, "states actions"]:
    """The actions tried in each state, and those that the declaration allows or gives data to."""
    prior, allowed = ask.belief.prior, ask.allowed
    if prior.structure.allowed is not None or isinstance(prior.transitions, KnownTransitions):
        return allowed
    if isinstance(prior.transitions, Shared):
        group = np.asarray(ask.encoded.prior.transitions.group)  # type: ignore[attr-defined]
        return np.isin(group, group[tried]) & allowed
    return tried


def _best_actions(
    key: PRNGKeyArray, mdp: MDP, query: Query, choices: Space
) -> Bool[Array, "#steps rows draws"]:
    """In each MDP, the candidate with the highest Q when the policy is followed afterwards."""
    policy = query.policy[..., None]

    def best(q: Array) -> Array:
        return jax.vmap(lambda column: greedy(mdp.rows, choices, column), 1, 1)(q) > 0

    if query.horizon is None:
        return best(mdp.q_values(policy_value(mdp, policy[0], query.discount), query.discount))[
            None
        ]
    induction = Coupled(mdp, query.discount)
    return backward_pass(
        key, induction, query.horizon, lambda step, *_: policy_at(policy, step), lambda s: best(s.q)
    )[1]


def _by_pair(
    values: Float[np.ndarray, "steps rows"], rows: Rows, shape: tuple[int, ...]
) -> Float[np.ndarray, "steps states actions"]:
    spread = np.zeros((len(values), shape[0] * shape[1] + 1))
    spread[:, np.asarray(rows.pair)] = values
    return spread[:, :-1].reshape(-1, *shape)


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
    table, allowed, logged = ask.encoded.table, ask.allowed, ask.policy("logged")
    folds = checks.whole(
        "folds", 2 + (table.count.size < MANY_OUTCOMES) if folds is None else folds, 2, 100
    )
    visits = belief.choices(len(allowed), seen_only=True)
    candidates = _candidates(ask, visits > 0)
    # Where there is no candidate there is no advice, and the logging policy stands in.
    fallback = np.where(candidates.any(1, keepdims=True), uniform(candidates), logged.mean[0])
    used = allowed if ask.with_q else (fallback > 0) | logged.values[0].astype(bool)
    sure_start = replace(ask, start=Weights(ask.start.mean))

    def choices_for(posterior: MDPPosterior) -> Space:
        pair, seen = np.asarray(posterior.table.pairs.index), np.asarray(posterior.table.count) > 0
        own = _candidates(
            ask, np.bincount(pair[seen], minlength=allowed.size).reshape(allowed.shape) > 0
        )
        return replace(
            posterior.space,
            allowed=jnp.asarray(np.where(own.any(1, keepdims=True), own, fallback > 0)),
        )

    def planned(index: int, posterior: MDPPosterior, rows: Rows) -> Weights:
        choices, key = choices_for(posterior), (ask.seed + 7919 * (index + 1)) % 2**32
        if method == "1":
            query = sure_start.query(rows, Weights(logged.mean))
            policy = _by_pair(
                plan_offline(key, posterior, choices, query, scoring), rows, allowed.shape
            )
        else:
            policy = plan_by_agent(
                key, ask, replace(posterior, space=choices), planner, method, scoring
            )
        return Weights(np.where(candidates.any(1, keepdims=True), policy, fallback))

    with jax.enable_x64(True), progress_bar(2 * ask.draws, " draws", progress) as advance:
        answer, rows = cross_fitted(ask, planned, used, logged, folds, advance)
        whole = Rows.where(used, table, True)
        shipped = planned(0, ask.chain(0), whole)
        arguments = (sure_start.query(whole, shipped), choices_for(ask.chain(0)))
        batches = along_chain(
            ask.seed, 0, ask.chain(0), whole, ask.draws, _best_actions, arguments, advance
        )
        chance_best = _by_pair(
            functools.reduce(np.add, (batch.sum(-1) for batch in batches)) / ask.draws,
            whole,
            allowed.shape,
        )
    settings = {
        "policy": "planned",
        "reference": "logged",
        "planner": planner,
        "method": method,
        "folds": folds,
    }
    name = objective if isinstance(objective, str) else repr(objective)
    tree = ask.export("plan", answer, rows, shipped, settings | {"objective": name})
    chance_best = np.where(candidates, chance_best, np.nan)[:, : len(belief.states)]
    steps = ("step",) * (horizon is not None)
    tree["constant_data"]["probability_best"] = xr.Variable(
        (*steps, "state", "action"),
        chance_best if steps else chance_best[0],
    )
    step, s, a = np.nonzero(np.isfinite(chance_best))
    columns = {"time": step} if steps else {}
    actions = pd.DataFrame(
        columns
        | {
            "state": np.array(belief.states)[s],
            "action": np.array(belief.actions)[a],
            "probability": shipped.values[step % len(shipped.values), s, a],
            "visits": visits[s, a],
            "probability_best": chance_best[step, s, a],
        }
    )
    return Plan(actions[actions["probability"] > 0].reset_index(drop=True), actions, tree)
