"""A log as sequences of steps, for the checks that follow its episodes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.beliefs.belief import Belief
from induct.inference.debias.values import with_known_rewards

NO_SEQUENCE = "The log's rows have counts, so they are no sequence of single steps."


class Paths(NamedTuple):
    """The log's decisions in order. A path is an episode, or the part of one between two gaps.

    Attributes:
        state: The state of each step.
        action: Its action.
        reward: Its reward: the declared one, if rewards are known.
        next_state: Where it was not seen, that of a like step of the same pair, chosen at random.
        ended: Whether that state is terminal.
        first: Whether the step begins a path.
    """

    state: Int[np.ndarray, "steps"]
    action: Int[np.ndarray, "steps"]
    reward: Float[np.ndarray, "steps"]
    next_state: Int[np.ndarray, "steps"]
    ended: Bool[np.ndarray, "steps"]
    first: Bool[np.ndarray, "steps"]

    @classmethod
    def of(cls, belief: Belief, rng: np.random.Generator) -> "Paths":
        """From a belief whose log has no counts."""
        encoded, log = belief.padded, belief.ends.log
        steps, terminal = encoded.steps, encoded.space.terminal
        if (known := encoded.prior.known_rewards) is not None:
            steps = with_known_rewards(steps, np.asarray(known), np.asarray(encoded.space.allowed))
        next_state = np.where(steps.seen, steps.next_state, log.state)
        # Dropping these steps would leave too many ends, since an end is always seen.
        if steps.continued is not None:
            went_on = steps.seen & ~terminal[next_state]
            for unseen, alike in (
                (~steps.seen, steps.seen),
                (~steps.seen & steps.continued, went_on),
            ):
                donor = _one_of_same_pair(steps.pair[unseen], steps.pair[alike], rng)
                donated = np.pad(steps.next_state[alike], (0, 1))[donor]
                next_state[unseen] = np.where(donor < 0, log.state[unseen], donated)
        first = log.first | (np.roll(steps.next_state, 1) != log.state)
        return cls(log.state, log.action, steps.reward, next_state, terminal[next_state], first)


def joint_codes(
    first: Int[np.ndarray, "steps"], second: Int[np.ndarray, "steps"]
) -> Int[np.ndarray, "steps"]:
    """Number the distinct combinations of two non-negative integers, from 0."""
    return pd.factorize(first.astype(np.int64) * (second.max(initial=0) + 1) + second)[0]


def steps_since(first: Bool[np.ndarray, "steps"]) -> Int[np.ndarray, "steps"]:
    """The number of steps since the latest marked one."""
    position = np.arange(len(first))
    return position - np.maximum.accumulate(position * first)


def _one_of_same_pair(
    wanted: Int[np.ndarray, "wanted"], offered: Int[np.ndarray, "offered"], rng: np.random.Generator
) -> Int[np.ndarray, "wanted"]:
    """For each wanted pair, a random position of it among those offered, or -1."""
    order = np.argsort(offered, kind="stable")
    begin, end = (np.searchsorted(offered[order], wanted, side) for side in ("left", "right"))
    chosen = begin + (rng.random(len(wanted)) * (end - begin)).astype(int)
    return np.where(end > begin, np.append(order, -1)[chosen], -1)
