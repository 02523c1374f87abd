"""What an agent's policy is truly worth, from the environment's own table."""

import jax
import numpy as np

import induct as ii
from induct.agents import Task
from induct.environments.optimum import optimum, true_value

DISCOUNT = 0.99


def worth(env, policies):
    env = ii.environment(env)
    best = optimum(env, DISCOUNT)[1] @ env.start
    return np.array([true_value(env, policy, DISCOUNT) @ env.start for policy in policies]) / best


def planned(agent, belief, seed=0):
    """The policy that an agent would follow, had it seen the belief's log."""
    encoded = belief.unpadded
    value_model = belief.prior.build_value_model(encoded.context)
    task = Task(encoded.space, DISCOUNT, encoded.prior, value_model=value_model)
    with jax.enable_x64(True):
        plan = jax.jit(type(agent).plan)
        key, memory = jax.random.key(seed), agent.first_memory(task)
        return np.asarray(plan(agent, key, task, encoded.chain(seed), memory)[1])
