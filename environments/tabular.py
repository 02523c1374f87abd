"""`Environment`: a task given by a table of all its outcomes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from induct.data.labels import Label, Labels
from induct.data.log import Log
from induct.mdp.space import Space

# How far from 1 a pair's probabilities may sum, which allows for tables stored in float32.
ROW_SUM_TOLERANCE = 1e-5


class Outcome(NamedTuple):
    """One possible result of taking an action in a state. States and actions are positions."""

    state: int
    action: int
    probability: float
    next_state: int
    reward: float
    terminated: bool = False


@dataclass(frozen=True, eq=False)
class Environment:
    """A task with finitely many states and actions, whose outcomes are all listed.

    Get one from `induct.environment`, or make your own with `from_outcomes`. Every pair has the same
    number of slots for outcomes, and an unused slot has probability 0. A pair with no outcomes is an
    action that is not allowed. After a terminated outcome, or `time_limit` steps, the next episode
    begins from `start`.

    Args:
        name: The name shown in results and plots.
        states: The states' labels. The arrays refer to a state by its position here.
        actions: The actions' labels.
        probability: The probability of each outcome of each pair.
        next_state: The state that each outcome leads to.
        reward: The reward of each outcome.
        terminated: Whether each outcome ends the episode.
        start: The probability that an episode starts in each state.
        time_limit: The number of steps after which an episode is cut off. By default there is none.
        cells: The (row, column) of each state, if the states lie on a map. `plot_grid` uses it.

    Raises:
        ValueError: If a pair's probabilities do not sum to 1, or a state can be reached and has no
            outcomes.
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
        """Make an environment from a list of its outcomes.

        Args:
            name: The name shown in results and plots.
            outcomes: Tuples of `(state, action, probability, next_state, reward[, terminated])`, or
                an array with those six columns. States and actions are given by position.
            states: The states' labels.
            actions: The actions' labels.
            start: The position of the first state, or the probability of each state.
            time_limit: The number of steps after which an episode is cut off.
            cells: The (row, column) of each state, if the states lie on a map.

        Returns:
            The environment. Each pair keeps its outcomes in the order given, less those of
                probability 0.
        """
        if not isinstance(outcomes, np.ndarray):
            outcomes = np.array([Outcome(*outcome) for outcome in outcomes], float)
        probability, next_state, reward, terminated = _pack(outcomes, len(states), len(actions))
        if isinstance(start, int):
            start = (np.arange(len(states)) == start).astype(float)
        return cls(
            name=name,
            states=list(states),
            actions=list(actions),
            probability=probability,
            next_state=next_state.astype(np.int32),
            reward=reward,
            terminated=terminated > 0,
            start=start,
            time_limit=time_limit,
            cells=cells,
        )

    def __post_init__(self) -> None:
        total = self.probability.sum(-1)
        if len(wrong_sum := np.argwhere((total > 0) & (abs(total - 1) > ROW_SUM_TOLERANCE))):
            s, a = wrong_sum[0].tolist()
            raise ValueError(
                f"In {self.name}, the probabilities of state {self.states[s]!r} and action "
                f"{self.actions[a]!r} sum to {total[s, a]:.6g}, not to 1."
            )
        if (dead_end := self.entered & ~self.allowed.any(1)).any():
            state = self.states[int(dead_end.argmax())]
            raise ValueError(
                f"In {self.name}, state {state!r} can be reached but has no outcomes. "
                "List them, or mark the outcomes that lead there as terminated."
            )

    def __repr__(self) -> str:
        return f"<Environment {self.name}: {len(self.states)} states, {len(self.actions)} actions>"

    @property
    def allowed(self) -> Bool[np.ndarray, "states actions"]:
        """Whether each action may be taken in each state."""
        return np.asarray(self.probability.sum(-1) > 0)

    @property
    def entered(self) -> Bool[np.ndarray, "states"]:
        """The states in which an agent may have to act: those it can start in, or go on to."""
        entered = self.start > 0
        entered[self.next_state[(self.probability > 0) & ~self.terminated]] = True
        return entered

    @property
    def terminates(self) -> bool:
        """Whether any outcome ends an episode."""
        return bool(self.terminated.any())

    @property
    def episodic(self) -> bool:
        """Whether episodes end, by termination or by the time limit."""
        return self.terminates or self.time_limit is not None

    @property
    def expected_reward(self) -> Float[np.ndarray, "states actions"]:
        """The expected reward of each pair."""
        return (self.probability * self.reward).sum(-1)

    def to_log(self) -> Log:
        """The outcomes as the rows of a known model. A time limit is no part of it."""
        state, action, _ = at = self.probability.nonzero()
        terminated = self.terminated[at]
        return Log(
            Labels("state", self.states),
            Labels("action", self.actions),
            state=state,
            action=action,
            reward=self.reward[at],
            next_state=self.next_state[at],
            episode=np.arange(len(state)),
            terminated=terminated,
            truncated=np.zeros(len(state), bool),
            line=np.arange(len(state)),
            source=f"{self.name}, outcome",
            probability=self.probability[at],
        )

    def agent_space(self) -> Space:
        """Describe the states and actions as an agent sees them.

        Returns:
            The allowed actions of each state. If episodes terminate, one more state comes last. It
                has no action, and every terminated outcome leads to it.
        """
        allowed = np.pad(self.allowed, ((0, int(self.terminates)), (0, 0)))
        return Space(jnp.asarray(allowed), jnp.asarray(np.ones(len(allowed), bool)))


def _pack(
    outcomes: Float[np.ndarray, "outcomes 6"], n_states: int, n_actions: int
) -> Float[np.ndarray, "4 states actions slots"]:
    """Put each possible outcome's probability, next state, reward and flag in a slot of its pair."""
    possible = outcomes[outcomes[:, 2] > 0]
    pair = (possible[:, 0] * n_actions + possible[:, 1]).astype(int)
    order = np.argsort(pair, kind="stable")
    possible, pair = possible[order], pair[order]
    first_of_pair = np.searchsorted(pair, pair)
    slot = np.arange(len(pair)) - first_of_pair
    columns = np.zeros((4, n_states * n_actions, slot.max() + 1))
    columns[:, pair, slot] = possible[:, 2:].T
    return columns.reshape(4, n_states, n_actions, -1)
