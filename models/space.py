"""What is known of an MDP before any data: its states, and the actions allowed in each."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from induct.models.pytree import pytree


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
        return self.allowed / jnp.maximum(self.allowed.sum(1, keepdims=True), 1)


def padded_size(size: int, *, least: int = 0, digits: int = 3) -> int:
    """`size` rounded up to `digits` significant bits, and to at least `least`."""
    unit = 1 << max(size.bit_length() - digits, 0)
    return max(-(-size // unit) * unit, least)
