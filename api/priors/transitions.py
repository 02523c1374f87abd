"""Declarations of priors on transitions."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from induct.models import transitions as models
from induct.models.hierarchy import HierarchicalTransitions
from induct.models.prior import TransitionPrior
from induct.priors.declaration import Declaration, Frame
from induct.priors.lookups import (
    acting_pairs,
    as_sheet,
    by_outcome,
    is_table,
    key_columns,
    pair_name,
    refuse_where,
    require_dense_fits,
    spelt_out,
    successor_labels,
)
from induct.priors.supports import read_slots

# Up to this many states, a Dirichlet with a total concentration is drawn in full.
DENSE_STATES = 256


def _atoms(frame: Frame) -> int:
    """Where there are many rows, or an agent replans, the shape of one row's draw matters little."""
    return 4 if frame.log is not None and frame.space.n_pairs <= 2048 else 1


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchical(Declaration, section="transitions", kind="hierarchical"):
    """Rows borrow from their state's other actions, and states from each other. The default."""

    def build(self, frame: Frame) -> TransitionPrior:
        return HierarchicalTransitions(_atoms(frame), open_ended=frame.log is None)


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet(Declaration, section="transitions", kind="dirichlet"):
    """An independent Dirichlet for each (s, a).

    Attributes:
        concentration: Of each entry, by default 0.5: a number, or an array, function or table of
            (state, action, next_state). What a table leaves out is impossible.
        total: Of a whole row, spread evenly, in place of `concentration`.
        support: The possible next states of each pair; by default, all.
    """

    concentration: Any = None
    total: float | None = None
    support: Any = None
    positive = ("concentration", "total")
    tables = ("concentration", "support")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.concentration is not None and self.total is not None:
            raise ValueError("Give transitions.concentration or transitions.total, not both.")
        if self.concentration is None and self.total is None:
            object.__setattr__(self, "concentration", 0.5)
        if self.support is not None and not isinstance(self.concentration, float | None):
            raise ValueError(
                "With transitions.support, concentration must be one number. A table of "
                "concentrations declares its own support."
            )

    def build(self, frame: Frame) -> TransitionPrior:
        key = "transitions.concentration"
        if self.support is not None:
            successor, real, _ = read_slots(self.support, frame, "transitions.support")
            each = self.concentration or self.total / real.sum(-1, keepdims=True)
            return models.SupportTransitions(jnp.asarray(successor), jnp.asarray(real * each))
        if is_table(self.concentration):
            successor, _, weight = read_slots(self.concentration, frame, key, "concentration")
            return models.SupportTransitions(jnp.asarray(successor), jnp.asarray(weight))
        if self.total is not None:
            each = self.total / len(successor_labels(frame))
            if len(frame.states) > DENSE_STATES:
                return models.SparseDirichletTransitions(each, _atoms(frame))
            return models.DirichletTransitions(each)
        require_dense_fits(frame, "A Dirichlet prior over all states")
        if isinstance(self.concentration, float):
            return models.DirichletTransitions(self.concentration)
        given = by_outcome(self.concentration, frame, key, "concentration")
        bad = ~(np.isfinite(given) & (given > 0))
        refuse_where(bad, frame, lambda at: f"{key} must be positive, and is {given[at]:g}")
        shape = (*frame.space.allowed.shape, frame.space.n_states)
        return models.DirichletTransitions(
            jnp.asarray(np.broadcast_to(np.where(bad, 0.5, given), shape))
        )


@dataclass(frozen=True, eq=False, repr=False)
class Shared(Declaration, section="transitions", kind="shared"):
    """One Dirichlet for each group of rows, over their first, second, ... declared successor.

    Attributes:
        group: A function of (state, action), or a table with the column `group`. By default, the action.
    """

    support: Any
    concentration: float = 0.5
    group: Any = None
    positive = ("concentration",)
    tables = ("support", "group")

    def _groups(self, frame: Frame) -> np.ndarray:
        names = np.full(frame.space.allowed.shape, None, object)
        if is_table(self.group):
            sheet = as_sheet(self.group, "transitions.group")
            sheet.allow_only("state", "action", "group")
            codes, texts = sheet.texts(sheet.require("group"))
            listed_states, listed_actions, _ = key_columns(sheet, frame)
            row, states, actions = spelt_out(listed_states, listed_actions, frame)
            names[states, actions] = np.array(texts)[codes[row]]
        elif self.group is None or callable(self.group):
            for s, a, state, action in acting_pairs(frame):
                names[s, a] = action if self.group is None else self.group(state, action)
        else:
            raise ValueError("transitions.group must be a function of (state, action), or a table.")
        group = pd.factorize(names.ravel())[0].reshape(names.shape)
        refuse_where(group[..., None] < 0, frame, lambda at: "transitions.group gives no group")
        return np.where(frame.space.allowed, group, -1)

    def build(self, frame: Frame) -> TransitionPrior:
        slots, group = read_slots(self.support, frame, "transitions.support"), self._groups(frame)
        sizes, used = slots.real.sum(-1), group >= 0
        widest = np.ones(group.max() + 1, int)
        np.maximum.at(widest, group[used], sizes[used])
        for s, a in np.argwhere(used & (sizes != widest[group]))[:1].tolist():
            raise ValueError(
                f"transitions.support lists {sizes[s, a]} successors for {pair_name(frame, s, a)}, but "
                f"{widest[group[s, a]]} elsewhere in its group. List one twice where two moves coincide."
            )
        concentration = self.concentration * (np.arange(sizes.max()) < widest[:, None])
        ambiguous = (
            slots.has_duplicates if frame.log is None else bool((slots.matches(frame) > 1).any())
        )
        arrays = (slots.successor, slots.number, group.clip(0).astype(np.int32), concentration)
        successor, weight, group_of, alpha = map(jnp.asarray, arrays)
        return models.SharedTransitions(successor, weight, group_of, alpha, ambiguous)


@dataclass(frozen=True, eq=False, repr=False)
class KnownTransitions(Declaration, section="transitions", kind="known"):
    """An array, a table with the column `probability`, or a function to {next_state: probability}."""

    probability: Any
    tables = ("probability",)

    def build(self, frame: Frame) -> TransitionPrior:
        key = "transitions.probability"
        successor, _, chance = read_slots(self.probability, frame, key, "probability")
        total = chance.sum(-1, keepdims=True)
        refuse_where(
            abs(total - 1) > 2e-3, frame, lambda at: f"{key} sums to {total[at]:.6g}, not 1,"
        )
        return models.KnownTransitions(jnp.asarray(successor), jnp.asarray(chance / total))
