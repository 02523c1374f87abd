"""What is true of an environment, in float64: values, the optimal gain, and optimality gaps."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from induct.environments.tabular import Environment
from induct.mdp.control import policy_iteration
from induct.mdp.core import MDP
from induct.mdp.kernels import ListedKernel
from induct.mdp.rows import Rows
from induct.mdp.solvers import policy_value
from induct.mdp.space import Space, uniform_over

MAX_SWEEPS = 100_000
SWEEPS_BETWEEN_CHECKS = 10


def _as_mdp(env: Environment) -> tuple[MDP, Space]:
    """Terminated outcomes are left out of the kernel, which ends the return there."""
    space = Space(jnp.asarray(env.allowed), jnp.asarray(np.ones(len(env.states), bool)))
    goes_on = (env.probability * ~env.terminated).reshape(space.n_pairs, -1, 1)
    successor = jnp.asarray(env.next_state.reshape(space.n_pairs, -1))
    kernel = ListedKernel(space.n_states, successor, jnp.asarray(goes_on))
    reward = jnp.asarray(env.expected_reward.reshape(-1, 1))
    return MDP(Rows.all(space), kernel, reward, jnp.asarray(np.zeros((1, 1)))), space


_policy_value = jax.jit(policy_value)
_policy_iteration = jax.jit(policy_iteration)


def true_value(
    env: Environment, policy: Float[np.ndarray, "states actions"], discount: float
) -> Float[np.ndarray, "states"]:
    """The policy's value in each state, with no time limit."""
    with jax.enable_x64(True):
        weights = np.asarray(policy, float).reshape(-1, 1)
        return np.asarray(_policy_value(_as_mdp(env)[0], weights, float(discount)))[:, 0]


def optimum(
    env: Environment, discount: float
) -> tuple[Float[np.ndarray, "states actions"], Float[np.ndarray, "states"]]:
    """An optimal policy and its value, with no time limit."""
    with jax.enable_x64(True):
        mdp, space = _as_mdp(env)
        uniform = uniform_over(env.allowed)
        policy, values = _policy_iteration(
            mdp, space, float(discount), uniform.ravel(), np.zeros((len(uniform), 1))
        )
        return np.asarray(policy).reshape(uniform.shape), np.asarray(values)[:, 0]


class _Undiscounted:
    """Backups at discount 1. Actions come first, since NumPy is slow to reduce a short last axis."""

    def __init__(self, env: Environment) -> None:
        n_states, n_actions, slots = env.probability.shape
        chance, after = (
            x.swapaxes(0, 1).ravel() for x in (env.probability * ~env.terminated, env.next_state)
        )
        row_starts = np.arange(0, chance.size + 1, slots)
        self.transition = csr_array((chance, after, row_starts), (n_actions * n_states, n_states))
        self.reward = np.where(env.allowed, env.expected_reward, -np.inf).T.copy()
        self.acting = env.allowed.any(1)

    def q(self, values: Float[np.ndarray, "states"]) -> Float[np.ndarray, "actions states"]:
        return self.reward + (self.transition @ values).reshape(self.reward.shape)

    def best(self, values: Float[np.ndarray, "states"]) -> Float[np.ndarray, "states"]:
        return np.where(self.acting, self.q(values).max(0), 0)


def gain_and_gaps(env: Environment) -> tuple[float, Float[np.ndarray, "states actions"]] | None:
    """The best long-run reward per step, and what each pair gives up against it.

    None if episodes end, or states differ in their optimal gain.
    """
    if env.episodic:
        return None
    backup, unit = _Undiscounted(env), abs(env.reward).max()
    bias, before = np.zeros(len(env.states)), np.full(1, np.inf)
    for _ in range(MAX_SWEEPS // SWEEPS_BETWEEN_CHECKS):
        # Halving the steps makes the chain aperiodic, and leaves the gain and the gaps as they are.
        for _ in range(SWEEPS_BETWEEN_CHECKS):
            bias = bias / 2 + backup.best(bias / 2)
        bias -= bias[backup.acting].mean()
        best = backup.best(bias / 2)
        gains = (best - bias / 2)[backup.acting]
        if np.ptp(gains) <= 1e-11 * unit:
            return float(gains.mean()), np.where(env.allowed, (best - backup.q(bias / 2)).T, 0)
        if abs(gains - before).max() <= 1e-14 * unit:
            return None
        before = gains
    return None


def optimal_returns(env: Environment) -> Float[np.ndarray, "steps states"] | None:
    """The best undiscounted return, by steps taken in the episode. None if it is not finite.

    With no time limit there is one row, which holds at every step.
    """
    backup, values = _Undiscounted(env), [np.zeros(len(env.states))]
    if env.time_limit is not None:
        for _ in range(env.time_limit):
            values.append(backup.best(values[-1]))
        return np.array(values[::-1])
    current = values[0]
    for _ in range(MAX_SWEEPS):
        previous, current = current, backup.best(current)
        if abs(current - previous).max() <= 1e-11 * abs(env.reward).max():
            return current[None]
    return None
