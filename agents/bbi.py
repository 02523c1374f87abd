"""Bayesian Backwards Induction (Algorithm 1) as an online agent."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from induct.agents.base import ModelBased, Task
from induct.agents.objectives import Mean, Objective, is_risk_neutral
from induct.inference.backward import (
    ParticleWeights,
    PolicyChoice,
    Stage,
    backward_pass,
    backward_pass_until,
)
from induct.inference.methods import METHODS, method_names
from induct.inference.posterior import MDPPosterior
from induct.mdp.control import is_settled, mean_span
from induct.mdp.core import MDP, RowPolicy, greedy
from induct.mdp.kernels import RowValues, Values
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows
from induct.mdp.space import Policy, Space


def greedy_choice(objective: Objective, rows: Rows, space: Space) -> PolicyChoice:
    """Line 9 of Algorithm 1: at every step, take the action whose Q particles score best."""

    def choose(step: Array, q: RowValues, weights: ParticleWeights) -> RowPolicy:
        return greedy(rows, space, objective(q, weights))[:, None]

    return choose


def _mean_is_settled(
    mdp: MDP, task: Task, later: Values, stage: Stage, steps_left: Int[Array, ""]
) -> Bool[Array, ""]:
    """Whether the steps that are left would all choose as this one did."""
    discounted_steps = jnp.minimum(steps_left, jnp.divide(1, 1 - task.discount))
    bound = mean_span(later, stage.psi) * discounted_steps
    return is_settled(mdp, task.space, Mean()(stage.q, stage.weights), stage.policy[:, 0], bound)


@pytree
class BBI(ModelBased):
    """Plans by backward induction on a value distribution, and follows the first step's policy.

    This is Algorithm 1 of the paper, with any objective and any finite-horizon method. For the
    mean it explores only through the noise of its MDP draws. `Explorer`, the default agent,
    explores on purpose.

    Attributes:
        objective: Scores the Q particles of each action. By default their mean.
        method: Where the value distribution comes from: "1", "2", "3", "1-paper" or "mean-field".
        horizon: The steps that each plan looks ahead.
        n_mdps: The number of particles.
    """

    objective: Objective = Mean()
    method: str = static(default="1")
    horizon: int = static(default=100)
    n_mdps: int = static(default=10)

    def __post_init__(self) -> None:
        if self.method not in (names := method_names(has_horizon=True)):
            raise ValueError(f"BBI takes one of the methods {names}, not {self.method!r}.")

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: None
    ) -> tuple[None, Policy]:
        draw_key, pass_key = jax.random.split(key)
        rows = Rows.all(task.space, posterior.stats)
        induction = METHODS[self.method].induction(
            draw_key, posterior, rows, task.discount, self.horizon, self.n_mdps, task.value_model
        )
        choose = greedy_choice(self.objective, rows, task.space)
        if induction.exact_mdps is not None and is_risk_neutral(self.objective):
            is_final = partial(_mean_is_settled, induction.exact_mdps, task)
            first = backward_pass_until(pass_key, induction, self.horizon, choose, is_final)
        else:
            first, _ = backward_pass(pass_key, induction, self.horizon, choose)
        return None, first.policy.reshape(task.space.allowed.shape)
