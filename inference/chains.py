"""Running the posterior's chains: warm-up, and a computation on batch after batch of MDP draws.

MDP draws are large, so they are never all held at once. Each batch is drawn, reduced to what the
caller wants (values, say) in the same compiled call, and dropped.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from induct.inference.errors import require_no_divergence
from induct.inference.parallel import in_threads
from induct.inference.posterior import MDPPosterior
from induct.inference.progress import Progress, no_progress
from induct.inference.samplers.base import MDPPrior
from induct.mdp.rows import Rows
from induct.mdp.space import Space, power_of_two_at_most
from induct.mdp.stats import SufficientStats

# Enough for R-hat, and ArviZ's usual number.
N_CHAINS = 4
# The numbers in one batch of drawn MDPs, so that it stays near the processor's cache.
BATCH_ENTRIES = 2**20
# Draws in a batch share one state of the sampler, so batches are short.
MAX_BATCH = 32
# The chain makes one sweep for this many draws.
DRAWS_PER_SWEEP = 8
# Each compiled call gets fresh memory from the system, which costs more than a few large dense
# draws do. So a call makes at least about this many, in several rounds if need be.
MIN_DENSE_DRAWS_PER_CALL = 10

# Called as `compute(key, mdps, *arguments)` under `jit`. It returns arrays with the draws last.
BatchFunction = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class PosteriorChains:
    """A prior and the statistics of a log, with the chains that have been warmed up on them."""

    prior: MDPPrior
    space: Space
    stats: SufficientStats
    _warm: dict[tuple[int, int], MDPPosterior] = field(default_factory=dict, init=False)

    def chain(self, seed: int, index: int = 0) -> MDPPosterior:
        """Chain number `index`, ready to draw from. The chains of the latest seed are kept."""
        if (chain := self._warm.get((seed, index))) is None:
            for stale in [key for key in list(self._warm) if key[0] != seed]:
                self._warm.pop(stale, None)
            latent = _init(seed, index, self.prior, self.space, self.stats)
            cold = MDPPosterior(self.prior, self.space, self.stats, latent)
            chain = self._warm[seed, index] = advance_chain(seed, index, 1, cold, self.prior.warmup)
        return chain

    def with_stats(self, stats: SufficientStats) -> "PosteriorChains":
        """The same prior conditioned on other data."""
        return PosteriorChains(self.prior, self.space, stats)


def count_chains(draws: int) -> int:
    """The number of chains: 4, or else 2 or 1, so that they are of equal length."""
    return next(chains for chains in (N_CHAINS, 2, 1) if draws % chains == 0)


def concatenate_draws(batches: Iterable[Any]) -> Any:
    """Join pytrees of arrays along their last axis, in NumPy."""
    return jax.tree.map(lambda *parts: np.concatenate(parts, -1), *batches)


def map_posterior(
    seed: int,
    chains: PosteriorChains,
    rows: Rows,
    draws: int,
    compute: BatchFunction,
    arguments: tuple,
    on_progress: Progress = no_progress,
) -> Any:
    """Apply `compute` to posterior MDP draws, with the chains in parallel.

    Args:
        seed: Decides all the draws.
        chains: The posterior.
        rows: The (s, a) rows to draw.
        draws: The number of MDPs, in `count_chains(draws)` chains together.
        compute: Called as `compute(key, mdps, *arguments)` on each batch.
        arguments: Pytrees for `compute`.
        on_progress: Told of the draws as they are made.

    Returns:
        What `compute` returns, with the draws of one chain after those of another on the last axis.
    """
    n_chains = count_chains(draws)

    def run_chain(index: int, report: Progress) -> list[Any]:
        chain, length = chains.chain(seed, index), draws // n_chains
        return list(map_chain(seed, index, chain, rows, length, compute, arguments, report))

    by_chain = in_threads(run_chain, range(n_chains), on_progress)
    return concatenate_draws(itertools.chain.from_iterable(by_chain))


def map_chain(
    seed: int,
    chain: int,
    posterior: MDPPosterior,
    rows: Rows,
    draws: int,
    compute: BatchFunction,
    arguments: tuple,
    on_progress: Progress = no_progress,
) -> Iterator[Any]:
    """As `map_posterior` for one warmed-up chain, numbered `chain`, and a batch at a time."""
    prior, n = posterior.prior, _batch_size(posterior, rows)
    rounds = max(MIN_DENSE_DRAWS_PER_CALL // n, 1) if prior.dense and not prior.warmup else 1
    # Indices 0 and 1 are those of the chain's start and its warm-up.
    for index, done in enumerate(range(0, draws, n * rounds), 2):
        wanted = min(n * rounds, draws - done)
        posterior = advance_chain(seed, chain, index, posterior, max(n // DRAWS_PER_SWEEP, 1))
        batch = _batch(seed, chain, index, posterior, rows, arguments, compute, n, rounds)
        yield jax.tree.map(itemgetter((..., slice(wanted))), jax.device_get(batch))
        on_progress(wanted)


def _batch_size(posterior: MDPPosterior, rows: Rows) -> int:
    if posterior.prior.dense:
        fits = BATCH_ENTRIES // (rows.size * posterior.space.n_states)
    else:
        # Fewer than 8 sparse draws would waste the processor's vector width; 4 save memory.
        entries = rows.size + posterior.stats.count.size
        fits = max(BATCH_ENTRIES // entries, 8 if entries < BATCH_ENTRIES else 4)
    return min(power_of_two_at_most(fits), MAX_BATCH)


def _key(seed: ArrayLike, chain: ArrayLike, index: ArrayLike) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), chain), index)


@jax.jit
def _init(seed: Array, chain: Array, prior: MDPPrior, space: Space, stats: SufficientStats) -> Any:
    return prior.init(_key(seed, chain, 0), space, stats)


@jax.jit
def _sweep(seed: Array, chain: Array, index: Array, posterior: MDPPosterior, sweeps: Array) -> Any:
    sweep_key, _ = jax.random.split(_key(seed, chain, index))
    return posterior.swept(sweep_key, sweeps).latent


def advance_chain(
    seed: int, chain: int, index: int, posterior: MDPPosterior, sweeps: int
) -> MDPPosterior:
    """The chain after more sweeps. `seed`, `chain` and `index` decide their random numbers."""
    if not posterior.prior.warmup:
        return posterior
    latent = _sweep(seed, chain, index, posterior, sweeps)
    require_no_divergence(latent)
    return replace(posterior, latent=latent)


@partial(jax.jit, static_argnames=("compute", "n", "rounds"))
def _batch(
    seed: Array,
    chain: Array,
    index: Array,
    posterior: MDPPosterior,
    rows: Rows,
    arguments: tuple,
    compute: BatchFunction,
    n: int,
    rounds: int,
) -> Any:
    def one_round(key: PRNGKeyArray) -> Any:
        draw_key, compute_key = jax.random.split(key)
        return compute(compute_key, posterior.draw(draw_key, n, rows), *arguments)

    _, key = jax.random.split(_key(seed, chain, index))
    if rounds == 1:
        return one_round(key)
    by_round = lax.map(one_round, jax.random.split(key, rounds))
    return jax.tree.map(lambda x: jnp.concatenate(list(x), -1), by_round)
