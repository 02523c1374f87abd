"""An agent that plans from the MDP posterior: a subclass of `ModelBased` that writes `plan`."""

import jax

import induct as ii
from induct.agents.base import ModelBased


class Myopic(ModelBased):
    replan_every = 50

    def plan(self, key, task, posterior, memory):
        reward = posterior.draw(key, 1).reward.reshape(task.space.allowed.shape)
        return memory, jax.nn.softmax(100 * reward, where=task.space.allowed)


runs = ii.run("nchain", Myopic(), prior="paper", steps=1000)
# In the first state only going back pays at once.
assert runs["policy"].sel(state=0, action=1).item() > 0.99
