"""Planning from a log by the agents that draw on Methods 2 and 3."""

from typing import Any

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from induct import checks
from induct.agents.base import ModelBased, Policy, Task
from induct.agents.bbi import BBI
from induct.agents.iibac import IIBAC
from induct.agents.objectives import Mean, Objective
from induct.inference.posterior import MDPPosterior
from induct.priors.linked import build_linked
from induct.priors.lookups import require_dense_fits
from induct.questions import Question, Weights

# The first method of each planner is its default.
METHODS = {"bbi": ("1", "2", "3"), "iibac": ("3b", "2b")}
ACTOR_UPDATES = 30


def planning_method(planner: str, method: Any, horizon: int | None, objective: Objective) -> str:
    methods = METHODS[checks.one_of("planner", planner, METHODS)]
    chosen = (
        methods[0]
        if method is None
        else checks.one_of(f"method of {planner}", str(method), methods)
    )
    if planner == "iibac" and not isinstance(objective, Mean):
        raise ValueError("II-BAC maximises the mean. For another objective, use the planner bbi.")
    if chosen != "1" and horizon is not None:
        raise ValueError(
            f"Method {chosen} plans one policy for all steps. With a horizon, use bbi and method 1."
        )
    return chosen


@jax.jit
def _settled_policy(
    agent: ModelBased, seed: Array, task: Task, posterior: MDPPosterior, updates: Array
) -> Policy:
    def update(index: Array, state: tuple[Any, Policy]) -> tuple[Any, Policy]:
        return agent.plan(
            jax.random.fold_in(jax.random.key(seed), index), task, posterior, state[0]
        )

    return lax.fori_loop(
        0, updates, update, (agent.first_memory(task), task.space.uniform_policy())
    )[1]


def plan_by_agent(
    seed: int,
    ask: Question,
    posterior: MDPPosterior,
    planner: str,
    method: str,
    objective: Objective,
) -> Float[np.ndarray, "1 states actions"]:
    """The policy at which the agent arrives on fixed data, with no bonus for exploring."""
    frame, declared = ask.encoded.frame, ask.belief.prior
    require_dense_fits(frame, f"Method {method}")
    linked = build_linked(declared.value, declared.link, frame)
    task = Task(posterior.space, ask.discount, posterior.prior, linked=linked)
    agent, updates = (
        (IIBAC(Mean(), method=method), ACTOR_UPDATES)
        if planner == "iibac"
        else (BBI(objective, method), 1)
    )
    policy = np.asarray(_settled_policy(agent, seed, task, posterior, updates))
    # A softmax never reaches 0, and a table of recommendations should not list what it rules out.
    policy = np.where(policy < 1e-3 * policy.max(1, keepdims=True), 0, policy)
    return Weights(policy[None]).mean
