"""α* of Eq. 12: the Dirichlet whose rows best explain a temporal difference.

Everything here is in standard units: the values are centred and divided by their sd, and a row's
`target` is (Q - R) / γ on the same scale. The objective depends on α only through Σα, Σαv, Σαv²
and ‖α‖², so its minimum is max(floor, a + b v + c v²): a row has three unknowns.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

ByRow = Float[Array, "rows"]
# Vectors of three are tuples: XLA is slow on a short last axis.
Triple = tuple[ByRow, ...]

MAX_STEPS = 60
# A target further than this from the mean value counts as this far. No row can reach it anyway.
MAX_TARGET = 20.0
# Rows with one support differ only in their target, so many of them are interpolated between these.
KNOTS = 0.7 * np.sinh(np.linspace(-1, 1, 64) * np.arcsinh(MAX_TARGET / 0.7))


def _error(sums: Triple, target: ByRow) -> ByRow:
    total, first, second = sums
    # Powers, whose derivatives share their divisions.
    mean = first * total**-1
    return (target - mean) ** 2 + (second * total**-1 - mean**2) * (total + 1) ** -1


def expected_error(
    alpha: Float[Array, "rows states"], target: ByRow, values: Float[Array, "states"]
) -> ByRow:
    """E (target - T·values)² for T ~ Dir(α), in closed form."""
    return _error(tuple((alpha * values**k).sum(-1) for k in range(3)), target)


def _add(left: Triple, right: Triple) -> Triple:
    return tuple(x + y for x, y in zip(left, right, strict=True))


def _dot(left: Triple, right: Triple) -> ByRow:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2]


def _cross(u: Triple, v: Triple) -> Triple:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


def _powers(values: Float[Array, "states"], n: int) -> Float[Array, "n states"]:
    return jnp.stack([values**k for k in range(n)])


class _Point(NamedTuple):
    """A quadratic, the sums of v⁰..v⁴ where it is above the floor, and those of α, αv and αv²."""

    theta: Triple
    powers: tuple[ByRow, ...]
    sums: Triple
    objective: ByRow


class _Problem(NamedTuple):
    target: ByRow
    values: Float[Array, "states"]
    floor: Float[Array, "#rows states"]
    penalty: Float[Array, "#rows"]

    def at(self, theta: Triple) -> _Point:
        basis, (a, b, c) = _powers(self.values, 5), (part[:, None] for part in theta)
        inside, floor = self.floor > 0, self.floor.max(-1)

        def summed(mask: Array) -> Array:
            return jnp.matmul(basis, mask.T.astype(basis.dtype), precision=lax.Precision.HIGHEST)

        powers = tuple(summed(inside & (a + self.values * (b + self.values * c) > self.floor)))
        whole = summed(inside)
        free = tuple(_dot(theta, powers[k : k + 3]) for k in range(3))
        sums = tuple(free[k] + floor * (whole[k] - powers[k]) for k in range(3))
        squares = _dot(theta, free) + floor**2 * (whole[0] - powers[0])
        return _Point(theta, powers, sums, _error(sums, self.target) + self.penalty * squares)

    def _slope(self, sums: Triple) -> Triple:
        return jax.grad(lambda sums: _error(sums, self.target).sum())(sums)

    def residual(self, point: _Point) -> Triple:
        """The objective's derivative in α_s is this quadratic at v_s, so it is 0 at a minimum."""
        slope = self._slope(point.sums)
        return tuple(slope[k] + 2 * self.penalty * point.theta[k] for k in range(3))

    def newton(self, point: _Point, residual: Triple, damping: ArrayLike) -> Triple:
        """The step that cancels `residual`, by Cramer's rule."""
        total, first, second = point.sums
        r, t = 1 / total, 1 / (total + 1)
        mean, square = first * r, second * r
        pull = self.target - mean + mean * t
        # The second derivatives of the error in the three sums. Autodiff's take longer to compile.
        by_both = 2 * r * (r * (pull - mean * (1 - t)) + mean * t**2)
        variance = square - mean**2
        by_total = 2 * r**2 * (mean**2 - 2 * mean * pull + variance * t)
        by_total += 2 * t**2 * (variance * (r + t) - r * mean**2)
        by_first, by_second = 2 * r**2 * (1 - t), -r * t * (r + t)

        def curve(change: Triple) -> Triple:
            return (
                by_total * change[0] + by_both * change[1] + by_second * change[2],
                by_both * change[0] + by_first * change[1],
                by_second * change[0],
            )

        ridge = 2 * self.penalty * (1 + damping)
        columns = [
            tuple(x + ridge * (i == k) for i, x in enumerate(curve(point.powers[k : k + 3])))
            for k in range(3)
        ]
        minors = [_cross(columns[(k + 1) % 3], columns[(k + 2) % 3]) for k in range(3)]
        determinant = _dot(columns[0], minors[0])
        inverse = jnp.where(determinant == 0, 0, -1 / determinant)
        return tuple(_dot(minor, residual) * inverse for minor in minors)

    def guess(self) -> Triple:
        """A hump that leans from the value nearest the target towards the target itself.

        Its constants were tuned for few steps. They do not change the minimum.
        """
        inside, lean = self.floor > 0, jnp.clip(self.target, -3, 3)
        gap = jnp.where(inside, abs(self.values - self.target[:, None]), jnp.inf)
        nearest = self.values[gap.argmin(-1)]
        peak = 0.2 * nearest + 1.3 * lean
        need = 0.04 + 0.7 * (abs(self.target) + gap.min(-1))
        height = self.floor.max(-1) + jnp.cbrt(need / self.penalty / (inside.sum(-1) / 4 + 1) ** 2)
        curve = 0.7 * height
        return height + curve * nearest * (nearest - 2 * peak), 2 * curve * peak, -curve

    def minimum(self) -> _Point:
        """Levenberg-Marquardt, since the objective is not convex in Σα."""
        guess = self.guess()
        tolerance = 1e-3 if self.target.dtype == jnp.float64 else 1e-2

        def improve(state: tuple) -> tuple:
            steps, point, damping, done = state
            step = self.newton(point, self.residual(point), damping)
            step = tuple(jnp.where(steps == 0, *pair) for pair in zip(guess, step, strict=True))
            # Without the barriers XLA repeats the work for each of its uses.
            step = lax.optimization_barrier(step)
            trial = lax.optimization_barrier(self.at(_add(point.theta, step)))
            better = (trial.objective <= point.objective) & ~done
            point = jax.tree.map(lambda new, old: jnp.where(better, new, old), trial, point)
            stride = _dot(step, step) * (1 + damping) ** 2
            done |= (stride < tolerance**2 * _dot(point.theta, point.theta)) | ~(damping < 1e6)
            damping = jnp.where(better, damping / 5, 3 * damping + 1.4)
            return steps + 1, point, damping, done

        zeros = jnp.zeros_like(self.target)
        nowhere = _Point((zeros,) * 3, (zeros,) * 5, (zeros,) * 3, zeros + jnp.inf)
        start = (jnp.int32(0), nowhere, zeros, ~jnp.isfinite(self.target))
        return lax.while_loop(lambda s: (s[0] < MAX_STEPS) & ~s[3].all(), improve, start)[1]


