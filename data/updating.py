"""Adding rows to a log, so that the result is the log that all the rows would have given."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from induct.data.episodes import as_read, in_order, split_into_episodes
from induct.data.labels import Labels
from induct.data.log import Log
from induct.data.reading import read_log, read_rows


def extend_log(log: Log, source: Any, **options: Any) -> Log:
    """The log with more rows, which are read with its roles and options.

    Args:
        log: The earlier rows.
        source: A `Log`, or anything that `read_log` reads.
        **options: Keywords of `read_log`, where the new table needs others.
    """
    if isinstance(source, Log):
        more = read_log(source, **options)
    else:
        more = read_rows(source, earlier=log.reading, **options)
    if log.is_model or more.is_model:
        raise ValueError("A known model has no data to add to. Evaluate it as it is.")
    if log.has_rewards != more.has_rewards:
        raise ValueError("One log has a reward column and the other has none.")
    states = Labels.sorted("state", [*log.states, *more.states])
    actions = Labels.sorted("action", [*log.actions, *more.actions])
    if _same_layout(log, more):
        parts = [as_read(part).relabelled(states, actions) for part in (log, more)]
        return split_into_episodes(in_order(_concatenated(*_with_shared_ids(*parts)))[0])
    more = more if isinstance(source, Log) else split_into_episodes(more)
    return _appended(log.relabelled(states, actions), more.relabelled(states, actions))


def _same_layout(log: Log, more: Log) -> bool:
    """Whether the two sets of rows could have come from one table."""
    if log.reading is None or more.reading is None:
        return False
    roles, more_roles = (
        {*part.columns} - {"reward", "cost"} for part in (log.reading, more.reading)
    )
    same_clock = (
        log.time is None
        or more.time is None
        or (log.time.dtype.kind in "mM") == (more.time.dtype.kind in "mM")
    )
    return roles == more_roles and same_clock


def _concatenated(log: Log, more: Log) -> Log:
    later = more.columns()
    columns: dict[str, Any] = {
        name: np.concatenate([array, later[name]])
        for name, array in log.columns().items()
        if name in later
    }
    reading = more.reading
    if log.reading is not None and reading is not None:
        # A log that the user read apart may lack the options that the first one was given.
        reading = replace(
            reading, ends=reading.ends or log.reading.ends, gaps=reading.gaps or log.reading.gaps
        )
    return Log(
        log.states,
        log.actions,
        **columns,
        source=more.source,
        files=log.files + more.files,
        episode_ids=more.episode_ids,
        reading=reading,
    )


def _with_shared_ids(log: Log, more: Log) -> tuple[Log, Log]:
    """Both logs with one list of ids, in which an id that they share is one episode, if it can be."""
    if log.episode_id is None or more.episode_id is None:
        return log, more
    earlier = pd.Index(log.episode_ids, dtype=object)
    # If ids were used again before, the latest use is the one that can go on.
    latest = np.flatnonzero(~earlier.duplicated(keep="last"))
    found = earlier[latest].get_indexer(pd.Index(more.episode_ids, dtype=object))
    position = np.where(found >= 0, latest[found], -1)
    if _ids_start_afresh(log, replace(more, episode_id=position[more.episode_id])):
        position[:] = -1
    is_new = position < 0
    position[is_new] = len(earlier) + np.arange(is_new.sum())
    ids = [*log.episode_ids, *itertools.compress(more.episode_ids, is_new)]
    return log, replace(more, episode_id=position[more.episode_id], episode_ids=ids)


def _ids_start_afresh(log: Log, more: Log) -> bool:
    """Whether the new rows number their episodes anew, so that a shared id is a coincidence.

    `more.episode_id` holds the earlier log's ids, and -1 for new ones.
    """
    assert log.episode_id is not None and more.episode_id is not None
    shared, resumed = np.unique(more.episode_id, return_index=True)
    shared, resumed = shared[shared >= 0], resumed[shared >= 0]
    if not len(shared):
        return False
    rows = pd.Series(np.arange(len(log))).groupby(log.episode_id)
    began, stopped = rows.min()[shared].to_numpy(), rows.max()[shared].to_numpy()
    if log.time is not None and more.time is not None:
        return bool((more.time[resumed] == log.time[began]).all())
    ended = (log.terminated | log.truncated)[stopped]
    one_episode_each = log.n_episodes == len(np.unique(log.episode_id))
    if one_episode_each and (ended & more.decisions[resumed]).mean() > 0.5:
        return True
    told = ~ended & (log.next_state[stopped] >= 0)
    return bool((log.next_state[stopped] != more.state[resumed])[told].any())


def _appended(log: Log, more: Log) -> Log:
    """Logs of different layouts, one after the other. An episode goes on if their states chain."""
    goes_on = not log.terminated[-1] and log.next_state[-1] == more.state[0] >= 0
    if goes_on:
        log = replace(log, truncated=np.append(log.truncated[:-1], False))
    more = replace(more, episode=more.episode + log.episode[-1] + (not goes_on))
    ones: dict[str, Any] = {
        name: 1
        for name in ("count", "elapsed")
        if any(name in part.columns() for part in (log, more))
    }

    def plain(part: Log) -> Log:
        filled: dict[str, Any] = {
            name: part.columns().get(name, np.ones(len(part), np.int64)) for name in ones
        }
        return replace(
            part, **filled, time=None, episode_id=None, episode_ids=(), flags=None, reading=None
        )

    return _concatenated(plain(log), plain(more))
