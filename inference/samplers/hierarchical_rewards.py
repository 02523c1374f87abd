"""A Gibbs sampler for `hierarchical_rewards`, the default prior on rewards.

In standard units, which `RewardUnits` defines, the mean reward of an outcome is

    u(s') + v(s, a) + w(s, a, s'),    u ~ N(centre, σ_u²),   v ~ N(0, σ_v²),   w ~ N(0, σ_w²).

These are the next-state, pair and outcome effects. The latent state holds u, its centre and the
three variances. Given those the pairs are independent, so v and w are drawn afresh when needed.
Every conditional is normal or inverse gamma.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from induct.inference.samplers.base import RewardSampler
from induct.inference.samplers.reward_units import running_reward_units
from induct.mdp.censored_kernels import over_logged_outcomes
from induct.mdp.kernels import Kernel, RowValues
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree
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

# The positions of the effects u, v and w in arrays of three.
NEXT_STATE, PAIR, OUTCOME = range(3)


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
        weight: The sum of their precisions.
        weighted: The sum of each observation times its precision.
    """

    weight: Float[Array, "..."]
    weighted: Float[Array, "..."]

    def draw(self, noise: Array, prior_mean: Array | float, prior_variance: Array | float) -> Array:
        """Turn standard normal `noise` into a draw of the mean's posterior, under a normal prior."""
        precision = 1 / prior_variance + self.weight
        weighted_sum = prior_mean / prior_variance + self.weighted + jnp.sqrt(precision) * noise
        return weighted_sum / precision


class OutcomeMeans(NamedTuple):
    """The observed mean reward of each outcome, in standard units.

    Attributes:
        mean: The mean of the outcome's rewards.
        precision: The precision of that mean; 0 for an empty slot.
        effect_variance: The prior variance of the outcome's w.
    """

    mean: Float[Array, "outcomes 1"]
    precision: Float[Array, "outcomes 1"]
    effect_variance: Float[Array, "outcomes 1"]

    @classmethod
    def of(
        cls, rows: Rows, stats: SufficientStats, units: RewardUnits, variances: Float[Array, "3"]
    ) -> "OutcomeMeans":
        """Those of the rows' outcomes."""
        n, mean, _ = (column[:, None] for column in _standardised(rows.rewards(stats), units))
        noise, spread = (
            rows.outcomes.broadcast(_by_row(x, rows)) for x in (units.noise, units.spread)
        )
        return cls(mean, n / noise, variances[OUTCOME] * spread)

    def evidence(self, given: Array, without_w: bool) -> Evidence:
        """Each outcome's evidence on one of its effects.

        Args:
            given: The sum of the effects that are conditioned on.
            without_w: Whether w is integrated out.
        """
        weight = self.precision / (1 + without_w * self.effect_variance * self.precision)
        return Evidence(weight, weight * (self.mean - given))


