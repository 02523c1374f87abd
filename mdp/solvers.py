"""Policy evaluation: solve the linear system (I - γ P^π) V = R^π in each draw of an MDP.

A small system is solved by LU. A large one is solved by BiCGSTAB (van der Vorst, 1992), which needs
only products with P^π, and so keeps a sparse kernel sparse. If that fails, as it does on long
cycles, LU takes over where the matrices fit in memory, and value iteration where they do not.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from induct.mdp.core import MDP, RowPolicy
from induct.mdp.kernels import DenseKernel, Values
from induct.mdp.numerics.linalg import contract, solve_each, sum_over_states

# Up to this many states, LU is faster than iterating.
MAX_DIRECT_STATES = 48
# The largest dense kernel that is built for LU when BiCGSTAB fails: 256 MB in float64.
FALLBACK_ENTRIES = 2**25
# BiCGSTAB counts as failed after this many steps.
MAX_KRYLOV_STEPS = 500
# Ends value iteration in a draw that has no solution.
MAX_SWEEPS = 200_000
# Value iteration tests for convergence this rarely, since a test costs as much as a sweep.
SWEEPS_PER_TEST = 64
# A true residual may be this many times the tolerance, since rounding makes it drift from the
# residual that BiCGSTAB tracks.
RESIDUAL_SLACK = 4

# A linear map of values, applied to each draw.
Operator = Callable[[Values], Values]


def policy_value(
    mdp: MDP, policy: RowPolicy, discount: ArrayLike, guess: Values | None = None
) -> Values:
    """The value of a stationary policy with no horizon: the solution of V = R^π + γ P^π V.

    Args:
        mdp: The draws of the MDP.
        policy: The probability of each row in its state.
        discount: γ. It may be 1 if the policy reaches a terminal state.
        guess: Values to start iterating from. The default is 0.

    Returns:
        The value of each state in each draw; NaN in a draw that has no solution.
    """
    return value_of_rewards(mdp, policy, discount, mdp.average(policy, mdp.reward), guess)


def value_of_rewards(
    mdp: MDP, policy: RowPolicy, discount: ArrayLike, reward: Values, guess: Values | None = None
) -> Values:
    """As `policy_value`, with this expected reward in each state in place of R^π."""
    return _solve(mdp, policy, discount, reward, guess, transposed=False)


def occupancy(
    mdp: MDP, policy: RowPolicy, discount: ArrayLike, start: Float[Array, "states #draws"]
) -> Values:
    """The expected discounted number of visits to each state: d = start + γ (P^π)ᵀ d.

    Args:
        mdp: The draws of the MDP.
        policy: The probability of each row in its state.
        discount: γ.
        start: The distribution of the first state.
    """
    return _solve(mdp, policy, discount, start + mdp.zero_values(), None, transposed=True)


def solver_tolerance(values: Array) -> float:
    """The Bellman residual that counts as solved, relative to values of this precision."""
    return 1e-10 if values.dtype == jnp.float64 else 5e-7


def _solve(
    mdp: MDP,
    policy: RowPolicy,
    discount: ArrayLike,
    target: Values,
    guess: Values | None,
    transposed: bool,
) -> Values:
    """The x with A x = target, where A is I - γ P^π or its transpose."""

    def solve_by_lu() -> Values:
        matrix = jnp.eye(mdp.n_states) - discount * mdp.chain_matrix(policy)
        matrix = matrix.mT if transposed else matrix
        if len(matrix) < target.shape[1]:  # All the draws share their transitions.
            return jnp.linalg.solve(matrix[0], target)
        return solve_each(matrix, target.T).T

    if mdp.n_states <= MAX_DIRECT_STATES:
        return solve_by_lu()

    system, tolerance = _system(mdp, policy, discount, transposed), solver_tolerance(target)
    nonterminal = jnp.broadcast_to(mdp.rows.states.sum(policy) > 0, target.shape)
    precondition = _offset_preconditioner(system, nonterminal.astype(target.dtype))
    guess = jnp.zeros_like(target) if guess is None else guess
    values = _bicgstab(system, precondition, target, guess, tolerance)
    solved = _is_negligible(target - system(values), values, RESIDUAL_SLACK * tolerance)

    def fallback() -> Values:
        if jax.eval_shape(mdp.kernel.dense).size <= FALLBACK_ENTRIES:
            return solve_by_lu()
        return _value_iteration(system, target, jnp.where(solved, values, 0), tolerance)

    return _keep_or_replace(values, keep=solved.all(), replacement=fallback)


def _keep_or_replace(
    values: Values, keep: Bool[Array, ""], replacement: Callable[[], Values]
) -> Values:
    """`values if keep else replacement()`, written as a loop that runs at most once.

    Under `vmap`, `lax.cond` always runs both branches. A loop runs only if some item needs it.
    """
    return lax.while_loop(
        lambda state: ~state[1], lambda _: (replacement(), jnp.bool_(True)), (values, keep)
    )[0]


def _system(mdp: MDP, policy: RowPolicy, discount: ArrayLike, transposed: bool) -> Operator:
    """The map x -> (I - γ P^π) x, or its transpose."""
    chain = _chain_operator(mdp, policy)

    def transposed_chain(values: Values) -> Values:
        # The vector-Jacobian product of a linear map is its transpose.
        _, transpose = jax.vjp(chain, values)
        return transpose(values)[0]

    step = transposed_chain if transposed else chain
    return lambda values: values - discount * step(values)


def _chain_operator(mdp: MDP, policy: RowPolicy) -> Operator:
    """The map V -> P^π V. A dense kernel is averaged over actions once, not at every call."""
    if isinstance(mdp.kernel, DenseKernel):
        return mdp.chain(policy).expect
    return lambda values: mdp.average(policy, mdp.kernel.expect(values))


def _dot(left: Values, right: Values) -> Float[Array, "draws"]:
    """The inner product over states, in each draw."""
    # XLA vectorises a sum along the draws, which gains nothing where there is only one.
    if right.shape[1] == 1:
        return contract("s,s->", left[:, 0], right[:, 0])[None]
    return sum_over_states(left * right)


def _is_negligible(residual: Values, values: Values, tolerance: float) -> Bool[Array, "draws"]:
    """Whether ‖residual‖ ≤ tolerance ‖values‖, and the values are finite."""
    bound = tolerance**2 * _dot(values, values)
    return (_dot(residual, residual) <= bound) & jnp.isfinite(bound)


def _offset_preconditioner(system: Operator, offset: Values) -> Operator:
    """A preconditioner that solves exactly for an offset common to all nonterminal states.

    If no episode ends, that offset e is an eigenvector of the system A with eigenvalue 1 - γ, so it
    is the slowest part of the values to converge. The preconditioner is the rank-one update
    M = I + (e - A e) eᵀ / (eᵀ A e), for which M A e = e.
    """
    image = system(offset)
    scale = _dot(offset, image)
    correction = jnp.where(scale > 0, (offset - image) / scale, 0)
    return lambda residual: lax.optimization_barrier(residual + correction * _dot(offset, residual))


class _BiCGSTABState(NamedTuple):
    """`rho` is the residual's product with the shadow vector. A draw is `active` until it stops."""

    steps: Array
    values: Values
    residual: Values
    direction: Values
    rho: Float[Array, "draws"]
    active: Bool[Array, "draws"]


