"""Method 1 as Algorithm 1 prints it, and its mean-field limit.

Both refit a Gaussian at every stage. That forgets which MDP a value came from, so their spread is
about a tenth of the posterior's.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from induct.inference.backward import Weights
from induct.models import variates
from induct.models.linalg import FEW, contract, cumulative, search, total, triangular_factor
from induct.models.mdp import MDP, Dense, RowPolicy, RowValues
from induct.models.pytree import pytree, static
from induct.models.table import Table

N_MDPS = 10
N_VALUES = 20

Returns = Float[Array, "mdps states"]
PairWeights = Float[Array, "mdps values"]


class Gaussian(NamedTuple):
    """ψ_i of Eq. 9, by a factor of its covariance, which is singular when states are many."""

    mean: Float[Array, "states"]
    factor: Float[Array, "states rank"]

    @classmethod
    def fitted(cls, points: Float[Array, "states n"], weights: Float[Array, "n"]) -> "Gaussian":
        mean = contract("sn,n->s", points, weights)
        factor = jnp.sqrt(weights) * (points - mean[:, None])
        # With few states a square factor does as well, and needs far fewer normal variates.
        return cls(mean, triangular_factor(factor.T).T if len(mean) <= FEW else factor)

    def sample(self, key: PRNGKeyArray, n: int) -> Float[Array, "states n"]:
        noise = variates.normal(key, (self.factor.shape[1], n)).astype(self.factor.dtype)
        return self.mean[:, None] + contract("sr,rn->sn", self.factor, noise)


class Refit(NamedTuple):
    """The fitted Gaussian, a rollout's return from each state of each MDP, and the weights used."""

    gaussian: Gaussian
    returns: Returns
    weights: PairWeights


class _Work(NamedTuple):
    values: Float[Array, "states values"]
    returns: Returns
    weights: PairWeights


def kernel_width(table: Table, discount: ArrayLike, horizon: int) -> Float[Array, ""]:
    """1% of the span that values can have. The paper gives no width."""
    means = table.rewards.pooled(table.pairs).mean
    return 0.01 * jnp.maximum(jnp.ptp(means), 1) / jnp.maximum(1 - discount, 1 / horizon)


@pytree
class Printed:
    """Lines 5 to 11 of Algorithm 1. With `width` None the weights are uniform: mean-field.

    Attributes:
        edges: The running sums of the transition rows, for rollouts.
    """

    mdp: MDP
    edges: Float[Array, "mdps rows states"]
    discount: ArrayLike
    width: ArrayLike | None
    n_values: int = static(default=N_VALUES)

    @classmethod
    def of(cls, mdp: MDP, discount: ArrayLike, width: ArrayLike | None) -> "Printed":
        kernel = mdp.kernel if isinstance(mdp.kernel, Dense) else Dense(mdp.kernel.dense())
        return cls(replace(mdp, kernel=kernel), cumulative(kernel.mass), discount, width)

    def last(self) -> Refit:
        weights = jnp.zeros((self.mdp.n_draws, self.n_values))
        points = jnp.zeros((self.mdp.n_states, weights.size))
        return Refit(Gaussian.fitted(points, weights.ravel()), self.mdp.zero_values().T, weights)

    def _weights(self, values: Float[Array, "states values"], returns: Returns) -> PairWeights:
        """w_jk of line 7, normalised over j for each k, and to 1 in all."""
        shape = (len(returns), values.shape[1])
        if self.width is None:
            return jnp.full(shape, 1 / (shape[0] * shape[1]))
        apart = (values[:, None] - returns.T[..., None]) * (0.5**0.5 / self.width)
        distance = lax.optimization_barrier(apart**2).reshape(len(values), -1)
        nearest = lax.optimization_barrier(
            jnp.tile(distance.min(0).reshape(shape).min(0), shape[0])
        )
        # Far below the largest term, the exponential would only be slow.
        kernel = lax.optimization_barrier(jnp.exp(jnp.maximum(nearest - distance, -50)))
        weights = lax.optimization_barrier(
            contract("s,sn->n", jnp.ones(len(kernel)), kernel)
        ).reshape(shape)
        return weights / (total(weights.T) * shape[1])

    def backup(self, key: PRNGKeyArray, psi: Refit) -> tuple[RowValues, Weights, _Work]:
        """Eq. 11, with one particle for each MDP: its backup of the values weighted to it."""
        values = psi.gaussian.sample(key, self.n_values)
        weights = self._weights(values, psi.returns)
        share = total(weights)
        matched = contract("jk,sk->js", weights / jnp.maximum(share, 1e-30)[:, None], values).T
        q = self.mdp.q_values(matched, self.discount)
        return q, share, _Work(values, psi.returns, weights)

    def advance(self, key: PRNGKeyArray, work: _Work, q: RowValues, policy: RowPolicy) -> Refit:
        mdp, chain = self.mdp, self.mdp.chain(policy)
        assert chain.scale is not None
        reward, scale = lax.optimization_barrier(
            (mdp.average(policy, mdp.reward), self.discount * chain.scale.T)
        )
        # In this order the library repacks the small matrix, not the large one.
        future = contract(
            "ms,sk->mk", chain.mass.reshape(-1, mdp.n_states), lax.optimization_barrier(work.values)
        )
        future = (
            lax.optimization_barrier(future).reshape(mdp.n_draws, mdp.n_states, -1).swapaxes(0, 1)
        )
        points = lax.optimization_barrier(reward[..., None] + scale[..., None] * future).reshape(
            mdp.n_states, -1
        )
        returns = work.returns if self.width is None else self._roll(key, policy, work.returns)
        return Refit(Gaussian.fitted(points, work.weights.ravel()), returns, work.weights)

    def _roll(self, key: PRNGKeyArray, policy: RowPolicy, returns: Returns) -> Returns:
        """Line 6: one more simulated step in front of each MDP's rollouts."""
        mdp, (n_mdps, n_states) = self.mdp, returns.shape
        row, goes_on = lax.optimization_barrier(_sample_rows(key, mdp, policy))
        first = (jnp.arange(n_mdps)[:, None] * mdp.rows.size + row) * n_states
        edges = self.edges.ravel()
        point = variates.uniform(key, returns.shape, 1) * edges[first + n_states - 1]
        after = search(edges, first, n_states, lax.optimization_barrier(point)) - first

        def of_row(values: RowValues) -> Returns:
            return jnp.take_along_axis(jnp.broadcast_to(values, mdp.reward.shape).T, row, 1)

        reward = of_row(mdp.reward) + variates.normal(key, row.shape, 2) * of_row(mdp.reward_sd)
        return goes_on * (reward + self.discount * jnp.take_along_axis(returns, after, 1))


def _sample_rows(
    key: PRNGKeyArray, mdp: MDP, policy: RowPolicy
) -> tuple[Int[Array, "mdps states"], Float[Array, "#mdps states"]]:
    """The row of an action drawn for each MDP and state, and 0 or 1 for whether there is any."""
    rows = mdp.rows
    upper = cumulative(jnp.moveaxis(rows.to_pairs(policy, 0.0), -1, 0))
    point = variates.uniform(key, (mdp.n_draws, mdp.n_states)) * upper[..., -1]
    action = total((upper < point[..., None]) * 1)
    row_of_pair = rows.to_pairs(jnp.arange(rows.size), 0)
    return row_of_pair[jnp.arange(mdp.n_states), action], jnp.sign(upper[..., -1])
