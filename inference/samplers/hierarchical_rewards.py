"""A Gibbs sampler for `hierarchical_rewards`, the default prior on rewards.

In standard units, which `RewardUnits` defines, the mean reward of an outcome is

    u(s') + v(s, a) + w(s, a, s'),    u ~ N(centre, σ_u²),   v ~ N(0, σ_v²),   w ~ N(0, σ_w²).

These are the next-state, pair and outcome effects. The latent state holds u, its centre and the
three variances. Given those the pairs are independent, so v and w are drawn afresh when needed.
Every conditional is normal or inverse gamma.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from induct.inference.samplers.base import RewardSampler
from induct.mdp.censored_kernels import over_logged_outcomes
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

# An outcome's own noise is pooled with this many observations of the common noise, so that a few
# equal rewards do not make its mean look certain.
COMMON_NOISE_WEIGHT = 2
# Equal rewards show no scale. It is then this many times their size, or 1 if they are all 0, so
# that a reward not yet seen may be much larger.
EQUAL_REWARDS_SCALE = 10

# The positions of the effects u, v and w in arrays of three.
NEXT_STATE, PAIR, OUTCOME = range(3)


def fit_reward_units(stats: SufficientStats) -> RewardUnits:
    """Estimate the location, scale and noise in which the prior is stated.

    For the location and scale, each distinct outcome counts once however often it was seen. The
    noise is the pooled variance within outcomes, with one extra observation of variance scale².
    """
    seen = stats.count > 0
    n_outcomes = jnp.maximum(seen.sum(), 1)
    # Averaging differences from one of the means gives equal rewards their exact location.
    origin = stats.mean[seen.argmax()]
    location = origin + (seen * (stats.mean - origin)).sum() / n_outcomes
    squares = seen * (stats.mean - location) ** 2 + stats.scatter / jnp.maximum(stats.count, 1)
    scale = jnp.sqrt(squares.sum() / n_outcomes)

    # Relative to the location, a smaller spread is rounding error: 2e-6 in float32, 3e-17 in float64.
    min_relative_scale = 1000 * jnp.finfo(scale.dtype).eps ** 1.25
    all_equal = scale <= min_relative_scale * abs(location)
    is_float64 = scale.dtype == jnp.float64
    if is_float64:
        # `tabulate` adds rewards one by one, so a mean of n may be off by n ε / 4 of its size. If all
        # rewards equal r, each outcome's sd is that error, |r - mean|. A real spread may be as small,
        # but then no one r fits every outcome's mean and sd.
        precision = jnp.finfo(scale.dtype)
        rounding = (stats.count + 8.0) * precision.eps / 4
        sd = jnp.sqrt(stats.scatter / jnp.maximum(stats.count, 1))
        sd_error = rounding * sd + jnp.sqrt(precision.tiny)  # A smaller sd's square underflows.
        surest = jnp.where(seen, sd_error, jnp.inf).argmin()
        candidates = stats.mean[surest] + jnp.array([-1, 1]) * sd[surest]
        misfit = abs(abs(candidates[:, None] - stats.mean) - sd)
        fits = (misfit <= sd_error + 2 * sd_error[surest]) & (sd <= rounding * abs(stats.mean))
        is_common_reward = (fits | ~seen).all(1)
        only_rounding = is_common_reward.any() & ~all_equal
        location = jnp.where(only_rounding, candidates[is_common_reward.argmax()], location)
        all_equal |= only_rounding
    scale_if_equal = jnp.where(location == 0, 1, EQUAL_REWARDS_SCALE * abs(location))
    scale = jnp.where(all_equal, scale_if_equal, scale)

    degrees_of_freedom = (stats.count - seen).sum(dtype=float)
    scatter = stats.scatter.sum() / scale**2
    if is_float64:
        scatter = jnp.where(all_equal, 0, scatter)  # The square of a tiny scale may be 0.
    noise = (scatter + 1) / (degrees_of_freedom + 1)
    return RewardUnits(location, scale, noise)


class EffectsState(NamedTuple):
    """The sampler's latent state, in standard units.

    Attributes:
        centre: The prior mean of u.
        by_next: The next-state effects u.
        variances: σ_u², σ_v² and σ_w².
    """

    centre: Float[Array, ""]
    by_next: Float[Array, "successors"]
    variances: Float[Array, "3"]


class Evidence(NamedTuple):
    """What observations say of a normal mean. The evidence of independent observations adds.

    Attributes:
        weight: The sum of their precisions under the model.
        weighted: The sum of each observation times its precision.
        variance: The sampling variance of `weighted`, which is `weight` if the model's noise is right.
    """

    weight: Float[Array, "..."]
    weighted: Float[Array, "..."]
    variance: Float[Array, "..."]

    def draw(self, noise: Array, prior_mean: Array | float, prior_variance: Array | float) -> Array:
        """Turn standard normal `noise` into a draw of the mean, under a normal prior.

        If `variance` equals `weight` this is the conjugate posterior. Otherwise it has the same
        centre, and the spread of a sandwich estimator.
        """
        error = jnp.sqrt(1 / prior_variance + self.variance) * noise
        weighted_sum = prior_mean / prior_variance + self.weighted + error
        return weighted_sum / (1 / prior_variance + self.weight)


class OutcomeMeans(NamedTuple):
    """The observed mean reward of each outcome, in standard units.

    Attributes:
        mean: The mean of the outcome's rewards.
        precision: The precision of that mean under the model's common noise; 0 for an empty slot.
        variance_ratio: The outcome's own noise variance divided by the common one.
    """

    mean: Float[Array, "outcomes 1"]
    precision: Float[Array, "outcomes 1"]
    variance_ratio: Float[Array, "outcomes 1"]

    def evidence(self, given: Array, marginal_variance: ArrayLike = 0.0) -> Evidence:
        """Each outcome's evidence on one of its effects.

        Args:
            given: The sum of the effects that are conditioned on.
            marginal_variance: The prior variance of an effect that is integrated out, if one is.
        """
        relative_variance = marginal_variance * self.precision
        weight = self.precision / (1 + relative_variance)
        return Evidence(
            weight=weight,
            weighted=weight * (self.mean - given),
            variance=weight * (self.variance_ratio + relative_variance) / (1 + relative_variance),
        )


@pytree
class HierarchicalRewardSampler(RewardSampler):
    """Samples the next-state effects and the variances by MCMC, and draws rewards given them.

    Attributes:
        units: The units, if they were fitted to a log in advance. With None they are fitted to the
            statistics at each call, as an agent needs.
        own_noise: Scale each draw's error to the scatter that its outcomes show, as a sandwich
            estimator does. Without it, draws are from the model's posterior.
    """

    units: RewardUnits | None = None
    own_noise: bool = static(default=True)
    warmup = 40

    def model(self, space: Space) -> RewardLikelihood:
        return hierarchical_rewards(space, self.units or RewardUnits(0.0, 1.0, 1.0))

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> EffectsState:
        """Start with u explaining all it can, which at once fits rewards that follow from s'."""
        rewards = _standardised(stats.rewards, self._units(stats))
        n_outcomes = stats.sum_by_next_state(space, (rewards.n > 0) * 1)
        u = stats.sum_by_next_state(space, rewards.mean) / jnp.maximum(n_outcomes, 1)
        residual_squares = ((rewards.n > 0) * (rewards.mean - u[stats.next_state]) ** 2).sum()
        # Two extra observations of variance 1/2 keep this positive.
        residual_variance = (residual_squares + 1) / (n_outcomes.sum() + 2)
        return EffectsState(
            centre=jnp.zeros(()),
            by_next=u,
            variances=jnp.stack([1.0, residual_variance, residual_variance]),
        )

    def sweep(
        self, key: PRNGKeyArray, latent: EffectsState, space: Space, stats: SufficientStats
    ) -> EffectsState:
        effect_key, variance_key = jax.random.split(key)
        means = self._outcome_means(stats.rewards, self._units(stats))

        u_by_slot = take(latent.by_next, stats.next_state)[:, None]
        v, w = _draw_pair_and_outcome_effects(
            effect_key, latent.variances, stats.pairs, means, u_by_slot, n=1
        )

        observed = _ObservedEffects.of(space, stats)
        deviations = [latent.by_next - latent.centre, v[:, 0], w[:, 0]]
        variances = _draw_variances(variance_key, deviations, observed)

        # Streams 0 and 1 of this key went to v and w.
        noise = variates.normal(effect_key, (len(latent.by_next) + 2,), stream=2)
        evidence = _next_state_evidence(means, v, variances[OUTCOME], space, stats)
        u = evidence.draw(noise[2:], latent.centre, variances[NEXT_STATE])

        centre = observed.evidence_on_mean(NEXT_STATE, u, variances).draw(noise[0], 0.0, 1.0)

        # Moving a constant from every v to every u and their centre changes no reward, so the steps
        # above would make that move only slowly. The centre's N(0, 1) is the prior of this shift.
        shift = observed.evidence_on_mean(PAIR, v[:, 0], variances).draw(noise[1], -centre, 1.0)
        return EffectsState(centre + shift, u + shift, variances)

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
        units, sds = self._units(stats), jnp.sqrt(latent.variances)

        # A state that was never entered has no data on its u, so each draw takes one from the prior.
        entered = stats.sum_by_next_state(space, stats.count)[:, None] > 0
        prior_u = latent.centre + sds[NEXT_STATE] * variates.normal(key, (len(entered), n), 2)
        u = lax.optimization_barrier(jnp.where(entered, latent.by_next[:, None], prior_u))

        u_by_outcome = take(latent.by_next, rows.of_slots(stats.next_state))[:, None]
        means = self._outcome_means(rows.rewards(stats), units)
        v, w = _draw_pair_and_outcome_effects(
            key, latent.variances, rows.outcomes, means, u_by_outcome, n
        )

        # The unseen outcomes' w are from the prior, so their weighted sum is a single normal.
        kernel = over_logged_outcomes(kernel, stats, rows, n)
        seen, unseen = kernel.split(rows, stats)
        unseen_w = sds[OUTCOME] * jnp.sqrt((unseen**2).sum(1)) * variates.normal(key, v.shape, 3)
        mean = kernel.expect(u) + v + rows.outcomes.sum(seen * w) + unseen_w

        by_row = rows.rewards(stats).pooled(rows.outcomes)
        variance = (by_row.scatter + units.noise * units.scale**2) / jnp.maximum(by_row.n, 1)
        return units.location + units.scale * mean, jnp.sqrt(variance)[:, None]

    def _units(self, stats: SufficientStats) -> RewardUnits:
        return self.units or fit_reward_units(stats)

    def _outcome_means(self, rewards: Moments, units: RewardUnits) -> OutcomeMeans:
        n, mean, scatter = (column[:, None] for column in _standardised(rewards, units))
        pooled_scatter = COMMON_NOISE_WEIGHT + scatter / units.noise
        ratio = pooled_scatter / (COMMON_NOISE_WEIGHT + jnp.maximum(n - 1, 0))
        return OutcomeMeans(
            mean=mean,
            precision=n / units.noise,
            variance_ratio=ratio if self.own_noise else jnp.ones_like(ratio),
        )


