"""Bayesian Backwards Induction, Algorithm 1."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from induct.agents.base import ModelBased, Policy, Task
from induct.agents.objectives import Mean, Objective
from induct.inference.backward import Choice, Coupled, Stage, Weights, backward_pass, pass_until
from induct.inference.methods import induction_for
from induct.inference.posterior import MDPPosterior
from induct.models.control import drift, is_settled
from induct.models.mdp import MDP, RowPolicy, RowValues, Values, greedy
from induct.models.pytree import pytree, static
from induct.models.rows import Rows
from induct.models.space import Space


def choose_by(objective: Objective, rows: Rows, space: Space) -> Choice:
    """Line 9: at every stage, the action whose Q particles score best."""

    def choose(step: Array, q: RowValues, weights: Weights) -> RowPolicy:
        return greedy(rows, space, objective(q, weights))[:, None]

    return choose


def _mean_is_settled(
    mdp: MDP, task: Task, later: Values, stage: Stage, left: Int[Array, ""]
) -> Bool[Array, ""]:
    """Whether the stages left would all choose as this one did."""
    reach = drift(later, stage.psi) * jnp.minimum(left, jnp.divide(1, 1 - task.discount))
    return is_settled(mdp, task.space, Mean()(stage.q, stage.weights), stage.policy[:, 0], reach)


@pytree
class BBI(ModelBased):
    """Plans `horizon` steps ahead on `n_mdps` particles, and follows the first step's policy."""

    objective: Objective = Mean()
    method: str = static(default="1")
    horizon: int = static(default=100)
    n_mdps: int = static(default=10)

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: None
    ) -> tuple[None, Policy]:
        draw_key, pass_key = jax.random.split(key)
        rows = Rows.all(task.space, posterior.table)
        induction = induction_for(
            self.method,
            draw_key,
            posterior,
            rows,
            task.discount,
            self.horizon,
            self.n_mdps,
            task.linked,
        )
        choose = choose_by(self.objective, rows, task.space)
        if isinstance(induction, Coupled) and isinstance(self.objective, Mean):
            is_final = partial(_mean_is_settled, induction.mdp, task)
            first = pass_until(pass_key, induction, self.horizon, choose, is_final)
        else:
            first, _ = backward_pass(pass_key, induction, self.horizon, choose)
        return None, first.policy.reshape(task.space.allowed.shape)
