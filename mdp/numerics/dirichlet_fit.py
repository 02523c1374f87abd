"""α* of Eq. 12: for each row, the Dirichlet whose draws best explain a temporal difference.

    α* = argmin over α ≥ floor of  E (target - T·v)² + penalty ‖α‖²,   T ~ Dir(α)

The values v are centred and divided by their sd, and a row's `target` is (Q - R) / γ on that scale.

The expected error depends on α only through three sums, S_k = Σ_s α_s v_s^k for k = 0, 1, 2. With g
as its gradient in those sums, the objective's derivative in α_s is

    g_0 + g_1 v_s + g_2 v_s² + 2 penalty α_s.

At a minimum this is 0 for each *free* state, which is one whose α_s is above the floor. Therefore

    α_s = max(floor, θ_0 + θ_1 v_s + θ_2 v_s²),   where   g + 2 penalty θ = 0.

So a row has three unknowns θ however many states there are. The last equation is solved by Newton
steps with Levenberg-Marquardt damping, and is differentiated by the implicit function theorem.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

ByRow = Float[Array, "rows"]
# Vectors of three are tuples: XLA is slow on a short last axis.
Triple = tuple[ByRow, ...]

# Bounds the work where a row does not converge. It then keeps its best point so far.
MAX_STEPS = 60
# A target further than this from the mean value counts as this far. No row can reach it anyway.
MAX_TARGET = 20.0
# Rows with one support differ only in their target, so θ of many is interpolated between these
# targets. They are evenly spaced within about KNOT_SCALE of 0, and ever further apart beyond.
KNOT_SCALE = 0.7
KNOTS = KNOT_SCALE * np.sinh(np.linspace(-1, 1, 64) * np.arcsinh(MAX_TARGET / KNOT_SCALE))

# The damping is divided after an accepted step. After a rejected one it is multiplied, and raised
# so that it can leave 0. A row stops at the maximum, where its steps have become negligible.
DAMPING_DECREASE = 5
DAMPING_INCREASE, DAMPING_INCREMENT = 3, 1.4
MAX_DAMPING = 1e6


def _error_from_sums(sums: Triple, target: ByRow) -> ByRow:
    """E (target - T·v)², as the squared bias of T·v plus its variance."""
    total, first, second = sums
    # Negative powers and not divisions, because their derivatives then share the reciprocals.
    mean = first * total**-1
    return (target - mean) ** 2 + (second * total**-1 - mean**2) * (total + 1) ** -1


def expected_error(
    alpha: Float[Array, "rows states"], target: ByRow, values: Float[Array, "states"]
) -> ByRow:
    """E (target - T·values)² for T ~ Dir(alpha), in closed form."""
    return _error_from_sums(tuple((alpha * values**k).sum(-1) for k in range(3)), target)


def _add(left: Triple, right: Triple) -> Triple:
    return tuple(x + y for x, y in zip(left, right, strict=True))


def _dot(left: Triple, right: Triple) -> ByRow:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2]


def _cross(u: Triple, v: Triple) -> Triple:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


def _newton_step(jacobian_columns: list[Triple], residual: Triple) -> Triple:
    """-J⁻¹ residual by Cramer's rule, or 0 where J is singular."""
    adjugate = [
        _cross(jacobian_columns[(k + 1) % 3], jacobian_columns[(k + 2) % 3]) for k in range(3)
    ]
    determinant = _dot(jacobian_columns[0], adjugate[0])
    factor = jnp.where(determinant == 0, 0, -1 / determinant)
    return tuple(_dot(row, residual) * factor for row in adjugate)


def _powers(values: Float[Array, "states"], n: int) -> Float[Array, "n states"]:
    return jnp.stack([values**k for k in range(n)])


class _ErrorHessian(NamedTuple):
    """The second derivatives h_jk of the expected error in S_j and S_k. The other two are 0."""

    h00: ByRow
    h01: ByRow
    h02: ByRow
    h11: ByRow

    @classmethod
    def at(cls, sums: Triple, target: ByRow) -> "_ErrorHessian":
        """The Hessian of `_error_from_sums`, written out because autodiff's compiles slowly."""
        total, first, second = sums
        r, t = 1 / total, 1 / (total + 1)
        mean, mean_square = first * r, second * r
        # Minus half the error's derivative in the mean.
        descent = target - mean + mean * t
        h01 = 2 * r * (r * (descent - mean * (1 - t)) + mean * t**2)
        variance = mean_square - mean**2
        h00 = 2 * r**2 * (mean**2 - 2 * mean * descent + variance * t)
        h00 += 2 * t**2 * (variance * (r + t) - r * mean**2)
        return cls(h00=h00, h01=h01, h11=2 * r**2 * (1 - t), h02=-r * t * (r + t))

    def times(self, vector: Triple) -> Triple:
        """The product of the Hessian and a vector."""
        return (
            self.h00 * vector[0] + self.h01 * vector[1] + self.h02 * vector[2],
            self.h01 * vector[0] + self.h11 * vector[1],
            self.h02 * vector[0],
        )