def _standardised(rewards: Moments, units: RewardUnits) -> Moments:
    """The moments of (reward - location) / scale, with mean 0 in an empty slot."""
    mean = (rewards.mean - units.location) / units.scale * (rewards.n > 0)
    return Moments(rewards.n, mean, rewards.scatter / units.scale**2)


class _ObservedEffects(NamedTuple):
    """The effects that have data. The others are integrated out of the hyperparameters' updates.

    Attributes:
        masks: For u, v and w in turn, which of them have data.
        counts: The number that do, for each of the three.
    """

    masks: list[Bool[Array, "_"]]
    counts: Int[Array, "3"]

    @classmethod
    def of(cls, space: Space, stats: SufficientStats) -> "_ObservedEffects":
        masks = [
            stats.sum_by_next_state(space, stats.count) > 0,
            stats.pairs.sum(stats.count) > 0,
            stats.count > 0,
        ]
        return cls(masks, jnp.stack([mask.sum() for mask in masks]))

    def evidence_on_mean(
        self, kind: int, effects: Float[Array, "_"], variances: Float[Array, "3"]
    ) -> Evidence:
        """What the observed effects of one kind, such as `PAIR`, say of their common mean."""
        weight = self.counts[kind] / variances[kind]
        weighted = (self.masks[kind] * effects).sum() / variances[kind]
        return Evidence(weight, weighted, variance=weight)


