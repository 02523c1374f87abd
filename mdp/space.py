"""What is known of an MDP before any data: its states, and the actions allowed in each."""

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
    """A state with no allowed action is terminal, and worth 0.

    Attributes:
        allowed: The actions that may be taken in each state.
        exists: False for padding, which lets problems of similar size share a compiled program.
    """

    allowed: Bool[Array, "states actions"]
    exists: Bool[Array, "states"]

    @classmethod
    def of(cls, n_states: int, n_actions: int) -> "Space":
        """Every action is allowed in every state."""
        return cls(
            jnp.asarray(np.ones((n_states, n_actions), bool)), jnp.asarray(np.ones(n_states, bool))
        )

    @property
    def n_states(self) -> int:
        return self.allowed.shape[0]

    @property
    def n_actions(self) -> int:
        return self.allowed.shape[1]

    @property
    def n_pairs(self) -> int:
        return self.n_states * self.n_actions

    def uniform_policy(self) -> Float[Array, "states actions"]:
        return uniform_over(self.allowed)


def uniform_over(actions: Any) -> Any:
    """Equal probabilities for the actions marked in each row of a NumPy or JAX mask; 0 if none is."""
    return actions / actions.sum(1, keepdims=True).clip(1)


def padded_size(size: int, *, least: int = 0, digits: int = 3) -> int:
    """`size` rounded up to `digits` significant bits, and to at least `least`."""
    unit = 1 << max(size.bit_length() - digits, 0)
    return max(-(-size // unit) * unit, least)


def power_of_two_at_most(size: int) -> int:
    """`size` rounded down to a power of two, and 1 if it is 0."""
    return 1 << max(size.bit_length() - 1, 0)