@jax.custom_jvp
def _solve(problem: _Problem) -> Triple:
    return problem.minimum().theta


@_solve.defjvp
def _solve_jvp(primals: tuple[_Problem], tangents: tuple[_Problem]) -> tuple[Triple, Triple]:
    """The implicit function theorem: the minimum moves so that the residual stays 0."""
    point = primals[0].minimum()
    _, change = jax.jvp(lambda moved: moved.residual(moved.at(point.theta)), primals, tangents)
    return point.theta, primals[0].newton(point, change, 0.0)


@jax.jit
def optimal_concentration(
    target: ByRow,
    values: Float[Array, "states"],
    floor: Float[Array, "#rows states"],
    penalty: Float[ArrayLike, "#rows"],
) -> Float[Array, "rows states"]:
    """argmin of `expected_error` + penalty ‖α‖² over α ≥ floor.

    A row's floor is one number on its support. Elsewhere it is 0, and so is α.
    """
    target = jnp.clip(target, -MAX_TARGET, MAX_TARGET)
    problem = _Problem(target, values, floor, jnp.asarray(penalty, target.dtype))
    if len(floor) == 1 and len(target) > len(KNOTS):
        knots = jnp.asarray(KNOTS, target.dtype)
        solved = _solve(problem._replace(target=knots))
        theta = tuple(jnp.interp(target, knots, part) for part in solved)
    else:
        theta = _solve(problem)
    # As a product, because its gradient is then a product too, which XLA runs far faster.
    free = jnp.matmul(jnp.stack(theta, -1), _powers(values, 3), precision=lax.Precision.HIGHEST)
    return jnp.where((floor > 0) & (free > floor), free, floor)
