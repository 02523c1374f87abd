"""The optimal policy of a known MDP, by value iteration and policy iteration.

Value iteration is cheap, and can often prove a greedy policy optimal long before the values
converge. Policy iteration takes over where it cannot.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from induct.mdp.core import MDP, greedy
from induct.mdp.kernels import Values
from induct.mdp.numerics.linalg import max_last_axis
from induct.mdp.solvers import MAX_DIRECT_STATES, policy_value, solver_tolerance
from induct.mdp.space import Space

# The backups between two checks of `is_settled`: more make fewer checks, and stop later.
BACKUPS_PER_CHECK = 4
# Where solving is iterative, this many backups cost about one solve, and save three or four.
WARM_START_BACKUPS = 20
# Ends policy iteration if rounding error keeps it from converging.
MAX_IMPROVEMENTS = 1000
# A difference within this many times the precision of the values counts as rounding error.
ROUNDING_MARGIN = 4


def mean_span(before: Values, after: Values) -> Float[Array, ""]:
    """The span (maximum minus minimum over states) of `after - before`, averaged over draws.

    A change common to all states alters no choice of action, so the span measures how much of a
    backup matters to the policy. A span within rounding error counts as 0.
    """
    span = jnp.ptp(after - before, 0)
    rounding_error = ROUNDING_MARGIN * jnp.finfo(span.dtype).eps * abs(after).max(0)
    return jnp.where(span <= rounding_error, 0, span).mean()


def is_settled(
    mdp: MDP,
    space: Space,
    score: Float[Array, "rows"],
    policy: Float[Array, "rows"],
    reach: Float[Array, ""],
) -> Bool[Array, ""]:
    """Whether no further backup can change a greedy policy.

    That is so if each state's chosen action leads the others by as much as values can still move.

    Args:
        mdp: The draws of the MDP, whose transition probabilities must sum to 1 in each row.
        space: The states, and the actions to choose from.
        score: The Q of each row, averaged over draws.
        policy: The deterministic policy that is greedy for `score`.
        reach: A bound on how far values can still move against each other. Under a fixed policy,
            each backup's `mean_span` is at most γ times the last one's. So the last `mean_span`
            times the discounted number of backups left is such a bound.
    """
    states = mdp.rows.states
    action_gap = states.broadcast(states.sum(policy * score)) - score
    return (action_gap >= reach).all(where=mdp.rows.of_pairs(space.allowed) & (policy == 0))


class _ValueIterationState(NamedTuple):
    """`policy` is greedy at the last backup, `span` is that backup's, and `settled` proves it best."""

    backups: Int[Array, ""]
    policy: Float[Array, "rows"]
    values: Values
    span: Float[Array, ""]
    keep_going: Bool[Array, ""]
    settled: Bool[Array, ""]


def _value_iteration(
    mdp: MDP, space: Space, discount: ArrayLike, min_backups: int
) -> _ValueIterationState:
    """Back up until the policy is settled or, after `min_backups`, the span stops halving.

    At discount 1 the span gives no bound, so there are no backups.
    """
    rows = mdp.rows

    def backup(_: Array, values: Values) -> Values:
        q = rows.to_pairs(mdp.q_values(values, discount)[:, 0], -jnp.inf)
        best = max_last_axis(jnp.where(space.allowed, q, -jnp.inf))
        return jnp.where(best == -jnp.inf, 0, best)[:, None]

    def back_up_and_check(state: _ValueIterationState) -> _ValueIterationState:
        before = lax.fori_loop(1, BACKUPS_PER_CHECK, backup, state.values)
        # The last backup is written out, because the check needs its Q and its policy.
        q = lax.optimization_barrier(mdp.q_values(before, discount))
        policy = lax.optimization_barrier(greedy(rows, space, q[:, 0]))
        values = lax.optimization_barrier(mdp.average(policy[:, None], q))
        span = mean_span(before, values)
        settled = is_settled(mdp, space, q[:, 0], policy, span / (1 - discount))
        backups = state.backups + BACKUPS_PER_CHECK
        keep_going = ~settled & ((span < state.span / 2) | (backups < min_backups))
        return _ValueIterationState(backups, policy, values, span, keep_going, settled)

    values = mdp.zero_values()
    start = _ValueIterationState(
        backups=jnp.int32(0),
        values=values,
        span=jnp.array(jnp.inf, values.dtype),
        keep_going=jnp.less(discount, 1),
        policy=jnp.zeros(rows.size, values.dtype),
        settled=jnp.bool_(False),
    )
    return lax.while_loop(lambda state: state.keep_going, back_up_and_check, start)


def policy_iteration(
    mdp: MDP,
    space: Space,
    discount: ArrayLike,
    policy: Float[Array, "rows"],
    guess: Values,
    needed: ArrayLike = True,
) -> tuple[Float[Array, "rows"], Values]:
    """Evaluate a policy and improve it greedily, until no state gains (Howard, 1960).

    Args:
        mdp: A single MDP.
        space: The states, and the actions to choose from.
        discount: γ.
        policy: The first policy. At discount 1 it must reach a terminal state.
        guess: Values to start the first evaluation from.
        needed: If false, `policy` and `guess` are returned as they are. It may be a traced value.

    Returns:
        An optimal policy and its value.
    """
    State = tuple[Array, Array, Values, Array]

    def improve(state: State) -> State:
        rounds, policy, guess, _ = state
        values = policy_value(mdp, policy[:, None], discount, guess)
        q = mdp.q_values(values, discount)
        best = greedy(mdp.rows, space, q[:, 0])
        # A gain within rounding error is no reason to switch: ties would cycle.
        gain = mdp.average((best - policy)[:, None], q)[:, 0]
        switch = gain > ROUNDING_MARGIN * solver_tolerance(values) * abs(values).max()
        policy = jnp.where(mdp.rows.states.broadcast(switch), best, policy)
        return rounds + 1, policy, values, switch.any()

    def unfinished(state: State) -> Bool[Array, ""]:
        rounds, _, _, changed = state
        return changed & (rounds < MAX_IMPROVEMENTS)

    start = (jnp.int32(0), policy, guess, jnp.asarray(needed))
    _, policy, values, _ = lax.while_loop(unfinished, improve, start)
    return policy, values


def optimal_policy(
    mdp: MDP, space: Space, discount: ArrayLike, policy: Float[Array, "rows"]
) -> Float[Array, "rows"]:
    """An optimal policy, by value iteration and then, unless that settles it, policy iteration.

    Args:
        mdp: A single MDP, whose transition probabilities must sum to 1 in each row.
        space: The states, and the actions to choose from.
        discount: γ.
        policy: Where policy iteration starts if value iteration gives up early. At discount 1 it
            must reach a terminal state.
    """
    min_backups = WARM_START_BACKUPS if mdp.n_states > MAX_DIRECT_STATES else 0
    warm = _value_iteration(mdp, space, discount, min_backups)
    policy = jnp.where(warm.settled | (warm.backups >= WARM_START_BACKUPS), warm.policy, policy)
    return policy_iteration(mdp, space, discount, policy, warm.values, needed=~warm.settled)[0]
