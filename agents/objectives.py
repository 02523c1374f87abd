"""Objectives: what a planner maximises when an action's value is a distribution, not a number."""

from numbers import Real
from typing import Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float

from induct.inference.backward import ParticleWeights
from induct.mdp.numerics.linalg import sum_last_axis
from induct.mdp.numerics.pytree import pytree

# A cumulative weight this close to a quantile's level counts as equal to it, despite rounding.
LEVEL_TOLERANCE = 1e-7

Particles = Float[Array, "*batch draws"]
Score = Float[Array, "*batch"]


class Objective(Protocol):
    """Turns weighted particles of a value into one score. A planner takes the action that scores best.

    An objective is a pure JAX function, and `induct.plan` takes a plain one. As an agent's setting
    it must also be a pytree, which the decorator `pytree` makes of a class:

    ```python
    from induct.mdp.numerics.pytree import pytree


    @pytree
    class MeanAndWorst:
        caution: float = 0.5

        def __call__(self, values, weights):
            mean = (values * weights).sum(-1)
            return (1 - self.caution) * mean + self.caution * values.min(-1)


    agent = induct.agents.BBI(objective=MeanAndWorst())
    ```
    """

    def __call__(self, values: Particles, weights: ParticleWeights) -> Score:
        """Score each set of particles.

        Args:
            values: Posterior draws of a value, on the last axis. The other axes are a batch,
                usually of (state, action) pairs.
            weights: The weight of each draw. They sum to 1, and hold for the whole batch.

        Returns:
            One score for each item of the batch, in the unit of the values. Higher is better.
        """
        ...


@pytree
class Mean:
    """The posterior mean of the value, which is the paper's objective. It is neutral to risk."""

    def __call__(self, values: Particles, weights: ParticleWeights) -> Score:
        return sum_last_axis(values * weights)


@pytree
class Optimism:
    """The posterior mean plus a multiple of the posterior sd, which favours uncertain actions.

    Attributes:
        sds: The number of standard deviations to add. A negative number gives pessimism.
    """

    sds: float = 1.0

    def __call__(self, values: Particles, weights: ParticleWeights) -> Score:
        mean = Mean()(values, weights)
        variance = Mean()((values - mean[..., None]) ** 2, weights)
        return mean + self.sds * jnp.sqrt(variance)


def _sort(values: Particles, weights: ParticleWeights) -> tuple[Particles, Particles, Particles]:
    """The sorted values, their weights, and the total weight below each."""
    order = jnp.argsort(values, -1)
    sorted_weights = weights[order]
    sorted_values = jnp.take_along_axis(values, order, -1)
    return sorted_values, sorted_weights, jnp.cumsum(sorted_weights, -1) - sorted_weights


def _require_level(level: object) -> None:
    # JAX rebuilds objectives with tracers and placeholders in place of numbers.
    if not isinstance(level, Real | str):
        return
    if not (isinstance(level, Real) and 0 < float(level) <= 1):
        raise ValueError(f"An objective's level must be above 0 and at most 1, not {level!r}.")


@pytree
class Quantile:
    """A quantile of the value's posterior. A low one is cautious, and a high one is optimistic.

    Attributes:
        level: The share of the posterior that lies at or below the score, in (0, 1].
    """

    level: float = 0.1

    def __post_init__(self) -> None:
        _require_level(self.level)

    def __call__(self, values: Particles, weights: ParticleWeights) -> Score:
        sorted_values, _, weight_below = _sort(values, weights)
        n_within_level = (weight_below < self.level - LEVEL_TOLERANCE).sum(-1, keepdims=True)
        return jnp.take_along_axis(sorted_values, jnp.maximum(n_within_level - 1, 0), -1)[..., 0]


@pytree
class CVaR:
    """The conditional value at risk: the mean of the lower tail of the value's posterior.

    The risk is that of not knowing the MDP, not the spread of returns between episodes.

    Attributes:
        level: The share of the posterior in the tail, in (0, 1]. At 1 it is the mean.
    """

    level: float = 0.1

    def __post_init__(self) -> None:
        _require_level(self.level)

    def __call__(self, values: Particles, weights: ParticleWeights) -> Score:
        sorted_values, sorted_weights, weight_below = _sort(values, weights)
        weight_in_tail = jnp.clip(self.level - weight_below, 0, sorted_weights)
        return (sorted_values * weight_in_tail).sum(-1) / self.level


def is_risk_neutral(objective: Objective) -> bool:
    """Whether the objective is the mean, the only one that backward induction maximises exactly."""
    return isinstance(objective, Mean)
