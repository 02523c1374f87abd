"""Exact values of a fixed policy in known MDPs."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from induct.mdp.core import MDP, RowPolicy
from induct.mdp.kernels import DenseKernel, Values
from induct.mdp.numerics.linalg import contract, solve_each

# Up to this size LU is faster than iterating.
DIRECT_STATES = 48
# Up to this many matrix entries, LU takes over where iteration fails, as on long cycles.
FALLBACK_ENTRIES = 2**25
MAX_KRYLOV_STEPS = 500
MAX_SWEEPS = 200_000

Operator = Callable[[Values], Values]


def policy_value(
    mdp: MDP, policy: RowPolicy, discount: ArrayLike, guess: Values | None = None
) -> Values:
    """The solution of V = B^π V in each draw; NaN in a draw that has none."""
    return _solve(mdp, policy, discount, mdp.average(policy, mdp.reward), guess, transposed=False)


def occupancy(
    mdp: MDP, policy: RowPolicy, discount: ArrayLike, start: Float[Array, "states #draws"]
) -> Values:
    """The expected discounted number of visits to each state."""
    return _solve(mdp, policy, discount, start + mdp.zero_values(), None, transposed=True)


def _solve(
    mdp: MDP,
    policy: RowPolicy,
    discount: ArrayLike,
    target: Values,
    guess: Values | None,
    transposed: bool,
) -> Values:
    """x with (I - γ P^π) x = target."""

    def direct() -> Values:
        matrix = jnp.eye(mdp.n_states) - discount * mdp.chain_matrix(policy)
        return solve_each(matrix.mT if transposed else matrix, target.T).T

    if mdp.n_states <= DIRECT_STATES:
        return direct()
    step, tolerance = _chain_step(mdp, policy), solver_tolerance(target)

    def system(values: Values) -> Values:
        return values - discount * (
            jax.vjp(step, values)[1](values)[0] if transposed else step(values)
        )

    acting = jnp.broadcast_to(mdp.rows.states.sum(policy) > 0, target.shape).astype(target.dtype)
    level, guess = _levelling(system, acting), jnp.zeros_like(target) if guess is None else guess
    values = _bicgstab(system, level, target, guess, tolerance)
    solved = _negligible(target - system(values), values, 4 * tolerance)

    def rescue() -> Values:
        if mdp.n_draws * mdp.rows.size * mdp.n_states <= FALLBACK_ENTRIES:
            return direct()
        return _sweep(system, target, jnp.where(solved, values, 0), tolerance)

    # Under `vmap` a `cond` would run the rescue always, and a loop runs it only if some lane must.
    done = jnp.bool_(True)
    return lax.while_loop(lambda at: ~at[1], lambda _: (rescue(), done), (values, solved.all()))[0]


def _chain_step(mdp: MDP, policy: RowPolicy) -> Operator:
    """V -> P^π V. A dense kernel is averaged over actions once, not at every step."""
    if isinstance(mdp.kernel, DenseKernel):
        return mdp.chain(policy).expect
    return lambda values: mdp.average(policy, mdp.kernel.expect(values))


def solver_tolerance(values: Array) -> float:
    """The Bellman residual that counts as solved, relative to the values."""
    return 1e-10 if values.dtype == jnp.float64 else 5e-7


def _dot(left: Values, right: Values) -> Float[Array, "draws"]:
    # XLA vectorises a sum along the draws, which gains nothing where there is only one.
    if right.shape[1] == 1:
        return contract("s,s->", left[:, 0], right[:, 0])[None]
    return (left * right).sum(0)


def _negligible(residual: Values, values: Values, tolerance: float) -> Bool[Array, "draws"]:
    bound = tolerance**2 * _dot(values, values)
    return (_dot(residual, residual) <= bound) & jnp.isfinite(bound)


def _levelling(system: Operator, level: Values) -> Operator:
    """A preconditioner that solves for the common level of the values, which is their slowest part."""
    image = system(level)
    scale = _dot(level, image)
    lift = jnp.where(scale > 0, (level - image) / scale, 0)
    return lambda residual: lax.optimization_barrier(residual + lift * _dot(level, residual))


class _Krylov(NamedTuple):
    steps: Array
    values: Values
    residual: Values
    direction: Values
    rho: Float[Array, "draws"]
    active: Bool[Array, "draws"]


def _bicgstab(
    system: Operator, precondition: Operator, target: Values, guess: Values, tolerance: float
) -> Values:
    """BiCGSTAB on every draw at once. JAX's own would need the draws on the first axis."""
    first = target - system(guess)
    # A sparse reward, taken as the shadow vector, is soon orthogonal to the residual.
    shadow = jnp.cos(jnp.arange(len(target), dtype=target.dtype) ** 1.5)[:, None]

    def ratio(top: Array, bottom: Array) -> Array:
        return jnp.where(bottom == 0, 0, top / bottom)

    def advance(at: _Krylov) -> _Krylov:
        step = precondition(at.direction)
        moved = system(step)
        alpha = at.active * ratio(at.rho, _dot(shadow, moved))
        halfway = at.residual - alpha * moved
        turn = precondition(halfway)
        turned = system(turn)
        omega = at.active * ratio(_dot(turned, halfway), _dot(turned, turned))
        values = at.values + alpha * step + omega * turn
        residual = halfway - omega * turned
        rho = _dot(shadow, residual)
        beta = ratio(rho * alpha, at.rho * omega)
        direction = residual + beta * (at.direction - omega * moved)
        active = at.active & ~_negligible(residual, values, tolerance) & jnp.isfinite(rho)
        return _Krylov(at.steps + 1, values, residual, direction, rho, active)

    start = _Krylov(
        jnp.int32(0),
        guess,
        first,
        first,
        _dot(shadow, first),
        ~_negligible(first, guess, tolerance),
    )
    return lax.while_loop(
        lambda at: at.active.any() & (at.steps < MAX_KRYLOV_STEPS), advance, start
    ).values


def _sweep(system: Operator, target: Values, guess: Values, tolerance: float) -> Values:
    """Value iteration: slow, and sure wherever there is a solution."""

    def advance(state: tuple[Array, Values, Array]) -> tuple[Array, Values, Array]:
        sweeps, values, _ = state
        residual = target - system(values)
        return sweeps + 1, values + residual, _negligible(residual, values, tolerance)

    start = (jnp.int32(0), guess, jnp.zeros(guess.shape[1], bool))
    _, values, solved = lax.while_loop(
        lambda state: ~state[2].all() & (state[0] < MAX_SWEEPS), advance, start
    )
    return jnp.where(solved, values, jnp.nan)
