"""The sampling error ε of each row's mean of r + γ V(s'), for a fixed V.

It is a multiplier bootstrap: each logged step gets an exponential weight, as in the Bayesian bootstrap
(Rubin, 1981), and ε is the first-order change that the weights make. Solving a reweighted MDP instead
would bias the value wherever rows with few visits form loops.

A bootstrap is too narrow on few steps, for four reasons that are each corrected here:

- Its variance lacks one degree of freedom, which is all that a row seen once has.
- It takes the variance as known, where Student's t does not.
- When a rare outcome happens to be scarce, so does the evidence of its variance.
- If all the steps were alike, it has no width at all.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from induct.inference.debias.count_model import CountModel
from induct.mdp.kernels import RowValues, Values
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree
from induct.mdp.numerics.segments import take
from induct.mdp.numerics.variances import POOLED_WEIGHT, moderated_variance
from induct.mdp.rows import Rows
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats
from induct.mdp.steps import Steps
from induct.mdp.tabulate import outcome_slots

# A gamma of this shape is as good as normal, and float32 still resolves its spread.
MAX_GAMMA_SHAPE = 1e4
# The count that Jeffreys' prior adds to a rare outcome. It is added once, not to every row.
JEFFREYS_COUNT = 0.5


@pytree
class RewardNoise:
    """How each row's rewards vary about the means of their outcomes.

    Attributes:
        scatter: The sum of the squared deviations.
        cubes: The sum of their cubes.
        surprise: The distance from the row's reward to the nearest other one in the log, or to 0.
    """

    scatter: Float[Array, "rows"]
    cubes: Float[Array, "rows"]
    surprise: Float[Array, "rows"]

    @classmethod
    def of(cls, space: Space, steps: Steps, stats: SufficientStats, rows: Rows) -> "RewardNoise":
        """From a log's steps, and the statistics that `tabulate` makes of them."""
        scatter = np.bincount(np.asarray(stats.pairs.index), stats.scatter, space.n_pairs + 1)[:-1]
        cubes: np.ndarray = np.zeros(space.n_pairs)
        if scatter.any():
            deviation = steps.reward - np.asarray(stats.mean)[outcome_slots(space, steps)]
            cubes = np.bincount(steps.pair, steps.times * deviation * deviation**2, space.n_pairs)
        own = np.zeros(space.n_pairs)
        own[steps.pair] = steps.reward
        known = np.unique(np.append(own, 0))
        # Rewards that are all 0 show no scale, and are taken for the failures of a reward of 1.
        between = np.pad(np.diff(known), 1, constant_values=np.inf if len(known) > 1 else 1)
        surprise = np.minimum(between[:-1], between[1:])[np.searchsorted(known, own)]
        return cls(*(jnp.asarray(rows.of_pairs_numpy(x)) for x in (scatter, cubes, surprise)))


class Multipliers(NamedTuple):
    """The random part of ε, which is the same for every policy and every step of a horizon.

    Attributes:
        weight: The sum of the weights of each outcome's steps, less their number.
        reward: The weighted sum of each row's reward noise.
        normal: A standard normal for each row.
        laplace: A standard Laplace variate for each action.
        scale_score: A standard normal, for the doubt about the variance.
        pseudo_count: The count to add to rare outcomes.
    """

    weight: Float[Array, "outcomes draws"]
    reward: RowValues
    normal: RowValues
    laplace: Float[Array, "actions draws"]
    scale_score: Float[Array, "draws"]
    pseudo_count: Float[Array, "draws"]

    @classmethod
    def draw(
        cls, key: PRNGKeyArray, counts: CountModel, noise: RewardNoise, n: int
    ) -> "Multipliers":
        """Make `n` draws."""
        keys, count, rows = jax.random.split(key, 4), counts.count[:, None], counts.rows
        # A gamma with the variance and the skewness that exponential weights would give.
        skewness = noise.cubes / jnp.where(noise.scatter > 0, noise.scatter, 1) ** 1.5
        shape = jnp.clip(skewness**-2, 1, MAX_GAMMA_SHAPE)
        # The sign of a skewness that is rounding error must not decide the draws.
        sign = jnp.where(skewness < -(MAX_GAMMA_SHAPE**-0.5), -1, 1)
        signed_scale = counts.estimated * sign * jnp.sqrt(noise.scatter / shape)
        shape, signed_scale = lax.optimization_barrier((shape[:, None], signed_scale[:, None]))
        level = variates.uniform(keys[1], (2, rows.n_actions, n), stream=1)
        return cls(
            weight=variates.gamma(keys[2], count, (len(count), n)) - count,
            reward=signed_scale * (variates.gamma(keys[0], shape, (rows.size, n)) - shape),
            normal=variates.normal(keys[1], (rows.size, n)),
            laplace=jnp.log(level[0] / level[1]),
            scale_score=variates.normal(keys[1], (n,), stream=2),
            pseudo_count=variates.half_gamma(keys[3], (1, n))[0] * 2 * JEFFREYS_COUNT,
        )


class SamplingErrors(NamedTuple):
    """Draws of the errors of one Bellman backup.

    Attributes:
        of_q: ε of each row.
        of_value: That of the backup of each state's value.
    """

    of_q: RowValues
    of_value: Values


