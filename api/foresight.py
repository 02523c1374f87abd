"""Checks that what an agent meets is possible under its prior, which compiled code cannot do."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from induct.agents.base import Task
from induct.labels import Labels
from induct.models.rewards import BetaBernoulliRewards
from induct.models.transitions import OnSupport


@dataclass(frozen=True, eq=False)
class Foresight:
    """
    Attributes:
        successor: The possible next states of each pair, padded with -1; None if any is possible.
        binary: Whether rewards must be 0 or 1.
    """

    states: Labels
    actions: Labels
    successor: Int[np.ndarray, "states actions slots"] | None
    binary: bool

    @classmethod
    def of(cls, task: Task, states: Labels, actions: Labels) -> "Foresight":
        transitions, rewards = (
            getattr(task.prior, part, None) for part in ("transitions", "rewards")
        )
        successor = None
        if isinstance(transitions, OnSupport):
            successor = np.where(np.asarray(transitions.weight) > 0, transitions.successor, -1)
        elif transitions is None:
            successor = np.where(task.prior.support(task.space), np.arange(task.space.n_states), -1)
        return cls(states, actions, successor, isinstance(rewards, BetaBernoulliRewards))

    def require(self, state: int, action: int, reward: float, next_state: int) -> None:
        problem = None
        if self.successor is not None and next_state not in self.successor[state, action]:
            after = [*self.states, None][next_state]
            problem = f"the next state {after!r} is outside the support that the prior declares"
        elif self.binary and reward not in (0, 1):
            problem = f"the reward is {reward:g}, but a Beta-Bernoulli prior takes only 0 and 1"
        if problem:
            pair = f"state {self.states[state]!r} and action {self.actions[action]!r}"
            raise ValueError(f"From {pair}, {problem}.")

    def require_all(self, outcomes: Float[np.ndarray, "outcomes 4"]) -> None:
        if self.successor is not None or self.binary:
            for state, action, reward, next_state in outcomes.tolist():
                self.require(int(state), int(action), reward, int(next_state))
