"""The default agent, `bbi`: Bayesian Backwards Induction with optimism about rarely tried pairs.

A prior that takes its scale from the rewards seen so far cannot expect a far larger one, so the
posterior alone would explore too little. The agent therefore treats a pair (s, a) as *unknown*
until it has been tried `min_visits` times, and is optimistic about unknown pairs.

- If rewards are learned, an unknown pair is given the value `v_max`, above anything seen, as in
  R-max (Brafman and Tennenholtz, 2002). The agent goes there and tries it.
- If rewards are known, the best that a pair can do is lead to the best state. An unknown pair is
  given a chance of that, which fades with its visits, as in BOLT (Araya-López, Thomas and Buffet,
  2012).

Among known pairs it chooses by an upper bound on the posterior of Q. Nothing depends on the unit of
the rewards.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Shaped

from induct.agents.base import ModelBased, Task
from induct.agents.bbi import greedy_choice
from induct.agents.objectives import Mean, Objective, Optimism, Quantile
from induct.inference.backward import ParticleWeights, backward_pass
from induct.inference.methods.method1 import CoupledInduction
from induct.inference.posterior import MDPPosterior
from induct.mdp.core import MDP, greedy
from induct.mdp.kernels import RowValues, Values
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.space import Policy, Space, StateValues, uniform_over
from induct.mdp.stats import SufficientStats

# Once rewards have taken this many values, their scale counts as known and a rare prize as unlikely.
MANY_REWARD_VALUES = 8

# With known rewards no visit is forced, so choices are closer, and the settings are scaled by
# these factors, which were tuned on NChain, DoubleLoop and Maze.
KNOWN_REWARDS_MORE_MDPS = 4
KNOWN_REWARDS_SHORTER_HORIZON = 3
KNOWN_REWARDS_FEWER_TRIES = 2
# Second tries come sooner where outcomes are random, and later where they are not.
KNOWN_REWARDS_PATIENCE_IF_RANDOM, KNOWN_REWARDS_PATIENCE_OTHERWISE = 0.5, 4


@pytree
class OptimisticInduction(CoupledInduction):
    """Method 1's backward step with Q ← (1 - w) Q + w Q_optimistic.

    Attributes:
        optimism_weight: w for each row, from 0 to 1.
        v_max: Q_optimistic for all rows. None makes it R + γ max_s V(s) for each row.
        terminal_values: The values after the last step.
    """

    optimism_weight: Float[Array, "rows"]
    v_max: Float[Array, ""] | None
    terminal_values: StateValues

    @property
    def exact_mdps(self) -> None:
        return None

    def last(self) -> Values:
        return self.mdp.zero_values() + self.terminal_values[:, None]

    def backup(self, key: PRNGKeyArray, psi: Values) -> tuple[RowValues, ParticleWeights, None]:
        q, weights, _ = super().backup(key, psi)
        optimistic = (
            self.mdp.reward + self.discount * psi.max(0) if self.v_max is None else self.v_max
        )
        w = self.optimism_weight[:, None]
        return (1 - w) * q + w * optimistic, weights, None


class _Experience(NamedTuple):
    """What the data so far say about how much exploring is left to do.

    Attributes:
        visits: How often each pair has been tried.
        found: Whether each state has been seen.
        random_outcomes: Some pair has led to two different states.
        states_missing: Some state has not been seen.
        varied_rewards: Rewards have taken at least `MANY_REWARD_VALUES` values.
    """

    visits: Int[Array, "states actions"]
    found: Bool[Array, "states 1"]
    random_outcomes: Bool[Array, ""]
    states_missing: Bool[Array, ""]
    varied_rewards: Bool[Array, ""]

    @classmethod
    def of(cls, space: Space, stats: SufficientStats) -> "_Experience":
        visits = stats.visits(space)
        arrivals = jax.ops.segment_sum(stats.count, stats.next_state, space.n_states)
        found = (arrivals + visits.sum(1) > 0)[:, None]
        return cls(
            visits,
            found,
            random_outcomes=(stats.count > 0).sum() > (visits > 0).sum(),
            states_missing=(space.allowed & ~found).any(),
            varied_rewards=_has_many_reward_values(stats),
        )

    def in_found_states(self, weight: Shaped[Array, "states actions"]) -> Float[Array, "rows"]:
        """The weights with 0 in unseen states. Some cannot be reached, and would attract the agent for ever."""
        return (weight * self.found).ravel().astype(float)


def _has_many_reward_values(stats: SufficientStats) -> Bool[Array, ""]:
    """Steps from each mean reward to the next larger one, which is faster than a sort."""
    value = jnp.array(-jnp.inf, stats.mean.dtype)
    for _ in range(MANY_REWARD_VALUES):
        value = stats.mean.min(where=(stats.count > 0) & (stats.mean > value), initial=jnp.inf)
    return value < jnp.inf


def _with_bonus_scaled(objective: Objective, factor: Array) -> Objective:
    """The mean, plus `factor` times what the objective adds to the mean."""

    def score(values: RowValues, weights: ParticleWeights) -> Float[Array, "rows"]:
        mean = Mean()(values, weights)
        return mean + factor * (objective(values, weights) - mean)

    return score


def _mix_evenly(
    actions: Bool[Array, "states actions"], in_states: Bool[Array, "states"], otherwise: Policy
) -> Policy:
    """Uniform over `actions` in these states, so that one plan, followed for long, tries them all."""
    return jnp.where(in_states[:, None], uniform_over(actions), otherwise)


@pytree
class Explorer(ModelBased):
    """The default agent, `bbi`: BBI that is optimistic about pairs it has rarely tried.

    Every pair must be tried once. More visits are required only while outcomes are random or some
    states are unseen, since only then can a first try mislead. Each plan ends in the mean values
    of the plan before it, so a short horizon still sees far. The defaults were tuned together on
    the tasks listed in the manual's page on agents.

    Attributes:
        objective: Scores the Q particles of each action. By default their mean plus half an sd.
        hope: Sets `v_max`. It is the value of earning for ever the best estimated reward plus this
            many times the range of the estimated rewards.
        retries: A budget of visits that the pairs share: `min_visits` is at most this over their
            number. It keeps the cost of exploring a large task in bounds.
        tries: The largest `min_visits` once every state has been seen.
        tries_when_lost: The largest `min_visits` while some state has not.
        tries_when_varied: Takes the place of `tries` once rewards have taken many values. The
            objective's bonus then grows by the ratio of the two.
        patience: `min_visits` grows with time, as 1 + sqrt(steps) / patience.
        horizon: The steps that each plan looks ahead.
        n_mdps: The number of posterior MDP draws in each plan.
    """

    objective: Objective = Optimism(0.5)
    hope: float = 3.0
    retries: float = 800.0
    tries: float = 8.0
    tries_when_lost: float = 25.0
    tries_when_varied: float = 3.0
    patience: float = 2.0
    horizon: int = static(default=60)
    n_mdps: int = static(default=8)

    def first_memory(self, task: Task) -> StateValues:
        return jnp.zeros(task.space.n_states)

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: StateValues
    ) -> tuple[StateValues, Policy]:
        learns_rewards = task.prior.known_rewards is None
        plan = self._plan_as_rmax if learns_rewards else self._plan_as_bolt
        return plan(key, task, posterior, _Experience.of(task.space, posterior.stats), memory)

    def _min_visits(
        self, seen: _Experience, tries: ArrayLike, patience: ArrayLike, n_pairs: Int[Array, ""]
    ) -> Float[Array, ""]:
        """The visits after which a pair is known: the least of three limits, and at least 1."""
        tries = jnp.where(seen.random_outcomes, tries, 1)
        by_need = jnp.where(seen.states_missing, self.tries_when_lost, tries)
        by_time = 1 + jnp.sqrt(seen.visits.sum(dtype=float)) / patience
        by_budget = self.retries / jnp.maximum(n_pairs, 1)
        return jnp.maximum(jnp.floor(jnp.minimum(jnp.minimum(by_time, by_need), by_budget)), 1)

    def _v_max(self, task: Task, mdp: MDP) -> Float[Array, ""]:
        allowed, reward = task.space.allowed.ravel(), mdp.reward.mean(1)
        best = reward.max(where=allowed, initial=-jnp.inf)
        worst = reward.min(where=allowed, initial=jnp.inf)
        # Ending an episode is as good as earning 0 for ever.
        never_ends = task.space.allowed.any(1).all()
        best = jnp.where(never_ends, best, jnp.maximum(best, 0))
        return (best + self.hope * (best - worst)) / (1 - task.discount)

    def _plan_as_rmax(
        self,
        key: PRNGKeyArray,
        task: Task,
        posterior: MDPPosterior,
        seen: _Experience,
        last_values: StateValues,
    ) -> tuple[StateValues, Policy]:
        space, mdp = task.space, posterior.draw(key, self.n_mdps)
        fewer_tries = jnp.minimum(self.tries_when_varied, self.tries)
        tries = jnp.where(seen.varied_rewards, fewer_tries, self.tries)
        min_visits = self._min_visits(seen, tries, self.patience, n_pairs=(seen.visits > 0).sum())
        unknown = space.allowed & (seen.visits < min_visits)
        # A larger bonus makes up for fewer forced visits.
        objective = _with_bonus_scaled(
            self.objective, jnp.maximum(self.tries, 1) / jnp.maximum(tries, 1)
        )
        induction = OptimisticInduction(
            mdp,
            task.discount,
            optimism_weight=seen.in_found_states(unknown),
            v_max=self._v_max(task, mdp),
            terminal_values=last_values,
        )
        first, _ = backward_pass(
            key, induction, self.horizon, greedy_choice(objective, mdp.rows, space)
        )
        # Mixing in the median's choice keeps one lucky particle from holding the agent in a loop.
        by_median = greedy(mdp.rows, space, Quantile(0.5)(first.q, first.weights))
        policy = (first.policy[:, 0] + by_median).reshape(unknown.shape) / 2
        return first.psi.mean(1), _mix_evenly(unknown, unknown.any(1), otherwise=policy)

    def _plan_as_bolt(
        self,
        key: PRNGKeyArray,
        task: Task,
        posterior: MDPPosterior,
        seen: _Experience,
        last_values: StateValues,
    ) -> tuple[StateValues, Policy]:
        space, mdp = task.space, posterior.draw(key, KNOWN_REWARDS_MORE_MDPS * self.n_mdps)
        horizon = math.ceil(self.horizon / KNOWN_REWARDS_SHORTER_HORIZON)
        tries = self.tries / KNOWN_REWARDS_FEWER_TRIES
        patience = self.patience * jnp.where(
            seen.random_outcomes, KNOWN_REWARDS_PATIENCE_IF_RANDOM, KNOWN_REWARDS_PATIENCE_OTHERWISE
        )
        min_visits = self._min_visits(seen, tries, patience, n_pairs=space.allowed.sum())
        # The bonus leads to second visits, so it is used only where those are wanted.
        objective = _with_bonus_scaled(self.objective, jnp.where(min_visits > 1, 1.0, 0.0))
        visits_short = jnp.maximum(min_visits - seen.visits, 0)
        induction = OptimisticInduction(
            mdp,
            task.discount,
            optimism_weight=seen.in_found_states(visits_short / (min_visits + 1)),
            v_max=None,
            terminal_values=last_values,
        )
        first, _ = backward_pass(key, induction, horizon, greedy_choice(objective, mdp.rows, space))
        policy = first.policy.reshape(space.allowed.shape)
        untried = space.allowed & (seen.visits == 0)
        chose_untried = (untried & (policy > 0)).any(1)
        return first.psi.mean(1), _mix_evenly(untried, chose_untried, otherwise=policy)
