"""Summing a log's steps into sufficient statistics, in NumPy."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from induct.mdp.gaps import Gaps
from induct.mdp.numerics.segments import Segments
from induct.mdp.space import Space
from induct.mdp.stats import Censoring, SufficientStats, padded_slot_count
from induct.mdp.steps import CONTINUING_STATE, Steps


def _outcomes(
    space: Space, steps: Steps
) -> tuple[Int[np.ndarray, "outcomes"], Int[np.ndarray, "outcomes"], Int[np.ndarray, "steps"]]:
    """The pair and the successor of each distinct outcome, in that order, and each step's outcome."""
    width = space.n_states + CONTINUING_STATE + 1
    codes = np.asarray(steps.pair, np.int64) * width + steps.successors(space)
    distinct, slot = np.unique(codes, return_inverse=True)
    return *np.divmod(distinct, width), slot


def outcome_slots(space: Space, steps: Steps) -> Int[np.ndarray, "steps"]:
    """The slot that `tabulate` gives to the outcome of each step."""
    return _outcomes(space, steps)[2]


def tabulate(
    space: Space,
    steps: Steps,
    *,
    min_slots: int = 0,
    counted: Int[np.ndarray, "steps"] | Bool[np.ndarray, "steps"] | None = None,
) -> SufficientStats:
    """Sum logged steps into sufficient statistics, in float64.

    Args:
        space: The states and actions that the steps are encoded in.
        steps: The logged steps.
        min_slots: Pad to at least this many slots. A part of a log that is padded to the size of
            the whole log shares its compiled programs.
        counted: How many times to count each step, in place of its own count. An outcome that is
            never counted keeps its slot, so that slots line up with those of the whole log.

    Returns:
        One slot for each distinct (s, a, s'), in that order, followed by padding.
    """
    pair, next_state, slot = _outcomes(space, steps)
    n_outcomes, times = len(pair), steps.count if counted is None else counted

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(slot, values if times is None else values * times, n_outcomes)

    count = np.bincount(slot, times, n_outcomes)
    # Averaging differences from one of an outcome's rewards gives equal rewards no scatter at all.
    origin = np.zeros(n_outcomes)
    origin[slot] = steps.reward
    mean = (count > 0) * origin + total(steps.reward - origin[slot]) / np.maximum(count, 1)
    scatter = total((steps.reward - mean[slot]) ** 2)
    state_and_successor = pair // space.n_actions * (next_state.max(initial=0) + 1) + next_state
    representative = _first_of_each(state_and_successor, preferred=count > 0)
    n_padding = max(padded_slot_count(n_outcomes), min_slots) - n_outcomes

    def padded(items: np.ndarray, dtype: type, fill: int = 0) -> Array:
        return jnp.asarray(np.pad(items.astype(dtype), (0, n_padding), constant_values=fill))

    censoring = None
    if (n_extra := int(next_state.max(initial=0)) + 1 - space.n_states) > 0:
        is_counted = steps.times > 0 if times is None else times > 0
        gaps = steps.gaps and Gaps.of(space, steps, is_counted)
        censoring = Censoring(n_extra, jnp.asarray(np.asarray(space.allowed).any(1)), gaps)
    return SufficientStats(
        pairs=Segments(space.n_pairs, index=padded(pair, np.int32, space.n_pairs)),
        next_state=padded(next_state, np.int32),
        count=padded(count, np.int32),
        mean=padded(mean, float),
        scatter=padded(scatter, float),
        representative=padded(representative, np.int32, n_outcomes),
        censoring=censoring,
    )


def _first_of_each(
    group: Int[np.ndarray, "items"], preferred: Bool[np.ndarray, "items"]
) -> Int[np.ndarray, "items"]:
    """For each item, the first preferred item of its group, or else its group's first item."""
    _, first, group = np.unique(group, return_index=True, return_inverse=True)
    if not preferred.all():
        candidates = np.flatnonzero(preferred)
        has_preferred, first_candidate = np.unique(group[candidates], return_index=True)
        first[has_preferred] = candidates[first_candidate]
    return first[group]
