"""Debiased draws of a policy's values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from induct.inference.chains import MAX_BATCH, PosteriorChains, map_chain, map_posterior
from induct.inference.debias.count_model import CountModel, estimable_pairs
from induct.inference.debias.errors import Multipliers, RewardNoise, SamplingErrors, sampling_errors
from induct.inference.progress import Progress, no_progress
from induct.inference.query import PolicyValues, Query, ValueRequest, policy_at
from induct.inference.samplers.base import MDPPrior
from induct.mdp.core import MDP
from induct.mdp.kernels import RowValues, Values
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows
from induct.mdp.solvers import value_of_rewards
from induct.mdp.space import PairMask, Space
from induct.mdp.stats import SufficientStats
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate

# At discount 1 a drawn loop may all but never end. So a drawn row ends the episode with a further
# chance, of this share of the rate at which logged episodes end.
LEAST_ENDING_SHARE = 0.01
# Up to this many rows all are drawn, needed or not, so that similar logs share compiled programs.
MAX_ROWS_ALL_DRAWN = 4096

# The errors of one backup, given an estimate of V and the probability of each row.
ErrorFunction = Callable[[Float[Array, "states"], Float[Array, "rows"]], SamplingErrors]


@pytree
class Debiaser:
    """What debiasing needs of a log, for the rows of one request.

    Attributes:
        counts: The log's count model.
        noise: The noise of its rewards.
        ending: The further chance that a drawn row ends the episode.
        drawn_rows: The rows to draw from the posterior.
        source: Where each of the request's rows is among them, or None if they are the same.
        needs_prior: Whether the request has any row that the count model lacks.
    """

    counts: CountModel
    noise: RewardNoise
    ending: ArrayLike
    drawn_rows: Rows
    source: Int[Array, "rows"] | None
    needs_prior: bool = static()

    @classmethod
    def of(
        cls, chains: PosteriorChains, steps: Steps, request: ValueRequest, keep_prior: PairMask
    ) -> "Debiaser":
        """Prepare to debias a request. Use it within `jax.enable_x64(True)`.

        Args:
            chains: The posterior given the log.
            steps: The log's steps.
            request: The policies, and what is wanted of them.
            keep_prior: Pairs to leave to the posterior although they were tried.
        """
        space, stats, query = chains.space, chains.stats, request.query
        rows, allowed, discount = (
            query.rows,
            np.asarray(space.allowed),
            np.asarray(query.discount).item(),
        )
        known = chains.prior.known_rewards
        if known is not None:
            steps = with_known_rewards(steps, np.asarray(known), allowed)
            stats = tabulate(space, steps)
        estimated = estimable_pairs(space, stats) & ~keep_prior
        noise = RewardNoise.of(space, steps, stats, rows)
        if known is not None:
            noise = replace(noise, surprise=0 * noise.surprise)

        needed = rows.of_pairs_numpy(allowed & ~estimated)
        if not request.with_q:
            needed &= np.any([each.used_rows for each in request.queries], 0)
        ends = steps.seen & space.terminal[steps.next_state]
        never_stops = discount == 1 and query.horizon is None
        ending = never_stops * LEAST_ENDING_SHARE * np.average(ends, weights=steps.times)
        counts = CountModel.of(space, stats, rows, estimated)
        drawn_rows, source = rows, None
        if needed.any() and rows.size > MAX_ROWS_ALL_DRAWN:
            drawn_rows = Rows.where(rows.to_pairs_numpy(needed, False), chains.stats)
            by_pair = drawn_rows.to_pairs_numpy(np.arange(drawn_rows.size), 0)
            source = jnp.asarray(rows.of_pairs_numpy(by_pair))
        return cls(counts, noise, np.float64(ending), drawn_rows, source, bool(needed.any()))


def with_known_rewards(
    steps: Steps, known: Float[np.ndarray, "#states #actions #states"], allowed: PairMask
) -> Steps:
    """The steps with declared rewards. A censored one gets the mean of the seen ones that it may be."""
    state, action = np.divmod(steps.pair, allowed.shape[1])
    reward = np.broadcast_to(known, (*allowed.shape, len(allowed)))[state, action, steps.next_state]
    if steps.continued is not None and known.shape[2] > 1:
        went_on = steps.seen & np.asarray(allowed.any(1))[steps.next_state]
        for censored, alike in (
            (~steps.seen, steps.seen),
            (~steps.seen & steps.continued, went_on),
        ):
            total, n = (np.bincount(steps.pair, steps.times * alike * x) for x in (reward, 1))
            reward = np.where(censored, (total / n.clip(1))[steps.pair], reward)
    return steps._replace(reward=reward)


def debiased_draws(
    seed: int,
    chains: PosteriorChains,
    request: ValueRequest,
    debiaser: Debiaser,
    draws: int,
    on_progress: Progress = no_progress,
) -> tuple[PolicyValues, Float[np.ndarray, "draws"] | None]:
    """Draw a request's values with the prior's pull removed. They may be outside `value_bounds`.

    Returns:
        The policy's values, and the start value of the reference policy if there is one.
    """
    rows = debiaser.drawn_rows
    if not debiaser.needs_prior:
        chains = PosteriorChains(_NothingToDraw(), chains.space, chains.stats)  # type: ignore[abstract]
    estimates = [np.zeros(rows.states.n_groups) for _ in request.queries]
    if request.query.horizon is None:
        # ε depends on V. One batch of the same program, with no errors, estimates that.
        arguments = (request, debiaser, estimates, np.float64(0))
        pilot = next(map_chain(seed, 0, chains.chain(seed), rows, MAX_BATCH, _solve, arguments))
        estimates = [np.median(each.value, 1) for each in pilot]
    arguments = (request, debiaser, estimates, np.float64(1))
    values, *reference = map_posterior(seed, chains, rows, draws, _solve, arguments, on_progress)
    return values, reference[0].start_value if reference else None


@pytree
class _NothingToDraw(MDPPrior):  # type: ignore[misc]
    """Takes the prior's place where the log alone answers a request, so that no chain is run."""

    def draw(
        self,
        key: PRNGKeyArray,
        latent: Any,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> Any:
        return MDP(rows, None, jnp.zeros((rows.size, n)), jnp.zeros((1, 1)))  # type: ignore[arg-type]


def _solve(
    key: PRNGKeyArray,
    drawn: MDP,
    request: ValueRequest,
    debiaser: Debiaser,
    estimates: list[Float[Array, "states"]],
    error_scale: Float[Array, ""],
) -> list[PolicyValues]:
    """The debiased values of each of the request's policies, in one batch of draws."""
    error_key, start_key = jax.random.split(key)
    counts, noise, n = debiaser.counts, debiaser.noise, drawn.n_draws
    mdp = counts.completed(
        drawn if debiaser.needs_prior else None, n, debiaser.ending, debiaser.source
    )
    multipliers = Multipliers.draw(error_key, counts, noise, n)

    def answer(query: Query, estimate: Float[Array, "states"], with_q: bool) -> PolicyValues:
        def errors_given(
            value: Float[Array, "states"], policy: Float[Array, "rows"]
        ) -> SamplingErrors:
            is_logged = query.follows_counts(policy)
            errors = sampling_errors(
                multipliers, counts, noise, value, query.discount, policy, is_logged
            )
            return SamplingErrors(*(error_scale * each for each in errors))

        start = query.draw_start(start_key, n)
        if query.horizon is None:
            values = _without_horizon(mdp, query, errors_given, estimate, start)
        else:
            values = _with_horizon(mdp, query, errors_given, counts, start)
        return values if with_q else values._replace(q=None)

    wants_q = (request.with_q, False)
    return list(map(answer, request.queries, estimates, wants_q))


def _without_horizon(
    mdp: MDP,
    query: Query,
    errors_given: ErrorFunction,
    estimate: Float[Array, "states"],
    start: Values,
) -> PolicyValues:
    policy = query.mean_policy()[0]
    errors = errors_given(estimate, policy[:, 0])
    reward = mdp.average(policy, mdp.reward) + errors.of_value
    value = value_of_rewards(mdp, policy, query.discount, reward, estimate[:, None] + 0 * reward)
    q = mdp.q_values(value, query.discount) + errors.of_q
    return PolicyValues(value, q, _start_value(query, start, value, estimate))


def _with_horizon(
    mdp: MDP, query: Query, errors_given: ErrorFunction, counts: CountModel, start: Values
) -> PolicyValues:
    """Backward induction of the draws, beside that of the estimate of V on which their errors depend."""
    policies = query.mean_policy()
    Stage = tuple[Values, RowValues, Float[Array, "states"]]

    def step_back(later: Stage, step: Array) -> tuple[Stage, Float[Array, "draws"]]:
        (value, _, estimate), policy = later, policy_at(policies, step)
        errors, q = errors_given(estimate, policy[:, 0]), mdp.q_values(value, query.discount)
        value = mdp.average(policy, q) + errors.of_value
        own_q = counts.reward + query.discount * counts.expect(estimate[:, None])[:, 0]
        estimate = mdp.rows.states.sum(policy[:, 0] * jnp.where(counts.estimated, own_q, q.mean(1)))
        return (value, q + errors.of_q, estimate), _start_value(query, start, value, estimate)

    last = (mdp.zero_values(), jnp.zeros_like(mdp.reward), jnp.zeros(mdp.n_states))
    (value, q, _), stages = lax.scan(step_back, last, jnp.arange(query.horizon), reverse=True)
    return PolicyValues(value, q, stages[0], stages)


def _start_value(
    query: Query, start: Values, value: Values, estimate: Float[Array, "states"]
) -> Float[Array, "draws"]:
    """The mean of V over the first states, with the error of their frequencies if they are logged ones."""
    shares = query.start / query.start.sum()
    mean = (shares[:, None] * value).sum(0)
    if not query.start_is_counts:
        return mean
    # Part of the spread between the states' estimates is their own error, which `value` already has.
    deviation = estimate - (shares * estimate).sum()
    spread = (shares * deviation**2).sum()
    error = (shares[:, None] * (value - mean - deviation[:, None]) ** 2).sum(0).mean()
    real_share = jnp.where(error < spread, 1 - error / spread, 0)
    return mean + jnp.sqrt(real_share) * (start * deviation[:, None]).sum(0)
