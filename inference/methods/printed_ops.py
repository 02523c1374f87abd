"""The three costly steps of Algorithm 1, laid out for XLA. `method1_printed` has the algorithm.

Each docstring says what is computed. The order of the axes and the calls to `optimization_barrier`,
which stop XLA from computing an array again for each of its uses, affect only the speed.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from induct.mdp.core import MDP, RowPolicy
from induct.mdp.kernels import RowValues
from induct.mdp.numerics import variates
from induct.mdp.numerics.linalg import contract, cumsum_last_axis, search_sorted, sum_last_axis

# V^(k), u_j and w_jk of Algorithm 1.
SampledValues = Float[Array, "states values"]
Utilities = Float[Array, "mdps states"]
KernelWeights = Float[Array, "mdps values"]
# A term this far below the largest adds nothing, and its exponential would only be slow.
MIN_EXPONENT = -50

_barrier = lax.optimization_barrier


def kernel_weights(values: SampledValues, utilities: Utilities, width: ArrayLike) -> KernelWeights:
    """w_jk ∝ Σ_s exp(-(V^(k)(s) - u_j(s))² / 2 width²), summing to 1 / N_V over j for each k."""
    n_states, n_values = values.shape
    shape = (len(utilities), n_values)
    difference = (values[:, None] - utilities.T[..., None]) * (0.5**0.5 / width)
    exponent = _barrier(difference**2).reshape(n_states, -1)
    # Each k's terms are taken relative to its largest, so that they cannot all underflow.
    smallest = _barrier(jnp.tile(exponent.min(0).reshape(shape).min(0), len(utilities)))
    terms = _barrier(jnp.exp(jnp.maximum(smallest - exponent, MIN_EXPONENT)))
    weights = _barrier(contract("s,sn->n", jnp.ones(n_states), terms)).reshape(shape)
    return weights / (sum_last_axis(weights.T) * n_values)


def bellman_for_all_pairs(
    mdp: MDP, policy: RowPolicy, values: SampledValues, discount: ArrayLike
) -> Float[Array, "states mdps*values"]:
    """R_j^π + γ P_j^π V^(k) for every MDP j and every value k, in column j * N_V + k."""
    chain = mdp.chain(policy)
    assert chain.scale is not None
    reward, scale = _barrier((mdp.average(policy, mdp.reward), discount * chain.scale.T))
    # In this order the library repacks the small matrix, not the large one.
    product = contract("ms,sk->mk", chain.mass.reshape(-1, mdp.n_states), _barrier(values))
    next_value = _barrier(product).reshape(mdp.n_draws, mdp.n_states, -1).swapaxes(0, 1)
    return _barrier(reward[..., None] + scale[..., None] * next_value).reshape(mdp.n_states, -1)


def extend_rollouts(
    key: PRNGKeyArray,
    mdp: MDP,
    cumulative_rows: Float[Array, "mdps rows states"],
    policy: RowPolicy,
    utilities: Utilities,
    discount: ArrayLike,
) -> Utilities:
    """u_j(s) ← r + γ u_j(s'), for one simulated step (a, r, s') from each state of each MDP.

    Each result has the law of a fresh rollout's return, at a cost that does not grow with the horizon.
    """
    row, acts = _barrier(_sample_rows(key, mdp, policy))
    next_state = _sample_next_states(key, cumulative_rows, row)

    def at_row(values: RowValues) -> Utilities:
        return jnp.take_along_axis(jnp.broadcast_to(values, mdp.reward.shape).T, row, 1)

    reward = at_row(mdp.reward) + variates.normal(key, row.shape, stream=2) * at_row(mdp.reward_sd)
    return acts * (reward + discount * jnp.take_along_axis(utilities, next_state, 1))


def _sample_rows(
    key: PRNGKeyArray, mdp: MDP, policy: RowPolicy
) -> tuple[Int[Array, "mdps states"], Float[Array, "#mdps states"]]:
    """The row of an action drawn for each MDP and state, and 1 if the state has any action, else 0."""
    rows = mdp.rows
    cdf = cumsum_last_axis(jnp.moveaxis(rows.to_pairs(policy, 0.0), -1, 0))
    level = variates.uniform(key, (mdp.n_draws, mdp.n_states)) * cdf[..., -1]
    action = sum_last_axis((cdf < level[..., None]) * 1)
    row_of_pair = rows.to_pairs(jnp.arange(rows.size), 0)
    return row_of_pair[jnp.arange(mdp.n_states), action], jnp.sign(cdf[..., -1])


def _sample_next_states(
    key: PRNGKeyArray,
    cumulative_rows: Float[Array, "mdps rows states"],
    row: Int[Array, "mdps states"],
) -> Int[Array, "mdps states"]:
    """A successor for each of these rows, by a search of one flat array."""
    n_mdps, n_rows, n_states = cumulative_rows.shape
    first = (jnp.arange(n_mdps)[:, None] * n_rows + row) * n_states
    cdf = cumulative_rows.ravel()
    level = variates.uniform(key, row.shape, stream=1) * cdf[first + n_states - 1]
    return search_sorted(cdf, first, n_states, _barrier(level)) - first
