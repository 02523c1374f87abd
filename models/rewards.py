"""Conjugate priors on rewards."""

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.models.distributions import Gamma, Normal
from induct.models.mdp import Kernel, RowValues
from induct.models.prior import Conjugate, GaussianRewards, RewardLaw
from induct.models.pytree import pytree
from induct.models.rows import Rows
from induct.models.space import Space
from induct.models.table import Moments, Table


@pytree
class NormalGammaRewards(Conjugate):
    """For each (s, a): precision ~ Gamma(alpha, beta), mean ~ N(mu, 1 / (kappa precision)).

    Sites: `reward_precision` and `reward_mean`.
    """

    mu: Float[ArrayLike, ""]
    kappa: Float[ArrayLike, ""]
    alpha: Float[ArrayLike, ""]
    beta: Float[ArrayLike, ""]

    def _precision(self, seen: Moments) -> Gamma:
        surprise = self.kappa * seen.n / (self.kappa + seen.n) * (seen.mean - self.mu) ** 2
        rate = self.beta + (seen.scatter + surprise) / 2
        return Gamma(self.alpha + seen.n / 2, rate, validate_args=False)

    def _mean(self, seen: Moments, precision: Array) -> Normal:
        weight = self.kappa + seen.n
        centre = self.mu + seen.n / weight * (seen.mean - self.mu)
        return Normal(centre, jax.lax.rsqrt(weight * precision), validate_args=False)

    def guide(self, space: Space, table: Table) -> RewardLaw:
        seen = Moments(*(x.reshape(space.allowed.shape) for x in table.rewards.pooled(table.pairs)))
        precision = jnp.asarray(
            numpyro.sample("reward_precision", self._precision(seen).to_event())
        )
        mean = jnp.asarray(numpyro.sample("reward_mean", self._mean(seen, precision).to_event()))
        return GaussianRewards(mean, precision)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: None,
        space: Space,
        table: Table,
        rows: Rows,
        kernel: Kernel,
        n: int,
    ) -> tuple[RowValues, RowValues]:
        precision_key, mean_key = jax.random.split(key)
        seen = rows.rewards(table).pooled(rows.outcomes)
        precision = self._precision(seen).sample(precision_key, (n,))
        return self._mean(seen, precision).sample(mean_key).T, jax.lax.rsqrt(precision).T


@pytree
class KnownRewards(Conjugate):
    """The expected reward of each (s, a) is given, and logged rewards are not used."""

    reward: Float[Array, "states actions"]

    def guide(self, space: Space, table: Table) -> RewardLaw:
        return RewardLaw(jnp.asarray(numpyro.deterministic("reward_mean", self.reward)))

    def draw(
        self,
        key: PRNGKeyArray,
        latent: None,
        space: Space,
        table: Table,
        rows: Rows,
        kernel: Kernel,
        n: int,
    ) -> tuple[RowValues, RowValues]:
        reward = jnp.broadcast_to(rows.of_pairs(self.reward)[:, None], (rows.size, n))
        return reward.astype(float), jnp.zeros((1, 1))
