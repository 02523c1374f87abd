"""Methods 1 and 1b: with the policy fixed V is a function of the MDP, so draw MDPs and solve them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from numpyro.diagnostics import split_gelman_rubin

from induct.inference.backward import Coupled, backward_pass
from induct.inference.errors import InferenceError, divergences_in, require_no_divergence
from induct.inference.parallel import Progress, in_threads
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Answer, Query, ValueDraws, policy_at
from induct.models.mdp import MDP
from induct.models.prior import MDPPrior
from induct.models.rows import Rows
from induct.models.solvers import policy_value
from induct.models.space import Space
from induct.models.table import Table

CHAINS = 4
MAX_BATCH = 32
MAX_R_HAT = 1.2
# The numbers in one batch of drawn MDPs, so that it stays near the processor's cache.
BATCH_ENTRIES = 2**20


def values_in(key: PRNGKeyArray, mdp: MDP, query: Query, with_q: bool = True) -> ValueDraws:
    """The exact value of the query's policy in each MDP: Eq. 3 with a horizon, Eq. 6 without."""
    policy_key, start_key = jax.random.split(key)
    policy = query.draw_policy(policy_key, mdp.n_draws)
    start = query.draw_start(start_key, mdp.n_draws)
    if query.horizon is None:
        value = policy_value(mdp, policy[0], query.discount)
        q = mdp.q_values(value, query.discount) if with_q else None
        return ValueDraws(value, q, (start * value).sum(0))
    first, stages = backward_pass(
        key,
        Coupled(mdp, query.discount),
        query.horizon,
        lambda step, q, weights: policy_at(policy, step),
        lambda stage: (start * stage.psi).sum(0),
    )
    return ValueDraws(first.psi, first.q if with_q else None, stages[0], stages)


def batch_size(prior: MDPPrior, space: Space, table: Table, rows: Rows) -> int:
    if prior.dense:
        fits = BATCH_ENTRIES // (rows.size * space.n_states)
    else:
        # Fewer than 8 sparse draws would waste the processor's vector width; 4 save memory.
        entries = rows.size + table.count.size
        fits = max(BATCH_ENTRIES // entries, 8 if entries < BATCH_ENTRIES else 4)
    return min(1 << max(fits.bit_length() - 1, 0), MAX_BATCH)


def _key(seed: ArrayLike, chain: ArrayLike, index: ArrayLike) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), chain), index)


@jax.jit
def _start(seed: Array, chain: Array, prior: MDPPrior, space: Space, table: Table) -> Any:
    return prior.init(_key(seed, chain, 0), space, table)


@jax.jit
def _sweep(seed: Array, chain: Array, index: Array, posterior: MDPPosterior, sweeps: Array) -> Any:
    return posterior.swept(jax.random.split(_key(seed, chain, index))[0], sweeps).latent


@partial(jax.jit, static_argnames=("compute", "n"))
def _batch(
    seed: Array,
    chain: Array,
    index: Array,
    posterior: MDPPosterior,
    rows: Rows,
    arguments: tuple,
    compute: Callable[..., Any],
    n: int,
) -> Any:
    draw_key, compute_key = jax.random.split(jax.random.split(_key(seed, chain, index))[1])
    return compute(compute_key, posterior.draw(draw_key, n, rows), *arguments)


def warmed_up(
    seed: int, prior: MDPPrior, space: Space, table: Table, chain: int = 0
) -> MDPPosterior:
    """A posterior that is ready to draw from."""
    posterior = MDPPosterior(prior, space, table, _start(seed, chain, prior, space, table))
    return _moved(seed, chain, 1, posterior, prior.warmup)


def _moved(seed: int, chain: int, index: int, posterior: MDPPosterior, sweeps: int) -> MDPPosterior:
    if not posterior.prior.warmup:
        return posterior
    latent = _sweep(seed, chain, index, posterior, sweeps)
    require_no_divergence(latent)
    return MDPPosterior(posterior.prior, posterior.space, posterior.table, latent)


def chains_for(draws: int) -> int:
    return next(chains for chains in (CHAINS, 2, 1) if draws % chains == 0)


def over_posterior(
    seed: int,
    chain_at: Callable[[int], MDPPosterior],
    rows: Rows,
    draws: int,
    compute: Callable[..., Any],
    arguments: tuple,
    on_progress: Progress = lambda draws: None,
) -> Any:
    """`compute(key, mdps, *arguments)` on batches of posterior MDPs, joined on the last axis.

    The draws are `chains_for(draws)` chains in a row; `chain_at(i)` is the warmed-up posterior of each.
    """
    each = draws // chains_for(draws)

    def run_chain(chain: int, report: Progress) -> list[Any]:
        posterior = chain_at(chain)
        n = batch_size(posterior.prior, posterior.space, posterior.table, rows)
        batches = []
        for done in range(0, each, n):
            index, wanted = 2 + done // n, min(n, each - done)
            posterior = _moved(seed, chain, index, posterior, max(n // 8, 1))
            batch = _batch(seed, chain, index, posterior, rows, arguments, compute, n)
            batches.append(jax.tree.map(lambda x, end=wanted: np.asarray(x)[..., :end], batch))
            report(wanted)
        return batches

    chains = in_threads(run_chain, range(chains_for(draws)), on_progress)
    batches = [batch for chain in chains for batch in chain]
    return jax.tree.map(lambda *parts: np.concatenate(parts, -1), *batches)


def _values_only(key: PRNGKeyArray, mdp: MDP, query: Query) -> ValueDraws:
    return values_in(key, mdp, query, with_q=False)


def exact_draws(
    seed: int,
    chain_at: Callable[[int], MDPPosterior],
    query: Query,
    draws: int,
    with_q: bool,
    on_progress: Progress = lambda draws: None,
) -> Answer:
    compute = values_in if with_q else _values_only
    drawn = over_posterior(seed, chain_at, query.rows, draws, compute, (query,), on_progress)
    require_finite(drawn)
    if draws >= 400 and divergences_in(chain_at(0).latent):
        _require_agreement(drawn.start_value.reshape(chains_for(draws), -1))
    return Answer(drawn, chains_for(draws), weights={"ess": ((), float(draws))})


def _require_agreement(chains: Float[np.ndarray, "chains draws"]) -> None:
    if (
        np.ptp(chains) > 1e-9 * abs(chains).max()
        and (r_hat := split_gelman_rubin(chains)) > MAX_R_HAT
    ):
        raise InferenceError(
            f"The chains of NUTS disagree on the start value (R-hat {r_hat:.2f}): the prior's model has "
            "several modes, or mixes slowly. Identify its parameters better, or ask for more draws."
        )


def require_finite(draws: ValueDraws) -> None:
    if not np.isfinite(draws.value).all():
        raise InferenceError(
            "In some posterior draws the policy's value is not finite, as happens when it never "
            "ends at discount 1. Give a horizon or a discount below 1."
        )
