"""The default agent: BBI that explores with its value distribution.

No prior that takes its scale from the rewards seen so far can expect a far larger one. So a pair
that has hardly been tried is also hoped to be worth more than anything known, as in R-max. Nothing
here depends on the unit of the rewards.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from induct.agents.base import ModelBased, Policy, Task
from induct.agents.bbi import choose_by
from induct.agents.objectives import Objective, Optimism, Quantile
from induct.inference.backward import Coupled, Weights, backward_pass
from induct.inference.posterior import MDPPosterior
from induct.models.kernels import RowValues, Values
from induct.models.mdp import MDP, greedy
from induct.models.pytree import pytree, static
from induct.models.rewards import KnownRewards
from induct.models.table import Table

StateValues = Float[Array, "states"]


@pytree
class Hopeful(Coupled):
    """Method 1, with the Q of some rows fixed at `hope`, and with `beyond` after the last step."""

    hoped: Bool[Array, "rows"]
    hope: Float[Array, ""]
    beyond: StateValues

    def last(self) -> Values:
        return self.mdp.zero_values() + self.beyond[:, None]

    def backup(self, key: PRNGKeyArray, psi: Values) -> tuple[RowValues, Weights, None]:
        q, weights, _ = Coupled.backup(self, key, psi)
        return jnp.where(self.hoped[:, None], self.hope, q), weights, None


@pytree
class Explorer(ModelBased):
    """Each plan ends in the last plan's mean values, so a short horizon still sees far.

    Attributes:
        hope: How far above the best known reward a new pair is hoped to pay for ever, in ranges of them.
        retries: The tries to share among the pairs found, in case a first try was unlucky.
        tries: The most that one pair is owed for that reason; `tries_when_lost` while a state is not found.
        patience: A pair is owed one more try for this much growth in the root of the steps taken.
    """

    objective: Objective = Optimism(0.5)
    hope: float = 3.0
    retries: float = 800.0
    tries: float = 8.0
    tries_when_lost: float = 25.0
    patience: float = 2.0
    horizon: int = static(default=60)
    n_mdps: int = static(default=8)

    def first_memory(self, task: Task) -> StateValues:
        return jnp.zeros(task.space.n_states)

    def _fresh(
        self, task: Task, table: Table
    ) -> tuple[Bool[Array, "states actions"], Bool[Array, "states"]]:
        """The pairs that are owed a try, and the states that have been found."""
        space, rewards_known = (
            task.space,
            isinstance(getattr(task.prior, "rewards", None), KnownRewards),
        )
        visits = table.visits(space)
        found = (
            jax.ops.segment_sum(table.count, table.next_state, space.n_states) + visits.sum(1)
        ) > 0
        tried = (visits > 0).sum()
        # One try is enough if rewards are known, or if all states are found and nothing is random.
        random = (table.count > 0).sum() > tried
        lost = (space.allowed.any(1) & ~found).any()
        most = jnp.where(lost, self.tries_when_lost, self.tries * random) * (not rewards_known)
        by_time = 1 + jnp.sqrt(visits.sum(dtype=float)) / self.patience
        tries = jnp.minimum(jnp.minimum(by_time, most), self.retries / jnp.maximum(tried, 1))
        return space.allowed & ((visits == 0) | (visits + 1 <= tries)), found

    def _hope(self, task: Task, mdp: MDP) -> Float[Array, ""]:
        allowed, reward = task.space.allowed.ravel(), mdp.reward.mean(1)
        best, worst = (
            reward.max(where=allowed, initial=-jnp.inf),
            reward.min(where=allowed, initial=jnp.inf),
        )
        # Ending an episode is as good as earning 0 for ever.
        best = jnp.where(task.space.allowed.any(1).all(), best, jnp.maximum(best, 0))
        return (best + self.hope * (best - worst)) / (1 - task.discount)

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: StateValues
    ) -> tuple[StateValues, Policy]:
        mdp, (fresh, found) = (
            posterior.draw(key, self.n_mdps),
            self._fresh(task, posterior.table),
        )
        # Hope for states never found would be a lure for ever, since some cannot be reached.
        hoped = (fresh & found[:, None]).ravel()
        induction = Hopeful(mdp, task.discount, hoped, self._hope(task, mdp), memory)
        first, _ = backward_pass(
            key, induction, self.horizon, choose_by(self.objective, mdp.rows, task.space)
        )
        # A plan is followed for long. Mixing in the median's choice keeps one lucky particle from
        # holding the agent in a loop, and mixing a state's fresh actions tries many pairs at once.
        cautious = greedy(mdp.rows, task.space, Quantile(0.5)(first.q, first.weights))
        planned = (first.policy[:, 0] + cautious).reshape(fresh.shape) / 2
        n_fresh = fresh.sum(1, keepdims=True)
        return first.psi.mean(1), jnp.where(n_fresh > 0, fresh / jnp.maximum(n_fresh, 1), planned)