def _draw_pair_and_outcome_effects(
    key: PRNGKeyArray,
    variances: Float[Array, "3"],
    pairs: Segments,
    means: OutcomeMeans,
    u: Float[Array, "outcomes 1"],
    n: int,
) -> tuple[RowValues, Float[Array, "outcomes draws"]]:
    """Make n joint draws of v and w given u: v with w integrated out, and then w given v."""
    by_outcome = means.evidence(given=u, marginal_variance=variances[OUTCOME])
    by_pair = lax.optimization_barrier(Evidence(*map(pairs.sum, by_outcome)))
    v = by_pair.draw(variates.normal(key, (pairs.n_groups, n), stream=0), 0.0, variances[PAIR])
    v = lax.optimization_barrier(v)
    noise = variates.normal(key, (len(u), n), stream=1)
    w = means.evidence(given=u + pairs.broadcast(v)).draw(noise, 0.0, variances[OUTCOME])
    return v, w


def _draw_variances(
    key: PRNGKeyArray, deviations: list[Float[Array, "_"]], observed: _ObservedEffects
) -> Float[Array, "3"]:
    """Draw the three inverse gamma variances, given each effect's deviation from its prior mean."""
    squares = jnp.stack(
        [(mask * x**2).sum() for mask, x in zip(observed.masks, deviations, strict=True)]
    )
    rates = (VARIANCE_PRIOR_WEIGHT * TYPICAL_EFFECT_VARIANCE + squares) / 2
    shapes = (VARIANCE_PRIOR_WEIGHT + observed.counts) / 2
    return rates / variates.gamma(key, shapes, (3,))


def _next_state_evidence(
    means: OutcomeMeans,
    v: Float[Array, "pairs 1"],
    outcome_variance: Float[Array, ""],
    space: Space,
    stats: SufficientStats,
) -> Evidence:
    """The evidence on each state's u, given v and with w integrated out."""
    by_slot = means.evidence(given=stats.pairs.broadcast(v), marginal_variance=outcome_variance)
    # As three columns, so that one pass sums them all.
    return Evidence(*stats.sum_by_next_state(space, jnp.concatenate(by_slot, 1)).T)