def _bicgstab(
    system: Operator, precondition: Operator, target: Values, guess: Values, tolerance: float
) -> Values:
    """Preconditioned BiCGSTAB on every draw at once. The caller checks whether it converged.

    JAX's own would need the draws on the first axis.
    """
    first_residual = target - system(guess)
    # The usual shadow vector is the first residual. With a sparse reward that is soon orthogonal to
    # later residuals, and the method breaks down, so this one is dense and aperiodic.
    shadow = jnp.cos(jnp.arange(len(target), dtype=target.dtype) ** 1.5)[:, None]

    def ratio(numerator: Array, denominator: Array) -> Array:
        return jnp.where(denominator == 0, 0, numerator / denominator)

    def iterate(state: _BiCGSTABState) -> _BiCGSTABState:
        # The biconjugate gradient step.
        step = precondition(state.direction)
        step_image = system(step)
        alpha = state.active * ratio(state.rho, _dot(shadow, step_image))
        half_residual = state.residual - alpha * step_image

        # The stabilising step, whose length minimises the residual.
        correction = precondition(half_residual)
        image = system(correction)
        omega = state.active * ratio(_dot(image, half_residual), _dot(image, image))
        values = state.values + alpha * step + omega * correction
        residual = half_residual - omega * image

        rho = _dot(shadow, residual)
        beta = ratio(rho * alpha, state.rho * omega)
        direction = residual + beta * (state.direction - omega * step_image)
        active = state.active & ~_is_negligible(residual, values, tolerance) & jnp.isfinite(rho)
        return _BiCGSTABState(state.steps + 1, values, residual, direction, rho, active)

    def unfinished(state: _BiCGSTABState) -> Bool[Array, ""]:
        return state.active.any() & (state.steps < MAX_KRYLOV_STEPS)

    start = _BiCGSTABState(
        steps=jnp.int32(0),
        values=guess,
        residual=first_residual,
        direction=first_residual,
        rho=_dot(shadow, first_residual),
        active=~_is_negligible(first_residual, guess, tolerance),
    )
    return lax.while_loop(unfinished, iterate, start).values


def _value_iteration(system: Operator, target: Values, guess: Values, tolerance: float) -> Values:
    """Repeat x <- target + γ P^π x. It is slow but cannot break down; unsolved draws are NaN."""
    State = tuple[Array, Values, Array]

    def sweep(state: State) -> State:
        sweeps, values, _ = state
        values = lax.fori_loop(1, SWEEPS_PER_TEST, lambda _, x: x + target - system(x), values)
        residual = target - system(values)
        return (
            sweeps + SWEEPS_PER_TEST,
            values + residual,
            _is_negligible(residual, values, tolerance),
        )

    def unfinished(state: State) -> Bool[Array, ""]:
        sweeps, _, solved = state
        return ~solved.all() & (sweeps < MAX_SWEEPS)

    start = (jnp.int32(0), guess, jnp.zeros(guess.shape[1], bool))
    _, values, solved = lax.while_loop(unfinished, sweep, start)
    return jnp.where(solved, values, jnp.nan)
