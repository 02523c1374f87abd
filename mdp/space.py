"""What is known of an MDP before any data: its states, and the actions allowed in each.

A *pair* is a state and an action, (s, a). Flat arrays number it s * n_actions + a.

*Padding* is filler that rounds the length of an array up. JAX compiles a program for each shape,
so padding lets problems of similar size share one. It never counts towards a result: a padding
state does not exist, a padding count is 0, and a padding index points one past the last item.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from induct.mdp.numerics.pytree import pytree

StateValues = Float[Array, "states"]
PairValues = Float[Array, "states actions"]
TransitionArray = Float[Array, "states actions states"]
# The probability of each action in each state.
Policy = Float[Array, "states actions"]
# A set of (s, a) pairs, in NumPy.
PairMask = Bool[np.ndarray, "states actions"]
# The transitions that are possible at all.
Support = Bool[Array, "#states #actions states"]


@pytree
class Space:
    """The states and actions of an MDP. A state with no allowed action is terminal, and worth 0.

    Attributes:
        allowed: The actions that may be taken in each state.
        exists: False for the states that are padding.
    """

    allowed: Bool[Array, "states actions"]
    exists: Bool[Array, "states"]

    @classmethod
    def of(cls, n_states: int, n_actions: int) -> "Space":
        """A space with no padding, in which every action is allowed in every state."""
        allowed, exists = np.ones((n_states, n_actions), bool), np.ones(n_states, bool)
        return cls(jnp.asarray(allowed), jnp.asarray(exists))

    @property
    def n_states(self) -> int:
        """The number of states, padding included."""
        return self.allowed.shape[0]

    @property
    def n_actions(self) -> int:
        """The number of actions, whether or not a given state allows them all."""
        return self.allowed.shape[1]

    @property
    def n_pairs(self) -> int:
        """The number of (s, a), including those that are padding or not allowed."""
        return self.n_states * self.n_actions

    @property
    def terminal(self) -> Bool[np.ndarray, "states"]:
        """The terminal states, in NumPy. Padding is not among them."""
        return np.asarray(self.exists) & ~np.asarray(self.allowed).any(1)

    def uniform_policy(self) -> Policy:
        """The policy that is uniform over each state's allowed actions; 0 in a terminal state."""
        return uniform_over(self.allowed)


def uniform_over(actions: Any) -> Any:
    """Equal probabilities for the actions marked for each state in a NumPy or JAX mask, or 0."""
    return actions / actions.sum(1, keepdims=True).clip(1)


def padded_size(size: int, *, least: int = 0, digits: int = 3) -> int:
    """The length to which an array of `size` items is padded.

    Args:
        size: The number of real items.
        least: The minimum length.
        digits: Round up to this many significant bits. Three add under 25% of padding; fewer add
            more, and let more sizes share a compiled program.
    """
    unit = 1 << max(size.bit_length() - digits, 0)
    return max(-(-size // unit) * unit, least)


def power_of_two_at_most(size: int) -> int:
    """`size` rounded down to a power of two, and 1 if it is 0."""
    return 1 << max(size.bit_length() - 1, 0)
