"""A Gibbs sampler for `hierarchical_rewards`, the default prior on rewards."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.samplers.base import RewardSampler
from induct.mdp.kernels import Kernel, RowValues
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import Segments, take
from induct.mdp.rows import Rows
from induct.mdp.space import Space
from induct.mdp.stats import Moments, SufficientStats
from induct.models.likelihoods import RewardLikelihood
from induct.models.rewards import (
    TYPICAL_EFFECT_VARIANCE,
    VARIANCE_PRIOR_WEIGHT,
    RewardUnits,
    hierarchical_rewards,
)

# An outcome's own noise is pooled with this many observations of the common noise.
NOISE_WEIGHT = 2
# Equal rewards show no scale. It is then this many times their size, or 1 if they are all 0.
SURPRISE = 10


def fit_reward_units(stats: SufficientStats) -> RewardUnits:
    """Each outcome counts once."""
    seen = stats.count > 0
    n = jnp.maximum(seen.sum(), 1)
    origin = stats.mean[seen.argmax()]
    location = origin + (seen * (stats.mean - origin)).sum() / n
    squares = seen * (stats.mean - location) ** 2 + stats.scatter / jnp.maximum(stats.count, 1)
    scale = jnp.sqrt(squares.sum() / n)
    equal = scale <= 1000 * jnp.finfo(scale.dtype).eps ** 1.25 * abs(location)
    scale = jnp.where(equal, jnp.where(location == 0, 1, SURPRISE * abs(location)), scale)
    repeats = (stats.count - seen).sum(dtype=float)
    return RewardUnits(location, scale, (stats.scatter.sum() / scale**2 + 1) / (repeats + 1))


def _standardised(rewards: Moments, units: RewardUnits) -> Moments:
    mean = (rewards.mean - units.location) / units.scale * (rewards.n > 0)
    return Moments(rewards.n, mean, rewards.scatter / units.scale**2)


class EffectsState(NamedTuple):
    """In standard units. `variances` are those of the next-state, pair and outcome effects."""

    centre: Float[Array, ""]
    by_next: Float[Array, "states"]
    variances: Float[Array, "3"]


class Evidence(NamedTuple):
    """What observations say of a normal mean. Evidence of independent observations adds.

    Attributes:
        weight: Their precision under the model.
        weighted: Their sum, so weighted.
        variance: The variance of `weighted`, which is `weight` if the model's noise is right.
    """

    weight: Float[Array, "..."]
    weighted: Float[Array, "..."]
    variance: Float[Array, "..."]

    def draw(self, noise: Array, prior_mean: Array | float, prior_variance: Array | float) -> Array:
        spread = jnp.sqrt(1 / prior_variance + self.variance) * noise
        return (prior_mean / prior_variance + self.weighted + spread) / (
            1 / prior_variance + self.weight
        )


class Means(NamedTuple):
    """Each outcome's mean reward, its precision under the model, and its own variance over the model's."""

    mean: Float[Array, "outcomes 1"]
    precision: Float[Array, "outcomes 1"]
    excess: Float[Array, "outcomes 1"]

    def about(self, explained: Array, unexplained: ArrayLike = 0.0) -> Evidence:
        """Evidence on one effect, given `explained`, and with an effect of variance `unexplained` left in."""
        blur = unexplained * self.precision
        weight = self.precision / (1 + blur)
        return Evidence(
            weight, weight * (self.mean - explained), weight * (self.excess + blur) / (1 + blur)
        )


@pytree
class HierarchicalRewardSampler(RewardSampler):
    """Samples the next-state effects u and the variances; v and w are drawn afresh given those.

    Attributes:
        units: Fitted to a log in a first step. None fits them to the statistics anew each time.
        own_noise: Scale each draw's error to the scatter that its outcomes show, as a sandwich
            estimator does. Without it, draws are from the model's posterior.
    """

    units: RewardUnits | None = None
    own_noise: bool = static(default=True)
    warmup = 40

    def model(self, space: Space) -> RewardLikelihood:
        return hierarchical_rewards(space, self.units or RewardUnits(0.0, 1.0, 1.0))

    def _means(self, rewards: Moments, units: RewardUnits) -> Means:
        n, mean, scatter = (column[:, None] for column in _standardised(rewards, units))
        excess = (NOISE_WEIGHT + scatter / units.noise) / (NOISE_WEIGHT + jnp.maximum(n - 1, 0))
        return Means(mean, n / units.noise, excess if self.own_noise else jnp.ones_like(excess))

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> EffectsState:
        seen = _standardised(stats.rewards, self.units or fit_reward_units(stats))
        outcomes = _by_next_state((seen.n > 0) * 1, space, stats)
        by_next = _by_next_state(seen.mean, space, stats) / jnp.maximum(outcomes, 1)
        # Starting from what the next state explains finds at once the rewards that it determines.
        left = ((seen.n > 0) * (seen.mean - by_next[stats.next_state]) ** 2).sum()
        rest = (left + 1) / (outcomes.sum() + 2)
        return EffectsState(jnp.zeros(()), by_next, jnp.stack([1.0, rest, rest]))

    def sweep(
        self, key: PRNGKeyArray, latent: EffectsState, space: Space, stats: SufficientStats
    ) -> EffectsState:
        effect_key, variance_key = jax.random.split(key)
        means = self._means(stats.rewards, self.units or fit_reward_units(stats))
        of_next = take(latent.by_next, stats.next_state)[:, None]
        by_pair, own = _pairs_and_outcomes(
            effect_key, latent.variances, stats.pairs, means, of_next
        )

        # Effects without data are integrated out of the updates of the hyperparameters.
        seen = [
            _by_next_state(stats.count, space, stats) > 0,
            stats.pairs.sum(stats.count) > 0,
            stats.count > 0,
        ]
        effects = [latent.by_next - latent.centre, by_pair[:, 0], own[:, 0]]
        n = jnp.stack([mask.sum() for mask in seen])
        squares = jnp.stack(
            [(mask * effect**2).sum() for mask, effect in zip(seen, effects, strict=True)]
        )
        rates = (VARIANCE_PRIOR_WEIGHT * TYPICAL_EFFECT_VARIANCE + squares) / 2
        variances = rates / variates.gamma(variance_key, (VARIANCE_PRIOR_WEIGHT + n) / 2, (3,))

        noise = variates.normal(effect_key, (space.n_states + 2,), 2)
        evidence = jnp.concatenate(means.about(stats.pairs.broadcast(by_pair), variances[2]), 1)
        by_next = Evidence(*_by_next_state(evidence, space, stats).T).draw(
            noise[2:], latent.centre, variances[0]
        )

        def mean_of(level: int, effect: Array) -> Evidence:
            weight = n[level] / variances[level]
            return Evidence(weight, (seen[level] * effect).sum() / variances[level], weight)

        centre = mean_of(0, by_next).draw(noise[0], 0.0, 1.0)
        # Moving a constant from every v to every u changes no reward, and no other step can do it.
        shift = mean_of(1, by_pair[:, 0]).draw(noise[1], -centre, 1.0)
        return EffectsState(centre + shift, by_next + shift, variances)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: EffectsState,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        kernel: Kernel,
        n: int,
    ) -> tuple[RowValues, RowValues]:
        units, sds = self.units or fit_reward_units(stats), jnp.sqrt(latent.variances)
        entered = _by_next_state(stats.count, space, stats)[:, None] > 0
        fresh = latent.centre + sds[0] * variates.normal(key, (space.n_states, n), 2)
        by_next = lax.optimization_barrier(jnp.where(entered, latent.by_next[:, None], fresh))
        of_next = take(latent.by_next, rows.of_slots(stats.next_state))[:, None]
        means = self._means(rows.rewards(stats), units)
        by_pair, own = _pairs_and_outcomes(key, latent.variances, rows.outcomes, means, of_next, n)
        seen, unseen = kernel.split(rows, stats)
        unknown = sds[2] * jnp.sqrt((unseen**2).sum(1)) * variates.normal(key, by_pair.shape, 3)
        mean = kernel.expect(by_next) + by_pair + rows.outcomes.sum(seen * own) + unknown
        pooled = rows.rewards(stats).pooled(rows.outcomes)
        variance = (pooled.scatter + units.noise * units.scale**2) / jnp.maximum(pooled.n, 1)
        return units.location + units.scale * mean, jnp.sqrt(variance)[:, None]


def _by_next_state(items: Array, space: Space, stats: SufficientStats) -> Array:
    return jax.ops.segment_sum(items, stats.next_state, space.n_states)


def _pairs_and_outcomes(
    key: PRNGKeyArray,
    variances: Float[Array, "3"],
    pairs: Segments,
    means: Means,
    of_next: Float[Array, "outcomes 1"],
    n: int = 1,
) -> tuple[RowValues, Float[Array, "outcomes draws"]]:
    """v with w integrated out, then w, given u."""
    evidence = lax.optimization_barrier(
        Evidence(*map(pairs.sum, means.about(of_next, variances[2])))
    )
    by_pair = evidence.draw(variates.normal(key, (pairs.n_groups, n)), 0.0, variances[1])
    by_pair = lax.optimization_barrier(by_pair)
    noise = variates.normal(key, (len(of_next), n), 1)
    return by_pair, means.about(of_next + pairs.broadcast(by_pair)).draw(noise, 0.0, variances[2])
