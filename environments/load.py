"""Loading an environment from a name, a Gymnasium id, a map or a table of outcomes."""

import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from jaxtyping import Float

from induct.data import validation
from induct.data.labels import Labels
from induct.data.tables import Table, read_table
from induct.environments.catalogue import CATALOGUE, SIZED
from induct.environments.grids import grid
from induct.environments.gym import from_gymnasium, name_of
from induct.environments.tabular import Environment

OUTCOME_COLUMNS = ("state", "action", "probability", "next_state", "reward")


def environment(
    source: Any = None, *, size: int | None = None, transition: Any = None, reward: Any = None
) -> Environment:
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
        transition: In place of `source`, P(s' | s, a) as an array of shape (states, actions,
            states). A pair whose row is all 0 is not allowed, and a state with no allowed action is
            terminal. The start is state 0.
        reward: With `transition`, the expected rewards by (s, a) or by (s, a, s').

    Returns:
        The task as a table of outcomes, which `simulate`, `run`, `evaluate` and `plan` take.

    Raises:
        ValueError: If the source is unknown or malformed, or has no table of outcomes.
    """
    if (source is None) == (transition is None) or (transition is None) != (reward is None):
        raise ValueError("Give either a source, or both transition and reward.")
    if source is None:
        return _from_arrays(np.asarray(transition, float), np.asarray(reward, float))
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


def _from_arrays(
    transition: Float[np.ndarray, "states actions states"],
    reward: Float[np.ndarray, "states actions ..."],
) -> Environment:
    shape = transition.shape
    if len(shape) != 3 or shape[0] != shape[2] or not transition.any():
        hint = (
            " If actions come first, pass transition.transpose(1, 0, 2)." if len(shape) == 3 else ""
        )
        raise ValueError(
            f"transition must be by (state, action, next state), and has the shape {shape}.{hint}"
        )
    if reward.shape not in (shape, shape[:2]):
        raise ValueError(f"reward must have the shape {shape[:2]} or {shape}, not {reward.shape}.")
    if not (transition >= 0).all():
        raise ValueError("transition has an entry that is negative or not a number.")
    state, action, next_state = at = transition.nonzero()
    paid = reward[at[: reward.ndim]]
    if not np.isfinite(paid).all():
        raise ValueError("reward has an entry that is not finite, for an outcome that is possible.")
    terminated = transition.sum((1, 2))[next_state] == 0
    outcomes = np.stack([state, action, transition[at], next_state, paid, terminated], 1)
    return Environment.from_outcomes("the arrays", outcomes, range(shape[0]), range(shape[1]))
