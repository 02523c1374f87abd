"""Planners that run an online agent's planning step on fixed data, with no bonus for exploring."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import lax
from jaxtyping import Array

from induct.agents.base import ModelBased, Task
from induct.agents.bbi import BBI
from induct.agents.iibac import IIBAC
from induct.agents.objectives import Mean, Objective, is_risk_neutral
from induct.agents.offline.base import PlannedPolicy, Planner, PlanningProblem
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Proportions
from induct.inference.value_model.method import ValueModelMethod
from induct.mdp.space import Policy

# II-BAC keeps 60% of its logits at each update, so by now its first policy is long forgotten.
IIBAC_UPDATES = 30
# A softmax never reaches 0. Actions under this share of the likeliest one's probability are dropped.
NEGLIGIBLE_PROBABILITY = 1e-3


@dataclass(frozen=True)
class ValueModelBBIPlanner(Planner):
    """BBI on Method 2's or 3's value distribution. It returns its first step's policy for all steps."""

    method: str
    uses_value_model = True
    max_outcomes = ValueModelMethod.max_outcomes

    def require_supported(self, objective: Objective, horizon: int | None) -> None:
        _require_no_horizon(self.method, horizon)

    def plan(self, seed: int, problem: PlanningProblem) -> PlannedPolicy:
        return _plan_by_agent(BBI(problem.objective, self.method), seed, problem, updates=1)


@dataclass(frozen=True)
class IIBACPlanner(Planner):
    """II-BAC on Method 2b's or 3b's value distribution. Its policy is stochastic."""

    method: str
    uses_value_model = True
    max_outcomes = ValueModelMethod.max_outcomes

    def require_supported(self, objective: Objective, horizon: int | None) -> None:
        if not is_risk_neutral(objective):
            raise ValueError(
                "II-BAC maximises the mean. For another objective, use the planner bbi."
            )
        _require_no_horizon(self.method, horizon)

    def plan(self, seed: int, problem: PlanningProblem) -> PlannedPolicy:
        return _plan_by_agent(IIBAC(Mean(), method=self.method), seed, problem, IIBAC_UPDATES)


def _require_no_horizon(method: str, horizon: int | None) -> None:
    if horizon is not None:
        raise ValueError(
            f"Method {method} plans one policy for all steps. With a horizon, use bbi and method 1."
        )


def _plan_by_agent(
    agent: ModelBased, seed: int, problem: PlanningProblem, updates: int
) -> PlannedPolicy:
    posterior = replace(problem.posterior, space=problem.choices)
    task = Task(
        problem.choices, problem.query.discount, posterior.prior, value_model=problem.value_model
    )
    policy = np.asarray(_policy_after(updates, agent, seed, task, posterior))
    negligible = policy < NEGLIGIBLE_PROBABILITY * policy.max(1, keepdims=True)
    return Proportions(np.where(negligible, 0, policy)[None]).mean


@jax.jit
def _policy_after(
    updates: Array, agent: ModelBased, seed: Array, task: Task, posterior: MDPPosterior
) -> Policy:
    def update(index: Array, state: tuple[Any, Policy]) -> tuple[Any, Policy]:
        memory, _ = state
        return agent.plan(jax.random.fold_in(jax.random.key(seed), index), task, posterior, memory)

    start = (agent.first_memory(task), task.space.uniform_policy())
    _, policy = lax.fori_loop(0, updates, update, start)
    return policy
