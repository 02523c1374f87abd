"""Bayesian Backwards Induction, Algorithm 1."""

import jax
from jaxtyping import Array, PRNGKeyArray

from induct.agents.base import ModelBased, Policy, Task
from induct.agents.objectives import Mean, Objective
from induct.inference.backward import Choice, Weights, backward_pass
from induct.inference.methods import induction_for
from induct.inference.posterior import MDPPosterior
from induct.models.mdp import RowPolicy, RowValues, greedy
from induct.models.pytree import pytree, static
from induct.models.rows import Rows
from induct.models.space import Space


def choose_by(objective: Objective, rows: Rows, space: Space) -> Choice:
    """Line 9: at every stage, the action whose Q particles score best."""

    def choose(step: Array, q: RowValues, weights: Weights) -> RowPolicy:
        return greedy(rows, space, objective(q, weights))[:, None]

    return choose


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
        first, _ = backward_pass(pass_key, induction, self.horizon, choose)
        return None, first.policy.reshape(task.space.allowed.shape)
