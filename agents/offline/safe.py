"""The default planner: BBI that leaves the logging policy only as far as the evidence bears.

To first order, a policy's gain over the logging policy has the error Σ (d - d_b)(s, a) ε(s, a), where d
is the discounted occupancy and ε the error of a backup. The planner raises a low quantile of the gain,

    mean gain - z × its sd

The sd's gradient is a penalty on each pair's reward, which grows as the policy leans on that pair more
than the log did. Each round computes the penalties, goes back through the steps for the values, and
moves towards a soft choice: the logged frequencies, tilted by each action's penalised backup.
"""

from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int
from scipy import special

from induct.agents.offline.backups import BackupModel, Backups
from induct.agents.offline.base import PlannedPolicy, Planner, PlanningProblem
from induct.inference.query import Query
from induct.inference.stages import mean_over_draws, occupancies_by_step, values_by_step
from induct.mdp.numerics.segments import Segments

# An advantage of this many of a state's posterior sds multiplies an action's odds by e.
TEMPERATURE = 0.3
# The policy first takes long steps, as policy iteration does. Since the penalties would make it swing
# to and fro, it then takes shrinking steps in its logarithm (mirror ascent), each of bounded size.
LONG_STEPS, LONG_STEP, ROUNDS = 8, 0.6, 21
MAX_LOG_STEP = 2
# An action that the log never took, but that the prior knows about, counts as taken this often.
UNTRIED_COUNT = 0.5
# An action that is being given up is dropped once it is this rare.
NEGLIGIBLE_PROBABILITY = 0.01

ByStep = Float[Array, "#steps rows"]


@dataclass(frozen=True)
class Safe:
    """The default objective of `plan`: a low quantile of the gain over the logging policy.

    The plan may mix actions. Where the log shows little, it stays near the logged frequencies.

    Attributes:
        level: The quantile, above 0 and at most 0.5. A lower one is more cautious.
    """

    level: float = 0.1

    def __post_init__(self) -> None:
        if not (isinstance(self.level, Real) and 0 < self.level <= 0.5):
            raise ValueError(
                f"The level of the objective safe must be above 0 and at most 0.5, not {self.level!r}."
            )


@dataclass(frozen=True)
class SafePlanner(Planner):
    """Plans for the objective `Safe`."""

    objective: Safe

    def plan(self, seed: int, problem: PlanningProblem) -> PlannedPolicy:
        model, query, rows = problem.backup_model, problem.query, problem.query.rows
        choices = rows.of_pairs_numpy(np.asarray(problem.choices.allowed))
        weight = choices * np.maximum(rows.of_pairs_numpy(problem.visits), UNTRIED_COUNT)
        caution = -special.ndtri(self.objective.level)
        logged = _occupancy(model, query)
        zeros = np.zeros(logged.shape)
        first = (np.asarray(query.policy) + zeros, zeros, np.zeros(len(query.start)))
        search = _Search(*map(jnp.asarray, first))
        for index in range(ROUNDS):
            search = _improve(model, query, search, logged, weight, caution, index)
        policy, before = np.asarray(search.policy), np.asarray(query.policy)
        policy = policy * (
            policy >= np.minimum(NEGLIGIBLE_PROBABILITY, np.where(before, before / 2, 1))
        )
        by_pair = np.moveaxis(rows.to_pairs_numpy(policy.T, 0), -1, 0)
        return by_pair / by_pair.sum(-1, keepdims=True).clip(1e-300)


class _Search(NamedTuple):
    """The policy so far, what is added to its rewards, and its values with that."""

    policy: ByStep
    bonus: ByStep
    value: Float[Array, "states"]


@jax.jit
def _occupancy(model: BackupModel, query: Query) -> ByStep:
    by_state = occupancies_by_step(model.mdp, query, mean_over_draws)
    return query.rows.states.broadcast(by_state.T).T * query.policy


@jax.jit
def _improve(
    model: BackupModel,
    query: Query,
    search: _Search,
    logged: ByStep,
    weight: Float[Array, "rows"],
    caution: Float[Array, ""],
    index: Int[Array, ""],
) -> _Search:
    """Round number `index`. `logged` is the logging policy's occupancy, and `weight` its counts."""
    current, states = replace(query, policy=search.policy), query.rows.states
    value, later = values_by_step(model.mdp, current, mean_over_draws, search.bonus, search.value)
    change, weight = _occupancy(model, current) - logged, weight * model.informed

    def add_errors(total: tuple[Array, Array], stage: tuple[Array, Array]) -> tuple[tuple, None]:
        backups, moved = model.backups(stage[0], query.discount), stage[1]
        return (total[0] + moved * backups.sampling_sd, total[1] + moved @ backups.deviation), None

    # The gain's error: each row's independent part, and draws of the rest. A row's error is the same
    # at every step, so these add up over the steps before they are squared.
    nothing = (jnp.zeros_like(weight), jnp.zeros(model.mdp.n_draws))
    (by_row, by_draw), _ = lax.scan(add_errors, nothing, (later, change))
    gain_sd = jnp.sqrt(by_row @ by_row + (by_draw**2).mean()).clip(1e-150)

    def choose(next_value: Float[Array, "states"]) -> tuple[Array, Array]:
        backups = model.backups(next_value, query.discount)
        covariance = backups.sampling_sd * by_row + backups.deviation @ by_draw / len(by_draw)
        bonus = backups.shrinkage - caution * covariance / gain_sd
        return _soft_choice(states, backups, bonus, weight), bonus

    choice, bonus = lax.map(choose, later)
    has_choice: Bool[Array, "rows"] = states.broadcast(states.sum(weight)) > 0
    policy = jnp.where(
        has_choice, _step_towards(states, search.policy, choice, index), search.policy
    )
    return _Search(policy, bonus, value.mean(1))


def _step_towards(
    states: Segments, policy: ByStep, choice: ByStep, index: Int[Array, ""]
) -> ByStep:
    log_ratio = jnp.log(choice.clip(1e-300) / policy.clip(1e-300)).clip(-MAX_LOG_STEP, MAX_LOG_STEP)
    odds = policy * jnp.exp(2 / (jnp.maximum(index - LONG_STEPS, 0) + 4) * log_ratio)
    short = states.shares(odds.T).T
    return jnp.where(index < LONG_STEPS, policy + LONG_STEP * (choice - policy), short)


def _soft_choice(
    states: Segments, backups: Backups, bonus: Float[Array, "rows"], weight: Float[Array, "rows"]
) -> Float[Array, "rows"]:
    """Each state's actions, with odds of `weight` times exp(score / (temperature × the state's sd))."""

    def in_state(items: Array) -> Array:
        return states.broadcast(states.sum(items))

    share = states.shares(weight)
    # An error that a state's actions share is no reason to doubt which is best.
    own = backups.deviation - in_state(share[:, None] * backups.deviation)
    variance = in_state(share * (backups.variance + (own**2).mean(1)))
    score = backups.mean + bonus
    # Differences that are rounding error must leave the logged frequencies as they are.
    sd = jnp.sqrt(variance) + 1e-8 * in_state(share * abs(score)) + 1e-100
    logit = jnp.where(weight > 0, (score - in_state(share * score)) / (TEMPERATURE * sd), -jnp.inf)
    largest = jax.ops.segment_max(logit, states.group, states.n_groups)
    odds = jnp.where(weight > 0, weight * jnp.exp(logit - states.broadcast(largest)), 0)
    return states.shares(odds)