@pytree
class HierarchicalRewardSampler(RewardSampler):
    """Samples the next-state effects and the variances by MCMC, and draws rewards given them.

    Attributes:
        units: The units, if they were fitted to a log in advance. With None they are fitted to the
            statistics at each call, as an agent needs.
    """

    units: RewardUnits | None = None
    warmup = 40

    def model(self, space: Space) -> RewardLikelihood:
        return hierarchical_rewards(space, self.units or RewardUnits(0.0, 1.0, 1.0))

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> EffectsState:
        """Start with the larger part of the rewards where it belongs: in u, or else in v.

        Where rewards have little noise, Gibbs steps move an effect from one to the other only slowly.
        """
        units = self._units(space, stats)
        rewards = _standardised(stats.rewards, units)
        seen = rewards.n > 0
        n_outcomes = stats.sum_by_next_state(space, seen * 1)
        u = stats.sum_by_next_state(space, rewards.mean) / jnp.maximum(n_outcomes, 1)

        def residual_squares(u: Array) -> Array:
            return (seen * (rewards.mean - u[stats.next_state]) ** 2).sum()

        u *= residual_squares(u) <= residual_squares(0 * u) / 2
        pooled = (n_outcomes > 0) & (_end_variance(units, space, stats) == 0)
        u_variance = ((pooled * u**2).sum() / units.typical_spread + 1) / (pooled.sum() + 1)
        # Two extra observations of variance 1/2 keep this positive.
        v_variance = (residual_squares(u) + 1) / (n_outcomes.sum() + 2)
        return EffectsState(jnp.zeros(()), u, jnp.stack([u_variance, v_variance, 0.5]))

    def sweep(
        self, key: PRNGKeyArray, latent: EffectsState, space: Space, stats: SufficientStats
    ) -> EffectsState:
        effect_key, variance_key = jax.random.split(key)
        units = self._units(space, stats)
        means = OutcomeMeans.of(Rows.all(space, stats), stats, units, latent.variances)

        u_by_slot = take(latent.by_next, stats.next_state)[:, None]
        v, w = _draw_pair_and_outcome_effects(
            effect_key, latent.variances, stats.pairs, means, u_by_slot, n=1
        )

        observed = _ObservedEffects.of(space, stats)
        deviations = [latent.by_next - latent.centre, v[:, 0], w[:, 0]]
        spreads = [
            units.typical_spread,
            1.0,
            means.effect_variance[:, 0] / latent.variances[OUTCOME],
        ]
        pooled = observed.without_next_states(_end_variance(units, space, stats) > 0)
        variances = _draw_variances(variance_key, deviations, spreads, pooled)
        means = OutcomeMeans.of(Rows.all(space, stats), stats, units, variances)
        u_variance = _next_state_variance(variances, units, space, stats)

        # Streams 0 and 1 of this key went to v and w.
        noise = variates.normal(effect_key, (len(latent.by_next) + 2,), stream=2)
        evidence = _next_state_evidence(means, v, space, stats)
        u = evidence.draw(noise[2:], latent.centre, u_variance)

        centre = observed.evidence_on_mean(NEXT_STATE, u, u_variance).draw(noise[0], 0.0, 1.0)

        # Moving a constant from every v to every u and their centre changes no reward, so the steps
        # above would make that move only slowly. The centre's N(0, 1) is the prior of this shift.
        shift = observed.evidence_on_mean(PAIR, v[:, 0], variances[PAIR]).draw(
            noise[1], -centre, 1.0
        )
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
        units = self._units(space, stats)
        sd_u = jnp.sqrt(_next_state_variance(latent.variances, units, space, stats))[:, None]
        sd_w = jnp.sqrt(latent.variances[OUTCOME] * _by_row(units.spread, rows))

        # A state that was never entered has no data on its u, so each draw takes one from the prior.
        entered = stats.sum_by_next_state(space, stats.count)[:, None] > 0
        prior_u = latent.centre + sd_u * variates.normal(key, (len(entered), n), 2)
        u = lax.optimization_barrier(jnp.where(entered, latent.by_next[:, None], prior_u))

        u_by_outcome = take(latent.by_next, rows.of_slots(stats.next_state))[:, None]
        means = OutcomeMeans.of(rows, stats, units, latent.variances)
        v, w = _draw_pair_and_outcome_effects(
            key, latent.variances, rows.outcomes, means, u_by_outcome, n
        )

        # The unseen outcomes' w are from the prior, so their weighted sum is a single normal.
        kernel = over_logged_outcomes(kernel, stats, rows, n)
        seen, unseen = kernel.split(rows, stats)
        unseen_w = sd_w * jnp.sqrt((unseen**2).sum(1)) * variates.normal(key, v.shape, 3)
        mean = kernel.expect(u) + v + rows.outcomes.sum(seen * w) + unseen_w

        by_row = rows.rewards(stats).pooled(rows.outcomes)
        scatter = by_row.scatter[:, None] + _by_row(units.noise, rows) * units.scale**2
        return units.location + units.scale * mean, jnp.sqrt(scatter / by_row.n[:, None].clip(1))

    def _units(self, space: Space, stats: SufficientStats) -> RewardUnits:
        return self.units or running_reward_units(space, stats)


def _by_row(values: Float[ArrayLike, "#states #actions"], rows: Rows) -> Float[Array, "rows 1"]:
    return rows.of_pairs(jnp.broadcast_to(values, (rows.states.n_groups, rows.n_actions)))[:, None]


