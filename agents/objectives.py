"""What a planner maximises: a function of weighted value particles, on the last axis."""

from numbers import Real
from typing import Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float

from induct.inference.backward import ParticleWeights
from induct.mdp.numerics.linalg import sum_last_axis
from induct.mdp.numerics.pytree import pytree

Particles = Float[Array, "*batch draws"]

Score = Float[Array, "*batch"]


class Objective(Protocol):
    def __call__(self, values: Particles, weights: ParticleWeights) -> Score: ...


@pytree
class Mean:
    def __call__(self, values: Particles, weights: ParticleWeights) -> Score:
        return sum_last_axis(values * weights)


@pytree
class Optimism:
    """The mean plus `sds` standard deviations."""

    sds: float = 1.0

    def __call__(self, values: Particles, weights: ParticleWeights) -> Score:
        mean = Mean()(values, weights)
        return mean + self.sds * jnp.sqrt(Mean()((values - mean[..., None]) ** 2, weights))


def _ranked(values: Particles, weights: ParticleWeights) -> tuple[Particles, Particles, Particles]:
    """The sorted values, their weights, and the weight below each."""
    order = jnp.argsort(values, -1)
    ordered = weights[order]
    return jnp.take_along_axis(values, order, -1), ordered, jnp.cumsum(ordered, -1) - ordered


def _require_level(level: object) -> None:
    # JAX rebuilds objectives with tracers and placeholders in place of numbers.
    if isinstance(level, Real | str) and not (isinstance(level, Real) and 0 < float(level) <= 1):
        raise ValueError(f"An objective's level must be above 0 and at most 1, not {level!r}.")


@pytree
class Quantile:
    """The value that a share `level` of the posterior lies below."""

    level: float = 0.1

    def __post_init__(self) -> None:
        _require_level(self.level)

    def __call__(self, values: Particles, weights: ParticleWeights) -> Score:
        ranked, _, below = _ranked(values, weights)
        rank = jnp.maximum((below < self.level - 1e-7).sum(-1, keepdims=True) - 1, 0)
        return jnp.take_along_axis(ranked, rank, -1)[..., 0]


@pytree
class CVaR:
    """The mean of the worst share `level` of the posterior."""

    level: float = 0.1

    def __post_init__(self) -> None:
        _require_level(self.level)

    def __call__(self, values: Particles, weights: ParticleWeights) -> Score:
        ranked, weight, below = _ranked(values, weights)
        return (ranked * jnp.clip(self.level - below, 0, weight)).sum(-1) / self.level


def is_risk_neutral(objective: Objective) -> bool:
    """Whether the objective is the mean, the only one that backward induction maximises exactly."""
    return isinstance(objective, Mean)
