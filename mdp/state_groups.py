"""Groups of states that never meet in a log, such as those of patients of different blood types."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from induct.mdp.graphs import components
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.space import Space, padded_size
from induct.mdp.steps import Steps


@pytree
class StateGroups:
    """The connected components of the graph of logged moves, without the terminal states.

    Attributes:
        n_groups: The number of groups, padding included.
        group: The group of each state.
        common: The states that any group may lead to: the terminal ones, and those not in the log.
            As a source, such a state counts as one of the largest group.
    """

    n_groups: int = static()
    group: Int[Array, "states"]
    common: Bool[Array, "states"]


def find_state_groups(
    space: Space, steps: Steps, episode: Int[np.ndarray, "steps"]
) -> StateGroups | None:
    """The groups of a log's states. None if there is only one, or a gap may hide a way between two."""
    if steps.gaps is not None or not len(steps.pair):
        return None
    state, goes_on = steps.pair // space.n_actions, np.asarray(np.asarray(space.allowed).any(1))
    # After a step whose next state is unseen, the episode's next known state is still in its group.
    later = np.where(np.diff(episode, append=-1) == 0, np.roll(state, -1), state)
    after = np.where(steps.seen, steps.next_state, later)
    after = np.where(goes_on[after], after, state)
    logged = np.bincount(np.append(state, after), minlength=space.n_states) > 0
    component = components(space.n_states, state, after, "weak")[logged]
    _, component = np.unique(component, return_inverse=True)
    if not component.any():
        return None
    group = np.full(space.n_states, np.bincount(component).argmax(), np.int32)
    group[logged] = component
    n_groups = padded_size(int(component.max()) + 1, least=8, digits=1)
    return StateGroups(n_groups, jnp.asarray(group), jnp.asarray(~logged))