class _Point(NamedTuple):
    """One candidate for each row, with what a step from it needs.

    Attributes:
        theta: The coefficients of the quadratic.
        free_powers: Σ v_s^k over the free states, for k = 0 to 4. The derivative of S_j in θ_k is
            `free_powers[j + k]`.
        sums: S_0, S_1 and S_2.
        objective: The expected error plus the penalty.
    """

    theta: Triple
    free_powers: tuple[ByRow, ...]
    sums: Triple
    objective: ByRow


class _Search(NamedTuple):
    """The state of the Levenberg-Marquardt loop. Each row has its own damping and stops alone."""

    steps: Int[Array, ""]
    best: _Point
    damping: ByRow
    done: Bool[Array, "rows"]


class _Problem(NamedTuple):
    """The arguments of `optimal_concentration`, and the steps that minimise its objective in θ."""

    target: ByRow
    values: Float[Array, "states"]
    floor: Float[Array, "#rows states"]
    penalty: Float[Array, "#rows"]

    def evaluate(self, theta: Triple) -> _Point:
        """The sums and the objective at θ, from sums of powers of v and without forming α."""
        basis, (a, b, c) = _powers(self.values, 5), (part[:, None] for part in theta)
        support, floor = self.floor > 0, self.floor.max(-1)

        def power_sums(mask: Array) -> Array:
            return jnp.matmul(basis, mask.T.astype(basis.dtype), precision=lax.Precision.HIGHEST)

        is_free = support & (a + self.values * (b + self.values * c) > self.floor)
        free_powers = tuple(power_sums(is_free))
        all_powers = power_sums(support)
        # Each sum has a part from the free states, and a part from those at the floor.
        free_sums = tuple(_dot(theta, free_powers[k : k + 3]) for k in range(3))
        sums = tuple(free_sums[k] + floor * (all_powers[k] - free_powers[k]) for k in range(3))
        squared_norm = _dot(theta, free_sums) + floor**2 * (all_powers[0] - free_powers[0])
        objective = _error_from_sums(sums, self.target) + self.penalty * squared_norm
        return _Point(theta, free_powers, sums, objective)

    def residual(self, point: _Point) -> Triple:
        """g + 2 penalty θ, which is 0 at a minimum."""
        gradient = jax.grad(lambda sums: _error_from_sums(sums, self.target).sum())(point.sums)
        return tuple(gradient[k] + 2 * self.penalty * point.theta[k] for k in range(3))

    def step(self, point: _Point, residual: Triple, damping: ArrayLike) -> Triple:
        """The change in θ that cancels `residual` to first order, shortened by `damping`."""
        hessian = _ErrorHessian.at(point.sums, self.target)
        diagonal = 2 * self.penalty * (1 + damping)

        def jacobian_column(k: int) -> Triple:
            gradient_change = hessian.times(point.free_powers[k : k + 3])
            return tuple(x + diagonal * (j == k) for j, x in enumerate(gradient_change))

        return _newton_step([jacobian_column(k) for k in range(3)], residual)

    def first_guess(self) -> Triple:
        """A downward parabola whose peak lies from the value nearest the target towards the target.

        It is `height` at that nearest value, so at least one state is free. The numbers here were
        tuned together for few steps, and have no meaning apart. They do not change the minimum.
        """
        support, clipped_target = self.floor > 0, jnp.clip(self.target, -3, 3)
        distance = jnp.where(support, abs(self.values - self.target[:, None]), jnp.inf)
        nearest = self.values[distance.argmin(-1)]
        peak = 0.2 * nearest + 1.3 * clipped_target
        # A target far from the mean value, or from every value, takes a larger α to explain.
        misfit = 0.04 + 0.7 * (abs(self.target) + distance.min(-1))
        floor = self.floor.max(-1)
        height = floor + jnp.cbrt(misfit / self.penalty / (support.sum(-1) / 4 + 1) ** 2)
        curvature = 0.7 * height
        return height + curvature * nearest * (nearest - 2 * peak), 2 * curvature * peak, -curvature

    def minimise(self) -> _Point:
        """Find each row's minimum. Steps are damped because the objective is not convex in S_0."""
        guess = self.first_guess()
        # A row is done when its undamped step is this small relative to θ.
        tolerance = 1e-3 if self.target.dtype == jnp.float64 else 1e-2

        def improve(search: _Search) -> _Search:
            steps, best, damping, done = search
            step = self.step(best, self.residual(best), damping)
            # The first step goes from 0 to the guess, so that `evaluate` is compiled only once.
            step = tuple(jnp.where(steps == 0, *both) for both in zip(guess, step, strict=True))
            # Without the barriers XLA repeats the work for each of its uses.
            step = lax.optimization_barrier(step)
            trial = lax.optimization_barrier(self.evaluate(_add(best.theta, step)))
            accept = (trial.objective <= best.objective) & ~done
            best = jax.tree.map(lambda new, old: jnp.where(accept, new, old), trial, best)

            squared_undamped_step = _dot(step, step) * (1 + damping) ** 2
            converged = squared_undamped_step < tolerance**2 * _dot(best.theta, best.theta)
            done |= converged | ~(damping < MAX_DAMPING)
            damping = jnp.where(
                accept, damping / DAMPING_DECREASE, DAMPING_INCREASE * damping + DAMPING_INCREMENT
            )
            return _Search(steps + 1, best, damping, done)

        def unfinished(search: _Search) -> Bool[Array, ""]:
            return (search.steps < MAX_STEPS) & ~search.done.all()

        zeros = jnp.zeros_like(self.target)
        origin = _Point(
            theta=(zeros,) * 3,
            free_powers=(zeros,) * 5,
            sums=(zeros,) * 3,
            objective=zeros + jnp.inf,
        )
        start = _Search(jnp.int32(0), origin, damping=zeros, done=~jnp.isfinite(self.target))
        return lax.while_loop(unfinished, improve, start).best


