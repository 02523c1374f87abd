"""The optimal policy of a known model."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from induct.agents.objectives import Mean
from induct.agents.offline.base import PlannedPolicy, Planner, PlanningProblem
from induct.agents.offline.bbi import StepPolicy, backward_induction
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Query
from induct.mdp.control import policy_iteration
from induct.mdp.core import greedy
from induct.mdp.space import Space


@dataclass(frozen=True)
class KnownModelPlanner(Planner):
    """Backward induction with a horizon, and policy iteration without. All objectives agree here."""

    def plan(self, seed: int, problem: PlanningProblem) -> PlannedPolicy:
        policy = _optimal(problem.posterior, problem.choices, problem.query)
        return np.moveaxis(problem.query.rows.to_pairs_numpy(np.asarray(policy, float).T, 0), -1, 0)


@jax.jit
def _optimal(posterior: MDPPosterior, choices: Space, query: Query) -> StepPolicy:
    mdp = posterior.draw(jax.random.key(0), 1, query.rows)
    if query.horizon is not None:
        return backward_induction(mdp, choices, query, Mean())
    policy, values = policy_iteration(
        mdp, choices, query.discount, query.policy[0], mdp.zero_values()
    )
    # At discount 1, breaking the ties that are left could make a loop that never ends.
    untied = greedy(mdp.rows, choices, mdp.q_values(values, query.discount)[:, 0])
    return jnp.where(jnp.less(query.discount, 1), untied, policy)[None]
