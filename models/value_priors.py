"""Priors on values: NumPyro models that return Q.

They are written as functions of standard normals, which is the form that samplers move best in.
A setting of None is taken from the location and the scale of the rewards.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from induct.models.distributions import Normal
from induct.models.linalg import triangular_factor
from induct.models.linked import ByPair, Given
from induct.models.pytree import pytree, static

HIGHEST = lax.Precision.HIGHEST
# A proposal is this much wider than the draws it is fitted to, so that its tails cover the target.
PROPOSAL_WIDTH = 2.0


def _standard(name: str, *shape: int) -> Float[Array, "..."]:
    return jnp.asarray(numpyro.sample(name, Normal(0.0, 1.0, validate_args=False).expand(shape)))


def _or(setting: ArrayLike | None, default: ArrayLike) -> Array:
    return jnp.asarray(default if setting is None else setting, float)


@pytree
class UserModel:
    """Carries a user's NumPyro function through `jit`."""

    model: Callable[..., Any] = static()

    def __call__(self, *arguments: Any) -> Any:
        return self.model(*arguments)


@pytree
class Gaussian:
    """Q(s, a) = mean + a level shared by all pairs + f(s) + independent noise of sd `sd`.

    Attributes:
        root: f is a Gaussian process with covariance amplitude² root rootᵀ. None leaves it out.
    """

    mean: ArrayLike | None = None
    sd: ArrayLike | None = None
    level_sd: ArrayLike | None = None
    amplitude: ArrayLike | None = None
    root: Float[Array, "states rank"] | None = None

    def _parts(self, given: Given) -> tuple[Array, Float[Array, "states factors"], Array]:
        factor = jnp.full((given.n_states, 1), _or(self.level_sd, given.unit * given.reach))
        if self.root is not None:
            factor = jnp.hstack([factor, _or(self.amplitude, 2 * given.unit) * self.root])
        sd = _or(self.sd, (2 if self.root is None else 1) * given.unit)
        return _or(self.mean, given.centre * given.reach), factor, sd

    def __call__(self, given: Given) -> ByPair:
        mean, factor, sd = self._parts(given)
        shared = jnp.matmul(factor, _standard("q_shared", factor.shape[1]), precision=HIGHEST)
        return mean + shared[:, None] + sd * _standard("q_noise", *given.shape)

    def log_density(self, given: Given, q: ByPair) -> Float[Array, ""]:
        mean, factor, sd = self._parts(given)
        by_pair = jnp.repeat(factor, given.n_actions, 0)
        law = dist.LowRankMultivariateNormal(
            jnp.full(q.size, mean), by_pair, jnp.full(q.size, sd**2), validate_args=False
        )
        return jnp.asarray(law.log_prob(q.ravel()))


@pytree
class Stagewise:
    """P(Q_i | V_i+1): independent Gaussians about the backup of V_i+1 through the floor's mean."""

    sd: ArrayLike | None = None

    def __call__(self, given: Given) -> ByPair:
        assert given.later is not None and given.reward is not None
        chance = given.floor / given.floor.sum(-1, keepdims=True)
        mean = (chance * given.later).sum(-1)
        variance = (chance * (given.later - mean[..., None]) ** 2).sum(-1)
        # Under the sd of V_i+1, or with no data the values would drift apart stage by stage.
        sd = _or(self.sd, jnp.sqrt(variance / 2 + (0.1 * given.unit) ** 2))
        return given.reward + given.discount * mean + sd * _standard("q_noise", *given.shape)


@pytree
class Empirical:
    """The paper's empirical prior: a Gaussian fitted to Method 1b's draws of Q.

    That uses the data twice. With `prior` it is a proposal only, and a factor corrects for it.
    """

    prior: Gaussian | None = None
    mean: ByPair | None = None
    factor: Float[Array, "rank pairs"] | None = None

    def fitted(self, q: Float[Array, "draws states actions"]) -> "Empirical":
        factor = (q - q.mean(0)).reshape(len(q), -1) / jnp.sqrt(len(q) - 1)
        if len(factor) > factor.shape[1]:
            factor = triangular_factor(factor)
        return replace(self, mean=q.mean(0), factor=factor)

    def __call__(self, given: Given) -> ByPair:
        assert self.mean is not None and self.factor is not None
        noise = _standard("q_shared", len(self.factor))
        offset = jnp.matmul(noise, self.factor, precision=HIGHEST).reshape(given.shape)
        if self.prior is None:
            return self.mean + offset
        # The fit may be singular, and is narrower than the latent Q's posterior.
        q = self.mean + PROPOSAL_WIDTH * offset + given.unit * _standard("q_noise", *given.shape)
        proposal = dist.LowRankMultivariateNormal(
            self.mean.ravel(),
            PROPOSAL_WIDTH * self.factor.T,
            jnp.full(q.size, given.unit**2),
            validate_args=False,
        )
        correction = self.prior.log_density(given, q) - proposal.log_prob(q.ravel())
        numpyro.factor("correction", correction)
        return q
