"""Loading an environment from a name, a Gymnasium id, a map or a table of outcomes."""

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
    """Load a task whose dynamics are known.

    Args:
        source: One of the following.

            - A built-in name: "nchain", "doubleloop", "lavalake", "lavalake-5x7", "maze",
                "riverswim", "deepsea", "random" or "icu-sepsis". A size may follow, as in
                "riverswim:20".
            - A Gymnasium id or environment that has a table of outcomes, such as "FrozenLake-v1".
            - A `.txt` or `.map` file with a map, as `induct.environments.grid` describes.
            - A file or DataFrame of `state, action, probability, next_state, reward[, terminated]`.
                The first row's state is the start, and a pair with no rows is not allowed.
            - An `Environment`, which is returned as it is.
        size: The size of "nchain", "riverswim", "deepsea" or "random".

    Returns:
        The task as a table of outcomes, which `simulate` and `run` take.

    Raises:
        ValueError: If the source is unknown or malformed, or has no table of outcomes.
    """
    loaded = load_environment(source, size)
    if not isinstance(loaded, Environment):
        raise ValueError(
            f"{name_of(loaded)} has no table of outcomes. Only `run` takes such an environment."
        )
    return loaded


def load_environment(source: Any, size: int | None = None) -> Environment | gymnasium.Env:
    """Do as `environment` does, but return a Gymnasium environment that has no table as it is."""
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
    return _from_table(read_table(source, "the outcomes"))


def _from_table(table: Table) -> Environment:
    """Check a user's table of outcomes, and rescale each pair's probabilities to sum to exactly 1."""
    column = {name: table.require(name) for name in OUTCOME_COLUMNS}
    table.allow_only(*OUTCOME_COLUMNS, "terminated")

    def labels_in(name: str) -> list[str]:
        return table.texts(column[name])[1]

    states = Labels.sorted("state", labels_in("state") + labels_in("next_state"))
    actions = Labels.sorted("action", labels_in("action"))
    probability, terminated = table.numbers(column["probability"]), table.find("terminated")
    if (out_of_range := (probability < 0) | (probability > 1)).any():
        row = int(out_of_range.argmax())
        table.fail(row, f"the probability {probability[row]:g} is not from 0 to 1.")

    state = table.positions(column["state"], states)
    action = table.positions(column["action"], actions)
    pair = state * len(actions) + action
    total = np.bincount(pair, probability)[pair]
    if (wrong_sum := abs(total - 1) > validation.SUM_TOLERANCE).any():
        row = int(wrong_sum.argmax())
        table.fail(
            row,
            f"the probabilities of state {states[state[row]]!r} and action "
            f"{actions[action[row]]!r} sum to {total[row]:.6g}, not to 1.",
        )
    outcomes = zip(
        state,
        action,
        probability / total,
        table.positions(column["next_state"], states),
        table.numbers(column["reward"]),
        np.zeros(len(table)) if terminated is None else table.flags(terminated),
        strict=True,
    )
    return Environment.from_outcomes(table.name, outcomes, states, actions, start=int(state[0]))
