"""Declarations of priors on transitions. Their NumPyro models are in `models/transitions.py`."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Int

from induct.data import validation
from induct.inference.samplers.base import TransitionSampler
from induct.inference.samplers.dirichlet import DirichletSampler, SparseDirichletSampler
from induct.inference.samplers.hierarchical_transitions import HierarchicalTransitionSampler
from induct.inference.samplers.listed import (
    KnownTransitionSampler,
    SharedDirichletSampler,
    SupportDirichletSampler,
)
from induct.mdp.state_groups import find_state_groups
from induct.mdp.steps import CONTINUING_STATE
from induct.priors.context import BuildContext
from induct.priors.declaration import Declaration
from induct.priors.lookups import (
    allowed_pairs,
    as_table,
    expand_wildcards,
    is_table,
    label_positions,
    pair_name,
    read_numbers,
    refuse_where,
    require_dense_fits,
    successor_labels,
)
from induct.priors.supports import read_successors

# The concentration of each entry in Jeffreys' prior, which the paper uses.
JEFFREYS_CONCENTRATION = 0.5
# Up to this many states, a Dirichlet with a total concentration is drawn in full. Above, it is drawn
# sparsely, which keeps each row's mean and covariance and needs no array of states x states.
MAX_DENSE_STATES = 256
# A sparse draw of a row has this many atoms on unseen next states. More atoms bring its shape closer
# to the Dirichlet's, and cost time and memory.
MAX_ATOMS = 4
# With more pairs than this, a value averages over so many rows that one atom for each is used.
MAX_PAIRS_FOR_ALL_ATOMS = 2048


def _n_atoms(context: BuildContext) -> int:
    """The atoms of a sparse draw. An agent gets one, because it draws again at every replan."""
    few_pairs = context.space.n_pairs <= MAX_PAIRS_FOR_ALL_ATOMS
    return MAX_ATOMS if context.log is not None and few_pairs else 1


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchical(Declaration, section="transitions", kind="hierarchical"):
    """The default prior on transitions: a hierarchical Dirichlet that learns how sparse rows are.

        P(s, a) ~ Dir(c_row G_s),   G_s ~ Dir(c_state (ρ δ_s + (1 - ρ) G)),   log c ~ N(0, 2²)

    An action is expected to lead where its state's other actions do, and a state to stay put or to
    lead where other states do, as far as the data bear that out. Groups of states that never meet in
    the log stay apart. It has no settings. Its posterior is drawn by Gibbs sampling, with no array
    of size states x states.

    In TOML it is `kind = "hierarchical"` under `[transitions]`.
    """

    def build(self, context: BuildContext) -> TransitionSampler:
        if context.log is None or context.steps is None:
            return HierarchicalTransitionSampler(_n_atoms(context), open_ended=True)
        groups = find_state_groups(context.space, context.steps, context.log.episode)
        return HierarchicalTransitionSampler(_n_atoms(context), groups=groups)


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet(Declaration, section="transitions", kind="dirichlet"):
    """An independent Dirichlet over the next state of each pair. The defaults give the paper's prior.

    In TOML it is `kind = "dirichlet"` under `[transitions]`.

    Args:
        concentration: The concentration of each entry, by default 0.5. It is one number, an array,
            a function of (state, action, next_state), or a table with the column `concentration`.
            A transition that a table leaves out is impossible.
        total: The concentration of a whole row, spread evenly over its possible next states. Give
            this or `concentration`, not both.
        support: The possible next states of each pair, by default all. It is a function from
            (state, action) to a list, a table of `state, action, next_state`, an array that is
            nonzero at each possible transition, or a mapping from each action to a rule. The rule
            `{"to": [0, 1]}` lists states. The rule `{"moves": [-1, 1]}` adds steps to an integer
            state, and stops at the ends. With a support, `concentration` must be one number.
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
            object.__setattr__(self, "concentration", JEFFREYS_CONCENTRATION)
        if self.support is not None and not isinstance(self.concentration, float | None):
            raise ValueError(
                "With transitions.support, concentration must be one number. A table of "
                "concentrations declares its own support."
            )

    def build(self, context: BuildContext) -> TransitionSampler:
        key = "transitions.concentration"
        if self.support is not None:
            successor, filled, _ = read_successors(self.support, context, "transitions.support")
            per_entry = self.concentration or self.total / filled.sum(-1, keepdims=True)
            return SupportDirichletSampler(jnp.asarray(successor), jnp.asarray(filled * per_entry))
        if is_table(self.concentration):
            successor, _, weight = read_successors(
                self.concentration, context, key, "concentration"
            )
            return SupportDirichletSampler(jnp.asarray(successor), jnp.asarray(weight))
        if self.total is not None:
            per_entry = self.total / len(successor_labels(context))
            if len(context.states) > MAX_DENSE_STATES:
                return SparseDirichletSampler(per_entry, _n_atoms(context))
            return DirichletSampler(per_entry)
        require_dense_fits(context, "A Dirichlet prior over all states")
        if isinstance(self.concentration, float):
            return DirichletSampler(self.concentration)
        given = read_numbers(self.concentration, context, key, "concentration")
        bad = ~(np.isfinite(given) & (given > 0))
        refuse_where(bad, context, lambda at: f"{key} must be positive, and is {given[at]:g}")
        # The bad entries that are left are padding or not allowed, so any positive number will do.
        concentration = np.where(bad, JEFFREYS_CONCENTRATION, given)
        shape = (*context.space.allowed.shape, context.space.n_states)
        return DirichletSampler(jnp.asarray(np.broadcast_to(concentration, shape)))


