"""Conjugate priors on rewards, and known rewards."""

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.models.distributions import Beta, Gamma, Normal
from induct.models.kernels import Kernel, RowValues
from induct.models.prior import BernoulliRewards, Conjugate, GaussianRewards, RewardLaw
from induct.models.pytree import pytree, static
from induct.models.rows import Rows
from induct.models.space import Space
from induct.models.table import Moments, Table

MeanAndSd = tuple[Float[Array, "draws *cells"], Float[Array, "draws *cells"]]


@pytree
class CellRewards(Conjugate):
    """An independent conjugate prior for each (s, a), or for each (s, a, s')."""

    per_outcome: bool = static(default=False, kw_only=True)

    def _sites(self, seen: Moments) -> RewardLaw:
        raise NotImplementedError

    def _sample(self, key: PRNGKeyArray, seen: Moments, n: int) -> MeanAndSd:
        raise NotImplementedError

    def guide(self, space: Space, table: Table) -> RewardLaw:
        if not self.per_outcome:
            pooled = table.rewards.pooled(table.pairs)
            return self._sites(Moments(*(x.reshape(space.allowed.shape) for x in pooled)))

        def dense(items: Array) -> Array:
            cells = jnp.zeros((space.n_pairs, space.n_states), items.dtype)
            cells = cells.at[table.pairs.group, table.next_state].add(items, mode="drop")
            return cells.reshape(*space.allowed.shape, -1)

        return self._sites(Moments(*map(dense, table.rewards)))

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
        if not self.per_outcome:
            mean, sd = self._sample(key, rows.rewards(table).pooled(rows.outcomes), n)
            return mean.T, sd.T
        seen_key, unseen_key = jax.random.split(key)
        seen, unseen = kernel.split(rows, table)
        known = self._sample(seen_key, rows.rewards(table), n)
        fresh = self._sample(unseen_key, Moments(*jnp.zeros((3, *unseen.shape[:2]))), n)

        def average(of_known: Array, of_fresh: Array) -> RowValues:
            return rows.outcomes.sum(seen * of_known.T) + (
                unseen * jnp.moveaxis(of_fresh, 0, -1)
            ).sum(1)

        mean = average(known[0], fresh[0])
        square = average(*(centre**2 + sd**2 for centre, sd in (known, fresh)))
        return mean, jnp.sqrt(jnp.maximum(square - mean**2, 0))


@pytree
class NormalGammaRewards(CellRewards):
    """precision ~ Gamma(alpha, beta), mean ~ N(mu, 1 / (kappa precision)).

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

    def _sites(self, seen: Moments) -> RewardLaw:
        precision = jnp.asarray(
            numpyro.sample("reward_precision", self._precision(seen).to_event())
        )
        mean = jnp.asarray(numpyro.sample("reward_mean", self._mean(seen, precision).to_event()))
        return GaussianRewards(mean, precision)

    def _sample(self, key: PRNGKeyArray, seen: Moments, n: int) -> MeanAndSd:
        precision_key, mean_key = jax.random.split(key)
        # A vague prior's precision can underflow to 0.
        precision = jnp.maximum(self._precision(seen).sample(precision_key, (n,)), 1e-30)
        return self._mean(seen, precision).sample(mean_key), jax.lax.rsqrt(precision)


@pytree
class BetaBernoulliRewards(CellRewards):
    """Rewards of 0 or 1, with the chance of 1 ~ Beta(alpha, beta). Site: `reward_mean`."""

    alpha: Float[ArrayLike, ""]
    beta: Float[ArrayLike, ""]

    def _chance(self, seen: Moments) -> Beta:
        wins = seen.n * seen.mean
        return Beta(
            self.alpha + wins, self.beta + jnp.maximum(seen.n - wins, 0), validate_args=False
        )

    def _sites(self, seen: Moments) -> RewardLaw:
        return BernoulliRewards(
            jnp.asarray(numpyro.sample("reward_mean", self._chance(seen).to_event()))
        )

    def _sample(self, key: PRNGKeyArray, seen: Moments, n: int) -> MeanAndSd:
        chance = self._chance(seen).sample(key, (n,))
        return chance, jnp.sqrt(chance * (1 - chance))


def expected_reward(
    reward: Float[Array, "#draws #states #actions #states"],
    space: Space,
    rows: Rows,
    kernel: Kernel,
    n: int,
) -> RowValues:
    """The mean over next states of rewards that may depend on any of (s, a, s')."""
    if reward.shape[1:3] == (1, 1) and reward.shape[3] > 1:
        return kernel.expect(jnp.broadcast_to(reward[:, 0, 0].T, (space.n_states, n)))
    by_pair = jnp.broadcast_to(reward, (len(reward), *space.allowed.shape, reward.shape[3]))
    by_row = jax.vmap(rows.of_pairs)(by_pair)
    mean = by_row[..., 0] if reward.shape[3] == 1 else (kernel.dense() * by_row).sum(-1)
    return jnp.broadcast_to(mean.T, (rows.size, n))


@pytree
class KnownRewards(Conjugate):
    """Expected rewards are given, and logged rewards are not used. Site: `reward_mean`, deterministic."""

    reward: Float[Array, "#states #actions #states"]

    @property
    def dense(self) -> bool:
        return self.reward.shape[2] > 1 and self.reward.shape[:2] != (1, 1)

    def guide(self, space: Space, table: Table) -> RewardLaw:
        reward = jnp.broadcast_to(self.reward, (*space.allowed.shape, self.reward.shape[2]))
        reward = reward[..., 0] if reward.shape[2] == 1 else reward
        return RewardLaw(jnp.asarray(numpyro.deterministic("reward_mean", reward)))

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
        return expected_reward(self.reward[None], space, rows, kernel, n), jnp.zeros((1, 1))