def _end_variance(
    units: RewardUnits, space: Space, stats: SufficientStats
) -> Float[Array, "successors"]:
    n_extra = stats.censoring.n_extra if stats.censoring else 0
    return jnp.pad(jnp.broadcast_to(units.end_variance, space.n_states), (0, n_extra))


def _next_state_variance(
    variances: Float[Array, "3"], units: RewardUnits, space: Space, stats: SufficientStats
) -> Float[Array, "successors"]:
    """The prior variance of each u."""
    own = _end_variance(units, space, stats)
    return jnp.where(own > 0, own, variances[NEXT_STATE] * units.typical_spread)


def _standardised(rewards: Moments, units: RewardUnits) -> Moments:
    """The moments of (reward - location) / scale, with mean 0 in an empty slot."""
    mean = (rewards.mean - units.location) / units.scale * (rewards.n > 0)
    return Moments(rewards.n, mean, rewards.scatter / units.scale**2)


class _ObservedEffects(NamedTuple):
    """The effects that have data. The others are integrated out of the hyperparameters' updates.

    Attributes:
        masks: For u, v and w in turn, which of them have data.
    """

    masks: list[Bool[Array, "_"]]

    @classmethod
    def of(cls, space: Space, stats: SufficientStats) -> "_ObservedEffects":
        masks = [
            stats.sum_by_next_state(space, stats.count) > 0,
            stats.pairs.sum(stats.count) > 0,
            stats.count > 0,
        ]
        return cls(masks)

    def without_next_states(self, left_out: Bool[Array, "successors"]) -> "_ObservedEffects":
        return _ObservedEffects([self.masks[NEXT_STATE] & ~left_out, *self.masks[PAIR:]])

    def evidence_on_mean(
        self, kind: int, effects: Float[Array, "_"], variance: Float[Array, "..."]
    ) -> Evidence:
        """What the observed effects of one kind, such as `PAIR`, say of their common mean."""
        weight = self.masks[kind] / variance
        return Evidence(weight.sum(), (weight * effects).sum())


def _draw_pair_and_outcome_effects(
    key: PRNGKeyArray,
    variances: Float[Array, "3"],
    pairs: Segments,
    means: OutcomeMeans,
    u: Float[Array, "outcomes 1"],
    n: int,
) -> tuple[RowValues, Float[Array, "outcomes draws"]]:
    """Make n joint draws of v and w given u: v with w integrated out, and then w given v."""
    by_outcome = means.evidence(given=u, without_w=True)
    by_pair = lax.optimization_barrier(Evidence(*map(pairs.sum, by_outcome)))
    v = by_pair.draw(variates.normal(key, (pairs.n_groups, n), stream=0), 0.0, variances[PAIR])
    v = lax.optimization_barrier(v)
    noise = variates.normal(key, (len(u), n), stream=1)
    w = means.evidence(u + pairs.broadcast(v), without_w=False).draw(
        noise, 0.0, means.effect_variance
    )
    return v, w


def _draw_variances(
    key: PRNGKeyArray,
    deviations: list[Float[Array, "_"]],
    spreads: Sequence[ArrayLike],
    observed: _ObservedEffects,
) -> Float[Array, "3"]:
    """Draw the three inverse gamma variances, given each effect's deviation and its known scale."""
    kinds = zip(observed.masks, deviations, spreads, strict=True)
    squares = jnp.stack([(mask * x**2 / spread).sum() for mask, x, spread in kinds])
    rates = (VARIANCE_PRIOR_WEIGHT * TYPICAL_EFFECT_VARIANCE + squares) / 2
    shapes = (VARIANCE_PRIOR_WEIGHT + jnp.stack([mask.sum() for mask in observed.masks])) / 2
    return rates / variates.gamma(key, shapes, (3,))


def _next_state_evidence(
    means: OutcomeMeans,
    v: Float[Array, "pairs 1"],
    space: Space,
    stats: SufficientStats,
) -> Evidence:
    """The evidence on each state's u, given v and with w integrated out."""
    by_slot = means.evidence(given=stats.pairs.broadcast(v), without_w=True)
    # As two columns, so that one pass sums both.
    return Evidence(*stats.sum_by_next_state(space, jnp.concatenate(by_slot, 1)).T)
