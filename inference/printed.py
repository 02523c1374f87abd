"""Method 1 as Algorithm 1 prints it, and its mean-field limit.

Both refit a Gaussian at every stage. That forgets which MDP a value came from, so their spread is
about a tenth of the posterior's.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.backward import Weights
from induct.models import variates
from induct.models.mdp import MDP, Dense, RowPolicy, RowValues
from induct.models.pytree import pytree, static
from induct.models.table import Table

N_MDPS = 10
N_VALUES = 20
HIGHEST = lax.Precision.HIGHEST


class Gaussian(NamedTuple):
    """ψ_i of Eq. 9, by a factor of its covariance, which is singular when states are many."""

    mean: Float[Array, "states"]
    factor: Float[Array, "rank states"]

    def sample(self, key: PRNGKeyArray, n: int) -> Float[Array, "n states"]:
        noise = variates.normal(key, (n, len(self.factor))).astype(self.factor.dtype)
        return self.mean + jnp.matmul(noise, self.factor, precision=HIGHEST)


class Refit(NamedTuple):
    """The fitted Gaussian, one rollout return from every state of each MDP, and the weights used."""

    gaussian: Gaussian
    returns: Float[Array, "mdps states"]
    weights: Float[Array, "mdps values"]


class _Work(NamedTuple):
    values: Float[Array, "values states"]
    returns: Float[Array, "mdps states"]
    weights: Float[Array, "mdps values"]


def kernel_width(table: Table, discount: ArrayLike, horizon: int) -> Float[Array, ""]:
    """1% of the span that values can have. The paper gives no width."""
    means = table.rewards.pooled(table.pairs).mean
    return 0.01 * jnp.maximum(jnp.ptp(means), 1) / jnp.maximum(1 - discount, 1 / horizon)


@pytree
class Printed:
    """Lines 5 to 11 of Algorithm 1. With `width` None the weights are uniform: mean-field."""

    mdp: MDP
    discount: ArrayLike
    width: ArrayLike | None
    n_values: int = static(default=N_VALUES)

    @classmethod
    def of(
        cls, mdp: MDP, discount: ArrayLike, width: ArrayLike | None, n_values: int = N_VALUES
    ) -> "Printed":
        dense = MDP(mdp.rows, Dense(mdp.kernel.dense()), mdp.reward, mdp.reward_sd)
        return cls(dense, discount, width, n_values)

    def last(self) -> Refit:
        shape = (self.mdp.n_draws, self.n_values)
        returns = self.mdp.zero_values().T
        factor = jnp.zeros((shape[0] * shape[1], self.mdp.n_states))
        return Refit(Gaussian(returns[0], factor), returns, jnp.zeros(shape))

    def _weights(
        self, values: Float[Array, "values states"], returns: Float[Array, "mdps states"]
    ) -> Float[Array, "mdps values"]:
        """w_jk of line 7, normalised over j for each k, and to 1 in all."""
        if self.width is None:
            return jnp.full((len(returns), len(values)), 1 / (len(returns) * len(values)))
        log_kernel = -0.5 * ((values - returns[:, None]) / self.width) ** 2
        weights = jnp.exp(log_kernel - log_kernel.max((0, 2), keepdims=True)).sum(-1)
        return weights / (weights.sum(0) * len(values))

    def backup(self, key: PRNGKeyArray, psi: Refit) -> tuple[RowValues, Weights, _Work]:
        """Eq. 11, with one particle for each MDP: its backup of the values weighted to it."""
        values = psi.gaussian.sample(key, self.n_values)
        weights = self._weights(values, psi.returns)
        share = weights.sum(1)
        matched = jnp.matmul(
            weights / jnp.maximum(share, 1e-30)[:, None], values, precision=HIGHEST
        )
        q = self.mdp.q_values(matched.T, self.discount)
        return q, share, _Work(values, psi.returns, weights)

    def advance(self, key: PRNGKeyArray, work: _Work, q: RowValues, policy: RowPolicy) -> Refit:
        chain = self.mdp.chain_matrix(policy)
        reward = self.mdp.average(policy, self.mdp.reward).T
        future = jnp.einsum("jst,kt->jks", chain, work.values, precision=HIGHEST)
        backed_up = (reward[:, None] + self.discount * future).reshape(-1, self.mdp.n_states)
        weights = work.weights.ravel()
        mean = jnp.matmul(weights, backed_up, precision=HIGHEST)
        gaussian = Gaussian(mean, jnp.sqrt(weights)[:, None] * (backed_up - mean))
        if self.width is None:
            return Refit(gaussian, work.returns, work.weights)
        return Refit(gaussian, self._roll(key, policy, work.returns), work.weights)

    def _roll(
        self, key: PRNGKeyArray, policy: RowPolicy, returns: Float[Array, "mdps states"]
    ) -> Float[Array, "mdps states"]:
        """Line 6: one more simulated step in front of each MDP's rollouts."""
        mdp = self.mdp
        taken = _sample_rows(key, mdp, policy)
        chain = mdp.chain_matrix(taken)
        passed = jnp.cumsum(chain, -1) < variates.uniform(key, (*returns.shape, 1), 1)
        after = jnp.minimum(passed.sum(-1), mdp.n_states - 1)
        noise = variates.normal(key, mdp.reward.shape, 2) * mdp.reward_sd
        reward = mdp.average(taken, mdp.reward + noise).T
        goes_on = mdp.rows.states.sum(taken).T
        return reward + self.discount * goes_on * jnp.take_along_axis(returns, after, 1)


def _sample_rows(key: PRNGKeyArray, mdp: MDP, policy: RowPolicy) -> RowValues:
    """One action for each state and MDP, as a policy that is sure of it."""
    by_state = mdp.rows.to_pairs(policy, 0.0)
    upper = jnp.cumsum(by_state, 1)
    point = variates.uniform(key, (mdp.n_states, 1, mdp.n_draws)) * upper[:, -1:]
    action = (upper < point).sum(1, keepdims=True)
    taken = (jnp.arange(mdp.rows.n_actions)[:, None] == action) & (by_state > 0)
    return jax.vmap(mdp.rows.of_policy, -1, -1)(taken.astype(float))
