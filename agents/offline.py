"""BBI on a fixed set of MDP particles, for planning from a log."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from induct.agents.bbi import choose_by
from induct.agents.objectives import Mean, Objective
from induct.inference.backward import Coupled, backward_pass
from induct.inference.direct import values_in
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Query
from induct.models import variates
from induct.models.mdp import MDP, Values, greedy
from induct.models.rows import Rows
from induct.models.solvers import occupancy, policy_value
from induct.models.space import Space

StepPolicy = Float[Array, "#steps rows"]
MAX_PARTICLES = 512
MAX_ROUNDS = 40
# The numbers that one set of particles may hold.
DENSE_ENTRIES = 2**25
SPARSE_ENTRIES = 2**22
# Where particles are costly, these many find a mean to an eighth of the posterior's sd.
ENOUGH_FOR_MEAN = 64
# Policy iteration stops when a round adds less than this share of what the first one did.
SETTLED = 1e-4
# Refinement passes over switches worth less than this many sds, and stops after so many failures in a row.
NEGLIGIBLE_GAIN = 0.01
MAX_FAILURES = 5


def particles_for(posterior: MDPPosterior, rows: Rows) -> int:
    if posterior.prior.dense:
        fits = DENSE_ENTRIES // (rows.size * posterior.space.n_states)
    else:
        fits = SPARSE_ENTRIES // (rows.size + posterior.table.count.size)
    return min(1 << max(fits.bit_length() - 1, 2), MAX_PARTICLES)


@partial(jax.jit, static_argnames="n")
def _draw(seed: Array, posterior: MDPPosterior, rows: Rows, n: int) -> MDP:
    return posterior.draw(jax.random.key(seed), n, rows)


def _evenly(mdp: MDP) -> Float[Array, "draws"]:
    return jnp.full(mdp.n_draws, 1 / mdp.n_draws)


@jax.jit
def _backwards(mdp: MDP, choices: Space, query: Query, objective: Objective) -> StepPolicy:
    assert query.horizon is not None
    choose, induction = choose_by(objective, mdp.rows, choices), Coupled(mdp, query.discount)
    return backward_pass(
        jax.random.key(0), induction, query.horizon, choose, lambda s: s.policy[:, 0]
    )[1]


@jax.jit
def _improve(
    mdp: MDP, choices: Space, query: Query, objective: Objective, guess: Values
) -> tuple[Values, Array, StepPolicy]:
    """The policy's values, their mean score over states, and the greedy policy for them."""
    values = policy_value(mdp, query.policy[0][:, None], query.discount, guess)
    score = objective(mdp.q_values(values, query.discount), _evenly(mdp))
    # The present action wins ties, which at discount 1 keeps a policy that ends from looping.
    score += 1e-9 * abs(score) * query.policy[0]
    return values, objective(values, _evenly(mdp)).mean(), greedy(mdp.rows, choices, score)[None]


def _stationary(mdp: MDP, choices: Space, query: Query, objective: Objective) -> StepPolicy:
    """Policy iteration from the query's policy: the limit of BBI as the horizon grows."""
    zeros = np.zeros((mdp.n_states, mdp.n_draws))
    values, first, policy = _improve(mdp, choices, query, objective, zeros)
    best, best_score = policy, -np.inf
    for _ in range(MAX_ROUNDS):
        values, score, better = _improve(
            mdp, choices, replace(query, policy=policy), objective, values
        )
        rise = float(score) - best_score
        if rise > 0:
            best, best_score = policy, float(score)
        if not rise > SETTLED * abs(best_score - float(first)) or np.array_equal(better, policy):
            break
        policy = better
    return best


def _start_values(mdp: MDP, query: Query) -> Float[Array, "draws"]:
    """Differentiable in the policy."""
    if query.horizon is not None:
        return values_in(jax.random.key(0), mdp, query, with_q=False).start_value
    policy, start = query.policy[0][:, None], query.start[:, None]
    fixed = jax.lax.stop_gradient(policy)
    values = policy_value(mdp, fixed, query.discount)
    # The policy gradient theorem: this term is 0, and has the gradient.
    change = mdp.average(policy - fixed, mdp.q_values(values, query.discount))
    return (start * values + occupancy(mdp, fixed, query.discount, start) * change).sum(0)


@jax.jit
def _assess(
    mdp: MDP, choices: Space, query: Query, objective: Objective
) -> tuple[Array, StepPolicy, StepPolicy]:
    """The objective of the start value, the actions that its gradient favours, and by how many sds."""
    key: PRNGKeyArray = jax.random.key(0)
    starts, pull_back = jax.vjp(
        lambda policy: _start_values(mdp, replace(query, policy=policy)), query.policy
    )
    # A quantile's gradient rests on one particle; jitter spreads it over the neighbours.
    jittered = starts + 0.2 * starts.std() * variates.normal(key, (16, mdp.n_draws))
    (slope,) = pull_back(jax.grad(lambda x: objective(x, _evenly(mdp)).sum())(jittered).mean(0))
    favoured = jax.vmap(partial(greedy, mdp.rows, choices))(slope)
    states = mdp.rows.states
    gain = states.spread(states.sum(((favoured - query.policy) * slope).T)).T
    return objective(starts, _evenly(mdp)), favoured, gain / jnp.maximum(starts.std(), 1e-30)


def _refined(mdp: MDP, choices: Space, query: Query, objective: Objective) -> StepPolicy:
    """Switches the states that the gradient ranks highest, for as long as the true objective rises."""
    policy = query.policy
    score, favoured, gain = jax.device_get(_assess(mdp, choices, query, objective))
    switches, failures = None, 0
    for _ in range(MAX_ROUNDS):
        gains = np.unique(gain[gain > NEGLIGIBLE_GAIN])
        switches = len(gains) if switches is None else min(switches, len(gains))
        if not switches or failures == MAX_FAILURES:
            break
        trial = jnp.asarray(np.where(gain >= gains[-switches], favoured, policy))
        assessed = jax.device_get(_assess(mdp, choices, replace(query, policy=trial), objective))
        failures += 1
        if assessed[0] > score:
            policy, (score, favoured, gain), switches, failures = trial, assessed, None, 0
        elif switches > 1:
            switches = max(switches // 4, 1)
        else:
            gain = np.where(gain >= gains[-1], 0, gain)
    return policy


def plan_offline(
    seed: int, posterior: MDPPosterior, choices: Space, query: Query, objective: Objective
) -> Float[np.ndarray, "#steps rows"]:
    """A deterministic policy among `choices`. The query has a policy to start from, and no counts.

    Applied state by state, an objective other than the mean only approximates that of the start
    value, so the result is then refined on the latter.
    """
    n = particles_for(posterior, query.rows)
    if isinstance(objective, Mean) and n < MAX_PARTICLES:
        n = min(n, ENOUGH_FOR_MEAN)
    mdp = _draw(seed, posterior, query.rows, n)
    policy = (_stationary if query.horizon is None else _backwards)(mdp, choices, query, objective)
    if not isinstance(objective, Mean):
        policy = _refined(mdp, choices, replace(query, policy=policy), objective)
    return np.asarray(policy)
