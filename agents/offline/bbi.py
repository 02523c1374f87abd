"""BBI on one fixed set of posterior MDP draws."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from induct.agents.bbi import greedy_choice
from induct.agents.objectives import Objective, is_risk_neutral
from induct.agents.offline.base import PlannedPolicy, Planner, PlanningProblem
from induct.inference.backward import backward_pass
from induct.inference.methods.method1 import CoupledInduction, policy_values
from induct.inference.particles import count_particles, draw_particles
from induct.inference.query import Query
from induct.mdp.core import MDP, greedy
from induct.mdp.kernels import Values
from induct.mdp.numerics import variates
from induct.mdp.solvers import occupancy, policy_value
from induct.mdp.space import Space

# The probability of each row in its state: for each step, or once for all steps.
StepPolicy = Float[Array, "#steps rows"]
# Bounds the time of policy iteration, and of refinement.
MAX_ROUNDS = 40
# Policy iteration stops when a round adds less than this share of all that it has gained.
CONVERGED_SHARE = 1e-4
# Refinement passes over switches worth less than this many posterior sds.
NEGLIGIBLE_GAIN = 0.01
# It stops after this many trials in a row that do not raise the objective.
MAX_FAILED_TRIALS = 5
# A quantile's gradient rests on one particle. It is averaged over this many copies of the start
# values with noise of this many sds, which spreads it over that particle's neighbours.
SMOOTHING_COPIES, SMOOTHING_SDS = 16, 0.2


@dataclass(frozen=True)
class ExactBBIPlanner(Planner):
    """BBI on Method 1's particles. Its policy is deterministic.

    With a horizon it is Algorithm 1's backward pass. Without one it is policy iteration, which is
    that pass's limit. Both apply the objective to each state's Q. For any objective but the mean,
    that only approximates the objective of the start value, so the policy is then refined on the
    latter.
    """

    def plan(self, seed: int, problem: PlanningProblem) -> PlannedPolicy:
        choices, query, objective = problem.choices, problem.query, problem.objective
        n = count_particles(problem.posterior, query.rows, for_tails=not is_risk_neutral(objective))
        mdp = draw_particles(seed, problem.posterior, query.rows, n)
        solve = _policy_iteration if query.horizon is None else backward_induction
        policy = solve(mdp, choices, query, objective)
        if not is_risk_neutral(objective):
            policy = _refine(mdp, choices, replace(query, policy=policy), objective)
        return np.moveaxis(query.rows.to_pairs_numpy(np.asarray(policy, float).T, 0), -1, 0)


@jax.jit
def backward_induction(mdp: MDP, choices: Space, query: Query, objective: Objective) -> StepPolicy:
    """Algorithm 1's backward pass on these particles: the greedy policy at each step."""
    assert query.horizon is not None
    _, policies = backward_pass(
        jax.random.key(0),
        CoupledInduction(mdp, query.discount),
        query.horizon,
        choose=greedy_choice(objective, mdp.rows, choices),
        keep=lambda stage: stage.policy[:, 0],
    )
    return policies


@jax.jit
def _improve(
    mdp: MDP, choices: Space, query: Query, objective: Objective, guess: Values
) -> tuple[Values, Array, StepPolicy]:
    """The values of the query's policy, their mean score over states, and the greedy policy for them."""
    values = policy_value(mdp, query.policy[0][:, None], query.discount, guess)
    score = objective(mdp.q_values(values, query.discount), mdp.equal_weights())
    # The present action wins ties, which at discount 1 keeps a policy that ends from looping.
    score += 1e-9 * abs(score) * query.policy[0]
    return (
        values,
        objective(values, mdp.equal_weights()).mean(),
        greedy(mdp.rows, choices, score)[None],
    )


def _policy_iteration(mdp: MDP, choices: Space, query: Query, objective: Objective) -> StepPolicy:
    """From the query's policy. All particles share one policy, so a round can lose: the best is kept."""
    zeros = np.zeros((mdp.n_states, mdp.n_draws))
    values, first_score, policy = _improve(mdp, choices, query, objective, zeros)
    best, best_score = policy, -np.inf
    for _ in range(MAX_ROUNDS):
        values, score, next_policy = _improve(
            mdp, choices, replace(query, policy=policy), objective, values
        )
        improvement = float(score) - best_score
        if improvement > 0:
            best, best_score = policy, float(score)
        worth_more = improvement > CONVERGED_SHARE * abs(best_score - float(first_score))
        if not worth_more or np.array_equal(next_policy, policy):
            break
        policy = next_policy
    return best


def _start_values(mdp: MDP, query: Query) -> Float[Array, "draws"]:
    """The start value in each MDP, in a form that can be differentiated in the policy."""
    if query.horizon is not None:
        return policy_values(jax.random.key(0), mdp, query, with_q=False).start_value
    policy, start = query.policy[0][:, None], query.start[:, None]
    fixed = lax.stop_gradient(policy)
    values = policy_value(mdp, fixed, query.discount)
    # This term is 0, but by the policy gradient theorem it has the start value's gradient.
    advantage = mdp.average(policy - fixed, mdp.q_values(values, query.discount))
    return (start * values + occupancy(mdp, fixed, query.discount, start) * advantage).sum(0)


class _Assessment(NamedTuple):
    """A policy's objective, the actions that its gradient favours, and by how many posterior sds."""

    score: Float[Array, ""]
    favoured: StepPolicy
    gain: Float[Array, "#steps rows"]


@jax.jit
def _assess(mdp: MDP, choices: Space, query: Query, objective: Objective) -> _Assessment:
    starts, pull_back = jax.vjp(
        lambda policy: _start_values(mdp, replace(query, policy=policy)), query.policy
    )
    noise = variates.normal(jax.random.key(0), (SMOOTHING_COPIES, mdp.n_draws))
    jittered = starts + SMOOTHING_SDS * starts.std() * noise
    by_particle = jax.grad(lambda x: objective(x, mdp.equal_weights()).sum())(jittered).mean(0)
    (gradient,) = pull_back(by_particle)
    favoured = jax.vmap(partial(greedy, mdp.rows, choices))(gradient)
    states = mdp.rows.states
    gain = states.broadcast(states.sum(((favoured - query.policy) * gradient).T)).T
    score = objective(starts, mdp.equal_weights())
    return _Assessment(score, favoured, gain / jnp.maximum(starts.std(), 1e-30))


def _refine(mdp: MDP, choices: Space, query: Query, objective: Objective) -> StepPolicy:
    """Switch actions along the gradient of the start value's objective, while that objective rises.

    Each trial switches the states with the largest gains: at first all, and after a failure a
    quarter as many. A single switch that fails is set aside.
    """

    def assess(policy: StepPolicy) -> Any:
        return jax.device_get(_assess(mdp, choices, replace(query, policy=policy), objective))

    policy = query.policy
    score, favoured, gain = assess(policy)
    n_switches, failures = gain.size, 0
    for _ in range(MAX_ROUNDS):
        gains = np.unique(gain[gain > NEGLIGIBLE_GAIN])
        n_switches = min(n_switches, len(gains))
        if not n_switches or failures == MAX_FAILED_TRIALS:
            break
        trial = jnp.asarray(np.where(gain >= gains[-n_switches], favoured, policy))
        assessed = assess(trial)
        if assessed.score > score:
            policy, (score, favoured, gain) = trial, assessed
            n_switches, failures = gain.size, 0
            continue
        failures += 1
        if n_switches > 1:
            n_switches = max(n_switches // 4, 1)
        else:
            gain = np.where(gain >= gains[-1], 0, gain)
    return policy
