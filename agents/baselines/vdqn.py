"""The variational deep Q-network (Tang and Agrawal, 2018), the paper's model-free comparison."""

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

# The first means are random, so that the hidden units differ. The first sd, about 0.37, sets how
# much the agent explores before it has learned anything.
INITIAL_MEAN_SD = 0.3
INITIAL_LOG_SD = -1.0
# One key serves a whole gradient step. The learned network's weights take its stream 0.
TARGET_STREAM, MINIBATCH_STREAM = 1, 2


class FactorisedNormal(NamedTuple):
    """Independent normal distributions of the network's weights, as one flat vector."""

    mean: Float[Array, "weights"]
    log_sd: Float[Array, "weights"]

    def sample(self, key: PRNGKeyArray, stream: int = 0) -> Float[Array, "weights"]:
        """A reparameterised draw, through which gradients pass."""
        return self.mean + jnp.exp(self.log_sd) * variates.normal(key, self.mean.shape, stream)

    def kl_from_prior(self) -> Float[Array, ""]:
        """The KL divergence from the prior, in which every weight is standard normal."""
        return ((self.mean**2 + jnp.exp(2 * self.log_sd) - 1) / 2 - self.log_sd).sum()


class VDQNState(NamedTuple):
    """All that `VDQN` has learned and stored.

    Attributes:
        key: The source of each gradient step's key, since `observe` is given none.
        posterior: The variational posterior of the weights.
        target: The target network: a slow copy of `posterior`, which gives the Bellman targets.
        optimiser: Adam's state.
        replay: A ring buffer of the latest transitions.
        seen: The number of transitions so far.
    """

    key: PRNGKeyArray
    posterior: FactorisedNormal
    target: FactorisedNormal
    optimiser: Any
    replay: Transitions
    seen: Int[Array, ""]


@pytree
class VDQN:
    """The variational deep Q-network (Tang and Agrawal, 2018), a model-free baseline.

    Q is a network with one hidden ReLU layer on a one-hot state. Its weights have a factorised
    normal posterior, fitted by stochastic gradients of the ELBO with Bellman targets as data. The
    agent is greedy for one draw of the weights. It does not use the prior on MDPs, and its defaults
    suit rewards of order 1.

    Attributes:
        learning_rate: Adam's step size.
        noise: The sd of a Bellman target about Q.
        tracking: The share by which the target network moves to the learned one at each update.
        hidden: The number of hidden units.
        minibatch: The number of stored transitions in each gradient step.
        capacity: The number of transitions that the replay buffer holds.
        train_every: The number of new transitions between gradient steps.
    """

    learning_rate: float = 0.003
    noise: float = 1.0
    tracking: float = 0.05
    hidden: int = static(default=32)
    minibatch: int = static(default=32)
    capacity: int = static(default=20_000)
    train_every: int = static(default=16)

    def init(self, key: PRNGKeyArray, task: Task) -> VDQNState:
        size = (task.space.n_states + 1) * self.hidden + (self.hidden + 1) * task.space.n_actions
        posterior = FactorisedNormal(
            mean=INITIAL_MEAN_SD * variates.normal(key, (size,)).astype(float),
            log_sd=jnp.full(size, INITIAL_LOG_SD, float),
        )
        zeros = jnp.zeros(self.capacity, jnp.int32)
        return VDQNState(
            key=key,
            posterior=posterior,
            target=posterior,
            optimiser=self._adam().init(posterior),
            replay=Transitions(zeros, zeros, zeros.astype(float), zeros, zeros),
            seen=jnp.int32(0),
        )

    def observe(self, task: Task, state: VDQNState, batch: Transitions) -> VDQNState:
        slots = (state.seen + jnp.arange(len(batch.count))) % self.capacity
        slots = jnp.where(batch.count > 0, slots, self.capacity)  # Padding falls off the end.
        replay = jax.tree.map(
            lambda stored, new: stored.at[slots].set(new, mode="drop"), state.replay, batch
        )
        seen = state.seen + batch.count.sum(dtype=jnp.int32)
        return lax.fori_loop(
            state.seen // self.train_every,
            seen // self.train_every,
            lambda index, current: self._gradient_step(task, index, current),
            state._replace(replay=replay, seen=seen),
        )

    def replan(self, key: PRNGKeyArray, task: Task, state: VDQNState) -> tuple[VDQNState, Policy]:
        q = self._q(task, state.posterior.sample(key), jnp.arange(task.space.n_states))
        return state, greedy_policy(task.space, q)

    def _adam(self) -> Any:
        import optax  # Imported late, so that other agents do not wait for it.

        return optax.adam(self.learning_rate)

    def _q(
        self, task: Task, weights: Float[Array, "weights"], states: Int[Array, "n"]
    ) -> Float[Array, "n actions"]:
        """The network's output. The last row of each layer is its bias."""
        first, second = jnp.split(weights, [(task.space.n_states + 1) * self.hidden])
        first, second = first.reshape(-1, self.hidden), second.reshape(self.hidden + 1, -1)
        activations = jax.nn.relu(first[states] + first[-1])
        output = contract("nh,ha->na", activations, second[:-1]) + second[-1]
        # Weights of order 1 then reach the values of rewards of order 1.
        return output / (self.hidden * (1 - task.discount)) ** 0.5

    def _gradient_step(self, task: Task, index: Array, state: VDQNState) -> VDQNState:
        """One Adam step on the ELBO of a minibatch, after which the target network follows."""
        key = jax.random.fold_in(state.key, index)
        n_stored = jnp.minimum(state.seen, self.capacity)
        slots = (variates.uniform(key, (self.minibatch,), MINIBATCH_STREAM) * n_stored).astype(int)
        batch = Transitions(*(column[slots] for column in state.replay))
        allowed = task.space.allowed[batch.next_state]
        next_q = self._q(task, state.target.sample(key, TARGET_STREAM), batch.next_state)
        next_value = jnp.where(allowed.any(1), next_q.max(1, where=allowed, initial=-jnp.inf), 0)

        def negative_elbo(posterior: FactorisedNormal) -> Array:
            """For each stored transition, so that its scale does not grow with the buffer."""
            q = self._q(task, posterior.sample(key), batch.state)
            q_taken = q[jnp.arange(self.minibatch), batch.action]
            residual = (q_taken - batch.reward - task.discount * next_value) / self.noise
            return (residual**2).mean() / 2 + posterior.kl_from_prior() / n_stored

        gradient = jax.grad(negative_elbo)(state.posterior)
        updates, optimiser = self._adam().update(gradient, state.optimiser)
        posterior = jax.tree.map(jnp.add, state.posterior, updates)
        target = jax.tree.map(
            lambda old, new: old + self.tracking * (new - old), state.target, posterior
        )
        return state._replace(posterior=posterior, target=target, optimiser=optimiser)
