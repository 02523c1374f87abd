"""Posterior sampling (Strens, 2000): follow the optimal policy of one posterior draw."""

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from induct.agents.base import ModelBased, Task
from induct.inference.posterior import MDPPosterior
from induct.mdp.control import optimal_policy
from induct.mdp.numerics.pytree import pytree
from induct.mdp.space import Policy


@pytree
class PSRL(ModelBased):
    def first_memory(self, task: Task) -> Policy:
        return task.space.uniform_policy()

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: Policy
    ) -> tuple[Policy, Policy]:
        # Actions can be masked after the previous plan was made.
        previous = memory * task.space.allowed
        valid = previous.sum(1, keepdims=True) > 0.999
        start = jnp.where(valid, previous, task.space.uniform_policy())
        best = optimal_policy(posterior.draw(key, 1), task.space, task.discount, start.ravel())
        policy = best.reshape(memory.shape)
        return policy, policy
