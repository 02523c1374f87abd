"""A log of decisions, with its labels encoded as positions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from induct.data import validation
from induct.data.labels import Labels
from induct.data.roles import ROLES, Reading

# The arrays that every log has, and those that only some have. Each has one item for each row.
ROW_FIELDS = (
    "state",
    "action",
    "reward",
    "next_state",
    "episode",
    "terminated",
    "truncated",
    "line",
)
OPTIONAL_ROW_FIELDS = ("count", "probability", "time", "episode_id", "flags", "elapsed")
# The bits of `Log.flags`.
FLAGGED_TERMINATED, FLAGGED_TRUNCATED = 1, 2


@dataclass(frozen=True, eq=False)
class Log:
    """A log of decisions. `read_log` and `simulate` make one, and `fit` takes it.

    Rows are in order of episode and time. States and actions are positions among their labels.

    Attributes:
        states: The labels of the states.
        actions: The labels of the actions.
        state: -1 where the state is missing.
        action: -1 on a row that only shows an episode's final state, or whose action is missing.
        reward: NaN where there is none, which is throughout if the log has no rewards.
        next_state: The state one step later, or -1 where that is not known.
        episode: The number of the row's episode, from 0.
        terminated: The episode ended with this row.
        truncated: The episode is known to be cut off after this row, and not to have ended.
        line: The row's line in its file, or its position in its table.
        source: The name of that file or table, and the word for a place in it.
        files: The files that the rows were read from, which no output may replace.
        count: How many steps the row stands for, if the log has counts.
        probability: The outcome's probability, if this is a known model and not a log.
        time: The row's time, if the log has times.
        episode_id: The position of the row's own id in `episode_ids`, if the log has ids.
        episode_ids: The distinct ids, as text.
        flags: The row's own flags, as the bits 1 (terminated) and 2 (truncated).
        elapsed: The number of steps to the next row, if steps were missed.
        reading: How the table was read. None for a log that came from no table.
    """

    states: Labels
    actions: Labels
    state: Int[np.ndarray, "rows"]
    action: Int[np.ndarray, "rows"]
    reward: Float[np.ndarray, "rows"]
    next_state: Int[np.ndarray, "rows"]
    episode: Int[np.ndarray, "rows"]
    terminated: Bool[np.ndarray, "rows"]
    truncated: Bool[np.ndarray, "rows"]
    line: Int[np.ndarray, "rows"]
    source: str = "the log, row"
    files: tuple[Path, ...] = ()
    count: Int[np.ndarray, "rows"] | None = None
    probability: Float[np.ndarray, "rows"] | None = None
    time: Shaped[np.ndarray, "rows"] | None = None
    episode_id: Int[np.ndarray, "rows"] | None = None
    episode_ids: Sequence[str] = ()
    flags: Int[np.ndarray, "rows"] | None = None
    elapsed: Int[np.ndarray, "rows"] | None = None
    reading: Reading | None = None

    def __len__(self) -> int:
        return len(self.state)

    def where(self, row: int) -> str:
        """The place of a row in its file or table, for a message."""
        return f"{self.source} {self.line[row]}"

    def had_column(self, role: str) -> bool:
        """Whether the role came from a column. In a log that came from no table, none was inferred."""
        return self.reading is None or self.reading.has(role)

    @property
    def is_model(self) -> bool:
        """Whether the rows are the outcomes of a known model, and not observations."""
        return self.probability is not None

    @property
    def has_rewards(self) -> bool:
        """Whether the log has a reward or a cost."""
        return not np.isnan(self.reward).all()

    @property
    def decisions(self) -> Bool[np.ndarray, "rows"]:
        """The rows that have both a state and an action."""
        return (self.state >= 0) & (self.action >= 0)

    @property
    def censored(self) -> Bool[np.ndarray, "rows"]:
        """The decisions that did not end the episode, and whose next state was not seen."""
        return self.decisions & (self.next_state < 0) & ~self.terminated

    @property
    def first(self) -> Bool[np.ndarray, "rows"]:
        """The first row of each episode."""
        return np.diff(self.episode, prepend=-1) != 0

    @property
    def last(self) -> Bool[np.ndarray, "rows"]:
        """The last row of each episode."""
        return np.diff(self.episode, append=-1) != 0

    @property
    def n_episodes(self) -> int:
        """The number of episodes."""
        return int(self.first.sum())

    @property
    def pair(self) -> Int[np.ndarray, "rows"]:
        """The state and action of each decision, as s * n_actions + a."""
        return self.state.astype(np.int64) * len(self.actions) + self.action

    def total(self, rows: Bool[np.ndarray, "rows"]) -> int:
        """The number of steps that these rows stand for."""
        return int(rows.sum() if self.count is None else self.count[rows].sum())

    def returns(
        self, discount: float = 1.0, horizon: int | None = None
    ) -> Float[np.ndarray, "episodes"]:
        """The discounted return of each episode.

        Args:
            discount: The discount.
            horizon: The number of rewards to sum. By default all.

        Returns:
            One number for each episode. It is NaN for one that was cut off too soon, that has a
                gap, or whose rows have counts.
        """
        starts = np.flatnonzero(self.first)
        step = np.arange(len(self)) - np.repeat(starts, np.diff(starts, append=len(self)))
        acts = self.action >= 0
        counted = acts & (step < (horizon or len(self)))
        totals = np.add.reduceat(np.where(counted, self.reward * discount**step, 0), starts)
        ended = np.logical_or.reduceat(self.terminated, starts)
        long_enough = np.add.reduceat(acts, starts, dtype=int) >= (horizon or np.inf)
        has_gap = np.logical_or.reduceat((self.state < 0) | (self.censored & ~self.last), starts)
        is_whole = (ended | long_enough) & ~has_gap & (self.count is None and not self.is_model)
        return np.where(is_whole, totals, np.nan)

    def columns(self) -> dict[str, np.ndarray]:
        """Every array that the log has, by name."""
        arrays = {name: getattr(self, name) for name in ROW_FIELDS + OPTIONAL_ROW_FIELDS}
        return {name: array for name, array in arrays.items() if array is not None}

    def select(self, rows: np.ndarray) -> "Log":
        """The rows at these positions, or where this mask is true, with the same labels."""
        if rows.dtype == bool and rows.all():
            return self
        selected: dict[str, Any] = {name: array[rows] for name, array in self.columns().items()}
        return replace(self, **selected)

    def relabelled(self, states: Labels, actions: Labels) -> "Log":
        """The same rows, encoded against other lists of labels, which must hold those in use."""

        def recode(codes: np.ndarray, old: Labels, new: Labels) -> np.ndarray:
            recoded = np.array([*map(new.find, old.texts), -1], np.int32)[codes]
            for row in np.flatnonzero((recoded < 0) & (codes >= 0))[:1].tolist():
                new.position(old[codes[row]], f"{self.where(row)}: not among the declared labels. ")
            return recoded

        return replace(
            self,
            states=states,
            actions=actions,
            state=recode(self.state, self.states, states),
            action=recode(self.action, self.actions, actions),
            next_state=recode(self.next_state, self.states, states),
        )

    def to_frame(self) -> pd.DataFrame:
        """The rows with their labels, in columns that `read_log` reads back as the same log.

        A log with missed steps gets the column `time`, and is read back with `gaps="missed"`.
        """
        columns: dict[str, Any] = {} if self.is_model else {"episode": self.episode}
        if self.elapsed is not None:
            clock = np.cumsum(self.elapsed) - self.elapsed
            columns["time"] = clock - np.maximum.accumulate(np.where(self.first, clock, 0))
        columns["state"] = self.states.categorical(self.state)
        columns["action"] = self.actions.categorical(self.action)
        if self.has_rewards:
            columns["reward"] = self.reward
        if self.had_column("next_state") or not self.censored.any():
            columns["next_state"] = self.states.categorical(self.next_state)
        # Flags that are all false would say that every episode was cut off, which may not be known.
        if self.terminated.any() or self.truncated[self.last].all():
            columns["terminated"] = self.terminated
        if "terminated" in columns or self.truncated.any():
            columns["truncated"] = self.truncated
        weights = {"count": self.count, "probability": self.probability}
        return pd.DataFrame(columns | {name: w for name, w in weights.items() if w is not None})

    def summary(self) -> pd.Series:
        """Counts of the rows, episodes and labels, of untried pairs, and of censored rows."""
        seen = self.decisions & ~self.censored
        tried = len(pd.unique(self.pair[seen]))
        acted_in = len(pd.unique(self.state[self.decisions]))
        counts = {
            "rows": len(self),
            "transitions": self.total(seen),
            "censored rows": self.censored.sum(),
            "episodes": self.n_episodes,
            "terminated episodes": self.total(self.terminated),
            "states": len(self.states),
            "never-left states": len(self.states) - acted_in,
            "actions": len(self.actions),
            "tried pairs": tried,
            "untried pairs": acted_in * len(self.actions) - tried,
        }
        if missing := int((self.state < 0).sum()):
            counts["missing states"] = missing
        if self.elapsed is not None:
            counts["missed steps"] = (self.elapsed - 1).sum()
        return pd.Series(counts, dtype=int, name="count")

    def columns_read(self) -> str:
        """Which column has each role, and which columns were left unused, in a sentence or two."""
        if self.reading is None:
            return ""
        roles = (
            role if names == [role] else f"{role} from {validation.listing(names)}"
            for role in ROLES
            if (names := self.reading.columns.get(role))
        )
        left = validation.listing(self.reading.left, 20) or "nothing"
        return f"Read {', '.join(roles)}. Left unused: {left}."

    def __repr__(self) -> str:
        return f"Log\n{self.summary().to_string()}\n{self.columns_read()}".strip()

    def _repr_html_(self) -> str:
        note = f"<p>{escape(self.columns_read())}</p>" if self.reading else ""
        return self.summary().to_frame("Log").to_html() + note
