"""Samplers of the transitions for a log with censored steps. Each wraps the prior's own sampler."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from induct.inference.samplers.base import Successors, TransitionSampler
from induct.mdp.censored_kernels import CensoredKernel
from induct.mdp.kernels import DenseKernel, Kernel
from induct.mdp.numerics.pytree import pytree
from induct.mdp.numerics.segments import Segments
from induct.mdp.rows import Rows
from induct.mdp.space import PairMask, Space, Support, TransitionArray
from induct.mdp.stats import SufficientStats

# The sweeps that take the imputed states to the posterior. They mix slowly where most are unseen.
GAP_WARMUP = 150


@pytree
class CensoredSampler(TransitionSampler):
    """Draws with `inner`, and resolves the extra successor of steps that went on.

    Attributes:
        inner: The prior's sampler, which treats that successor as one more state.
    """

    inner: TransitionSampler
    conjugate = False

    @property
    def dense(self) -> bool:
        return self.inner.dense

    @property
    def warmup(self) -> int:
        return self.inner.warmup

    @property
    def has_density(self) -> bool:
        return self.inner.has_density

    @property
    def successors(self) -> Successors | None:
        return self.inner.successors

    def support(self, space: Space) -> Support:
        return self.inner.support(space)

    def informed_pairs(self, tried: PairMask) -> PairMask:
        return self.inner.informed_pairs(tried)

    def model(self, space: Space) -> TransitionArray:
        return self.inner.model(space)

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> Any:
        return self.inner.init(key, space, stats.of_transitions())

    def sweep(self, key: PRNGKeyArray, latent: Any, space: Space, stats: SufficientStats) -> Any:
        return self.inner.sweep(key, latent, space, stats.of_transitions())

    def draw(
        self,
        key: PRNGKeyArray,
        latent: Any,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> Kernel:
        stats = stats.of_transitions()
        kernel = self.inner.draw(key, latent, space, stats, rows, n)
        if stats.censoring is None:
            return kernel
        return CensoredKernel.of(kernel, stats.censoring.continuing, n)


class ImputedCounts(NamedTuple):
    """The latent state of a `GapSampler`.

    Attributes:
        counts: The logged counts, plus those of the states last drawn for the gaps.
        inner: The latent state of the prior's sampler, given those counts.
    """

    counts: Int[Array, "pairs successors"]
    inner: Any


@pytree
class GapSampler(CensoredSampler):
    """Data augmentation (Tanner and Wong, 1987): draws the transitions and the gaps' states in turn.

    Given the drawn states, a gap is a run of ordinary steps, so any prior's sampler can take them.
    """

    dense = True

    @property
    def warmup(self) -> int:
        return max(self.inner.warmup, GAP_WARMUP)

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> ImputedCounts:
        counts = _logged_counts(space, stats)
        return ImputedCounts(counts, super().init(key, space, _as_stats(counts, space, stats)))

    def sweep(
        self, key: PRNGKeyArray, latent: ImputedCounts, space: Space, stats: SufficientStats
    ) -> ImputedCounts:
        impute_key, inner_key = jax.random.split(key)
        counts, _ = self._step(impute_key, latent, space, stats)
        inner = super().sweep(inner_key, latent.inner, space, _as_stats(counts, space, stats))
        return ImputedCounts(counts, inner)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: ImputedCounts,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> Kernel:
        """Each draw has its own imputed states, so that a batch shows their uncertainty too."""

        def step(counts: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
            counts, transition = self._step(key, latent._replace(counts=counts), space, stats)
            return counts, rows.of_pairs(transition)

        return DenseKernel(lax.scan(step, latent.counts, jax.random.split(key, n))[1])

    def _step(
        self, key: PRNGKeyArray, latent: ImputedCounts, space: Space, stats: SufficientStats
    ) -> tuple[Int[Array, "pairs successors"], TransitionArray]:
        """Draw the transitions given the counts, and new counts given those transitions."""
        draw_key, impute_key = jax.random.split(key)
        completed = _as_stats(latent.counts, space, stats)
        kernel = super().draw(
            draw_key, latent.inner, space, completed, Rows.all(space, completed), 1
        )
        transition = kernel.dense().reshape(*space.allowed.shape, -1)
        counts = _logged_counts(space, stats)
        if stats.censoring is None or stats.censoring.gaps is None:
            return counts, transition  # A part of the log may have no gap.
        # A probability that underflowed must not rule a gap out.
        floor = jnp.finfo(transition.dtype).tiny ** 0.25 * self.support(space)
        imputed, replaced = stats.censoring.gaps.draw_counts(impute_key, transition + floor)
        counts = counts.at[:, : space.n_states].add(
            imputed.reshape(space.n_pairs, -1).astype(counts.dtype)
        )
        if counts.shape[1] > space.n_states:
            counts = counts.at[:, -1].subtract(replaced.ravel().astype(counts.dtype))
        return counts, transition


def with_censoring(sampler: TransitionSampler, stats: SufficientStats | None) -> TransitionSampler:
    """The sampler, wrapped as these statistics need."""
    if stats is None or stats.censoring is None:
        return sampler
    return CensoredSampler(sampler) if stats.censoring.gaps is None else GapSampler(sampler)


def _logged_counts(space: Space, stats: SufficientStats) -> Int[Array, "pairs successors"]:
    stats = stats.of_transitions()
    empty = jnp.zeros((space.n_pairs, stats.n_successors(space)), stats.count.dtype)
    return empty.at[stats.pairs.group, stats.next_state].add(stats.count, mode="drop")


def _as_stats(
    counts: Int[Array, "pairs successors"], space: Space, logged: SufficientStats
) -> SufficientStats:
    """Statistics with a slot for every outcome, and no rewards."""
    width = counts.shape[1]
    slot = jnp.arange(counts.size, dtype=jnp.int32).reshape(*space.allowed.shape, width)
    first_action = (counts.reshape(slot.shape) > 0).argmax(1, keepdims=True)
    representative = jnp.broadcast_to(jnp.take_along_axis(slot, first_action, 1), slot.shape)
    return SufficientStats(
        pairs=Segments(space.n_pairs, width),
        next_state=slot.ravel() % width,
        count=counts.ravel(),
        mean=jnp.zeros(counts.size),
        scatter=jnp.zeros(counts.size),
        representative=representative.ravel(),
        censoring=logged.of_transitions().censoring,
    )
