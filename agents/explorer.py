"""The default agent: BBI that explores with its value distribution.

No prior that takes its scale from the rewards seen so far can expect a far larger one. So a pair
that has hardly been tried is also hoped to be worth more than anything known, as in R-max. Where
rewards are known, the most that it can do is lead to the best state, and that is the hope, as in
BOLT. Nothing here depends on the unit of the rewards.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Shaped

from induct.agents.base import ModelBased, Policy, Task
from induct.agents.bbi import choose_by
from induct.agents.objectives import Mean, Objective, Optimism, Quantile
from induct.inference.backward import Coupled, Weights, backward_pass
from induct.inference.posterior import MDPPosterior
from induct.models.kernels import RowValues, Values
from induct.models.mdp import MDP, greedy
from induct.models.pytree import pytree, static
from induct.models.rewards import KnownRewards
from induct.models.space import Space
from induct.models.table import Table

StateValues = Float[Array, "states"]
Pairs = Bool[Array, "states actions"]
MANY_REWARDS = 8


@pytree
class Hopeful(Coupled):
    """Method 1, with each row's Q moved towards a hope, and with `beyond` after the last step.

    Attributes:
        faith: How far each Q moves, from 0 to 1.
        hope: None for the row's reward and then the value of the best state.
    """

    faith: Float[Array, "rows"]
    hope: Float[Array, ""] | None
    beyond: StateValues

    def last(self) -> Values:
        return self.mdp.zero_values() + self.beyond[:, None]

    def backup(self, key: PRNGKeyArray, psi: Values) -> tuple[RowValues, Weights, None]:
        q, weights, _ = Coupled.backup(self, key, psi)
        hope = self.mdp.reward + self.discount * psi.max(0) if self.hope is None else self.hope
        return (1 - self.faith[:, None]) * q + self.faith[:, None] * hope, weights, None


def _takes_many_values(table: Table) -> Bool[Array, ""]:
    lowest = jnp.array(-jnp.inf, table.mean.dtype)
    for _ in range(MANY_REWARDS):
        lowest = table.mean.min(where=(table.count > 0) & (table.mean > lowest), initial=jnp.inf)
    return lowest < jnp.inf


class _Seen(NamedTuple):
    """
    Attributes:
        random: Some pair has had two outcomes.
        lost: Some state has not been found.
        varied: Rewards have taken many values, so that their scale is known and a rare prize unlikely.
    """

    visits: Int[Array, "states actions"]
    found: Bool[Array, "states 1"]
    random: Bool[Array, ""]
    lost: Bool[Array, ""]
    varied: Bool[Array, ""]

    @classmethod
    def of(cls, space: Space, table: Table) -> "_Seen":
        visits = table.visits(space)
        entries = jax.ops.segment_sum(table.count, table.next_state, space.n_states)
        found = (entries + visits.sum(1) > 0)[:, None]
        random = (table.count > 0).sum() > (visits > 0).sum()
        return cls(visits, found, random, (space.allowed & ~found).any(), _takes_many_values(table))

    def where_found(self, faith: Shaped[Array, "states actions"]) -> Float[Array, "rows"]:
        """Hope for states never found would be a lure for ever, since some cannot be reached."""
        return (faith * self.found).ravel().astype(float)


def _scaled(objective: Objective, factor: Array) -> Objective:
    """The objective's departure from the mean, times `factor`."""

    def score(values: RowValues, weights: Weights) -> Float[Array, "rows"]:
        mean = Mean()(values, weights)
        return mean + factor * (objective(values, weights) - mean)

    return score


def _evenly_among(pairs: Pairs, where: Bool[Array, "states actions"], otherwise: Policy) -> Policy:
    """Mixes a state's `pairs` if one is in `where`: a plan that is followed long then tries them all."""
    even = pairs / jnp.maximum(pairs.sum(1, keepdims=True), 1)
    return jnp.where((pairs & where).any(1, keepdims=True), even, otherwise)


