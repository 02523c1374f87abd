"""What is known of the task itself: its labels, where it ends, what is allowed, where it starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool

from induct.data.labels import Labels
from induct.data.tables import Table
from induct.priors.declaration import Declaration
from induct.priors.lookups import arity, as_table, is_table, label_list


@dataclass(frozen=True, eq=False, repr=False)
class Structure(Declaration, section="structure", kind="structure"):
    """
    Attributes:
        states: A list, a count from 0, or a table with the column `state`; by default, the log's.
        actions: Likewise.
        terminal: A state, a list or a table of them, "never-left" or "none".
        allowed: A function or mapping from a state to its actions, a function of (state, action),
            or a table of `state, action`. Planning may then take them even where the log did not.
        start: A state, a mapping to probabilities, or a table of `state, probability`.
    """

    states: Any = None
    actions: Any = None
    terminal: Any = None
    allowed: Any = None
    start: Any = None
    tables = ("states", "actions", "terminal", "allowed", "start")

    def labels(self, found: Labels) -> Labels:
        """The declared states or actions, or else those found."""
        key = f"{found.kind}s"
        declared = getattr(self, key)
        return (
            found
            if declared is None
            else Labels(found.kind, label_list(declared, f"structure.{key}", found.kind))
        )

    def terminal_states(self) -> list[Any] | None:
        if self.terminal is None:
            return None
        if isinstance(self.terminal, str | int | np.integer):
            return [self.terminal]
        return label_list(self.terminal, "structure.terminal", "state")

    def start_distribution(self) -> Any:
        if isinstance(self.start, str) or not is_table(self.start):
            return self.start
        table = as_table(self.start, "structure.start")
        codes, texts = table.texts(table.require("state"))
        chances = np.bincount(codes, table.numbers(table.require("probability")))
        return dict(zip(texts, chances, strict=True))

    def allowed_actions(
        self, states: Labels, actions: Labels, terminal: Bool[np.ndarray, "states"]
    ) -> Bool[np.ndarray, "states actions"]:
        source, key = self.allowed, "structure.allowed"
        allowed = np.full((len(states), len(actions)), source is None)
        acting = [
            (s, state) for s, state in enumerate(states) if source is not None and not terminal[s]
        ]
        if is_table(source):
            table: Table = as_table(source, key)
            table.allow_only("state", "action")
            allowed[
                table.positions(table.require("state"), states),
                table.positions(table.require("action"), actions),
            ] = True
        elif isinstance(source, Mapping):
            for state, chosen in source.items():
                chosen = [chosen] if isinstance(chosen, str | int) else chosen
                allowed[
                    states.position(state, f"{key}: "), actions.positions(chosen, f"{key}: ")
                ] = True
        elif callable(source) and arity(source) == 2:
            for s, state in acting:
                allowed[s] = [source(state, action) for action in actions]
        elif callable(source):
            for s, state in acting:
                allowed[s, actions.positions(source(state), f"{key}: ")] = True
        elif source is not None:
            if np.shape(source) != allowed.shape:
                raise ValueError(f"{key} has the shape {np.shape(source)}, not {allowed.shape}.")
            allowed = np.array(source, bool)
        for s in np.flatnonzero(~allowed.any(1) & ~terminal)[:1].tolist():
            raise ValueError(
                f"{key} allows no action in state {states[s]!r}, which is not terminal."
            )
        return allowed & ~terminal[:, None]
