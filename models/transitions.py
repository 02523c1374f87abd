"""Priors on transitions. Each model returns P(s' | s, a) and records it as the site `transition`.

The Dirichlet models are conjugate, so each also takes counts and is then its own posterior.
"""

import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array, Float, Int

from induct.mdp.kernels import listed_to_dense
from induct.mdp.space import Space, TransitionArray
from induct.mdp.state_groups import StateGroups
from induct.models.distributions import CountDirichlet, SparseCounts, deterministic, sample

# The sd of the logarithm of each concentration of the hierarchy. Nine times in ten, a concentration
# is then between 0.04 (nearly deterministic rows) and 27 (rows much like their parent).
LOG_CONCENTRATION_SD = 2.0
# NumPyro's Dirichlet clips its draws at 1e-38, which the next level would round to 0.
MIN_CONCENTRATION = 1e-20


def hierarchical_transitions(
    space: Space, open_ended: bool = False, groups: StateGroups | None = None
) -> TransitionArray:
    """The default prior: a sticky hierarchical Dirichlet that learns how sparse rows are.

        log c_row, log c_state ~ N(0, 2²),   ρ ~ Uniform(0, 1)
        G       ~ Dir(c_overall / S)                    where any state leads
        G_s     ~ Dir(c_state (ρ δ_s + (1 - ρ) G))      where state s leads, under any action
        P(s, a) ~ Dir(c_row G_s)

    So an action is expected to lead where its state's other actions do, and a state to stay put or
    to lead where other states do, as far as the data bear that out (Teh, Jordan, Beal and Blei,
    2006; Fox, Sudderth, Jordan and Willsky, 2011).

    Args:
        space: The states and actions.
        open_ended: For an agent, which has states yet to find and must expect to leave those that it
            knows: learn c_overall too, and set ρ to 0. Otherwise c_overall is 1, since a log's
            states are all there because it saw them, which is no sign that G is even.
        groups: States that never meet. A state's G then has all the mass of the groups on its own.
    """
    n_states, n_actions = space.allowed.shape
    concentration = dist.LogNormal(0, LOG_CONCENTRATION_SD)
    c_row = sample("row_concentration", concentration)
    c_state = sample("state_concentration", concentration)
    c_overall = sample("overall_concentration", concentration) if open_ended else 1.0
    stickiness = 0.0 if open_ended else sample("stickiness", dist.Uniform())

    def dirichlet(alpha: Array, *batch_shape: int) -> dist.Distribution:
        alpha = jnp.broadcast_to(jnp.maximum(alpha, MIN_CONCENTRATION), (*batch_shape, n_states))
        return dist.Dirichlet(alpha).to_event()

    overall = sample("overall_successors", dirichlet(c_overall * jnp.full(n_states, 1 / n_states)))
    if groups is not None:
        grouped = overall * ~groups.common
        own = grouped * (groups.group[:, None] == groups.group)
        overall = overall * groups.common + own / own.sum(1, keepdims=True) * grouped.sum()
    base = stickiness * jnp.eye(n_states) + (1 - stickiness) * overall
    by_state = sample("state_successors", dirichlet(c_state * base, n_states))
    return sample("transition", dirichlet(c_row * by_state[:, None], n_states, n_actions))


def dirichlet_transitions(
    space: Space, concentration: Float[Array, "... states"], counts: SparseCounts
) -> TransitionArray:
    """The paper's prior (section 4.1): P(s, a) ~ Dir(concentration + counts), independently.

    Args:
        space: The states and actions.
        concentration: One number for each next state, or for each (s, a, s').
        counts: The observed transitions, with a row for each pair. All 0 gives the prior.
    """
    rows = CountDirichlet(concentration, counts, space.allowed.shape)
    return sample("transition", rows.to_event())


def listed_transitions(
    successor: Int[Array, "states actions slots"],
    concentration: Float[Array, "*groups slots"],
    counts: Int[Array, "*groups slots"],
    group: Int[Array, "states actions"] | None = None,
) -> TransitionArray:
    """A Dirichlet over the listed successors of each pair, which pairs may share.

        moves_g ~ Dir(concentration_g + counts_g)
        P(successor[s, a, k] | s, a) = moves_{group[s, a]}[k]

    Args:
        successor: The possible next states of each pair.
        concentration: One row for each group. An entry of 0 is padding.
        counts: How often each group made each move. All 0 gives the prior.
        group: The group of each pair. By default each pair is a group of its own.
    """
    # Padding gets a free part of the Dirichlet, which normalising then removes.
    real = concentration > 0
    padded = CountDirichlet.of(jnp.where(real, concentration, 1), counts)
    moves = sample("moves", padded.to_event()) * real
    moves = moves / moves.sum(-1, keepdims=True)
    return known_transitions(successor, moves if group is None else moves[group])


def known_transitions(
    successor: Int[Array, "states actions slots"],
    probability: Float[Array, "states actions slots"],
) -> TransitionArray:
    """Transitions with no uncertainty: each pair's listed successors have these probabilities."""
    return deterministic("transition", listed_to_dense(successor, probability))
