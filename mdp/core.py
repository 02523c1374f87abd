"""A batch of MDPs and its Bellman operators.

Values V have the axes (states, draws), and Q, rewards and policies have (rows, draws). See `rows`
for what a row is, and `kernels` for how transitions are stored.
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
    """Draws of an MDP, on the rows that are needed. A known MDP is a batch of one draw.

    Attributes:
        rows: The pairs that were drawn.
        kernel: The transition probabilities of each row.
        reward: The expected reward of each row.
        reward_sd: The sd of one reward about that, which only simulation needs.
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
        """An MDP, or a batch of them, from dense arrays. Its rewards have no noise."""
        n_states, n_actions = reward.shape[-2:]
        rows = Rows.all(Space.of(n_states, n_actions))
        kernel = DenseKernel(jnp.reshape(transition, (-1, rows.size, n_states)))
        by_row = jnp.reshape(reward, (-1, rows.size)).T
        return cls(rows, kernel, reward=by_row, reward_sd=jnp.zeros((1, 1)))

    @property
    def n_states(self) -> int:
        """The number of states, padding included."""
        return self.rows.states.n_groups

    @property
    def n_draws(self) -> int:
        """The number of MDPs in the batch."""
        return self.reward.shape[1]

    def equal_weights(self) -> Float[Array, "draws"]:
        """The weights of draws that are equally likely."""
        return jnp.full(self.n_draws, 1 / self.n_draws)

    def zero_values(self) -> Values:
        """V = 0 in every state and draw."""
        return jnp.zeros((self.n_states, self.n_draws), self.reward.dtype)

    def q_values(self, values: Values, discount: ArrayLike) -> RowValues:
        """Q = R + γ P V."""
        return self.reward + discount * self.kernel.expect(values)

    def average(self, policy: RowPolicy, q: RowValues) -> Values:
        """V(s) = Σ_a π(a | s) Q(s, a)."""
        return self.rows.states.sum(policy * q)

    def bellman(self, policy: RowPolicy, values: Values, discount: ArrayLike) -> Values:
        """The paper's Bellman operator: B^π_μ V = R^π + γ P^π V, in each draw μ."""
        return self.average(policy, self.q_values(values, discount))

    def chain(self, policy: RowPolicy) -> DenseKernel:
        """The policy's Markov chain P^π(s' | s) = Σ_a π(a | s) P(s' | s, a), with a row for each state."""
        states = self.rows.states
        kernel = as_dense(self.kernel)
        weight = jnp.broadcast_to(policy.T, kernel.mass.shape[:2])
        if kernel.scale is not None:
            weight = weight * kernel.scale
        if states.width == 1:
            return DenseKernel(kernel.mass, weight)

        def average_rows() -> DenseKernel:
            mass = jax.vmap(states.sum)(kernel.mass * weight[..., None])
            return DenseKernel(mass, jnp.ones(mass.shape[:2], mass.dtype))

        if policy.shape[1] > 1 or self.n_states <= MAX_UNROLLED_TERMS:
            return average_rows()

        # A deterministic policy that all draws share needs to read only one row of each state.
        taken = policy[:, 0] > 0

        def select_rows() -> DenseKernel:
            row = states.sum(jnp.arange(states.group.size) * taken)
            index = jnp.arange(len(kernel.mass))[:, None] * self.rows.size + row
            mass = take(kernel.mass.reshape(-1, self.n_states), index.ravel())
            return DenseKernel(mass.reshape(*index.shape, -1), jax.vmap(states.sum)(weight))

        is_deterministic = states.sum(taken * 1).max() <= 1
        return lax.cond(is_deterministic, select_rows, average_rows)

    def chain_matrix(self, policy: RowPolicy) -> Float[Array, "draws states states"]:
        """P^π as a matrix for each draw. A terminal state's row is 0."""
        return self.chain(policy).dense()


def greedy(rows: Rows, space: Space, score: Float[Array, "rows"]) -> Float[Array, "rows"]:
    """The policy that takes each state's allowed action of highest score, the first if they tie."""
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
    """R(s, a) = Σ_s' P(s' | s, a) r(s, a, s'), for each row and draw.

    Args:
        reward: r(s, a, s'), with length 1 on each axis that it does not depend on. Only a reward
            that depends on both the pair and the next state needs the dense kernel.
        space: The states and actions.
        rows: The rows of `kernel`.
        kernel: The transition probabilities.
        n: The number of draws.
    """
    depends_on_pair, depends_on_next_state = reward.shape[1:3] != (1, 1), reward.shape[3] > 1
    if depends_on_next_state and not depends_on_pair:
        return kernel.expect(jnp.broadcast_to(reward[:, 0, 0].T, (space.n_states, n)))
    by_pair = jnp.broadcast_to(reward, (len(reward), *space.allowed.shape, reward.shape[3]))
    by_row = jax.vmap(rows.of_pairs)(by_pair)
    mean = (kernel.dense() * by_row).sum(-1) if depends_on_next_state else by_row[..., 0]
    return jnp.broadcast_to(mean.T, (rows.size, n))
