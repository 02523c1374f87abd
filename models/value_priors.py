"""Priors on values: NumPyro models that return Q.

Each is written as a function of standard normals (non-centred), in which HMC moves best. A setting
of None is taken from the location and the scale of the rewards.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from induct.mdp.numerics.linalg import triangular_factor
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.space import PairValues, StateValues
from induct.models.distributions import Normal, sample
from induct.models.linked import ExactQ, Given, ValueModel, ValuePrior

HIGHEST = lax.Precision.HIGHEST
# A proposal is this much wider than the draws it is fitted to, so that its tails cover the target.
PROPOSAL_WIDTH = 2.0
# Keeps a stage's prior from collapsing where the next stage's values are equal. In reward units.
MIN_STAGE_SD = 0.1


def _standard_normal(name: str, *shape: int) -> Float[Array, "..."]:
    return sample(name, Normal(0.0, 1.0, validate_args=False).expand(shape))


def _or_default(setting: ArrayLike | None, default: ArrayLike) -> Array:
    return jnp.asarray(default if setting is None else setting, float)


@pytree
class GaussianValuePrior(ValuePrior):
    """Q(s, a) = level + f(s) + ε(s, a), the default without a horizon.

        level ~ N(mean, level_sd²),   f ~ GP(0, amplitude² K),   ε ~ N(0, sd²)

    Attributes:
        root: A factor of the kernel over states, with K = root rootᵀ. None leaves f out.
    """

    mean: ArrayLike | None = None
    sd: ArrayLike | None = None
    level_sd: ArrayLike | None = None
    amplitude: ArrayLike | None = None
    root: Float[Array, "states rank"] | None = None

    def _parameters(self, given: Given) -> tuple[Array, Float[Array, "states factors"], Array]:
        """The mean, a factor of the covariance of level + f, and the sd of ε."""
        mean = _or_default(self.mean, given.centre * given.reach)
        factor = jnp.full((given.n_states, 1), _or_default(self.level_sd, given.unit * given.reach))
        if self.root is None:
            return mean, factor, _or_default(self.sd, 2 * given.unit)
        # The process takes over the differences between states, so ε can be smaller.
        process = _or_default(self.amplitude, 2 * given.unit) * self.root
        return mean, jnp.hstack([factor, process]), _or_default(self.sd, given.unit)

    def __call__(self, given: Given) -> PairValues:
        mean, factor, sd = self._parameters(given)
        shared = _standard_normal("q_shared", factor.shape[1])
        by_state = jnp.matmul(factor, shared, precision=HIGHEST)
        return mean + by_state[:, None] + sd * _standard_normal("q_noise", *given.shape)

    def log_density(self, given: Given, q: PairValues) -> Float[Array, ""]:
        """The log density of Q itself."""
        mean, factor, sd = self._parameters(given)
        by_pair = jnp.repeat(factor, given.n_actions, 0)
        gaussian = dist.LowRankMultivariateNormal(
            jnp.full(q.size, mean), by_pair, jnp.full(q.size, sd**2), validate_args=False
        )
        return jnp.asarray(gaussian.log_prob(q.ravel()))


@pytree
class StageValuePrior(ValuePrior):
    """Q_i(s, a) ~ N(R(s, a) + γ m(s, a), sd²), the default with a horizon.

    m is the mean of V_i+1 over the pair's possible successors.
    """

    sd: ArrayLike | None = None

    def without_horizon(self, exact_q: ExactQ) -> ValuePrior:
        raise ValueError("A stage prior needs a horizon. Use it with method 2 or 3.")

    def __call__(self, given: Given) -> PairValues:
        assert given.later is not None and given.reward is not None
        chance = given.floor / given.floor.sum(-1, keepdims=True)
        mean = (chance * given.later).sum(-1)
        variance = (chance * (given.later - mean[..., None]) ** 2).sum(-1)
        # Under the sd of V_i+1, or with no data the values would drift apart stage by stage.
        sd = _or_default(self.sd, jnp.sqrt(variance / 2 + (MIN_STAGE_SD * given.unit) ** 2))
        return given.reward + given.discount * mean + sd * _standard_normal("q_noise", *given.shape)


@pytree
class EmpiricalValuePrior(ValuePrior):
    """The prior of Algorithm 2: Q ~ N(mean, factorᵀ factor), fitted to Method 1b's draws of Q.

    Attributes:
        prior: As a prior, the fit uses the data twice. If a prior is given here, the fit is only
            a proposal, and a factor corrects it to this prior.
        mean: Set by `without_horizon`, as is `factor`.
    """

    prior: GaussianValuePrior | None = None
    mean: PairValues | None = None
    factor: Float[Array, "rank pairs"] | None = None
    uses_exact_q = True

    def with_horizon(self) -> ValuePrior:
        raise ValueError("The empirical value prior has no horizon. Use it with method 2b or 3b.")

    def without_horizon(self, exact_q: ExactQ) -> ValuePrior:
        q = exact_q()
        factor = (q - q.mean(0)).reshape(len(q), -1) / jnp.sqrt(len(q) - 1)
        if len(factor) > factor.shape[1]:
            factor = triangular_factor(factor)
        return replace(self, mean=q.mean(0), factor=factor)

    def __call__(self, given: Given) -> PairValues:
        assert self.mean is not None and self.factor is not None
        shared = _standard_normal("q_shared", len(self.factor))
        offset = jnp.matmul(shared, self.factor, precision=HIGHEST).reshape(given.shape)
        if self.prior is None:
            return self.mean + offset
        # The fit may be singular, and is narrower than the latent Q's posterior.
        noise = _standard_normal("q_noise", *given.shape)
        q = self.mean + PROPOSAL_WIDTH * offset + given.unit * noise
        proposal = dist.LowRankMultivariateNormal(
            self.mean.ravel(),
            PROPOSAL_WIDTH * self.factor.T,
            jnp.full(q.size, given.unit**2),
            validate_args=False,
        )
        correction = self.prior.log_density(given, q) - proposal.log_prob(q.ravel())
        numpyro.factor("correction", correction)
        return q


@pytree
class UserValuePrior(ValuePrior):
    """A user's NumPyro function `model(given)`, as a value prior that can pass through `jit`."""

    model: Callable[..., Any] = static()

    def __call__(self, given: Given) -> PairValues | StateValues:
        return self.model(given)


# What Algorithm 2 uses where no value prior is declared.
PRINTED_VALUE_PRIOR: ValuePrior = EmpiricalValuePrior()


def for_finite_horizon(model: ValueModel) -> ValueModel:
    """The model with the value prior that Methods 2 and 3 run: the declared one, or the default."""
    return replace(model, value=(model.value or StageValuePrior()).with_horizon())


def for_infinite_horizon(model: ValueModel, exact_q: ExactQ) -> ValueModel:
    """The model with the value prior that Methods 2b and 3b run: the declared one, or the default."""
    return replace(model, value=(model.value or GaussianValuePrior()).without_horizon(exact_q))
