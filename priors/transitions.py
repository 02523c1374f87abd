"""Declarations of priors on transitions."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from induct.data import validation
from induct.inference.samplers.base import TransitionSampler
from induct.inference.samplers.dirichlet import DirichletSampler, SparseDirichletSampler
from induct.inference.samplers.hierarchical_transitions import HierarchicalTransitionSampler
from induct.inference.samplers.listed import (
    KnownTransitionSampler,
    SharedDirichletSampler,
    SupportDirichletSampler,
)
from induct.priors.context import BuildContext
from induct.priors.declaration import Declaration
from induct.priors.lookups import (
    acting_pairs,
    as_table,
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


def _atoms(context: BuildContext) -> int:
    """Where there are many rows, or an agent replans, the shape of one row's draw matters little."""
    return 4 if context.log is not None and context.space.n_pairs <= 2048 else 1


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchical(Declaration, section="transitions", kind="hierarchical"):
    """Rows borrow from their state's other actions, and states from each other. The default."""

    def build(self, context: BuildContext) -> TransitionSampler:
        return HierarchicalTransitionSampler(_atoms(context), open_ended=context.log is None)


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

    def build(self, context: BuildContext) -> TransitionSampler:
        key = "transitions.concentration"
        if self.support is not None:
            successor, real, _ = read_slots(self.support, context, "transitions.support")
            each = self.concentration or self.total / real.sum(-1, keepdims=True)
            return SupportDirichletSampler(jnp.asarray(successor), jnp.asarray(real * each))
        if is_table(self.concentration):
            successor, _, weight = read_slots(self.concentration, context, key, "concentration")
            return SupportDirichletSampler(jnp.asarray(successor), jnp.asarray(weight))
        if self.total is not None:
            each = self.total / len(successor_labels(context))
            if len(context.states) > DENSE_STATES:
                return SparseDirichletSampler(each, _atoms(context))
            return DirichletSampler(each)
        require_dense_fits(context, "A Dirichlet prior over all states")
        if isinstance(self.concentration, float):
            return DirichletSampler(self.concentration)
        given = by_outcome(self.concentration, context, key, "concentration")
        bad = ~(np.isfinite(given) & (given > 0))
        refuse_where(bad, context, lambda at: f"{key} must be positive, and is {given[at]:g}")
        shape = (*context.space.allowed.shape, context.space.n_states)
        return DirichletSampler(jnp.asarray(np.broadcast_to(np.where(bad, 0.5, given), shape)))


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

    def _groups(self, context: BuildContext) -> np.ndarray:
        names = np.full(context.space.allowed.shape, None, object)
        if is_table(self.group):
            table = as_table(self.group, "transitions.group")
            table.allow_only("state", "action", "group")
            codes, texts = table.texts(table.require("group"))
            listed_states, listed_actions, _ = key_columns(table, context)
            row, states, actions = spelt_out(listed_states, listed_actions, context)
            names[states, actions] = np.array(texts)[codes[row]]
        elif self.group is None or callable(self.group):
            for s, a, state, action in acting_pairs(context):
                names[s, a] = action if self.group is None else self.group(state, action)
        else:
            raise ValueError("transitions.group must be a function of (state, action), or a table.")
        group = pd.factorize(names.ravel())[0].reshape(names.shape)
        refuse_where(group[..., None] < 0, context, lambda at: "transitions.group gives no group")
        return np.where(context.space.allowed, group, -1)

    def build(self, context: BuildContext) -> TransitionSampler:
        slots, group = (
            read_slots(self.support, context, "transitions.support"),
            self._groups(context),
        )
        sizes, used = slots.real.sum(-1), group >= 0
        widest = np.ones(group.max() + 1, int)
        np.maximum.at(widest, group[used], sizes[used])
        for s, a in np.argwhere(used & (sizes != widest[group]))[:1].tolist():
            raise ValueError(
                f"transitions.support lists {sizes[s, a]} successors for {pair_name(context, s, a)}, but "
                f"{widest[group[s, a]]} elsewhere in its group. List one twice where two moves coincide."
            )
        concentration = self.concentration * (np.arange(sizes.max()) < widest[:, None])
        ambiguous = (
            slots.has_duplicates
            if context.log is None
            else bool((slots.matches(context) > 1).any())
        )
        arrays = (slots.successor, slots.number, group.clip(0).astype(np.int32), concentration)
        successor, weight, group_of, alpha = map(jnp.asarray, arrays)
        return SharedDirichletSampler(successor, weight, group_of, alpha, ambiguous)


@dataclass(frozen=True, eq=False, repr=False)
class KnownTransitions(Declaration, section="transitions", kind="known"):
    """An array, a table with the column `probability`, or a function to {next_state: probability}."""

    probability: Any
    tables = ("probability",)

    def build(self, context: BuildContext) -> TransitionSampler:
        key = "transitions.probability"
        successor, _, chance = read_slots(self.probability, context, key, "probability")
        total = chance.sum(-1, keepdims=True)
        refuse_where(
            abs(total - 1) > validation.SUM_TOLERANCE,
            context,
            lambda at: f"{key} sums to {total[at]:.6g}, not 1,",
        )
        return KnownTransitionSampler(jnp.asarray(successor), jnp.asarray(chance / total))
