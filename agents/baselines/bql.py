"""Bayesian Q-learning (Dearden, Friedman and Russell, 1998), with Q-value sampling and moment updating."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from induct.agents.base import Task, greedy_policy
from induct.mdp.numerics.pytree import pytree
from induct.mdp.space import Policy
from induct.mdp.stats import Transitions
from induct.models.distributions import Gamma, Normal


class Returns(NamedTuple):
    """A NormalGamma belief about the return of each pair."""

    mu: Float[Array, "states actions"]
    kappa: Float[Array, "states actions"]
    alpha: Float[Array, "states actions"]
    beta: Float[Array, "states actions"]


@pytree
class BQL:
    """Returns are believed at first to be `reward_sd / (1 - discount)` from 0, on `kappa` observations."""

    reward_sd: float = 1.0
    kappa: float = 1.0
    replan_every = 10

    def init(self, key: PRNGKeyArray, task: Task) -> Returns:
        ones = jnp.ones(task.space.allowed.shape)
        return Returns(
            0 * ones,
            self.kappa * ones,
            2 * ones,
            (self.reward_sd / (1 - task.discount)) ** 2 * ones,
        )

    def observe(self, task: Task, state: Returns, batch: Transitions) -> Returns:
        def learn(belief: Returns, step: Transitions) -> tuple[Returns, None]:
            allowed = task.space.allowed[step.next_state]
            best = jnp.where(allowed, belief.mu[step.next_state], -jnp.inf).argmax()
            ahead = Returns(*(part[step.next_state, best] for part in belief))
            now = Returns(*(part[step.state, step.action] for part in belief))
            # The moments of r + γ R', with R' from the next state's predictive, count as one return.
            discount = task.discount * allowed.any()
            surprise = step.reward + discount * ahead.mu - now.mu
            variance = discount**2 * (1 + 1 / ahead.kappa) * ahead.beta / (ahead.alpha - 1)
            spread = variance + now.kappa / (now.kappa + 1) * surprise**2
            change = (surprise / (now.kappa + 1), 1, 0.5, spread / 2)
            parts = zip(belief, change, strict=True)
            return Returns(
                *(part.at[step.state, step.action].add(step.count * by) for part, by in parts)
            ), None

        return lax.scan(learn, state, batch)[0]

    def replan(self, key: PRNGKeyArray, task: Task, state: Returns) -> tuple[Returns, Policy]:
        precision_key, mean_key = jax.random.split(key)
        precision = Gamma(state.alpha, state.beta, validate_args=False).sample(precision_key)
        q = Normal(state.mu, lax.rsqrt(state.kappa * precision), validate_args=False).sample(
            mean_key
        )
        return state, greedy_policy(task.space, q)
