"""The datasets of offline RL libraries (Minari, d3rlpy and D4RL) as columns of a log.

They are recognised by their attributes or their arrays' names, so neither library is imported.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from induct.data import formats
from induct.data.binary_tables import parse_npz
from induct.data.frames import column_of, python_values

_REQUIRED_ARRAYS = {
    "observations": "state",
    "actions": "action",
    "rewards": "reward",
    "terminals": "terminated",
}
_ROLE_OF_ARRAY = _REQUIRED_ARRAYS | {"timeouts": "truncated", "next_observations": "next_state"}


def rl_dataset_columns(source: Any) -> dict[str, Any] | None:
    """A dataset's steps as columns named by their roles, or None if `source` is no such dataset.

    An observation or action of several parts becomes a tuple. The parts of a Dict space are in the
    order of their keys.

    Args:
        source: A Minari or d3rlpy dataset, one or a list of their episodes, or a mapping or .npz
            file with the arrays `observations`, `actions`, `rewards` and `terminals`, and perhaps
            `timeouts` and `next_observations`. Its other arrays of one value a step keep their
            names.
    """
    if isinstance(source, str | os.PathLike):
        path = formats.expanded(source)
        if formats.format_of(path) != "NumPy arrays" or not path.is_file():
            return None
        source = parse_npz(formats.read_bytes(path)[0], str(path))
    if isinstance(source, Mapping):
        return _from_arrays(source) if _REQUIRED_ARRAYS.keys() <= source.keys() else None
    episodes = _episodes(source)
    if not episodes:
        return None
    parts = [_from_episode(episode, number) for number, episode in enumerate(episodes)]
    roles = [role for role in parts[0] if all(role in part for part in parts)]
    return {role: np.concatenate([part[role] for part in parts]) for role in roles}


def _is_episode(item: Any) -> bool:
    has_steps = all(hasattr(item, name) for name in ("observations", "actions", "rewards"))
    return has_steps and (hasattr(item, "terminations") or hasattr(item, "terminated"))


def _episodes(source: Any) -> list[Any]:
    # A DataFrame has its columns as attributes.
    if hasattr(source, "columns"):
        return []
    if _is_episode(source):
        return [source]
    if hasattr(source, "iterate_episodes"):
        return list(source.iterate_episodes())
    items = getattr(source, "episodes", source)
    return list(items) if isinstance(items, Sequence) and all(map(_is_episode, items)) else []


def _from_episode(episode: Any, number: int) -> dict[str, Any]:
    n_steps = len(episode.rewards)
    observations = _steps(episode.observations, n_steps)
    columns = {
        "episode": np.full(n_steps, number),
        "state": observations[:n_steps],
        "action": _steps(episode.actions, n_steps),
        "reward": _steps(episode.rewards, n_steps),
    }
    if len(observations) not in (n_steps, n_steps + 1) or len(columns["action"]) != n_steps:
        raise ValueError(
            f"Episode {number} has {len(observations):,} observations, "
            f"{len(columns['action']):,} actions and {n_steps:,} rewards, which do not match."
        )
    # Minari keeps the last observation, and d3rlpy does not.
    if len(observations) > n_steps:
        columns["next_state"] = observations[1:]
    if hasattr(episode, "terminations"):
        terminated, truncated = np.ravel(episode.terminations), np.ravel(episode.truncations)
    else:
        is_last = np.arange(n_steps) == n_steps - 1
        terminated, truncated = is_last & bool(episode.terminated), is_last
    terminated, truncated = terminated.astype(bool), truncated.astype(bool)
    return columns | {"terminated": terminated, "truncated": truncated & ~terminated}


def _from_arrays(arrays: Mapping[str, Any]) -> dict[str, Any]:
    n_steps = len(arrays["rewards"])
    columns = {
        role: _steps(arrays[name], n_steps)
        for name, role in _ROLE_OF_ARRAY.items()
        if arrays.get(name) is not None
    }
    observations = columns["state"]
    if len(observations) == n_steps + 1 and "next_state" not in columns:
        # What follows the end of an episode is the start of the next, and no outcome.
        ends = np.logical_or(columns["terminated"], columns.get("truncated", False))
        following = np.fromiter(python_values(observations[1:]), object, n_steps)
        following[:-1][ends[:-1]] = None
        columns |= {"state": observations[:-1], "next_state": following}
    for name, values in arrays.items():
        shape = (len(values),) if isinstance(values, list) else getattr(values, "shape", ())
        if name not in _ROLE_OF_ARRAY and shape in ((n_steps,), (n_steps, 1)):
            columns.setdefault(name, values)
    return columns


def _steps(values: Any, n_steps: int) -> np.ndarray:
    """One value for each step, from an array or from a tuple, list or dict of arrays."""
    if isinstance(values, Mapping):
        values = tuple(values[key] for key in sorted(values))
    elif not _is_in_parts(values, n_steps):
        return np.asarray(column_of(values))
    parts = [python_values(_steps(part, n_steps)) for part in values]
    return np.fromiter(zip(*parts, strict=True), object, len(parts[0]))


def _is_in_parts(values: Any, n_steps: int) -> bool:
    """Whether a sequence holds an array for each part of a value, and not a value for each step."""
    if not isinstance(values, list | tuple) or not len(values):
        return False
    if isinstance(values, tuple):
        return all(isinstance(part, np.ndarray | list | tuple | Mapping) for part in values)
    return all(isinstance(part, np.ndarray) and part.shape[:1] == (n_steps,) for part in values)