def sampling_errors(
    multipliers: Multipliers,
    counts: CountModel,
    noise: RewardNoise,
    value: Float[Array, "states"],
    discount: ArrayLike,
    policy: Float[Array, "rows"],
    is_logged: Bool[Array, "rows"] | None,
) -> SamplingErrors:
    """The errors of the count model's backup of `value`.

    Args:
        multipliers: The random part.
        counts: The count model.
        noise: The rewards' noise.
        value: An estimate of V at the next step.
        discount: γ.
        policy: The probability of each row in its state.
        is_logged: Where those are the log's own frequencies, and so have an error too.
    """
    outcomes, states, visits = counts.rows.outcomes, counts.rows.states, counts.visits
    n, influence = jnp.maximum(visits, 1).astype(float), counts.influence(value, discount)
    scatter = outcomes.sum(counts.count * influence**2) + noise.scatter * counts.estimated
    cubes = outcomes.sum(counts.count * influence**3) + noise.cubes * counts.estimated
    q = counts.reward + discount * counts.expect(value[:, None])[:, 0]
    pools = _Pools.of(counts, used=policy > 0)
    variance = pools.moderated(scatter, n - 1, q) * counts.estimated

    # The weight of one step in a typical value, if the policy visits states as often as the log did.
    step_weight = policy * states.broadcast(states.sum(visits)) / n
    row_variance = step_weight**2 * (scatter + variance)
    total = jnp.maximum(row_variance.sum(), jnp.finfo(n.dtype).tiny)
    # Satterthwaite's (1946) degrees of freedom, and a lognormal in place of sqrt(df / chi-square).
    inverse_df = ((row_variance / total) ** 2 / (n - 1 + POOLED_WEIGHT)).sum()
    scale = jnp.exp(multipliers.scale_score * jnp.sqrt(inverse_df / 2) + inverse_df / 2)

    # The pseudo-count is shared among the outcomes as their variance is.
    rare = step_weight**2 * cubes / total / n
    # Where an action's steps vary by less than one surprise would make them, they get that much more.
    unseen = jnp.sqrt(jnp.maximum(noise.surprise**2 - pools.total(scatter), 0))
    unseen *= counts.estimated
    # Those actions share a single surprise.
    n_sharing = pools.over_actions((unseen > 0) / pools.total((unseen > 0) * 1).clip(1))
    unseen /= pools.total(visits).clip(1) * jnp.sqrt(n_sharing.clip(1))
    # Without the barrier, XLA would compute all that again for each draw.
    influence, rare, unseen, lent_sd, scale = lax.optimization_barrier(
        (influence, rare, unseen, jnp.sqrt(variance) / n, scale)
    )
    bootstrap = outcomes.sum(multipliers.weight * influence[:, None]) + multipliers.reward
    own = scale * bootstrap / n[:, None] + rare[:, None] * multipliers.pseudo_count
    own += unseen[:, None] * take(multipliers.laplace, pools.action)
    borrowed = scale * lent_sd[:, None] * multipliers.normal
    if is_logged is None:
        return SamplingErrors(own + borrowed, states.sum(policy[:, None] * (own + borrowed)))

    # The steps of a state are then one sample, which lacks one degree of freedom in all.
    n_tried = states.broadcast(states.sum(counts.estimated * 1)).clip(1)
    share = policy * counts.estimated
    advantage = q - states.broadcast(states.sum(share * q) / states.sum(share).clip(1e-300))
    choice = outcomes.sum(multipliers.weight) * (advantage / n)[:, None]
    by_row = own + jnp.where(
        is_logged[:, None], borrowed * n_tried[:, None] ** -0.5 + choice, borrowed
    )
    return SamplingErrors(own + borrowed, states.sum(policy[:, None] * by_row))


class _Pools(NamedTuple):
    """The rows that lend each other their variance: those of one action, which the policy takes or not.

    Attributes:
        action: The action of each row.
        used: Whether the policy takes the row.
        estimated: Whether the row has data.
        n_actions: The number of actions.
    """

    action: Int[Array, "rows"]
    used: Bool[Array, "rows"]
    estimated: Bool[Array, "rows"]
    n_actions: int

    @classmethod
    def of(cls, counts: CountModel, used: Bool[Array, "rows"]) -> "_Pools":
        rows = counts.rows
        pair = jnp.arange(rows.size) if rows.pair is None else rows.pair
        return cls(pair % rows.n_actions, used, counts.estimated, rows.n_actions)

    def total(self, items: Array) -> Array:
        """For each row, the sum over its pool."""
        pool = 2 * self.action + self.used
        return take(jax.ops.segment_sum(items, pool, 2 * self.n_actions), pool)

    def over_actions(self, items: Array) -> Array:
        """For each row, the sum over the rows that the policy takes if it is one of them, or else all."""
        return jnp.where(self.used, (items * self.used).sum(), items.sum())

    def moderated(self, scatter: Array, repeats: Array, mean: Array) -> Float[Array, "rows"]:
        """Each row's variance, helped by its pool's, and that by the variance of all actions'."""
        over_actions = self.over_actions
        # If no row was seen twice, the spread between rows is all that there is.
        n_rows = over_actions(self.estimated * 1).clip(1)
        deviation = self.estimated * (mean - over_actions(self.estimated * mean) / n_rows)
        variance = over_actions(deviation**2) / n_rows / (over_actions(repeats) + 1)
        for total in (over_actions, self.total, lambda items: items):
            variance = moderated_variance(total(scatter), total(repeats), variance)
        return variance
