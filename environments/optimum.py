"""Exact solutions of an environment, in float64, against which policies and agents are scored."""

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

# Value iteration without a discount need not converge, so it gives up after this many sweeps.
MAX_SWEEPS = 100_000
# A test of convergence costs a backup of its own, so it is made only this often.
SWEEPS_BETWEEN_CHECKS = 10
# Differences below this count as converged. It is relative to the largest reward.
TOLERANCE = 1e-11
# Gains that still differ between states, and move by less than this, will never meet. It is relative
# to the largest reward, and close to the rounding error of float64.
STALL_TOLERANCE = 1e-14


def _as_mdp(env: Environment) -> tuple[MDP, Space]:
    """The environment as a batch of one MDP. Terminated outcomes get no mass, which ends the return."""
    space = Space(jnp.asarray(env.allowed), jnp.asarray(np.ones(len(env.states), bool)))
    continuing = (env.probability * ~env.terminated).reshape(space.n_pairs, -1, 1)
    successor = jnp.asarray(env.next_state.reshape(space.n_pairs, -1))
    kernel = ListedKernel(space.n_states, successor, jnp.asarray(continuing))
    reward = jnp.asarray(env.expected_reward.reshape(-1, 1))
    return MDP(Rows.all(space), kernel, reward, jnp.asarray(np.zeros((1, 1)))), space


_policy_value = jax.jit(policy_value)
_policy_iteration = jax.jit(policy_iteration)


def true_value(
    env: Environment, policy: Float[np.ndarray, "states actions"], discount: float
) -> Float[np.ndarray, "states"]:
    """The policy's expected discounted return from each state, ignoring any time limit."""
    with jax.enable_x64(True):
        mdp, _ = _as_mdp(env)
        weights = np.asarray(policy, float).reshape(-1, 1)
        return np.asarray(_policy_value(mdp, weights, float(discount)))[:, 0]


def optimum(
    env: Environment, discount: float
) -> tuple[Float[np.ndarray, "states actions"], Float[np.ndarray, "states"]]:
    """An optimal policy and its value in each state, by policy iteration, ignoring any time limit."""
    with jax.enable_x64(True):
        mdp, space = _as_mdp(env)
        uniform = uniform_over(env.allowed)
        policy, values = _policy_iteration(
            mdp, space, float(discount), uniform.ravel(), np.zeros((len(uniform), 1))
        )
        return np.asarray(policy).reshape(uniform.shape), np.asarray(values)[:, 0]


class _UndiscountedBellman:
    """Bellman backups at discount 1. Actions come first, as NumPy is slow to reduce a short last axis."""

    def __init__(self, env: Environment) -> None:
        n_states, n_actions, n_slots = env.probability.shape
        continuing = (env.probability * ~env.terminated).swapaxes(0, 1).ravel()
        next_state = env.next_state.swapaxes(0, 1).ravel()
        row_starts = np.arange(0, continuing.size + 1, n_slots)
        shape = (n_actions * n_states, n_states)
        self.transition = csr_array((continuing, next_state, row_starts), shape)
        self.reward = np.where(env.allowed, env.expected_reward, -np.inf).T.copy()
        self.has_action = env.allowed.any(1)

    def q(self, values: Float[np.ndarray, "states"]) -> Float[np.ndarray, "actions states"]:
        """R + P V, which is -inf for an action that is not allowed."""
        return self.reward + (self.transition @ values).reshape(self.reward.shape)

    def max_q(self, values: Float[np.ndarray, "states"]) -> Float[np.ndarray, "states"]:
        """The optimality backup, which is 0 in a state with no action."""
        return np.where(self.has_action, self.q(values).max(0), 0)


def gain_and_gaps(env: Environment) -> tuple[float, Float[np.ndarray, "states actions"]] | None:
    """Solve the average-reward problem by relative value iteration.

    The optimal gain g and the bias h satisfy g + h(s) = max_a Q(s, a), where Q = R + P h. A pair's
    optimality gap is max_b Q(s, b) - Q(s, a). The gaps of the steps taken sum to the expected regret,
    up to a bounded term, with far less noise than the rewards have.

    Returns:
        The optimal reward per step in the long run, and the gap of each pair. None if episodes end,
            states differ in their optimal gain, or the iteration does not converge.
    """
    if env.episodic:
        return None
    bellman, reward_scale = _UndiscountedBellman(env), abs(env.reward).max()
    values, previous_gains = np.zeros(len(env.states)), np.full(1, np.inf)
    for _ in range(MAX_SWEEPS // SWEEPS_BETWEEN_CHECKS):
        # Iterate on (I + P) / 2, which is aperiodic. It has the same gain and gaps, and twice the bias.
        for _ in range(SWEEPS_BETWEEN_CHECKS):
            values = values / 2 + bellman.max_q(values / 2)
        values -= values[bellman.has_action].mean()
        bias = values / 2
        max_q = bellman.max_q(bias)
        gains = (max_q - bias)[bellman.has_action]
        if np.ptp(gains) <= TOLERANCE * reward_scale:
            return float(gains.mean()), np.where(env.allowed, (max_q - bellman.q(bias)).T, 0)
        if abs(gains - previous_gains).max() <= STALL_TOLERANCE * reward_scale:
            return None
        previous_gains = gains
    return None


def optimal_returns(env: Environment) -> Float[np.ndarray, "steps states"] | None:
    """The best expected undiscounted return that is left in an episode.

    Returns:
        A row for each number of steps already taken, from 0 to the time limit. With no time limit
            there is one row, which holds at every step, or None if the return is not finite.
    """
    bellman, values = _UndiscountedBellman(env), np.zeros(len(env.states))
    if env.time_limit is not None:
        by_steps_left = [values]
        for _ in range(env.time_limit):
            by_steps_left.append(bellman.max_q(by_steps_left[-1]))
        return np.array(by_steps_left[::-1])
    tolerance = TOLERANCE * abs(env.reward).max()
    for _ in range(MAX_SWEEPS):
        previous, values = values, bellman.max_q(values)
        if abs(values - previous).max() <= tolerance:
            return values[None]
    return None
