"""A log of decisions, encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.data.labels import Labels
from induct.mdp.stats import Steps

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


@dataclass(frozen=True, eq=False)
class Log:
    """Rows in order of episode and time. States and actions are positions among the labels.

    Attributes:
        reward: NaN throughout if the log has no rewards.
        next_state: -1 where none is given: the episode terminated, or the row is censored.
        truncated: The episode is known to be cut off after this row, and not to have ended.
        line: The row's line in its file, or position in its table.
        source: The name of that file or table, and the word for a place in it.
        files: The files that the rows were read from, which no output may replace.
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

    def __len__(self) -> int:
        return len(self.state)

    def where(self, row: int) -> str:
        return f"{self.source} {self.line[row]}"

    @property
    def has_rewards(self) -> bool:
        return not np.isnan(self.reward).any()

    @property
    def censored(self) -> Bool[np.ndarray, "rows"]:
        """Rows whose outcome was not seen. They tell the logging policy, and nothing of the MDP."""
        return (self.next_state < 0) & ~self.terminated

    @property
    def first(self) -> Bool[np.ndarray, "rows"]:
        return np.diff(self.episode, prepend=-1) != 0

    @property
    def n_episodes(self) -> int:
        return int(self.first.sum())

    @property
    def pair(self) -> Int[np.ndarray, "rows"]:
        """The state and action of each row, as s * n_actions + a."""
        return self.state.astype(np.int64) * len(self.actions) + self.action

    def steps(self) -> Steps:
        """The rows as the arrays that `tabulate` sums. Select those whose outcome was seen first."""
        return Steps(self.pair, self.next_state, np.nan_to_num(self.reward))

    def action_counts(self, n_states: int) -> Int[np.ndarray, "n_states actions"]:
        """How often each action was taken in each state, padded with zeros to `n_states` states."""
        return np.bincount(self.pair, minlength=n_states * len(self.actions)).reshape(n_states, -1)

    def returns(
        self, discount: float = 1.0, horizon: int | None = None
    ) -> Float[np.ndarray, "episodes"]:
        """The discounted return of each episode; NaN for one that was cut off too soon to have one."""
        starts = np.flatnonzero(self.first)
        lengths = np.diff(starts, append=len(self))
        step = np.arange(len(self)) - np.repeat(starts, lengths)
        counted = step < (horizon or len(self))
        totals = np.add.reduceat(self.reward * discount**step * counted, starts)
        whole = self.terminated[starts + lengths - 1] | (lengths >= (horizon or np.inf))
        return np.where(whole, totals, np.nan)

    def select(self, rows: Bool[np.ndarray, "rows"]) -> "Log":
        """These rows only, with the same labels."""
        if rows.all():
            return self
        return replace(self, **{name: getattr(self, name)[rows] for name in ROW_FIELDS})

    def relabelled(self, states: Labels, actions: Labels) -> "Log":
        """The same rows, encoded against other lists of labels, which must hold these."""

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
        """The rows with their labels, in the columns that `read_log` expects."""
        frame = pd.DataFrame(
            {
                "episode": self.episode,
                "state": self.states.categorical(self.state),
                "action": self.actions.categorical(self.action),
                "reward": self.reward,
                "next_state": self.states.categorical(self.next_state),
                "terminated": self.terminated,
                "truncated": self.truncated,
            }
        )
        absent = ["reward"] * (not self.has_rewards) + ["next_state"] * bool(self.censored.any())
        return frame.drop(columns=absent)

    def summary(self) -> pd.Series:
        """Counts of rows, episodes, labels, untried pairs and censored rows."""
        seen = ~self.censored
        tried = len(pd.unique(self.pair[seen]))
        acted_in = len(pd.unique(self.state))
        counts = {
            "rows": len(self),
            "transitions": seen.sum(),
            "censored rows": (~seen).sum(),
            "episodes": self.n_episodes,
            "terminated episodes": self.terminated.sum(),
            "states": len(self.states),
            "never-left states": len(self.states) - acted_in,
            "actions": len(self.actions),
            "tried pairs": tried,
            "untried pairs": acted_in * len(self.actions) - tried,
        }
        return pd.Series(counts, dtype=int, name="count")

    def __repr__(self) -> str:
        return f"Log\n{self.summary().to_string()}"

    def _repr_html_(self) -> str:
        return self.summary().to_frame("Log").to_html()


def concatenate_logs(logs: Sequence[Log]) -> Log:
    """One log of several. Where one begins in the state at which the last stopped, its episode goes on."""
    if len({log.has_rewards for log in logs}) > 1:
        raise ValueError("One log has a reward column and the other has none.")
    states = Labels.sorted("state", (text for log in logs for text in log.states.texts))
    actions = Labels.sorted("action", (text for log in logs for text in log.actions.texts))
    parts = [log.relabelled(states, actions) for log in logs]
    columns = {name: np.concatenate([getattr(log, name) for log in parts]) for name in ROW_FIELDS}
    first, seams = (
        np.concatenate([log.first for log in parts]),
        np.cumsum([len(log) for log in parts])[:-1],
    )
    goes_on = ~columns["terminated"][seams - 1] & (
        columns["next_state"][seams - 1] == columns["state"][seams]
    )
    first[seams[goes_on]] = columns["truncated"][seams[goes_on] - 1] = False
    columns["episode"] = np.cumsum(first) - 1
    files = tuple(file for log in logs for file in log.files)
    return Log(states, actions, **columns, source=logs[-1].source, files=files)
