"""Which states of a log are terminal, and which episodes were only cut off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from induct.data import validation
from induct.data.episodes import is_final_row
from induct.data.gaps import steps_with_gaps
from induct.data.log import Log
from induct.data.starts import seen_starts
from induct.mdp.steps import Steps

NEVER_LEFT, NONE = "never-left", "none"
# Never-left states are not asked about if the chance of meeting one within the horizon is below this.
NEGLIGIBLE_CHANCE = 0.01


@dataclass(frozen=True, eq=False)
class EpisodeEnds:
    """A log with its ends settled, which is what a prior is conditioned on.

    Attributes:
        log: The decisions alone. Each that ends an episode is terminated, and leads to a terminal state.
        steps: The same rows as arrays for `tabulate`, with the evidence about unseen successors.
        terminal: Whether each labelled state is terminal.
        end: The position after the last label, if a terminal state had to be added there. One is
            needed where episodes end with no next state, or in a state that others go on from.
        doubtful: The rows that enter a never-left state about which nothing is said.
        starts: The first rows of the episodes whose start was seen.
    """

    log: Log
    steps: Steps
    terminal: Bool[np.ndarray, "states"]
    end: int | None
    doubtful: Bool[np.ndarray, "rows"]
    starts: Bool[np.ndarray, "rows"]

    def require_settled(self, horizon: float) -> None:
        """Ask about never-left states if they could move a value that looks this many steps ahead."""
        entries, n_steps = self.log.total(self.doubtful), self.log.total(self.log.decisions)
        # Every log stops somewhere, so a single entry is no sign of a terminal state.
        if entries > 1 and entries / n_steps * horizon > NEGLIGIBLE_CHANCE:
            states = [self.log.states[s] for s in np.unique(self.log.next_state[self.doubtful])]
            raise ValueError(
                f"The log enters {validation.listing(states)} ({entries:,} times) and never leaves, and "
                "does not say why. If episodes end there, add a terminated column or pass "
                f"terminal={NEVER_LEFT!r} (--terminal {NEVER_LEFT}, or name the states). If the log "
                f"was cut off there, add a truncated column or pass terminal={NONE!r} (--terminal {NONE})."
            )

    def describe(self) -> str:
        """How the episodes begin and end, in a sentence or two."""
        log = self.log
        terminal = validation.listing(log.states[s] for s in np.flatnonzero(self.terminal))
        terminal = f" Terminal states: {terminal}." if terminal else ""
        if log.is_model:
            return f"A known model with {len(log):,} outcomes, so values are exact.{terminal}"
        ended = log.total(log.terminated)
        if log.count is not None and log.episode_id is None:
            steps = log.total(log.decisions)
            return (
                f"The rows stand for {steps:,} steps, of which {ended:,} end an episode.{terminal}"
            )
        first = validation.listing((log.states[s] for s in np.unique(log.state[self.starts])), 4)
        cut = log.total(log.last & ~log.terminated)
        return f"Episodes begin in {first or 'unknown states'}. Ended: {ended:,}. Cut off: {cut:,}.{terminal}"


def find_episode_ends(log: Log, declared: Sequence[Any] | None) -> EpisodeEnds:
    """Settle where a log's episodes end.

    Args:
        log: As read.
        declared: Terminal states, "never-left" or "none". None is no declaration.

    Raises:
        ValueError: If nothing tells whether the episodes ended or were cut off.
    """
    if log.probability is not None:
        log, declared = log.select(log.probability > 0), [*(declared or ()), NEVER_LEFT]
    never_left = _entered(log, ~log.terminated & ~log.truncated) & ~_left(log)
    terminal = _terminal_by_flags(log)
    for name in declared or ():
        if name == NEVER_LEFT and name not in log.states:
            terminal |= never_left | _only_in_last_rows(log, paid=True)
        elif name != NONE or name in log.states:
            terminal[log.states.position(name, "terminal: ")] = True
    if declared is None:
        _require_known_ends(log, terminal)
    log = _with_arrivals_as_final_rows(log, terminal)

    # An unknown next state, -1, reads the False at the end.
    arrives = np.append(terminal, False)[log.next_state] & ~is_final_row(log)
    late_arrival = log.terminated & (log.next_state < 0) & ~log.last
    rerouted = log.terminated & ~arrives & ~late_arrival
    ended = arrives | rerouted
    ends_are_flagged = bool((log.terminated & (rerouted | log.had_column("next_state"))).any())
    routed = replace(
        log,
        next_state=np.where(rerouted, len(log.states), log.next_state),
        terminated=ended,
        truncated=log.truncated & ~ended,
    )
    acted_in = _among(log, log.state[log.decisions & ~log.censored])
    doubtful = (
        np.append(never_left & ~acted_in & ~terminal, False)[log.next_state]
        & ~log.truncated
        & ~ended
    )
    kept = routed.decisions
    return EpisodeEnds(
        routed.select(kept),
        steps_with_gaps(routed, terminal, ends_are_flagged),
        terminal,
        end=len(log.states) if rerouted.any() else None,
        doubtful=(doubtful & (declared is None))[kept],
        starts=seen_starts(routed)[kept],
    )


def _among(log: Log, states: Int[np.ndarray, "n"]) -> Bool[np.ndarray, "states"]:
    return np.bincount(states + 1, minlength=len(log.states) + 1)[1:] > 0


def _entered(log: Log, by: Bool[np.ndarray, "rows"]) -> Bool[np.ndarray, "states"]:
    return _among(log, log.next_state[by])


def _idle(log: Log) -> Bool[np.ndarray, "rows"]:
    """The rows that earn nothing, and are not seen to lead to another state."""
    leaves = (log.next_state >= 0) & (log.next_state != log.state)
    if not log.had_column("next_state") or log.elapsed is not None:
        following = np.roll(log.state, -1)
        leaves |= ~log.last & (log.next_state < 0) & (following != log.state) & (following >= 0)
    return ~leaves & ~(abs(log.reward) > 0)


def _left(log: Log) -> Bool[np.ndarray, "states"]:
    """The states with a row that moves on, earns something, or ends an episode."""
    return _among(log, log.state[log.decisions & (~_idle(log) | log.terminated)])


def _only_in_last_rows(log: Log, paid: bool = False) -> Bool[np.ndarray, "states"]:
    """The states in which no episode begins, and after which no row shows another state.

    Unless `paid`, their rows must earn nothing too.
    """
    idle = _idle(replace(log, reward=np.zeros(len(log))) if paid else log)
    if paid:
        idle &= log.last | ~(abs(log.reward) > 0)
    busy = (log.decisions & ~idle) | (log.first & (log.n_episodes < len(log)))
    if log.had_column("next_state"):
        busy |= log.decisions
    return _among(log, log.state) & ~_among(log, log.state[busy])


def _terminal_by_flags(log: Log) -> Bool[np.ndarray, "states"]:
    """The states that only terminated rows enter, or that are the flagged last row of every ended episode."""
    if not log.terminated.any():
        return np.zeros(len(log.states), bool)
    acted_in = _among(log, log.state[log.decisions])
    terminal = _entered(log, log.terminated) & ~_entered(log, ~log.terminated) & ~acted_in
    if (final := is_final_row(log)).any():
        ended = (np.bincount(log.episode, log.terminated) > 0)[log.episode]
        terminal |= (
            _among(log, log.state[final & ended])
            & ~_among(log, log.state[final & ~ended])
            & ~acted_in
        )
    if not log.had_column("next_state") and log.n_episodes < len(log):
        last_only = _only_in_last_rows(log) & ~_among(log, log.state[log.last & ~log.terminated])
        if np.append(last_only, False)[log.state[log.terminated]].all():
            terminal |= last_only
    return terminal


def _require_known_ends(log: Log, terminal: Bool[np.ndarray, "states"]) -> None:
    open_ended = (
        log.last & ~is_final_row(log) & (log.next_state < 0) & ~log.terminated & ~log.truncated
    )
    # Every log stops somewhere, so one such row is no sign of an ending.
    if log.total(open_ended) < 2:
        return
    options = (
        "If the episodes ended there, pass ends='terminated' (--ends terminated). If only the record "
        "stops, pass ends='cut' (--ends cut). If both happen, add a column 'terminated'."
    )
    if (last_only := _only_in_last_rows(log) & ~terminal).any():
        states = validation.listing(log.states[s] for s in np.flatnonzero(last_only))
        options = (
            f"If they end on reaching {states}, which the log never leaves, pass terminal={NEVER_LEFT!r} "
            f"(--terminal {NEVER_LEFT}); the others then count as cut off. {options}"
        )
    if log.n_episodes == len(log):
        options += (
            " If each row holds a subject's whole history, reshape it to a row for each step."
        )
    raise ValueError(
        f"{log.total(open_ended):,} episodes stop with no flag and no next state, the first at "
        f"{log.where(int(open_ended.argmax()))}. {options}"
    )


def _with_arrivals_as_final_rows(log: Log, terminal: Bool[np.ndarray, "states"]) -> Log:
    """A row in a terminal state is no decision. It only shows that the episode arrived there."""
    inside = np.append(terminal, False)[log.state]
    if not inside.any():
        return log
    if not log.had_column("next_state") and not log.had_column("episode"):
        # Nothing else showed where episodes begin, so the row after an arrival begins one.
        begins = log.first | (np.roll(inside, 1) & (log.state != np.roll(log.state, 1)))
        log = replace(
            log, episode=np.cumsum(begins) - 1, next_state=np.where(inside, -1, log.next_state)
        )
    for row in np.flatnonzero(inside & log.decisions & ~_idle(log))[:1].tolist():
        raise ValueError(
            f"{log.where(row)}: the state {log.states[log.state[row]]!r} is declared terminal, but this "
            "row leaves it or earns a reward there. If episodes end after such a row, mark it in a "
            "column 'terminated', or pass ends='terminated' (--ends terminated)."
        )
    if not (log.decisions & ~inside).any():
        raise ValueError("Every row of the log starts in a state that is declared terminal.")
    return replace(
        log,
        action=np.where(inside, -1, log.action),
        next_state=np.where(inside, -1, log.next_state),
        terminated=log.terminated & ~inside,
    )
