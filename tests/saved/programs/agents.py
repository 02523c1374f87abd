import gymnasium
import induct as ii

env = gymnasium.make("FrozenLake-v1")
learner = ii.Learner("psrl", states=16, actions=4, prior="paper")
state, _ = env.reset(seed=0)
for _ in range(500):
    action = learner.act(state)
    after, reward, terminated, truncated, _ = env.step(action)
    learner.observe(state, action, reward, after, terminated)
    state = env.reset()[0] if terminated or truncated else after
print(learner.policy)


import jax.numpy as jnp


class LeastTried:
    ignores_order = True  # Optional: batches then come pooled, which is faster.

    def init(self, key, task):
        return jnp.zeros(task.space.allowed.shape)

    def observe(self, task, tries, batch):
        return tries.at[batch.state, batch.action].add(batch.count)

    def replan(self, key, task, tries):
        odds = task.space.allowed / (1 + tries)
        return tries, odds / jnp.maximum(odds.sum(1, keepdims=True), 1e-30)


runs = ii.run("nchain", LeastTried(), steps=1000)
