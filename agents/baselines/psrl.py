"""Posterior sampling for reinforcement learning (Strens, 2000)."""

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from induct.agents.base import ModelBased, Task
from induct.inference.posterior import MDPPosterior
from induct.mdp.control import optimal_policy
from induct.mdp.numerics.pytree import pytree
from induct.mdp.space import Policy

# A state's previous policy is reused if this much of it, all but rounding, is on allowed actions.
MIN_ALLOWED_PROBABILITY = 0.999


@pytree
class PSRL(ModelBased):
    """Posterior sampling (Strens, 2000): follow the optimal policy of one MDP from the posterior.

    It draws a new MDP at every replan, and has no settings. Its memory is the previous policy, from
    which the search for the next one starts.
    """

    def first_memory(self, task: Task) -> Policy:
        return task.space.uniform_policy()

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: Policy
    ) -> tuple[Policy, Policy]:
        # Actions can be masked after the previous plan was made.
        previous = memory * task.space.allowed
        is_valid = previous.sum(1, keepdims=True) > MIN_ALLOWED_PROBABILITY
        start = jnp.where(is_valid, previous, task.space.uniform_policy())
        best = optimal_policy(posterior.draw(key, 1), task.space, task.discount, start.ravel())
        policy = best.reshape(memory.shape)
        return policy, policy
