"""What is true of an environment, in float64: values, the optimal gain, and optimality gaps."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from induct.environments.tabular import Environment
from induct.models.kernels import Listed
from induct.models.mdp import MDP
from induct.models.rows import Rows
from induct.models.solvers import optimal_policy, policy_value
from induct.models.space import Space

MAX_SWEEPS = 100_000
PairValues = Float[np.ndarray, "states actions"]
StateValues = Float[np.ndarray, "states"]


def _as_mdp(env: Environment) -> tuple[MDP, Space]:
    """Terminated outcomes are left out of the kernel, which ends the return there."""
    space = Space(jnp.asarray(env.allowed), jnp.asarray(np.ones(len(env.states), bool)))
    goes_on = (env.probability * ~env.terminated).reshape(space.n_pairs, -1, 1)
    successor = jnp.asarray(env.next_state.reshape(space.n_pairs, -1))
    kernel = Listed(space.n_states, successor, jnp.asarray(goes_on))
    reward = jnp.asarray(env.expected_reward.reshape(-1, 1))
    return MDP(Rows.all(space), kernel, reward, jnp.asarray(np.zeros((1, 1)))), space


_policy_value = jax.jit(policy_value)
_optimal_policy = jax.jit(optimal_policy)


def true_value(env: Environment, policy: PairValues, discount: float) -> StateValues:
    """The policy's value in each state, with no time limit."""
    with jax.enable_x64(True):
        weights = np.asarray(policy, float).reshape(-1, 1)
        return np.asarray(_policy_value(_as_mdp(env)[0], weights, float(discount)))[:, 0]


def optimum(env: Environment, discount: float) -> tuple[PairValues, StateValues]:
    """An optimal policy and its value, with no time limit."""
    with jax.enable_x64(True):
        mdp, space = _as_mdp(env)
        uniform = env.allowed / np.maximum(env.allowed.sum(1, keepdims=True), 1)
        policy, values = _optimal_policy(mdp, space, float(discount), uniform.ravel())
        return np.asarray(policy).reshape(uniform.shape), np.asarray(values)[:, 0]


def _backup(env: Environment, values: StateValues) -> PairValues:
    future = np.where(env.terminated, 0, values[env.next_state])
    return np.where(env.allowed, (env.probability * (env.reward + future)).sum(-1), -np.inf)


def _best(env: Environment, worth: PairValues) -> StateValues:
    return np.where(env.allowed.any(1), worth.max(1), 0)


def gain_and_gaps(env: Environment) -> tuple[float, PairValues] | None:
    """The best long-run reward per step, and what each pair gives up against it.

    None if episodes end, or states differ in their optimal gain.
    """
    if env.episodic:
        return None
    acting, unit = env.allowed.any(1), abs(env.reward).max()
    bias, before = np.zeros(len(env.states)), np.full(len(env.states), np.inf)
    for _ in range(MAX_SWEEPS):
        # Halving the steps makes the chain aperiodic, and leaves the gain and the gaps as they are.
        worth = _backup(env, bias / 2) - bias[:, None] / 2
        gains = _best(env, worth)
        if np.ptp(gains[acting]) <= 1e-11 * unit:
            return float(gains[acting].mean()), np.where(env.allowed, gains[:, None] - worth, 0)
        if abs(gains - before).max() <= 1e-15 * unit:
            return None
        bias, before = bias + gains - gains[acting].mean(), gains
    return None


def optimal_returns(env: Environment) -> Float[np.ndarray, "steps states"] | None:
    """The best undiscounted return, by steps taken in the episode. None if it is not finite.

    With no time limit there is one row, which holds at every step.
    """
    values = [np.zeros(len(env.states))]
    if env.time_limit is not None:
        for _ in range(env.time_limit):
            values.append(_best(env, _backup(env, values[-1])))
        return np.array(values[::-1])
    current = values[0]
    for _ in range(MAX_SWEEPS):
        previous, current = current, _best(env, _backup(env, current))
        if abs(current - previous).max() <= 1e-11 * abs(env.reward).max():
            return current[None]
    return None