@pytree
class Explorer(ModelBased):
    """Each plan ends in the last plan's mean values, so a short horizon still sees far.

    Attributes:
        hope: How far above the best known reward a new pair is hoped to pay for ever, in ranges of them.
        retries: The tries to share among the pairs, in case a first try was unlucky.
        tries: The most that one pair is owed for that reason; see `_Seen` for lost and varied.
        patience: A pair is owed one more try for this much growth in the root of the steps taken.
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

    def _owed(
        self, seen: _Seen, most: ArrayLike, patience: ArrayLike, sharing: Int[Array, ""]
    ) -> Float[Array, ""]:
        """The tries that a pair is owed. One is enough if all states are found and nothing is random."""
        needed = jnp.where(seen.lost, self.tries_when_lost, most * seen.random)
        by_time = 1 + jnp.sqrt(seen.visits.sum(dtype=float)) / patience
        share = self.retries / jnp.maximum(sharing, 1)
        return jnp.maximum(jnp.floor(jnp.minimum(jnp.minimum(by_time, needed), share)), 1)

    def _hope(self, task: Task, mdp: MDP) -> Float[Array, ""]:
        allowed, reward = task.space.allowed.ravel(), mdp.reward.mean(1)
        best = reward.max(where=allowed, initial=-jnp.inf)
        worst = reward.min(where=allowed, initial=jnp.inf)
        # Ending an episode is as good as earning 0 for ever.
        best = jnp.where(task.space.allowed.any(1).all(), best, jnp.maximum(best, 0))
        return (best + self.hope * (best - worst)) / (1 - task.discount)

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: StateValues
    ) -> tuple[StateValues, Policy]:
        known = isinstance(getattr(task.prior, "rewards", None), KnownRewards)
        planner = self._seek_transitions if known else self._seek_rewards
        return planner(key, task, posterior, _Seen.of(task.space, posterior.table), memory)

    def _seek_rewards(
        self,
        key: PRNGKeyArray,
        task: Task,
        posterior: MDPPosterior,
        seen: _Seen,
        beyond: StateValues,
    ) -> tuple[StateValues, Policy]:
        space, mdp = task.space, posterior.draw(key, self.n_mdps)
        most = jnp.where(seen.varied, jnp.minimum(self.tries_when_varied, self.tries), self.tries)
        owed = self._owed(seen, most, self.patience, (seen.visits > 0).sum())
        fresh = space.allowed & (seen.visits < owed)
        # More optimism makes up for fewer forced tries.
        score = _scaled(self.objective, jnp.maximum(self.tries, 1) / jnp.maximum(most, 1))
        induction = Hopeful(
            mdp, task.discount, seen.where_found(fresh), self._hope(task, mdp), beyond
        )
        first, _ = backward_pass(key, induction, self.horizon, choose_by(score, mdp.rows, space))
        # Mixing in the median's choice keeps one lucky particle from holding the agent in a loop.
        cautious = greedy(mdp.rows, space, Quantile(0.5)(first.q, first.weights))
        policy = (first.policy[:, 0] + cautious).reshape(fresh.shape) / 2
        return first.psi.mean(1), _evenly_among(fresh, fresh, policy)

    def _seek_transitions(
        self,
        key: PRNGKeyArray,
        task: Task,
        posterior: MDPPosterior,
        seen: _Seen,
        beyond: StateValues,
    ) -> tuple[StateValues, Policy]:
        """No try is forced here, so choices are closer: they get more particles, on a shorter horizon."""
        space, mdp = task.space, posterior.draw(key, 4 * self.n_mdps)
        patience = self.patience * jnp.where(seen.random, 0.5, 4)
        owed = self._owed(seen, self.tries / 2, patience, space.allowed.sum())
        # Optimism asks for second tries, so it is only for where they are owed.
        score = _scaled(self.objective, owed > 1)
        faith = seen.where_found(jnp.maximum(owed - seen.visits, 0) / (owed + 1))
        induction = Hopeful(mdp, task.discount, faith, None, beyond)
        first, _ = backward_pass(
            key, induction, -(-self.horizon // 3), choose_by(score, mdp.rows, space)
        )
        policy = first.policy.reshape(space.allowed.shape)
        return first.psi.mean(1), _evenly_among(
            space.allowed & (seen.visits == 0), policy > 0, policy
        )
