"""What a log and a prior say of each action's backup R + γ P V, for a given V.

`PosteriorBackups` takes that from posterior MDP draws. `LoggedBackups` is for the default prior, whose
pull adds up along paths (see `inference.debias`): it starts from the log's own means instead.
"""

from dataclasses import replace
from typing import ClassVar, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from induct.inference.chains import PosteriorChains
from induct.inference.debias.count_model import CountModel, estimable_pairs
from induct.inference.query import Query
from induct.inference.stages import mean_over_draws, values_by_step
from induct.mdp.core import MDP, expected_reward
from induct.mdp.kernels import CommonRow, RowValues
from induct.mdp.numerics.pytree import pytree
from induct.mdp.numerics.variances import borrowed_variance, least_variance, moderated_variance
from induct.mdp.rows import Rows
from induct.mdp.stats import SufficientStats

# For choosing, the estimate of how much a state's actions differ is raised by this many standard
# errors, since a short log shows little. It is kept within this many sds of a single step's backup, so
# that a few large differences do not make every lucky step credible.
SPREAD_ERRORS, MAX_ACTION_SPREAD = 2, 0.7
# No mean is shrunk by more than this many of its standard errors (Efron and Morris, 1972), so that
# one disastrous action does not drag the others down.
MAX_SHRINKAGE = 2.5
# For valuing, that limit holds only from this many visits. In fewer, a rare outcome explains as much.
MIN_VISITS_TO_STAND_OUT = 10
# At discount 1, each pair is taken to have ended this many more times, so that every loop ends.
ENDING_COUNT = 0.01

ByRow = Float[Array, "rows"]


class Backups(NamedTuple):
    """The distribution of each row's backup.

    Attributes:
        mean: Its mean in the model's MDPs.
        shrinkage: What to add to that for its posterior mean.
        pull: The part of the way to its state's common mean that the shrinkage is.
        share: Its weight in that common mean.
        sampling_sd: The sd of an error that is independent of the other rows'.
        variance: The posterior variance that is left of that error.
        deviation: Draws of the rest of its error, which rows may share.
    """

    mean: ByRow
    shrinkage: ByRow
    pull: ByRow
    share: ByRow
    sampling_sd: ByRow
    variance: ByRow
    deviation: RowValues


class BackupModel(Protocol):
    """MDPs to solve, and the doubt about each backup in them.

    Attributes:
        shrinks: Whether a backup's posterior mean may differ from its mean in those MDPs.
    """

    shrinks: ClassVar[bool]

    @property
    def mdp(self) -> MDP:
        """The MDPs, whose values are averaged."""
        ...

    @property
    def informed(self) -> Bool[Array, "#rows"]:
        """The rows whose backups it can judge."""
        ...

    def backups(self, value: Float[Array, "states"], discount: ArrayLike) -> Backups:
        """The distribution of R + γ P V."""
        ...

    def for_valuing(self, logged: Query) -> Self:
        """The model with which to value policies, and not to choose them, given the logging policy."""
        ...

    def valued_like(self, whole: Self) -> Self:
        """The same for a part of the log, given the whole log's."""
        ...


@pytree
class PosteriorBackups:
    """The backups in posterior MDP draws."""

    mdp: MDP
    shrinks: ClassVar[bool] = False

    @property
    def informed(self) -> Bool[Array, "#rows"]:
        return jnp.ones(1, bool)

    def backups(self, value: Float[Array, "states"], discount: ArrayLike) -> Backups:
        q = self.mdp.q_values(value[:, None] + self.mdp.zero_values(), discount)
        mean, none = q.mean(1), jnp.zeros(len(q))
        return Backups(mean, none, none, none, none, none, deviation=q - mean[:, None])

    def for_valuing(self, logged: Query) -> Self:
        return self

    def valued_like(self, whole: Self) -> Self:
        return self