@dataclass(frozen=True, eq=False, repr=False)
class Shared(Declaration, section="transitions", kind="shared"):
    """One Dirichlet for each group of pairs, over their first, second, ... listed next state.

    It suits dynamics that are the same in every state, such as a chance of slipping or a rate of
    wear. What is seen at one pair then informs its whole group.

    In TOML it is `kind = "shared"` under `[transitions]`.

    Args:
        support: The next states of each pair, in order, in any form that `Dirichlet` takes. Every
            pair of a group must list the same number. Where two moves lead to the same state, as at
            a wall, list it twice.
        concentration: The concentration of each move.
        group: A function from (state, action) to the name of a group, or a table with the column
            `group`. By default each action is a group.
    """

    support: Any
    concentration: float = JEFFREYS_CONCENTRATION
    group: Any = None
    positive = ("concentration",)
    tables = ("support", "group")

    def build(self, context: BuildContext) -> TransitionSampler:
        declared = read_successors(self.support, context, "transitions.support")
        group = self._group_of_pairs(context)
        n_listed = declared.filled.sum(-1)
        n_moves = _moves_per_group(group, n_listed, context)
        is_move = np.arange(n_listed.max()) < n_moves[:, None]
        # An agent may yet see any listed transition, and so may a gap. Otherwise only the logged ones matter.
        ambiguous = False
        if context.steps is None or context.steps.gaps is not None:
            ambiguous = declared.has_duplicates
        if context.steps is not None:
            went_on = (
                context.steps.successors(context.space) == context.space.n_states + CONTINUING_STATE
            )
            ambiguous |= bool(((declared.matches(context) > 1) | went_on).any())
        return SharedDirichletSampler(
            successor=jnp.asarray(declared.successor),
            weight=jnp.asarray(declared.weight),
            group=jnp.asarray(group.clip(0).astype(np.int32)),
            concentration=jnp.asarray(self.concentration * is_move),
            ambiguous=ambiguous,
        )

    def _group_of_pairs(self, context: BuildContext) -> Int[np.ndarray, "states actions"]:
        """The number of each pair's group, or -1 where the pair is not allowed."""
        names = np.full(context.space.allowed.shape, None, object)
        if is_table(self.group):
            table = as_table(self.group, "transitions.group")
            table.allow_only("state", "action", "group")
            codes, texts = table.texts(table.require("group"))
            listed_states, listed_actions, _ = label_positions(table, context)
            row, states, actions = expand_wildcards(listed_states, listed_actions, context)
            names[states, actions] = np.array(texts)[codes[row]]
        elif self.group is None or callable(self.group):
            for s, a, state, action in allowed_pairs(context):
                names[s, a] = action if self.group is None else self.group(state, action)
        else:
            raise ValueError("transitions.group must be a function of (state, action), or a table.")
        group = pd.factorize(names.ravel())[0].reshape(names.shape)
        refuse_where(group[..., None] < 0, context, lambda at: "transitions.group gives no group")
        return np.where(context.space.allowed, group, -1)


def _moves_per_group(
    group: Int[np.ndarray, "states actions"],
    n_listed: Int[np.ndarray, "states actions"],
    context: BuildContext,
) -> Int[np.ndarray, "groups"]:
    """How many next states each group's pairs list. Raises `ValueError` if they differ."""
    allowed = group >= 0
    n_moves = np.ones(group.max() + 1, int)
    np.maximum.at(n_moves, group[allowed], n_listed[allowed])
    if len(too_few := np.argwhere(allowed & (n_listed != n_moves[group]))):
        s, a = too_few[0].tolist()
        raise ValueError(
            f"transitions.support lists {n_listed[s, a]} successors for {pair_name(context, s, a)}, "
            f"but {n_moves[group[s, a]]} elsewhere in its group. List one twice where two moves "
            "coincide."
        )
    return n_moves


@dataclass(frozen=True, eq=False, repr=False)
class KnownTransitions(Declaration, section="transitions", kind="known"):
    """Transitions with no uncertainty. The log is only checked to be possible under them.

    In TOML it is `kind = "known"` under `[transitions]`.

    Args:
        probability: P(s' | s, a), as an array, a table of `state, action, next_state, probability`,
            or a function from (state, action) to `{next_state: probability}`. The probabilities of
            each allowed pair must sum to 1.
    """

    probability: Any
    tables = ("probability",)

    def build(self, context: BuildContext) -> TransitionSampler:
        key = "transitions.probability"
        successor, _, probability = read_successors(self.probability, context, key, "probability")
        total = probability.sum(-1, keepdims=True)
        refuse_where(
            abs(total - 1) > validation.SUM_TOLERANCE,
            context,
            lambda at: f"{key} sums to {total[at]:.6g}, not 1,",
        )
        return KnownTransitionSampler(jnp.asarray(successor), jnp.asarray(probability / total))
