"""Checking that what an agent meets is possible under its prior, which compiled code cannot do."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from induct.agents.base import Task
from induct.data.labels import Labels


@dataclass(frozen=True, eq=False)
class SupportCheck:
    """The transitions and rewards that a prior allows, in NumPy.

    Attributes:
        states: The states' labels, for messages.
        actions: The actions' labels.
        successor: The possible next states of each pair, padded with -1. None if all are possible.
        binary: Whether rewards must be 0 or 1.
    """

    states: Labels
    actions: Labels
    successor: Int[np.ndarray, "states actions slots"] | None
    binary: bool

    @classmethod
    def of(cls, task: Task, states: Labels, actions: Labels) -> "SupportCheck":
        """Read from the task's prior which transitions and rewards it allows."""
        prior, successor = task.prior, None
        if (listed := prior.successors) is not None:
            successor = np.where(np.asarray(listed.weight) > 0, listed.state, -1)
        elif not (support := np.asarray(prior.support(task.space))).all():
            successor = np.where(support, np.arange(task.space.n_states), -1)
        return cls(states, actions, successor, prior.binary_rewards)

    def require(self, state: int, action: int, reward: float, next_state: int) -> None:
        """Raise `ValueError` if the prior rules out this transition."""
        problem = None
        if self.successor is not None and next_state not in self.successor[state, action]:
            label = [*self.states, None][next_state]
            problem = f"the next state {label!r} is outside the support that the prior declares"
        elif self.binary and reward not in (0, 1):
            problem = f"the reward is {reward:g}, but a Beta-Bernoulli prior takes only 0 and 1"
        if problem:
            pair = f"state {self.states[state]!r} and action {self.actions[action]!r}"
            raise ValueError(f"From {pair}, {problem}.")

    def require_all(self, outcomes: Float[np.ndarray, "outcomes 4"]) -> None:
        """`require` for each row of (state, action, reward, next state)."""
        if self.successor is not None or self.binary:
            for state, action, reward, next_state in outcomes.tolist():
                self.require(int(state), int(action), reward, int(next_state))
