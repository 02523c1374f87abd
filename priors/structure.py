"""The declaration of a task's labels, terminal states, allowed actions and start."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool

from induct.data.labels import Labels
from induct.priors.declaration import Declaration
from induct.priors.lookups import arity, as_table, is_table, label_list


@dataclass(frozen=True, eq=False, repr=False)
class Structure(Declaration, section="structure", kind="structure"):
    """What is known about the task itself. Whatever is left out is taken from the log.

    An agent takes its labels, episode ends and start from the environment, and only `allowed` from
    here. In TOML these are the keys of `[structure]`, which needs no `kind`.

    Args:
        states: All the states, including any that the log never visits. It is a list, a table with
            the column `state`, or a count n for the labels 0 to n - 1.
        actions: All the actions, in the same forms. A table has the column `action`.
        terminal: The states in which episodes end: one state, a list, or a table with the column
            `state`. "never-left" means those that the log enters and never leaves, and "none" says
            that the log was only cut off there.
        allowed: The actions that may be taken in each state. It is a function or mapping from a
            state to its actions, a function of (state, action) that is true or false, a table of
            `state, action`, or a boolean array. A plan may take these even where the log did not.
        start: The state whose value is reported as `start_value`, a mapping from states to
            probabilities, or a table of `state, probability`.
    """

    states: Any = None
    actions: Any = None
    terminal: Any = None
    allowed: Any = None
    start: Any = None
    tables = ("states", "actions", "terminal", "allowed", "start")

    def labels(self, found: Labels) -> Labels:
        """Return the declared states or actions.

        Args:
            found: The log's states or its actions. They are returned if none are declared.
        """
        name = f"{found.kind}s"
        declared = getattr(self, name)
        if declared is None:
            return found
        return Labels(found.kind, label_list(declared, f"structure.{name}", found.kind))

    def terminal_states(self) -> list[Any] | None:
        """Return `terminal` as a list, or None if it is not declared."""
        if self.terminal is None:
            return None
        if isinstance(self.terminal, str | int | np.integer):
            return [self.terminal]
        return label_list(self.terminal, "structure.terminal", "state")

    def start_distribution(self) -> Any:
        """Return `start`, with a table turned into a mapping from states to probabilities."""
        if isinstance(self.start, str) or not is_table(self.start):
            return self.start
        table = as_table(self.start, "structure.start")
        codes, texts = table.texts(table.require("state"))
        probabilities = np.bincount(codes, table.numbers(table.require("probability")))
        return dict(zip(texts, probabilities, strict=True))

    def allowed_actions(
        self, states: Labels, actions: Labels, terminal: Bool[np.ndarray, "states"]
    ) -> Bool[np.ndarray, "states actions"]:
        """Mark the actions that may be taken in each state.

        Args:
            states: The states' labels.
            actions: The actions' labels.
            terminal: Which states are terminal.

        Returns:
            The declared actions, or all if none are declared. A terminal state has none.

        Raises:
            ValueError: If a state that is not terminal is left with no action.
        """
        allowed = _read_allowed(self.allowed, states, actions, terminal)
        stuck = ~allowed.any(1) & ~terminal
        if stuck.any():
            raise ValueError(
                f"structure.allowed allows no action in state {states[int(stuck.argmax())]!r}, "
                "which is not terminal."
            )
        return allowed & ~terminal[:, None]


def _read_allowed(
    source: Any, states: Labels, actions: Labels, terminal: Bool[np.ndarray, "states"]
) -> Bool[np.ndarray, "states actions"]:
    """Read `Structure.allowed` in any of its forms. A function is not called on terminal states."""
    key, shape = "structure.allowed", (len(states), len(actions))
    if source is None:
        return np.ones(shape, bool)
    allowed = np.zeros(shape, bool)
    if is_table(source):
        table = as_table(source, key)
        table.allow_only("state", "action")
        listed_states = table.positions(table.require("state"), states)
        allowed[listed_states, table.positions(table.require("action"), actions)] = True
    elif isinstance(source, Mapping):
        for state, chosen in source.items():
            chosen = [chosen] if isinstance(chosen, str | int | np.integer) else chosen
            s = states.position(state, f"{key}: ")
            allowed[s, actions.positions(chosen, f"{key}: ")] = True
    elif callable(source):
        is_predicate = arity(source) == 2
        for s in np.flatnonzero(~terminal).tolist():
            if is_predicate:
                allowed[s] = [source(states[s], action) for action in actions]
            else:
                allowed[s, actions.positions(source(states[s]), f"{key}: ")] = True
    elif np.shape(source) == shape:
        allowed = np.array(source, bool)
    else:
        raise ValueError(f"{key} has the shape {np.shape(source)}, not {shape}.")
    return allowed