@pytree
class LoggedBackups:
    """The mean logged backups, with a normal prior that a state's actions are alike (empirical Bayes).

    Attributes:
        counts: The count model.
        scatter: The sum of the squared deviations of each row's rewards from their outcomes' means.
        elsewhere: For a row with no data: where the log's steps lead, and what they pay.
        ending: The chance that each row's transitions leave for an end.
        spread: For valuing, the variance between a state's actions over that within them. For choosing
            it is None, and is estimated afresh for each V.
    """

    counts: CountModel
    scatter: ByRow
    elsewhere: MDP
    ending: ByRow
    spread: Float[Array, ""] | None = None
    shrinks: ClassVar[bool] = True

    @classmethod
    def of(
        cls, chains: PosteriorChains, stats: SufficientStats, rows: Rows, must_end: bool
    ) -> "LoggedBackups":
        """From statistics with the slots of `chains`, and with any known rewards in place of the logged."""
        space, pair, count = chains.space, np.asarray(stats.pairs.index), np.asarray(stats.count)
        counts = CountModel.of(space, stats, rows, estimable_pairs(space, stats))
        scatter, visits = (
            rows.of_pairs_numpy(np.bincount(pair, np.asarray(each), space.n_pairs + 1)[:-1])
            for each in (stats.scatter, count)
        )
        ending = must_end * ENDING_COUNT / (visits.clip(1) + ENDING_COUNT)
        survival = np.append(1 - ending, 0)[np.asarray(rows.outcomes.group)]
        counts = replace(counts, probability=jnp.asarray(np.asarray(counts.probability) * survival))
        entered = np.bincount(stats.next_state, count, space.n_states)[: space.n_states]
        common = CommonRow(jnp.asarray(entered[:, None] / max(entered.sum(), 1)))
        reward = jnp.asarray(np.full((1, 1), count @ np.asarray(stats.mean) / max(count.sum(), 1)))
        if (known := chains.prior.known_rewards) is not None:
            reward = jax.jit(expected_reward, static_argnums=4)(known[None], space, rows, common, 1)
        elsewhere = MDP(rows, common, reward, reward_sd=reward)  # type: ignore[arg-type]
        return cls(counts, jnp.asarray(scatter), elsewhere, jnp.asarray(ending))

    @property
    def mdp(self) -> MDP:
        return self.counts.completed(self.elsewhere, 1, self.ending)

    @property
    def informed(self) -> Bool[Array, "#rows"]:
        return self.counts.estimated

    def backups(self, value: Float[Array, "states"], discount: ArrayLike) -> Backups:
        tried, n = self.counts.estimated, self.counts.visits.astype(float)
        mean, advantage, scatter = self._moments(value, discount)
        in_state, own = self._step_variances(scatter, (n - 1).clip(0))
        # The fewer pairs were repeated, the less the log shows that an advantage is no single surprise.
        error = own / n.clip(1) + 2 * (advantage / n.clip(1)) ** 2 / (1 + (n > 1).sum())
        error = jnp.maximum(error + (self.ending * mean) ** 2, (1e-12 * mean) ** 2 + 1e-100)

        spread, limit = self.spread, MAX_SHRINKAGE * jnp.sqrt(error)
        if spread is None:
            estimate, its_error = self._spread(advantage, scatter)
            spread = jnp.clip(estimate + SPREAD_ERRORS * its_error, 0, MAX_ACTION_SPREAD**2)
        else:
            limit = jnp.where(n < MIN_VISITS_TO_STAND_OUT, jnp.inf, limit)
        weight = tried / (error + spread * in_state)
        share = self.counts.rows.states.shares(weight)
        distance = self._in_state(share * mean) - mean
        pull = jnp.minimum(error * weight, limit / abs(distance).clip(1e-300))
        return Backups(
            mean=mean,
            shrinkage=pull * distance,
            pull=pull,
            share=share,
            sampling_sd=tried * jnp.sqrt(error),
            variance=tried * error * (1 - error * weight).clip(0),
            deviation=jnp.zeros((len(mean), 1)),
        )

    def for_valuing(self, logged: Query) -> Self:
        return replace(self, spread=self._spread_under(logged))

    def valued_like(self, whole: Self) -> Self:
        # All folds take the whole log's spread, since the jackknife would magnify its changes.
        return replace(self, spread=whole.spread)

    @jax.jit
    def _spread_under(self, logged: Query) -> Float[Array, ""]:
        _, later = values_by_step(self.mdp, logged, mean_over_draws)
        return self._spread(*self._moments(later[0], logged.discount)[1:])[0].clip(0)

    def _moments(
        self, value: Float[Array, "states"], discount: ArrayLike
    ) -> tuple[ByRow, ByRow, ByRow]:
        """Each row's mean backup, that less its state's mean, and its steps' squared deviations from it."""
        counts, tried, n = self.counts, self.counts.estimated, self.counts.visits
        mean = self.mdp.q_values(value[:, None], discount)[:, 0]
        advantage = mean - self._in_state(n * mean) / self._in_state(n).clip(1)
        squares = counts.rows.outcomes.sum(counts.count * counts.influence(value, discount) ** 2)
        return mean, tried * advantage, tried * (squares + self.scatter)

    def _in_state(self, items: Array) -> ByRow:
        """For each row, the sum over its state's rows."""
        states = self.counts.rows.states
        return states.broadcast(states.sum(items))

    def _step_variances(self, scatter: ByRow, repeats: ByRow) -> tuple[ByRow, ByRow]:
        """The variance of a single step's backup: in each row's state, and in the row itself.

        A row takes its state's unless its own steps rule that out. Its own would be small just when
        it was lucky enough to miss a rare bad outcome.
        """
        overall = scatter.sum() / repeats.sum().clip(1)
        in_state = moderated_variance(self._in_state(scatter), self._in_state(repeats), overall)
        own = borrowed_variance(scatter, repeats, in_state)
        return in_state, jnp.maximum(own, least_variance(scatter, repeats))

    def _spread(
        self, advantage: ByRow, scatter: ByRow
    ) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """An estimate of `spread` by an analysis of variance, and its standard error if it is 0.

        Each state is scaled by its total variance. If its actions are alike, the expected part of that
        which lies between them is then known exactly, however skewed the steps are.
        """
        states, n = self.counts.rows.states, self.counts.visits.astype(float)
        visits, between, within = (states.sum(x) for x in (n, n * advantage**2, scatter))
        freedom, total = states.sum(self.counts.estimated * 1) - 1, between + within
        varies, total = total > 0, total.clip(1e-300)
        excess = (varies * (between / total * (visits - 1) - freedom)).sum()
        error = jnp.sqrt(2 * (varies * freedom * (1 - freedom / (visits - 1).clip(1))).sum())
        information = (
            (within / total * (visits - states.sum(n**2) / visits.clip(1))).sum().clip(1e-6)
        )
        return excess / information, error / information
