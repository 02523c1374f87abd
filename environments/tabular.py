"""An environment whose outcomes are all listed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from induct.data.labels import Label
from induct.mdp.space import Space


class Outcome(NamedTuple):
    state: int
    action: int
    probability: float
    next_state: int
    reward: float
    terminated: bool = False


@dataclass(frozen=True, eq=False)
class Environment:
    """Each pair has the same number of outcome slots; unused ones have probability 0.

    After a terminated outcome, or `time_limit` steps, the next episode begins from `start`.
    A pair with no outcomes is an action that is not allowed.

    Attributes:
        cells: The (row, column) of each state, where states lie on a map.
    """

    name: str
    states: Sequence[Label]
    actions: Sequence[Label]
    probability: Float[np.ndarray, "states actions slots"]
    next_state: Int[np.ndarray, "states actions slots"]
    reward: Float[np.ndarray, "states actions slots"]
    terminated: Bool[np.ndarray, "states actions slots"]
    start: Float[np.ndarray, "states"]
    time_limit: int | None = None
    cells: Int[np.ndarray, "states 2"] | None = None

    @classmethod
    def from_outcomes(
        cls,
        name: str,
        outcomes: Iterable[tuple] | Float[np.ndarray, "outcomes 6"],
        states: Sequence[Label],
        actions: Sequence[Label],
        *,
        start: int | Float[np.ndarray, "states"] = 0,
        time_limit: int | None = None,
        cells: Int[np.ndarray, "states 2"] | None = None,
    ) -> "Environment":
        """From tuples laid out as `Outcome`, with states and actions given by position."""
        if not isinstance(outcomes, np.ndarray):
            outcomes = np.array([Outcome(*outcome) for outcome in outcomes], float)
        listed = outcomes[outcomes[:, 2] > 0]
        pair = (listed[:, 0] * len(actions) + listed[:, 1]).astype(int)
        order = np.argsort(pair, kind="stable")
        listed, pair = listed[order], pair[order]
        slot = np.arange(len(pair)) - np.searchsorted(pair, pair)
        columns = np.zeros((4, len(states) * len(actions), slot.max() + 1))
        columns[:, pair, slot] = listed[:, 2:].T
        probability, next_state, reward, terminated = columns.reshape(
            4, len(states), len(actions), -1
        )
        first = (np.arange(len(states)) == start) * 1.0 if isinstance(start, int) else start
        return cls(
            name,
            list(states),
            list(actions),
            probability,
            next_state.astype(np.int32),
            reward,
            terminated > 0,
            first,
            time_limit,
            cells,
        )

    def __post_init__(self) -> None:
        total = self.probability.sum(-1)
        for s, a in np.argwhere((total > 0) & (abs(total - 1) > 1e-5))[:1].tolist():
            raise ValueError(
                f"In {self.name}, the probabilities of state {self.states[s]!r} and action "
                f"{self.actions[a]!r} sum to {total[s, a]:.6g}, not to 1."
            )
        for s in np.flatnonzero(self.entered & ~self.allowed.any(1))[:1].tolist():
            raise ValueError(
                f"In {self.name}, state {self.states[s]!r} can be reached but has no outcomes. "
                "List them, or mark the outcomes that lead there as terminated."
            )

    def __repr__(self) -> str:
        return f"<Environment {self.name}: {len(self.states)} states, {len(self.actions)} actions>"

    @property
    def allowed(self) -> Bool[np.ndarray, "states actions"]:
        return np.asarray(self.probability.sum(-1) > 0)

    @property
    def entered(self) -> Bool[np.ndarray, "states"]:
        """The states in which an agent may have to act: those it can start in, or go on to."""
        entered = self.start > 0
        entered[self.next_state[(self.probability > 0) & ~self.terminated]] = True
        return entered

    @property
    def terminates(self) -> bool:
        return bool(self.terminated.any())

    @property
    def episodic(self) -> bool:
        return self.terminates or self.time_limit is not None

    @property
    def expected_reward(self) -> Float[np.ndarray, "states actions"]:
        return (self.probability * self.reward).sum(-1)

    def agent_space(self) -> Space:
        """What an agent is told: these states and, if episodes terminate, a terminal one last."""
        allowed = np.pad(self.allowed, ((0, int(self.terminates)), (0, 0)))
        return Space(jnp.asarray(allowed), jnp.asarray(np.ones(len(allowed), bool)))
