"""The evidence of a k-step transition: a state, k actions, and the state after the last of them.

The unseen states of a gap form a hidden Markov chain. A backward pass gives the gap's likelihood,
and a forward pass then draws the unseen states (Rabiner, 1989; Chib, 1996).
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from induct.mdp.numerics.linalg import cumsum_last_axis
from induct.mdp.numerics.pytree import pytree
from induct.mdp.space import Space, TransitionArray, padded_size
from induct.mdp.steps import CONTINUING_STATE, Steps

# A gap of more steps says little about any one of them, and each step costs a pass over all gaps.
MAX_GAP_LENGTH = 32
# Gaps need every P(s' | s, a), so they are used only up to this many states x actions x states.
MAX_GAP_OUTCOMES = 2**14
# The arithmetic for all the gaps in one draw, which is about ten milliseconds' worth.
GAP_BUDGET = 2**24
# Beside its product with the transitions, a step of a gap costs about this much to set up.
STEP_OVERHEAD = 32


def affordable_gaps(n_states: int, n_actions: int, width: int) -> int:
    """How many gaps of this many steps it is practical to use. The others count as censored steps."""
    n_outcomes = n_states * n_actions * n_states
    if n_outcomes > MAX_GAP_OUTCOMES:
        return 0
    return GAP_BUDGET // (max(width, 1) * (n_outcomes + STEP_OVERHEAD))


@pytree
class Gaps:
    """`GapSteps` as padded JAX arrays.

    Attributes:
        state: The state before the gap's first step.
        actions: The action of each step.
        length: The number of steps. It is 0 for padding.
        at_end: Whether each state agrees with what was seen after the last step.
        continued: Whether the statistics already count the first step as one that went on.
        passable: The likelihood of an unseen state, given the action taken there. It is 0 for a
            terminal state.
        absorbing: The terminal states in which an ended episode may wait to be noticed.
    """

    state: Int[Array, "gaps"]
    actions: Int[Array, "width gaps"]
    length: Int[Array, "gaps"]
    at_end: Bool[Array, "gaps states"]
    continued: Bool[Array, "gaps"]
    passable: Float[Array, "actions states"]
    absorbing: Bool[Array, "states"]

    @classmethod
    def of(cls, space: Space, steps: Steps, counted: Bool[np.ndarray, "steps"]) -> "Gaps":
        """The gaps of these steps. One whose first step is not `counted` becomes padding."""
        gaps = steps.gaps
        assert gaps is not None
        allowed = np.asarray(space.allowed)
        goes_on = allowed.any(1)
        passable = allowed * 1.0
        if gaps.actions_follow_state:
            # The logging policy, with half a count for each action so that none is impossible.
            taken = steps.by_pair(allowed.shape) + passable / 2
            passable = taken / taken.sum(1, keepdims=True).clip(0.5)
        end_state = gaps.end_state[:, None]
        n_padding = padded_size(len(gaps.source), least=64, digits=2) - len(gaps.source)

        def padded(items: np.ndarray) -> Array:
            return jnp.asarray(np.pad(items, [(0, n_padding)] + [(0, 0)] * (items.ndim - 1)))

        return cls(
            state=padded(steps.pair[gaps.source] // space.n_actions),
            actions=padded(gaps.actions).T,
            length=padded(gaps.length * counted[gaps.source]),
            at_end=padded(np.where(end_state < 0, goes_on, end_state == np.arange(len(allowed)))),
            continued=padded(
                steps.successors(space)[gaps.source] == space.n_states + CONTINUING_STATE
            ),
            passable=jnp.asarray(passable.T),
            absorbing=jnp.asarray(np.asarray(space.exists) & ~goes_on & gaps.end_is_late),
        )

    def log_likelihood(
        self, transition: TransitionArray, continuing: Bool[Array, "states"]
    ) -> Float[Array, ""]:
        """The log probability of all the gaps, less what the statistics count of their first steps."""
        messages, log_scale = self._backward(transition)
        first = transition[self.state, self.actions[0]]
        used, tiny = self.length > 0, jnp.finfo(first.dtype).tiny
        path = jnp.log(jnp.maximum((first * messages[0]).sum(1), tiny)) + log_scale
        counted = jnp.log(jnp.where(used & self.continued, first @ continuing, 1))
        return jnp.where(used, path - counted, 0).sum()

    def draw_counts(
        self, key: PRNGKeyArray, transition: TransitionArray
    ) -> tuple[Int[Array, "states actions states"], Int[Array, "states actions"]]:
        """Draw the unseen states given the transitions.

        Returns:
            The count of each (s, a, s') within the gaps, and for each (s, a) the number of censored
                steps that went on which those counts replace.
        """
        messages, _ = self._backward(transition)
        # A gap that these transitions rule out is left as the censored step that it begins with.
        possible = (transition[self.state, self.actions[0]] * messages[0]).sum(1) > 0
        length = self.length * possible

        def step(
            carry: tuple[Array, Array], inputs: tuple[Array, ...]
        ) -> tuple[tuple[Array, Array], None]:
            (state, counts), (k, action, message, level) = carry, inputs
            cdf = cumsum_last_axis(transition[state, action] * message)
            moves = (k < length) & ~self.absorbing[state]
            next_state = jnp.where(moves, (cdf < level[:, None] * cdf[:, -1:]).sum(1), state)
            return (next_state, counts.at[state, action, next_state].add(moves * 1)), None

        levels = 1 - jax.random.uniform(key, self.actions.shape)
        inputs = (jnp.arange(len(messages)), self.actions, messages, levels)
        (_, counts), _ = lax.scan(step, (self.state, jnp.zeros(transition.shape, int)), inputs)
        replaced = jnp.zeros(transition.shape[:2], int).at[self.state, self.actions[0]]
        return counts, replaced.add((length > 0) * self.continued * 1)

    def _backward(
        self, transition: TransitionArray
    ) -> tuple[Float[Array, "width gaps states"], Float[Array, "gaps"]]:
        """For each step and each state after it, the probability of the rest of the gap.

        Each message is scaled to sum to 1. The log of the first one's scale is returned with them.
        """
        at_end = self.at_end.astype(transition.dtype)

        def earlier(later: Array, inputs: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            k, action = inputs
            by_action = jnp.einsum("sat,gt->gas", transition, later)
            ahead = jnp.take_along_axis(by_action, action[:, None, None], 1)[:, 0]
            message = self.passable[action] * ahead + self.absorbing * later
            total = jnp.maximum(message.sum(1), jnp.finfo(message.dtype).tiny)
            total = jnp.where(k < self.length, total, 1)
            message = jnp.where((k < self.length)[:, None], message / total[:, None], at_end)
            return message, (message, jnp.log(total))

        inputs = (jnp.arange(1, len(self.actions)), self.actions[1:])
        stacked: Any = lax.scan(earlier, at_end, inputs, reverse=True)
        _, (messages, log_totals) = stacked
        return jnp.concatenate([messages, at_end[None]]), log_totals.sum(0)
