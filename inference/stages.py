"""A policy's values and occupancies at each step. Without a horizon, one step stands for all."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from induct.inference.query import Query, policy_at
from induct.mdp.core import MDP
from induct.mdp.kernels import Values
from induct.mdp.solvers import occupancy, value_of_rewards

ByStep = Float[Array, "#steps states ..."]
# What to keep of each step's draws, such as their mean.
Summary = Callable[[Values], Array]


def values_by_step(
    mdp: MDP,
    query: Query,
    keep: Summary,
    bonus: Float[Array, "#steps rows"] | None = None,
    guess: Float[Array, "states"] | None = None,
) -> tuple[Values, ByStep]:
    """V_0 in each draw, and V_t+1 for each step t.

    Args:
        mdp: The draws of the MDP.
        query: The policy, as probabilities, and the discount and the horizon.
        keep: Applied to each V_t+1.
        bonus: Added to the rewards.
        guess: Without a horizon, values to start iterating from.
    """
    policy, discount = query.policy[..., None], query.discount
    extra = jnp.zeros((1, 1, 1)) if bonus is None else bonus[..., None]
    if query.horizon is None:
        first = None if guess is None else guess[:, None] + mdp.zero_values()
        reward = mdp.average(policy[0], mdp.reward + extra[0])
        value = value_of_rewards(mdp, policy[0], discount, reward, first)
        return value, keep(value)[None]

    def step_backward(later: Values, step: Array) -> tuple[Values, Array]:
        q = mdp.q_values(later, discount) + policy_at(extra, step)
        return mdp.average(policy_at(policy, step), q), keep(later)

    return lax.scan(step_backward, mdp.zero_values(), jnp.arange(query.horizon), reverse=True)


def occupancies_by_step(mdp: MDP, query: Query, keep: Summary) -> ByStep:
    """The discounted chance d_t of being in each state at each step, or without a horizon its sum."""
    policy, start = query.policy[..., None], query.start[:, None] + mdp.zero_values()
    if query.horizon is None:
        return keep(occupancy(mdp, policy[0], query.discount, start))[None]

    def step_forward(current: Values, step: Array) -> tuple[Values, Array]:
        # The Bellman operator's Jacobian is γ P, so its transpose moves an occupancy one step on.
        _, transposed = jax.vjp(
            lambda value: mdp.bellman(policy_at(policy, step), value, query.discount), current
        )
        return transposed(current)[0], keep(current)

    return lax.scan(step_forward, start, jnp.arange(query.horizon))[1]


def mean_over_draws(values: Values) -> Float[Array, "states"]:
    """A `Summary`."""
    return values.mean(1)
