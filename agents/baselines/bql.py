"""Bayesian Q-learning (Dearden, Friedman and Russell, 1998)."""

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

# The Gamma shape at the start. The return's expected variance is β / (α - 1), which is then β.
PRIOR_ALPHA = 2


class ReturnBelief(NamedTuple):
    """A Normal-Gamma belief about the return of each pair.

    return ~ N(Q, 1 / τ),   Q ~ N(mu, 1 / (kappa τ)),   τ ~ Gamma(alpha, beta)
    """

    mu: Float[Array, "states actions"]
    kappa: Float[Array, "states actions"]
    alpha: Float[Array, "states actions"]
    beta: Float[Array, "states actions"]

    def of_pair(self, state: Array, action: Array) -> "ReturnBelief":
        """The four parameters of one pair."""
        return ReturnBelief(*(parameter[state, action] for parameter in self))


@pytree
class BQL:
    """Bayesian Q-learning (Dearden, Friedman and Russell, 1998), a model-free baseline.

    It keeps an independent Normal-Gamma belief about each pair's return, and updates it by their
    moment updating. It explores by their Q-value sampling: every 10 steps by default, it draws one
    Q from the belief and is greedy for it. It does not use the prior on MDPs, and its defaults suit
    rewards of order 1.

    Attributes:
        reward_sd: The scale of the rewards. At first a return is believed to have mean 0 and sd
            `reward_sd / (1 - discount)`.
        kappa: The number of observations that the first belief in that mean is worth.
    """

    reward_sd: float = 1.0
    kappa: float = 1.0
    replan_every = 10

    def init(self, key: PRNGKeyArray, task: Task) -> ReturnBelief:
        ones = jnp.ones(task.space.allowed.shape)
        return ReturnBelief(
            mu=0 * ones,
            kappa=self.kappa * ones,
            alpha=PRIOR_ALPHA * ones,
            beta=(self.reward_sd / (1 - task.discount)) ** 2 * ones,
        )

    def observe(self, task: Task, state: ReturnBelief, batch: Transitions) -> ReturnBelief:
        belief, _ = lax.scan(
            lambda old, step: (_moment_update(task, old, step), None), state, batch
        )
        return belief

    def replan(
        self, key: PRNGKeyArray, task: Task, state: ReturnBelief
    ) -> tuple[ReturnBelief, Policy]:
        precision_key, mean_key = jax.random.split(key)
        precision = Gamma(state.alpha, state.beta, validate_args=False).sample(precision_key)
        sd = lax.rsqrt(state.kappa * precision)
        q = Normal(state.mu, sd, validate_args=False).sample(mean_key)
        return state, greedy_policy(task.space, q)


def _moment_update(task: Task, belief: ReturnBelief, step: Transitions) -> ReturnBelief:
    """The conjugate update for one observed return, with the mean and variance of r + γ R'.

    R' is the predictive return of the next state's best action.
    """
    allowed = task.space.allowed[step.next_state]
    best_action = jnp.where(allowed, belief.mu[step.next_state], -jnp.inf).argmax()
    successor = belief.of_pair(step.next_state, best_action)
    current = belief.of_pair(step.state, step.action)
    discount = task.discount * allowed.any()  # 0 after the end of an episode.
    td_error = step.reward + discount * successor.mu - current.mu
    variance = discount**2 * (1 + 1 / successor.kappa) * successor.beta / (successor.alpha - 1)
    sum_of_squares = variance + current.kappa / (current.kappa + 1) * td_error**2

    def add(parameter: Array, increment: Array | float) -> Array:
        return parameter.at[step.state, step.action].add(step.count * increment)

    return ReturnBelief(
        mu=add(belief.mu, td_error / (current.kappa + 1)),
        kappa=add(belief.kappa, 1),
        alpha=add(belief.alpha, 0.5),
        beta=add(belief.beta, sum_of_squares / 2),
    )
