"""The default agent: BBI that explores with the value distribution."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from induct.agents.base import ModelBased, Policy, Task
from induct.agents.bbi import choose_by
from induct.agents.objectives import Objective, Optimism
from induct.inference.backward import Coupled, Weights, backward_pass
from induct.inference.posterior import MDPPosterior
from induct.models.kernels import RowValues, Values
from induct.models.pytree import pytree, static


@pytree
class Hopeful(Coupled):
    hoped: Bool[Array, "rows"]
    hope: Float[Array, ""]
    beyond: Float[Array, "states"]

    def last(self) -> Values:
        return self.mdp.zero_values() + self.beyond[:, None]

    def backup(self, key: PRNGKeyArray, psi: Values) -> tuple[RowValues, Weights, None]:
        q, weights, _ = Coupled.backup(self, key, psi)
        return jnp.where(self.hoped[:, None], self.hope, q), weights, None


@pytree
class Explorer(ModelBased):
    objective: Objective = Optimism(1.0)
    hope: float = 1.0
    tries: float = 0.0
    warm: float = 1.0
    unknown: float = 0.0
    temper: float = 0.0
    horizon: int = static(default=60)
    n_mdps: int = static(default=8)

    def first_memory(self, task):
        return jnp.zeros(task.space.n_states)

    def plan(self, key, task, posterior, memory):
        space, table = task.space, posterior.table
        mdp = posterior.draw(key, self.n_mdps)
        visits = table.visits(space)
        outcomes = table.pairs.sum((table.count > 0) * 1).reshape(visits.shape)
        chance = (outcomes > 1).sum() / ((visits > 1).sum() + 1)
        need = 1 + self.tries * chance * jnp.log1p(visits.sum())
        entered = (
            jax.ops.segment_sum(table.count, table.next_state, space.n_states) + visits.sum(1)
        ) > 0
        fresh = (visits < jnp.floor(need)) & space.allowed
        hoped = fresh & (entered[:, None] | (self.unknown > 0))
        ok = space.allowed.ravel()
        mean = mdp.reward.mean(1)
        best, worst = mean.max(where=ok, initial=-jnp.inf), mean.min(where=ok, initial=jnp.inf)
        best = jnp.where(space.allowed.any(1).all(), best, jnp.maximum(best, 0))
        hope = (best + self.hope * (best - worst)) / (1 - task.discount)
        induction = Hopeful(mdp, task.discount, hoped.ravel(), hope, memory * self.warm)
        first, _ = backward_pass(
            key, induction, self.horizon, choose_by(self.objective, mdp.rows, space)
        )
        policy = first.policy.reshape(visits.shape)
        score = self.objective(first.q, first.weights).reshape(visits.shape)
        q = first.q.reshape(*visits.shape, -1)
        spread = (q - first.psi[:, None]).std(-1)
        gap = (score * policy).sum(1, keepdims=True) - score
        odds = jnp.exp(-jnp.maximum(gap, 0) / (self.temper * spread + 1e-20)) * space.allowed
        policy = jnp.where(fresh.any(1, keepdims=True), fresh, odds)
        return first.psi.mean(1), policy / jnp.maximum(policy.sum(1, keepdims=True), 1)
