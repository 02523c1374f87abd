"""The best policy of a known MDP."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from induct.mdp.core import MDP, greedy
from induct.mdp.kernels import Values
from induct.mdp.numerics.linalg import max_last_axis
from induct.mdp.solvers import DIRECT_STATES, policy_value, solver_tolerance
from induct.mdp.space import Space

# Backups between two looks at whether the policy has settled.
BACKUPS_PER_CHECK = 4
# Where solving is iterative, these many sweeps cost about one solve, and save three or four.
WARM_SWEEPS = 20
MAX_IMPROVEMENTS = 1000


def mean_span(before: Values, after: Values) -> Float[Array, ""]:
    """How far one backup moved states against each other, in the mean over draws; 0 if by rounding."""
    span = jnp.ptp(after - before, 0)
    return jnp.where(span <= 4 * jnp.finfo(span.dtype).eps * abs(after).max(0), 0, span).mean()


def is_settled(
    mdp: MDP,
    space: Space,
    score: Float[Array, "rows"],
    policy: Float[Array, "rows"],
    reach: Float[Array, ""],
) -> Bool[Array, ""]:
    """Whether each state's chosen action leads the others by more than values can still move.

    With a fixed policy and rows that sum to 1, each backup's `mean_span` is at most γ times the last.
    So `reach` is the last `mean_span` times the discounted number of backups left.
    """
    states = mdp.rows.states
    lead = states.broadcast(states.sum(policy * score)) - score
    return (lead >= reach).all(where=mdp.rows.of_pairs(space.allowed) & (policy == 0))


class _Sweeps(NamedTuple):
    done: Int[Array, ""]
    policy: Float[Array, "rows"]
    values: Values
    mean_span: Float[Array, ""]
    worth_more: Bool[Array, ""]
    settled: Bool[Array, ""]


def _value_iteration(mdp: MDP, space: Space, discount: ArrayLike, least: int) -> _Sweeps:
    """Until the policy is proven best or, after `least` sweeps, until progress is slow."""
    rows = mdp.rows

    def backup(_: Array, values: Values) -> Values:
        q = rows.to_pairs(mdp.q_values(values, discount)[:, 0], -jnp.inf)
        best = max_last_axis(jnp.where(space.allowed, q, -jnp.inf))
        return jnp.where(best == -jnp.inf, 0, best)[:, None]

    def stride(at: _Sweeps) -> _Sweeps:
        before = lax.fori_loop(1, BACKUPS_PER_CHECK, backup, at.values)
        q = lax.optimization_barrier(mdp.q_values(before, discount))
        policy = lax.optimization_barrier(greedy(rows, space, q[:, 0]))
        values = lax.optimization_barrier(mdp.average(policy[:, None], q))
        moved = mean_span(before, values)
        settled = is_settled(mdp, space, q[:, 0], policy, moved / (1 - discount))
        done = at.done + BACKUPS_PER_CHECK
        worth_more = ~settled & ((moved < at.mean_span / 2) | (done < least))
        return _Sweeps(done, policy, values, moved, worth_more, settled)

    values = mdp.zero_values()
    far, go = jnp.array(jnp.inf, values.dtype), jnp.less(discount, 1)
    start = _Sweeps(
        jnp.int32(0), jnp.zeros(rows.size, values.dtype), values, far, go, jnp.bool_(False)
    )
    return lax.while_loop(lambda at: at.worth_more, stride, start)


def policy_iteration(
    mdp: MDP,
    space: Space,
    discount: ArrayLike,
    policy: Float[Array, "rows"],
    guess: Values,
    needed: ArrayLike = True,
) -> tuple[Float[Array, "rows"], Values]:
    """The best policy of a single MDP, and its value. At discount 1 the first `policy` must end."""
    State = tuple[Array, Array, Values, Array]

    def improve(state: State) -> State:
        rounds, policy, guess, _ = state
        values = policy_value(mdp, policy[:, None], discount, guess)
        q = mdp.q_values(values, discount)
        best = greedy(mdp.rows, space, q[:, 0])
        # A gain within rounding error is no reason to switch: ties would cycle.
        gain = mdp.average((best - policy)[:, None], q)[:, 0]
        switch = gain > 4 * solver_tolerance(values) * abs(values).max()
        policy = jnp.where(mdp.rows.states.broadcast(switch), best, policy)
        return rounds + 1, policy, values, switch.any()

    start = (jnp.int32(0), policy, guess, jnp.asarray(needed))
    _, policy, values, _ = lax.while_loop(
        lambda state: state[3] & (state[0] < MAX_IMPROVEMENTS), improve, start
    )
    return policy, values


def optimal_policy(
    mdp: MDP, space: Space, discount: ArrayLike, policy: Float[Array, "rows"]
) -> Float[Array, "rows"]:
    """As `policy_iteration`, but faster, for rows that sum to 1."""
    least = WARM_SWEEPS if mdp.n_states > DIRECT_STATES else 0
    swept = _value_iteration(mdp, space, discount, least)
    policy = jnp.where(swept.settled | (swept.done >= WARM_SWEEPS), swept.policy, policy)
    return policy_iteration(mdp, space, discount, policy, swept.values, ~swept.settled)[0]
