"""A batch of MDPs and its Bellman operators.

Draws are the last axis of every value array, so that a sparse lookup reads them side by side.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from induct.mdp.kernels import DenseKernel, Kernel, RowValues, Values, as_dense
from induct.mdp.numerics.linalg import MAX_UNROLLED_TERMS
from induct.mdp.numerics.pytree import pytree
from induct.mdp.numerics.segments import take
from induct.mdp.rows import Rows
from induct.mdp.space import Space

# The probability of each row in its state; the last axis is 1 where all draws share the policy.
RowPolicy = Float[Array, "rows #draws"]


@pytree
class MDP:
    """Draws of an MDP, on the rows that are needed.

    Attributes:
        reward: The expected reward.
        reward_sd: The noise of one reward about it, which only simulation needs.
    """

    rows: Rows
    kernel: Kernel
    reward: RowValues
    reward_sd: Float[Array, "#rows #draws"]

    @classmethod
    def from_arrays(
        cls,
        transition: Float[Array, "*draws states actions states"],
        reward: Float[Array, "*draws states actions"],
    ) -> "MDP":
        n_states, n_actions = reward.shape[-2:]
        rows = Rows.all(Space.of(n_states, n_actions))
        kernel = DenseKernel(jnp.reshape(transition, (-1, rows.size, n_states)))
        return cls(rows, kernel, jnp.reshape(reward, (-1, rows.size)).T, jnp.zeros((1, 1)))

    @property
    def n_states(self) -> int:
        return self.rows.states.n_groups

    @property
    def n_draws(self) -> int:
        return self.reward.shape[1]

    def equal_weights(self) -> Float[Array, "draws"]:
        """The weights of draws that are equally likely."""
        return jnp.full(self.n_draws, 1 / self.n_draws)

    def zero_values(self) -> Values:
        return jnp.zeros((self.n_states, self.n_draws), self.reward.dtype)

    def q_values(self, values: Values, discount: ArrayLike) -> RowValues:
        """Q = R + γ P V."""
        return self.reward + discount * self.kernel.expect(values)

    def average(self, policy: RowPolicy, q: RowValues) -> Values:
        """V(s) = Σ_a π(a | s) Q(s, a)."""
        return self.rows.states.sum(policy * q)

    def bellman(self, policy: RowPolicy, values: Values, discount: ArrayLike) -> Values:
        """The paper's operator B^π_μ."""
        return self.average(policy, self.q_values(values, discount))

    def chain(self, policy: RowPolicy) -> DenseKernel:
        """P^π, the Markov chain that the policy induces."""
        states = self.rows.states
        kernel = as_dense(self.kernel)
        weight = jnp.broadcast_to(policy.T, kernel.mass.shape[:2])
        if kernel.scale is not None:
            weight = weight * kernel.scale
        if states.width == 1:
            return DenseKernel(kernel.mass, weight)

        def mixed() -> DenseKernel:
            mass = jax.vmap(states.sum)(kernel.mass * weight[..., None])
            return DenseKernel(mass, jnp.ones(mass.shape[:2], mass.dtype))

        def picked() -> DenseKernel:
            row = states.sum(jnp.arange(states.group.size) * taken)
            index = jnp.arange(self.n_draws)[:, None] * self.rows.size + row
            mass = take(kernel.mass.reshape(-1, self.n_states), index.ravel())
            return DenseKernel(mass.reshape(*index.shape, -1), jax.vmap(states.sum)(weight))

        if policy.shape[1] > 1 or self.n_states <= MAX_UNROLLED_TERMS:
            return mixed()
        taken = policy[:, 0] > 0
        return lax.cond(states.sum(taken * 1).max() <= 1, picked, mixed)

    def chain_matrix(self, policy: RowPolicy) -> Float[Array, "draws states states"]:
        return self.chain(policy).dense()


def greedy(rows: Rows, space: Space, score: Float[Array, "rows"]) -> Float[Array, "rows"]:
    """The policy that takes the first best allowed action in each state."""
    masked = jnp.where(space.allowed, rows.to_pairs(score, -jnp.inf), -jnp.inf)
    chosen = (jnp.arange(space.n_actions) == masked.argmax(1)[:, None]) & space.allowed
    return rows.of_policy(chosen.astype(score.dtype))


def draws_by_pair(values: RowValues, space: Space) -> Float[Array, "draws states actions"]:
    """Values on all rows, rearranged with the draws first."""
    return values.T.reshape(-1, *space.allowed.shape)


def expected_reward(
    reward: Float[Array, "#draws #states #actions #states"],
    space: Space,
    rows: Rows,
    kernel: Kernel,
    n: int,
) -> RowValues:
    """The mean over next states of rewards that may depend on any of (s, a, s')."""
    if reward.shape[1:3] == (1, 1) and reward.shape[3] > 1:
        return kernel.expect(jnp.broadcast_to(reward[:, 0, 0].T, (space.n_states, n)))
    by_pair = jnp.broadcast_to(reward, (len(reward), *space.allowed.shape, reward.shape[3]))
    by_row = jax.vmap(rows.of_pairs)(by_pair)
    mean = by_row[..., 0] if reward.shape[3] == 1 else (kernel.dense() * by_row).sum(-1)
    return jnp.broadcast_to(mean.T, (rows.size, n))
