"""The variational deep Q-network (Tang and Agrawal, 2018), the paper's model-free comparison.

A network's weights have a factorised normal posterior, fitted by stochastic gradients of the ELBO
with Bellman targets as data. The agent is greedy for one draw of the weights.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.agents.base import Task, greedy_policy
from induct.mdp.numerics import variates
from induct.mdp.numerics.linalg import contract
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.space import Policy
from induct.mdp.stats import Transitions


class Variational(NamedTuple):
    mean: Float[Array, "weights"]
    log_sd: Float[Array, "weights"]

    def sample(self, key: PRNGKeyArray, stream: int = 0) -> Float[Array, "weights"]:
        return self.mean + jnp.exp(self.log_sd) * variates.normal(key, self.mean.shape, stream)

    def divergence(self) -> Float[Array, ""]:
        """KL from the standard normal prior."""
        return ((self.mean**2 + jnp.exp(2 * self.log_sd) - 1) / 2 - self.log_sd).sum()


class Network(NamedTuple):
    key: PRNGKeyArray
    posterior: Variational
    target: Variational
    optimiser: Any
    replay: Transitions
    seen: Int[Array, ""]


@pytree
class VDQN:
    """One hidden ReLU layer on a one-hot state.

    Attributes:
        noise: The sd of a Bellman target about Q.
        tracking: The share by which the target network moves to the learned one at each update.
        train_every: Transitions for each gradient step.
    """

    learning_rate: float = 0.003
    noise: float = 1.0
    tracking: float = 0.05
    hidden: int = static(default=32)
    minibatch: int = static(default=32)
    capacity: int = static(default=20_000)
    train_every: int = static(default=16)

    def _adam(self) -> Any:
        import optax

        return optax.adam(self.learning_rate)

    def _q(
        self, task: Task, weights: Float[Array, "weights"], state: Int[Array, "n"]
    ) -> Float[Array, "n actions"]:
        first, second = jnp.split(weights, [(task.space.n_states + 1) * self.hidden])
        first, second = first.reshape(-1, self.hidden), second.reshape(self.hidden + 1, -1)
        output = (
            contract("nh,ha->na", jax.nn.relu(first[state] + first[-1]), second[:-1]) + second[-1]
        )
        # Weights of order 1 then reach the values of rewards of order 1.
        return output / (self.hidden * (1 - task.discount)) ** 0.5

    def init(self, key: PRNGKeyArray, task: Task) -> Network:
        size = (task.space.n_states + 1) * self.hidden + (self.hidden + 1) * task.space.n_actions
        posterior = Variational(
            0.3 * variates.normal(key, (size,)).astype(float), jnp.full(size, -1.0, float)
        )
        whole = jnp.zeros(self.capacity, jnp.int32)
        replay = Transitions(whole, whole, whole.astype(float), whole, whole)
        return Network(
            key, posterior, posterior, self._adam().init(posterior), replay, jnp.int32(0)
        )

    def _train(self, task: Task, update: Array, state: Network) -> Network:
        key, stored = jax.random.fold_in(state.key, update), jnp.minimum(state.seen, self.capacity)
        chosen = (variates.uniform(key, (self.minibatch,), 2) * stored).astype(int)
        batch = Transitions(*(column[chosen] for column in state.replay))
        allowed = task.space.allowed[batch.next_state]
        ahead = self._q(task, state.target.sample(key, 1), batch.next_state)
        best = jnp.where(allowed.any(1), ahead.max(1, where=allowed, initial=-jnp.inf), 0)

        def negative_elbo(posterior: Variational) -> Array:
            q = self._q(task, posterior.sample(key), batch.state)[
                jnp.arange(self.minibatch), batch.action
            ]
            error = (q - batch.reward - task.discount * best) / self.noise
            return (error**2).mean() / 2 + posterior.divergence() / stored

        steps, optimiser = self._adam().update(
            jax.grad(negative_elbo)(state.posterior), state.optimiser
        )
        posterior = jax.tree.map(jnp.add, state.posterior, steps)
        target = jax.tree.map(
            lambda old, new: old + self.tracking * (new - old), state.target, posterior
        )
        return state._replace(posterior=posterior, target=target, optimiser=optimiser)

    def observe(self, task: Task, state: Network, batch: Transitions) -> Network:
        place = (state.seen + jnp.arange(len(batch.count))) % self.capacity
        place = jnp.where(batch.count > 0, place, self.capacity)
        replay = jax.tree.map(
            lambda kept, new: kept.at[place].set(new, mode="drop"), state.replay, batch
        )
        seen = state.seen + batch.count.sum(dtype=jnp.int32)
        updates = (state.seen // self.train_every, seen // self.train_every)
        return lax.fori_loop(
            *updates,
            lambda i, at: self._train(task, i, at),
            state._replace(replay=replay, seen=seen),
        )

    def replan(self, key: PRNGKeyArray, task: Task, state: Network) -> tuple[Network, Policy]:
        q = self._q(task, state.posterior.sample(key), jnp.arange(task.space.n_states))
        return state, greedy_policy(task.space, q)
