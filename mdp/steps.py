"""Logged steps as NumPy arrays, which is what `tabulate` sums into sufficient statistics.

A step is *censored* if its next state was not seen. It still shows its reward, and may show that
the episode went on. Where a later row shows a state again, the steps up to there are a *gap*.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from induct.mdp.space import Space

# A censored step counts as leading to one of two extra successors, numbered this far past the last
# state: any state at all, or a state in which the episode goes on.
ANY_STATE, CONTINUING_STATE = 0, 1


class GapSteps(NamedTuple):
    """Runs of two or more steps with no state seen between their ends.

    Attributes:
        source: The position of the gap's first step among the `Steps`.
        length: The number of steps in the gap.
        end_state: The state after the last of them, or -1 if it is only known not to be terminal.
        actions: The action of each step. Those past the gap's length are padding.
        end_is_late: Whether a terminal `end_state` may have been reached at an earlier step.
        actions_follow_state: Whether the actions may have been chosen by looking at the unseen
            states, so that they are evidence about them.
    """

    source: Int[np.ndarray, "gaps"]
    length: Int[np.ndarray, "gaps"]
    end_state: Int[np.ndarray, "gaps"]
    actions: Int[np.ndarray, "gaps width"]
    end_is_late: bool = False
    actions_follow_state: bool = False

    def among(self, chosen: Int[np.ndarray, "chosen"], n_steps: int) -> "GapSteps | None":
        """The gaps that begin with the steps at these positions, numbered among those steps."""
        position = np.full(n_steps, -1)
        position[chosen] = np.arange(len(chosen))
        source = position[self.source]
        if not (kept := source >= 0).any():
            return None
        return self._replace(
            source=source[kept],
            length=self.length[kept],
            end_state=self.end_state[kept],
            actions=self.actions[kept],
        )


class Steps(NamedTuple):
    """Logged steps.

    Attributes:
        pair: The state and action, as s * n_actions + a.
        next_state: A terminal state where the episode ended, and -1 where it was not seen.
        reward: 0 throughout if the log has no rewards.
        count: How many times each step happened, or None if once.
        continued: For a censored step, whether the episode is known to have gone on. None if no
            step is censored.
        gaps: The gaps that begin with some of the censored steps, if any do.
    """

    pair: Int[np.ndarray, "steps"]
    next_state: Int[np.ndarray, "steps"]
    reward: Float[np.ndarray, "steps"]
    count: Int[np.ndarray, "steps"] | None = None  # type: ignore[assignment]
    continued: Bool[np.ndarray, "steps"] | None = None
    gaps: GapSteps | None = None

    @property
    def times(self) -> Int[np.ndarray, "steps"]:
        """How many times each step happened."""
        return np.ones(len(self.pair), np.int64) if self.count is None else self.count

    @property
    def seen(self) -> Bool[np.ndarray, "steps"]:
        """The steps that are not censored."""
        return self.next_state >= 0

    def select(self, chosen: np.ndarray) -> "Steps":
        """The steps at these positions, or where this mask is true."""
        if chosen.dtype == bool and chosen.all():
            return self
        columns: list[Any] = [None if column is None else column[chosen] for column in self[:-1]]
        n_steps = len(self.pair)
        gaps = self.gaps and self.gaps.among(np.arange(n_steps)[chosen], n_steps)
        return Steps(*columns)._replace(gaps=gaps)

    def part(self, times: Int[np.ndarray, "steps"]) -> "Steps":
        """The steps taken this many times each, in place of their own counts."""
        return (self if self.count is None else self._replace(count=times)).select(times > 0)

    def by_pair(
        self, shape: tuple[int, ...], chosen: Bool[np.ndarray, "steps"] | None = None
    ) -> Int[np.ndarray, "states actions"]:
        """How often each (s, a) was taken: in all steps, or in the chosen ones."""
        times = self.times if chosen is None else self.times * chosen
        return np.bincount(self.pair, times, math.prod(shape)).astype(np.int64).reshape(shape)

    def successors(self, space: Space) -> Int[np.ndarray, "steps"]:
        """The next states, with one of the two extra successors for each censored step."""
        if self.continued is None:
            return self.next_state
        # If no state is terminal, that an episode went on is no news.
        extra = np.where(self.continued & space.terminal.any(), CONTINUING_STATE, ANY_STATE)
        return np.where(self.seen, self.next_state, space.n_states + extra)
