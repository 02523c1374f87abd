"""The default prior on rewards: an effect of the pair, one of the next state, and one of their own."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from induct.models import variates
from induct.models.kernels import Kernel, RowValues
from induct.models.prior import GaussianRewards, RewardLaw
from induct.models.pytree import pytree
from induct.models.rows import Rows
from induct.models.segments import Segments, take
from induct.models.space import Space
from induct.models.table import Moments, PerOutcome, Table

# Every variance has the prior that this many observations of its typical value would give.
PRIOR_WEIGHT = 3
TYPICAL_EFFECT_VARIANCE = 0.25
# Equal rewards show no scale. It is then this many times their size, or 1 if they are all 0.
SURPRISE = 10


class Units(NamedTuple):
    """The rewards' location and scale, and the typical variance within an outcome, in scales²."""

    location: Float[Array, ""]
    scale: Float[Array, ""]
    noise: Float[Array, ""]

    @classmethod
    def of(cls, table: Table) -> "Units":
        """Each outcome counts once."""
        seen = table.count > 0
        n = jnp.maximum(seen.sum(), 1)
        origin = table.mean[seen.argmax()]
        location = origin + (seen * (table.mean - origin)).sum() / n
        squares = seen * (table.mean - location) ** 2 + table.scatter / jnp.maximum(table.count, 1)
        scale = jnp.sqrt(squares.sum() / n)
        equal = scale <= 1000 * jnp.finfo(scale.dtype).eps ** 1.25 * abs(location)
        scale = jnp.where(equal, jnp.where(location == 0, 1, SURPRISE * abs(location)), scale)
        repeats = (table.count - seen).sum(dtype=float)
        return cls(location, scale, (table.scatter.sum() / scale**2 + 1) / (repeats + 1))

    def standardise(self, rewards: Moments) -> Moments:
        mean = (rewards.mean - self.location) / self.scale * (rewards.n > 0)
        return Moments(rewards.n, mean, rewards.scatter / self.scale**2)


@pytree
class Noise(PerOutcome):
    """The variance of each outcome's rewards, relative to `Units.noise`; 0 stands for 1."""

    variance: Float[Array, "outcomes"]


class EffectsState(NamedTuple):
    """In standard units. `variances` are those of the next-state, pair and outcome effects."""

    centre: Float[Array, ""]
    by_next: Float[Array, "states"]
    variances: Float[Array, "3"]
    noise: Noise


def _posterior_draw(
    noise: Array, prior_mean: Array, prior_variance: Array, weight: Array, weighted: Array
) -> Array:
    """A normal mean, given observations with total precision `weight` and precision-weighted sum."""
    variance = 1 / (1 / prior_variance + weight)
    return variance * (prior_mean / prior_variance + weighted) + jnp.sqrt(variance) * noise


def _variance_prior(typical: Array | float) -> dist.InverseGamma:
    return dist.InverseGamma(PRIOR_WEIGHT / 2, PRIOR_WEIGHT / 2 * typical)


