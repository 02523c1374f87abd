"""Methods 1 and 1b: with the policy fixed V is a function of the MDP, so draw MDPs and solve them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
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
from induct.models.pytree import pytree, static
from induct.models.rows import Rows
from induct.models.solvers import policy_value
from induct.models.space import Space
from induct.models.table import Table

CHAINS = 4
MAX_BATCH = 32
LEAST_DENSE_DRAWS = 10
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


@partial(jax.jit, static_argnames=("compute", "n", "rounds"))
def _batch(
    seed: Array,
    chain: Array,
    index: Array,
    posterior: MDPPosterior,
    rows: Rows,
    arguments: tuple,
    compute: Callable[..., Any],
    n: int,
    rounds: int,
) -> Any:
    def computed(key: PRNGKeyArray) -> Any:
        draw_key, compute_key = jax.random.split(key)
        return compute(compute_key, posterior.draw(draw_key, n, rows), *arguments)

    key = jax.random.split(_key(seed, chain, index))[1]
    if rounds == 1:
        return computed(key)
    by_round = jax.lax.map(computed, jax.random.split(key, rounds))
    return jax.tree.map(lambda x: jnp.concatenate(list(x), -1), by_round)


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


def along_chain(
    seed: int,
    chain: int,
    posterior: MDPPosterior,
    rows: Rows,
    draws: int,
    compute: Callable[..., Any],
    arguments: tuple,
    on_progress: Progress,
) -> Iterator[Any]:
    """`compute(key, mdps, *arguments)` on batches of MDPs from a warmed-up posterior, draws last."""
    n = batch_size(posterior.prior, posterior.space, posterior.table, rows)
    # Each call gets fresh memory from the system, which for large dense draws costs more than they do.
    rounds = (
        max(LEAST_DENSE_DRAWS // n, 1)
        if posterior.prior.dense and not posterior.prior.warmup
        else 1
    )
    for index, done in enumerate(range(0, draws, n * rounds), 2):
        wanted = min(n * rounds, draws - done)
        posterior = _moved(seed, chain, index, posterior, max(n // 8, 1))
        batch = _batch(seed, chain, index, posterior, rows, arguments, compute, n, rounds)
        yield jax.tree.map(itemgetter((..., slice(wanted))), jax.device_get(batch))
        on_progress(wanted)


def joined(batches: Iterable[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts, -1), *batches)


def over_posterior(
    seed: int,
    chain_at: Callable[[int], MDPPosterior],
    rows: Rows,
    draws: int,
    compute: Callable[..., Any],
    arguments: tuple,
    on_progress: Progress = lambda draws: None,
) -> Any:
    """`along_chain` for `chains_for(draws)` chains at once, joined one after the other."""
    each = draws // chains_for(draws)

    def run_chain(chain: int, report: Progress) -> list[Any]:
        return list(
            along_chain(seed, chain, chain_at(chain), rows, each, compute, arguments, report)
        )

    return joined(
        batch
        for chain in in_threads(run_chain, range(chains_for(draws)), on_progress)
        for batch in chain
    )


@pytree
class Request:
    """The value of a policy and, in the same MDPs and from the same starts, of a reference policy."""

    query: Query
    with_q: bool = static()
    reference: Query | None = None


def answer_request(
    key: PRNGKeyArray, mdp: MDP, request: Request
) -> tuple[ValueDraws, Array | None]:
    reference = request.reference
    against = None if reference is None else values_in(key, mdp, reference, False).start_value
    return values_in(key, mdp, request.query, request.with_q), against


def as_answer(drawn: ValueDraws, against: Float[np.ndarray, "draws"] | None) -> Answer:
    require_finite(drawn, against)
    draws = len(drawn.start_value)
    extra = (
        {} if against is None else {"reference_value": against, "gain": drawn.start_value - against}
    )
    return Answer(drawn, chains_for(draws), extra, {"ess": ((), float(draws))})


def exact_draws(
    seed: int,
    chain_at: Callable[[int], MDPPosterior],
    request: Request,
    draws: int,
    on_progress: Progress = lambda draws: None,
) -> Answer:
    rows = request.query.rows
    answer = as_answer(
        *over_posterior(seed, chain_at, rows, draws, answer_request, (request,), on_progress)
    )
    if draws >= 400 and divergences_in(chain_at(0).latent):
        _require_agreement(np.reshape(answer.draws.start_value, (answer.chains, -1)))
    return answer


def _require_agreement(chains: Float[np.ndarray, "chains draws"]) -> None:
    if (
        np.ptp(chains) > 1e-9 * abs(chains).max()
        and (r_hat := split_gelman_rubin(chains)) > MAX_R_HAT
    ):
        raise InferenceError(
            f"The chains of NUTS disagree on the start value (R-hat {r_hat:.2f}): the prior's model has "
            "several modes, or mixes slowly. Identify its parameters better, or ask for more draws."
        )


def require_finite(draws: ValueDraws, *more: Any) -> None:
    if not all(np.isfinite(values).all() for values in jax.tree.leaves((draws.value, more))):
        raise InferenceError(
            "In some posterior draws the policy's value is not finite, as happens when it never "
            "ends at discount 1. Give a horizon or a discount below 1."
        )
