"""The count model: the maximum-likelihood transitions and rewards of the pairs that a log tried."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from induct.mdp.core import MDP
from induct.mdp.kernels import Kernel, OutcomeProbabilities, RowValues, Values
from induct.mdp.numerics.pytree import pytree
from induct.mdp.numerics.segments import take
from induct.mdp.rows import Rows
from induct.mdp.space import PairMask, Space
from induct.mdp.stats import SufficientStats
from induct.mdp.steps import CONTINUING_STATE

# Gaps that are under this share of a pair's seen steps add little to them.
FEW_GAPS = 0.1
# A prior of weight c pulls a value by about sqrt(c Σ 1/n) sds, where the sum is over its pairs. This
# sum keeps that to half an sd for a c of 25.
MAX_SUM_OF_INVERSE_VISITS = 0.01


@pytree
class CountModel:
    """P̂ and the mean rewards, on a choice of rows.

    Attributes:
        rows: The rows.
        estimated: Whether the log alone estimates the row. If not, it has no count here.
        successor: The next state of each outcome.
        count: How often each outcome was seen.
        probability: P̂ of each outcome. A censored one has 0, and its share goes to the seen ones.
        reward: The mean reward of each row.
        deviation: Each outcome's mean reward, less its row's.
        on_successor: With `on_row`, the influence of an outcome on P̂V, as `influence` explains.
        on_row: See `on_successor`.
    """

    rows: Rows
    estimated: Bool[Array, "rows"]
    successor: Int[Array, "outcomes"]
    count: Int[Array, "outcomes"]
    probability: Float[Array, "outcomes"]
    reward: Float[Array, "rows"]
    deviation: Float[Array, "outcomes"]
    on_successor: Float[Array, "outcomes"]
    on_row: Float[Array, "outcomes"]

    @classmethod
    def of(
        cls, space: Space, stats: SufficientStats, rows: Rows, estimated: PairMask
    ) -> "CountModel":
        """Build it in NumPy, for pairs among `estimable_pairs`. The statistics must be packed."""
        pair, next_state, mean = map(np.asarray, (stats.pairs.index, stats.next_state, stats.mean))
        count = np.asarray(stats.count) * np.append(estimated, False)[pair]
        seen_on, unseen_on, shows_end = _kinds_of_slot(space, stats)

        def row_total(items: np.ndarray) -> np.ndarray:
            return np.bincount(pair, count * items, space.n_pairs + 1)

        n = row_total(np.ones(1)).clip(1)
        n_shown, n_on, n_seen_on = (
            row_total(kind)[pair].clip(1) for kind in (shows_end, seen_on | unseen_on, seen_on)
        )
        # A seen successor also stands for its share of the steps that went on unseen.
        stands_for = seen_on * n_on / n_seen_on
        on_row = ((seen_on | unseen_on) - stands_for) * n_shown / n_on - shows_end
        # Differences from a row's first outcome are exactly 0 where its rewards are equal.
        first = mean[np.searchsorted(pair, np.arange(space.n_pairs + 1)).clip(max=len(pair) - 1)]
        reward = first + row_total(mean - first[pair]) / n
        by_slot = {
            "successor": np.minimum(next_state, space.n_states - 1),
            "count": count,
            "probability": count * stands_for / n_shown,
            "deviation": mean - reward[pair],
            "on_successor": stands_for * n[pair] / n_shown,
            "on_row": on_row * n[pair] / n_shown,
        }
        return cls(
            rows,
            estimated=jnp.asarray(rows.of_pairs_numpy(estimated)),
            reward=jnp.asarray(rows.of_pairs_numpy(reward[:-1] * estimated.ravel())),
            **{name: jnp.asarray(rows.of_slots_numpy(items)) for name, items in by_slot.items()},
        )

    @property
    def visits(self) -> Int[Array, "rows"]:
        """The number of steps behind each row."""
        return self.rows.outcomes.sum(self.count)

    def expect(self, values: Values) -> RowValues:
        """P̂V, which is 0 for a row that is not estimated."""
        return self.rows.outcomes.sum(self.probability[:, None] * take(values, self.successor))

    def influence(
        self, value: Float[Array, "states"], discount: ArrayLike
    ) -> Float[Array, "outcomes"]:
        """How much one more step with each outcome would move its row's r + γ P̂V, times the row's visits.

        With no censored steps this is the outcome's Bellman residual, r + γ V(s') less the row's mean.
        """
        expected = self.rows.outcomes.broadcast(self.expect(value[:, None])[:, 0])
        moved = self.on_successor * take(value, self.successor) + self.on_row * expected
        return self.deviation + discount * moved

    def completed(
        self, drawn: MDP | None, n: int, ending: ArrayLike, source: Int[Array, "rows"] | None = None
    ) -> MDP:
        """`n` MDPs with the count model's rows where it has them, and elsewhere those that were drawn.

        Args:
            drawn: Posterior draws of the other rows, or None if none are needed.
            n: The number of draws.
            ending: A further chance that a drawn row ends the episode.
            source: Where each row is among the drawn ones, if those are fewer.
        """
        reward = jnp.broadcast_to(self.reward[:, None], (self.rows.size, n))
        if drawn is not None:
            reward = jnp.where(self.estimated[:, None], reward, _from_source(drawn.reward, source))
        kernel = CompletedKernel(
            self, None if drawn is None else drawn.kernel, ~self.estimated * (1 - ending), source
        )
        return MDP(self.rows, kernel, reward, reward_sd=jnp.zeros((1, 1)))


@pytree
class CompletedKernel:
    """The count model's transitions, with drawn ones for the rows that it lacks.

    Attributes:
        counts: The count model. It leaves out terminal successors, which are worth 0.
        drawn: Posterior draws of the other rows, or None if none are needed.
        drawn_weight: The weight of each row's draw.
        source: Where each row is among the drawn ones, if those are fewer.
    """

    counts: CountModel
    drawn: Kernel | None
    drawn_weight: Float[Array, "rows"]
    source: Int[Array, "rows"] | None = None

    def expect(self, values: Values) -> RowValues:
        expected = self.counts.expect(values)
        if self.drawn is None:
            return expected
        return expected + self.drawn_weight[:, None] * _from_source(
            self.drawn.expect(values), self.source
        )

    def dense(self) -> Float[Array, "#draws rows states"]:
        counts, rows = self.counts, self.counts.rows
        own = jnp.zeros((1, rows.size, rows.states.n_groups))
        own = own.at[0, rows.outcomes.group, counts.successor].add(counts.probability, mode="drop")
        if self.drawn is None:
            return own
        drawn = _from_source(self.drawn.dense().swapaxes(0, 1), self.source).swapaxes(0, 1)
        return own + self.drawn_weight[:, None] * drawn

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        raise NotImplementedError("The count model has its own mean rewards.")


def _from_source(drawn: Array, source: Int[Array, "rows"] | None) -> Array:
    return drawn if source is None else take(drawn, source)


def estimable_pairs(space: Space, stats: SufficientStats) -> PairMask:
    """The pairs whose transitions the log's single steps show without help from the prior."""
    seen_on, unseen_on, _ = _kinds_of_slot(space, stats)
    pair = np.asarray(stats.pairs.index)

    def total(kind: np.ndarray) -> np.ndarray:
        sums = np.bincount(pair, np.asarray(stats.count) * kind, space.n_pairs + 1)
        return sums[:-1].reshape(space.allowed.shape)

    is_seen = np.asarray(stats.next_state) < space.n_states
    estimable = (total(is_seen) > 0) & ((total(unseen_on) == 0) | (total(seen_on) > 0))
    if stats.censoring is not None and stats.censoring.gaps is not None:
        # The count model cannot use gaps. So it leaves a pair whose evidence is mostly in them, and
        # one with a fair part of it there that has no need of debiasing.
        seen, unseen = total(is_seen), total(~is_seen)
        estimable &= (seen >= unseen) & ~_too_visited_to_pull(seen * (unseen > FEW_GAPS * seen))
    return estimable


def _too_visited_to_pull(visits: Float[np.ndarray, "states actions"]) -> PairMask:
    """The most visited pairs, for as long as the prior's pulls on them cannot add up to much."""
    inverse = 1 / visits.ravel().clip(1e-9)
    order = np.argsort(inverse)
    chosen = order[np.cumsum(inverse[order]) <= MAX_SUM_OF_INVERSE_VISITS]
    return np.isin(np.arange(visits.size), chosen).reshape(visits.shape)


def _kinds_of_slot(space: Space, stats: SufficientStats) -> tuple[Bool[np.ndarray, "slots"], ...]:
    """Whether the episode went on to a seen state, went on to an unseen one, and shows if it ended."""
    next_state = np.asarray(stats.next_state)
    is_seen, unseen_on = (
        next_state < space.n_states,
        next_state == space.n_states + CONTINUING_STATE,
    )
    goes_on = np.asarray(space.allowed).any(1).take(next_state, mode="clip")
    return is_seen & goes_on, unseen_on, is_seen | unseen_on