@pytree
class HierarchicalRewards:
    """mean(s, a, s') = u(s') + v(s, a) + w(s, a, s'), with normal effects of unknown variances.

    Each outcome has its own normal noise. Where the data show that rewards follow from the next
    state, or from the pair, the other effects vanish and unseen outcomes are predicted well.
    Sites: `reward_centre`, `effect_variances`, `next_effect`, `pair_effect`, `outcome_effect`,
    `reward_noise`, and from them `reward_mean` and `reward_precision`.

    Attributes:
        units: Fitted to a log in a first step. None fits them to the table anew each time.
    """

    units: Units | None = None
    dense = False
    warmup = 40

    def model(self, space: Space) -> RewardLaw:
        location, scale, typical_noise = self.units or (0.0, 1.0, 1.0)
        shape = (*space.allowed.shape, space.n_states)

        def sample(site: str, law: dist.Distribution, shape: tuple[int, ...]) -> Array:
            return jnp.asarray(numpyro.sample(site, law.expand(shape).to_event()))

        centre = sample("reward_centre", dist.Normal(), ())
        sds = jnp.sqrt(sample("effect_variances", _variance_prior(TYPICAL_EFFECT_VARIANCE), (3,)))
        mean = (
            sample("next_effect", dist.Normal(centre, sds[0]), shape[2:])
            + sample("pair_effect", dist.Normal(0, sds[1]), shape[:2])[..., None]
            + sample("outcome_effect", dist.Normal(0, sds[2]), shape)
        )
        noise = sample("reward_noise", _variance_prior(typical_noise), shape)
        return GaussianRewards(
            jnp.asarray(numpyro.deterministic("reward_mean", location + scale * mean)),
            jnp.asarray(numpyro.deterministic("reward_precision", 1 / (scale**2 * noise))),
        )

    def init(self, key: PRNGKeyArray, space: Space, table: Table) -> EffectsState:
        seen = (self.units or Units.of(table)).standardise(table.rewards)
        outcomes = jax.ops.segment_sum((seen.n > 0) * 1, table.next_state, space.n_states)
        by_next = jax.ops.segment_sum(seen.mean, table.next_state, space.n_states) / jnp.maximum(
            outcomes, 1
        )
        # Starting from what the next state explains finds at once the rewards that it determines.
        left = ((seen.n > 0) * (seen.mean - by_next[table.next_state]) ** 2).sum()
        rest = (left + 1) / (outcomes.sum() + 2)
        noise = Noise(table.pairs, jnp.zeros_like(table.mean))
        return EffectsState(jnp.zeros(()), by_next, jnp.stack([1.0, rest, rest]), noise)

    def _pairs_and_outcomes(
        self,
        key: PRNGKeyArray,
        variances: Float[Array, "3"],
        pairs: Segments,
        residual: Float[Array, "outcomes draws"],
        precision: Float[Array, "outcomes 1"],
    ) -> tuple[RowValues, Float[Array, "outcomes draws"]]:
        """v with w integrated out, then w, given what u leaves of each outcome's mean reward."""
        weight = precision / (1 + variances[2] * precision)
        noise = variates.normal(key, (pairs.n_groups, residual.shape[1]))
        by_pair = _posterior_draw(
            noise, jnp.zeros(()), variances[1], pairs.sum(weight), pairs.sum(weight * residual)
        )
        by_pair = lax.optimization_barrier(by_pair)
        noise = variates.normal(key, residual.shape, 1)
        left = residual - pairs.spread(by_pair)
        return by_pair, _posterior_draw(
            noise, jnp.zeros(()), variances[2], precision, precision * left
        )

    def _precision(
        self, latent: EffectsState, table: Table, units: Units
    ) -> Float[Array, "outcomes"]:
        """Of each outcome's mean reward."""
        relative = latent.noise.variance
        return table.count / (units.noise * jnp.where(relative > 0, relative, 1))

    def sweep(
        self, key: PRNGKeyArray, latent: EffectsState, space: Space, table: Table
    ) -> EffectsState:
        effect_key, variance_key = jax.random.split(key)
        units = self.units or Units.of(table)
        rewards, precision = units.standardise(table.rewards), self._precision(latent, table, units)

        def by_next_state(items: Array) -> Array:
            return jax.ops.segment_sum(items, table.next_state, space.n_states)

        residual = rewards.mean - take(latent.by_next, table.next_state)
        by_pair, own = self._pairs_and_outcomes(
            effect_key, latent.variances, table.pairs, residual[:, None], precision[:, None]
        )
        by_pair, own = by_pair[:, 0], own[:, 0]
        squares = rewards.scatter + rewards.n * (residual - table.pairs.spread(by_pair) - own) ** 2
        # Effects without data are integrated out of the updates of the hyperparameters.
        seen = [by_next_state(table.count) > 0, table.pairs.sum(table.count) > 0, table.count > 0]
        effects = [latent.by_next - latent.centre, by_pair, own]
        n = jnp.stack([mask.sum() for mask in seen])
        sums = jnp.stack(
            [(mask * effect**2).sum() for mask, effect in zip(seen, effects, strict=True)]
        )
        shapes = (PRIOR_WEIGHT + jnp.concatenate([n, rewards.n])) / 2
        rates = (
            jnp.concatenate(
                [
                    PRIOR_WEIGHT * TYPICAL_EFFECT_VARIANCE + sums,
                    PRIOR_WEIGHT + squares / units.noise,
                ]
            )
            / 2
        )
        variances, relative = jnp.split(
            rates / variates.gamma(variance_key, shapes, shapes.shape), [3]
        )
        latent = latent._replace(noise=Noise(table.pairs, relative))

        precision = self._precision(latent, table, units)
        weight = precision / (1 + variances[2] * precision)
        noise = variates.normal(effect_key, (space.n_states + 2,), 2)
        left = rewards.mean - table.pairs.spread(by_pair)
        by_next = _posterior_draw(
            noise[2:],
            latent.centre,
            variances[0],
            by_next_state(weight),
            by_next_state(weight * left),
        )
        centre = _posterior_draw(
            noise[0],
            jnp.zeros(()),
            jnp.ones(()),
            n[0] / variances[0],
            (seen[0] * by_next).sum() / variances[0],
        )
        # Moving a constant from every v to every u changes no reward, and no other step can do it.
        shift = _posterior_draw(
            noise[1],
            -centre,
            jnp.ones(()),
            n[1] / variances[1],
            (seen[1] * by_pair).sum() / variances[1],
        )
        unseen = centre + jnp.sqrt(variances[0]) * noise[2:]
        return EffectsState(
            centre + shift, jnp.where(seen[0], by_next, unseen) + shift, variances, latent.noise
        )

    def draw(
        self,
        key: PRNGKeyArray,
        latent: EffectsState,
        space: Space,
        table: Table,
        rows: Rows,
        kernel: Kernel,
        n: int,
    ) -> tuple[RowValues, RowValues]:
        units = self.units or Units.of(table)
        rewards, sds = units.standardise(rows.rewards(table)), jnp.sqrt(latent.variances)
        entered = jax.ops.segment_sum(table.count, table.next_state, space.n_states)[:, None] > 0
        fresh = latent.centre + sds[0] * variates.normal(key, (space.n_states, n), 2)
        by_next = lax.optimization_barrier(jnp.where(entered, latent.by_next[:, None], fresh))
        residual = rewards.mean[:, None] - take(by_next, rows.of_slots(table.next_state))
        precision = rows.of_slots(self._precision(latent, table, units))[:, None]
        by_pair, own = self._pairs_and_outcomes(
            key, latent.variances, rows.outcomes, residual, precision
        )
        seen, unseen = kernel.split(rows, table)
        unknown = sds[2] * jnp.sqrt((unseen**2).sum(1)) * variates.normal(key, by_pair.shape, 3)
        mean = kernel.expect(by_next) + by_pair + rows.outcomes.sum(seen * own) + unknown
        pooled = rewards.pooled(rows.outcomes)
        spread = jnp.sqrt((pooled.scatter + units.noise) / jnp.maximum(pooled.n, 1))
        return units.location + units.scale * mean, units.scale * spread[:, None]
