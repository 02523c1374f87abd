"""An environment from its name or its file."""

import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from induct.data import validation
from induct.data.labels import Labels
from induct.data.tables import Table, read_table
from induct.environments.catalogue import CATALOGUE, SIZED
from induct.environments.grids import grid
from induct.environments.gym import from_gymnasium, name_of
from induct.environments.tabular import Environment

OUTCOME_COLUMNS = ("state", "action", "probability", "next_state", "reward")


def environment(source: Any, *, size: int | None = None) -> Environment:
    """A built-in task by name, a Gymnasium id or environment, a table of outcomes, or a `.txt` map.

    A table has the columns `state, action, probability, next_state, reward[, terminated]`, and its
    first row's state is the start. `size`, or a name such as "riverswim:20", sizes a chain.
    """
    loaded = load_environment(source, size)
    if not isinstance(loaded, Environment):
        raise ValueError(
            f"{name_of(loaded)} has no table of outcomes. Only `run` takes such an environment."
        )
    return loaded


def load_environment(source: Any, size: int | None = None) -> Environment | gymnasium.Env:
    """As `environment`, or else a Gymnasium environment that has no table."""
    name, _, suffix = source.partition(":") if isinstance(source, str) else ("", "", "")
    if name in CATALOGUE and suffix:
        size = validation.whole("The size", int(suffix) if suffix.isdigit() else suffix)
    if size is not None:
        validation.one_of("environment with a size", name or source, SIZED)
        return CATALOGUE[name](validation.whole("size", size))
    if name in CATALOGUE:
        return CATALOGUE[name]()
    if isinstance(source, Environment):
        return source
    if isinstance(source, str) and not os.path.isfile(source):
        try:
            source = gymnasium.make(source)
        except (gymnasium.error.Error, ImportError, ValueError) as error:
            known = validation.unknown("environment", source, CATALOGUE)
            raise ValueError(f"{known} It is no file either, and Gymnasium says: {error}") from None
    if isinstance(source, gymnasium.Env):
        return from_gymnasium(source) or source
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.suffix.lower() in (".txt", ".map"):
            return grid(path.read_text(encoding="utf-8-sig"), name=path.name)
    return _from_outcomes(read_table(source, "the outcomes"))


def _from_outcomes(table: Table) -> Environment:
    state, action, chance, after, reward = map(table.require, OUTCOME_COLUMNS)
    table.allow_only(*OUTCOME_COLUMNS, "terminated")
    states = Labels.sorted("state", table.texts(state)[1] + table.texts(after)[1])
    actions = Labels.sorted("action", table.texts(action)[1])
    probability, ends = table.numbers(chance), table.find("terminated")
    for row in np.flatnonzero((probability < 0) | (probability > 1))[:1].tolist():
        table.fail(row, f"the probability {probability[row]:g} is not from 0 to 1.")
    origin, choice = table.positions(state, states), table.positions(action, actions)
    total = np.bincount(origin * len(actions) + choice, probability)[origin * len(actions) + choice]
    for row in np.flatnonzero(abs(total - 1) > validation.SUM_TOLERANCE)[:1].tolist():
        table.fail(
            row,
            f"the probabilities of state {states[origin[row]]!r} and action "
            f"{actions[choice[row]]!r} sum to {total[row]:.6g}, not to 1.",
        )
    outcomes = zip(
        origin,
        choice,
        probability / total,
        table.positions(after, states),
        table.numbers(reward),
        np.zeros(len(table)) if ends is None else table.flags(ends),
        strict=True,
    )
    return Environment.from_outcomes(table.name, outcomes, states, actions, start=int(origin[0]))