@jax.custom_jvp
def _solve(problem: _Problem) -> Triple:
    """θ at the minimum, with a derivative that does not pass through the loop."""
    return problem.minimise().theta


@_solve.defjvp
def _solve_jvp(primals: tuple[_Problem], tangents: tuple[_Problem]) -> tuple[Triple, Triple]:
    """The implicit function theorem: θ moves with the problem so that the residual stays 0."""
    (problem,) = primals
    minimum = problem.minimise()

    def residual_at_fixed_theta(moved: _Problem) -> Triple:
        return moved.residual(moved.evaluate(minimum.theta))

    _, residual_change = jax.jvp(residual_at_fixed_theta, primals, tangents)
    return minimum.theta, problem.step(minimum, residual_change, damping=0.0)


@jax.jit
def optimal_concentration(
    target: ByRow,
    values: Float[Array, "states"],
    floor: Float[Array, "#rows states"],
    penalty: Float[ArrayLike, "#rows"],
) -> Float[Array, "rows states"]:
    """Minimise `expected_error` + penalty ‖α‖² over α ≥ floor, for each row (Eq. 12).

    Args:
        target: (Q - R) / γ of each row, on the scale of `values`.
        values: The values of the next states, centred and divided by their sd.
        floor: The minimum α: one positive number on a row's support, and 0 elsewhere. If all rows
            share one floor and outnumber `KNOTS`, their solutions are interpolated.
        penalty: The paper's λ.

    Returns:
        α*, which is 0 outside the support. It is differentiable in the arguments.
    """
    target = jnp.clip(target, -MAX_TARGET, MAX_TARGET)
    problem = _Problem(target, values, floor, jnp.asarray(penalty, target.dtype))
    if len(floor) == 1 and len(target) > len(KNOTS):
        knots = jnp.asarray(KNOTS, target.dtype)
        at_knots = _solve(problem._replace(target=knots))
        theta = tuple(jnp.interp(target, knots, part) for part in at_knots)
    else:
        theta = _solve(problem)
    # As a matrix product, because its gradient is then a product too, which XLA runs far faster.
    quadratic = jnp.matmul(
        jnp.stack(theta, -1), _powers(values, 3), precision=lax.Precision.HIGHEST
    )
    return jnp.where((floor > 0) & (quadratic > floor), quadratic, floor)
