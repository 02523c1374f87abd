"""Samplers for priors that list the possible next states of each pair."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.inference.samplers.base import Successors, TransitionSampler
from induct.mdp.kernels import Kernel, ListedKernel, listed_to_dense, matching_slots
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import take
from induct.mdp.rows import Rows
from induct.mdp.space import PairMask, Space, Support, TransitionArray
from induct.mdp.stats import SufficientStats
from induct.mdp.steps import CONTINUING_STATE
from induct.models.distributions import CountDirichlet
from induct.models.transitions import known_transitions, listed_transitions

# Sweeps for shared moves that can coincide. Each is cheap, and they mix slowly where most do.
AMBIGUOUS_WARMUP = 100
# Positive, since a weight of 0 marks padding.
NEGLIGIBLE_WEIGHT = 1e-20


@pytree
class ListedSampler(TransitionSampler):
    """What these samplers share: the lists, and the counting of observed outcomes against them.

    Attributes:
        successor: The possible next states of each pair. One may be listed twice.
        weight: A positive number for each, whose meaning is the subclass's. 0 is padding.
    """

    successor: Int[Array, "states actions successors"]
    weight: Float[Array, "states actions successors"]

    @property
    def successors(self) -> Successors:
        return Successors(self.successor, self.weight)

    def support(self, space: Space) -> Support:
        return listed_to_dense(self.successor, self.weight) > 0

    def _matches(self, rows: Rows, stats: SufficientStats) -> Int[Array, "outcomes successors"]:
        listed = jnp.where(self.weight > 0, self.successor, -1)
        return matching_slots(rows.of_pairs(listed), rows, stats)

    def _counts(self, rows: Rows, stats: SufficientStats) -> Int[Array, "rows successors"]:
        """How often each listed successor was seen. An outcome that fits several counts in the first."""
        match = self._matches(rows, stats)
        first_match = match * (jnp.cumsum(match, 1) == 1)
        return rows.outcomes.sum(first_match * rows.of_slots(stats.count)[:, None])

    def _kernel(
        self,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        probability: Float[Array, "rows successors draws"],
    ) -> ListedKernel:
        return ListedKernel(stats.n_successors(space), rows.of_pairs(self.successor), probability)


@pytree
class KnownTransitionSampler(ListedSampler):
    """For `known_transitions`. `weight` is the probability, so every draw is the same."""

    def informed_pairs(self, tried: PairMask) -> PairMask:
        return np.ones_like(tried)

    def guide(self, space: Space, stats: SufficientStats) -> TransitionArray:
        return known_transitions(self.successor, self.weight)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: None,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> Kernel:
        return self._kernel(
            space, stats, rows, jnp.repeat(rows.of_pairs(self.weight)[..., None], n, -1)
        )


@pytree
class SupportDirichletSampler(ListedSampler):
    """For `listed_transitions` with a Dirichlet for each pair. `weight` is its concentration."""

    def guide(self, space: Space, stats: SufficientStats) -> TransitionArray:
        counts = self._counts(Rows.all(space, stats), stats).reshape(self.weight.shape)
        return listed_transitions(self.successor, self.weight, counts)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: None,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> Kernel:
        lists = (
            self
            if stats.censoring is None
            else self._also_listing(space.n_states + CONTINUING_STATE)
        )
        posterior = CountDirichlet.of(rows.of_pairs(lists.weight), lists._counts(rows, stats))
        return lists._kernel(space, stats, rows, jnp.moveaxis(posterior.sample(key, (n,)), 0, -1))

    def _also_listing(self, successor: int) -> "SupportDirichletSampler":
        """One more successor in every list, with a weight too small to give it any prior mass."""
        last = ((0, 0), (0, 0), (0, 1))
        return SupportDirichletSampler(
            jnp.pad(self.successor, last, constant_values=successor),
            jnp.pad(self.weight, last, constant_values=NEGLIGIBLE_WEIGHT),
        )


@pytree
class SharedDirichletSampler(ListedSampler):
    """For `listed_transitions` with one Dirichlet for each group of pairs.

    Attributes:
        group: The group of each pair.
        concentration: The prior of each group's Dirichlet.
        ambiguous: Whether an outcome can fit two moves, as "left" and "stay" do at a wall, or as
            several do for a censored step that went on. The prior is then not conjugate, and a
            Gibbs sampler keeps the counts of the moves as its latent state.
    """

    group: Int[Array, "states actions"]
    concentration: Float[Array, "groups successors"]
    ambiguous: bool = static()

    @property
    def warmup(self) -> int:
        return AMBIGUOUS_WARMUP if self.ambiguous else 0

    def informed_pairs(self, tried: PairMask) -> PairMask:
        group = np.asarray(self.group)
        return np.isin(group, group[tried])

    def _group_counts(
        self, space: Space, stats: SufficientStats
    ) -> Int[Array, "groups successors"]:
        counts = self._counts(Rows.all(space, stats), stats)
        return jax.ops.segment_sum(counts, self.group.ravel(), len(self.concentration))

    def model(self, space: Space) -> TransitionArray:
        no_counts = jnp.zeros(self.concentration.shape, jnp.int32)
        return listed_transitions(self.successor, self.concentration, no_counts, self.group)

    def guide(self, space: Space, stats: SufficientStats) -> TransitionArray:
        if self.ambiguous:
            raise TypeError(
                "Shared moves that can coincide are not conjugate, so they have no guide."
            )
        counts = self._group_counts(space, stats)
        return listed_transitions(self.successor, self.concentration, counts, self.group)

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> Array | None:
        return jnp.zeros_like(self.concentration) if self.ambiguous else None

    def sweep(
        self, key: PRNGKeyArray, latent: Array | None, space: Space, stats: SufficientStats
    ) -> Array | None:
        """Draw the moves' probabilities, then share each outcome's count among the moves it fits."""
        if latent is None:
            return None
        move_key, split_key = jax.random.split(key)
        group = stats.pairs.broadcast(self.group.ravel())
        # A move whose probability underflows must still be able to take an outcome.
        moves = CountDirichlet.of(self.concentration, latent).sample(move_key) + 1e-30
        fits = self._matches(Rows.all(space, stats), stats)
        if stats.censoring is not None:
            goes_on = take(stats.censoring.continuing, self.successor) & (self.weight > 0)
            goes_on = stats.pairs.broadcast(goes_on.reshape(space.n_pairs, -1))
            fits = jnp.where(stats.next_state[:, None] >= space.n_states, goes_on, fits)
        odds = take(moves, group) * fits
        odds = jnp.where(stats.count[:, None] > 0, odds, 1)
        counts = jax.random.multinomial(split_key, stats.count, odds / odds.sum(1, keepdims=True))
        return jax.ops.segment_sum(counts, group, len(latent)).astype(latent.dtype)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: Array | None,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> Kernel:
        counts = self._group_counts(space, stats) if latent is None else latent
        moves = jnp.moveaxis(CountDirichlet.of(self.concentration, counts).sample(key, (n,)), 0, -1)
        return self._kernel(space, stats, rows, take(moves, rows.of_pairs(self.group)))
