"""Which states of a log are terminal, and which are only where it was cut off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Bool

from induct.data import validation
from induct.data.log import Log

NEVER_LEFT, NONE = "never-left", "none"
# Never-left states are ignored if the chance of meeting one within the horizon is below this.
NEGLIGIBLE = 0.01


@dataclass(frozen=True, eq=False)
class EpisodeEnds:
    """
    Attributes:
        log: With every ending transition marked terminated and leading to a terminal state.
        end: The position after the last label, if a terminal state had to be added there. One is
            needed where episodes end with no next state, or in a state that others go on from.
        doubtful: The rows that enter a never-left state about which nothing is said.
    """

    log: Log
    terminal: Bool[np.ndarray, "states"]
    end: int | None
    doubtful: Bool[np.ndarray, "rows"]

    def require_settled(self, steps: float) -> None:
        """Stops if never-left states could move a value that looks `steps` ahead."""
        entries = int(self.doubtful.sum())
        # Every log stops somewhere, so a single entry is no sign of a terminal state.
        if entries > 1 and entries / len(self.log) * steps > NEGLIGIBLE:
            states = [self.log.states[s] for s in np.unique(self.log.next_state[self.doubtful])]
            raise ValueError(
                f"The log enters {validation.listing(states)} ({entries:,} times) and never leaves, and "
                "does not say why. If episodes end there, add a terminated column or pass "
                f"terminal={NEVER_LEFT!r} (--terminal {NEVER_LEFT}, or name the states). If the log "
                f"was cut off there, add a truncated column or pass terminal={NONE!r} (--terminal {NONE})."
            )


def find_episode_ends(log: Log, declared: Sequence[Any] | None) -> EpisodeEnds:
    """`declared` lists terminal states, "never-left" or "none"; None is no declaration."""
    n_states = len(log.states)

    def among(codes: np.ndarray) -> Bool[np.ndarray, "states"]:
        return np.bincount(codes[codes >= 0], minlength=n_states) > 0

    left = among(log.state)
    unexplained = among(log.next_state[~log.terminated & ~log.truncated]) & ~left
    terminal = (
        among(log.next_state[log.terminated]) & ~among(log.next_state[~log.terminated]) & ~left
    )
    for name in declared or ():
        if name == NEVER_LEFT and name not in log.states:
            terminal |= unexplained
        elif name != NONE or name in log.states:
            terminal[log.states.position(name, "terminal: ")] = True
    # A row that starts in a terminal state marks the arrival, if it is its episode's last.
    inside = terminal[log.state]
    stays = (log.next_state < 0) | (log.next_state == log.state)
    for row in np.flatnonzero(inside & ~(stays & ~(abs(log.reward) > 0)))[:1].tolist():
        raise ValueError(
            f"{log.where(row)}: the state {log.states[log.state[row]]!r} is declared terminal, but "
            "this row leaves it or earns a reward there."
        )
    if inside.all():
        raise ValueError("Every row of the log starts in a state that is declared terminal.")
    log = log.select(~inside)
    arrives = (log.next_state >= 0) & terminal[log.next_state]
    rerouted = log.terminated & ~arrives
    doubtful = (log.next_state >= 0) & (unexplained & ~terminal)[log.next_state] & ~log.truncated
    ended = log.terminated | arrives
    routed = replace(
        log,
        next_state=np.where(rerouted, n_states, log.next_state),
        terminated=ended,
        truncated=log.truncated & ~ended,
    )
    end = n_states if rerouted.any() else None
    return EpisodeEnds(routed, terminal, end, doubtful & ~ended & (declared is None))
