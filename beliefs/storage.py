"""A belief's log and prior as one netCDF tree. Nothing in a file is ever run as code."""

import dataclasses
import json
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from induct.data.labels import Labels
from induct.data.log import OPTIONAL_ROW_FIELDS, ROW_FIELDS, Log
from induct.data.netcdf import result_attributes
from induct.data.roles import Reading
from induct.priors.prior import Prior, as_prior
from induct.priors.serialization import prior_from_json, prior_to_json, terminal_from_json

# Format 2 adds what `update` needs to read more rows (ids, times, flags and roles), counts, gaps,
# and the labels' types.
BELIEF_FORMAT = 2


def encode_belief(log: Log, prior: Prior, description: str) -> xr.DataTree:
    """A variable for each column of the log, and one that holds the labels and the prior as JSON."""
    columns = log.columns()
    notes = {
        "states": log.states.to_json(),
        "actions": log.actions.to_json(),
        "source": log.source,
        "episode_ids": list(log.episode_ids),
        "reading": log.reading and dataclasses.asdict(log.reading),
        "prior": prior_to_json(prior),
    }
    if log.time is not None and log.time.dtype.kind in "mM":
        columns["time"], notes["time_type"] = log.time.astype(np.int64), str(log.time.dtype)
    # As bytes, which keep any text and have no limit of size as an attribute has.
    as_bytes = np.frombuffer(json.dumps(notes).encode(), np.uint8)
    variables = {name: ("row", column) for name, column in columns.items()}
    attributes = result_attributes("belief", {"prior": description}, BELIEF_FORMAT)
    return xr.DataTree(xr.Dataset({**variables, "json": ("byte", as_bytes)}, attrs=attributes))


def decode_belief(tree: xr.DataTree, prior: Any = None) -> tuple[Log, Prior]:
    """The saved log, and the saved prior or else the one given, with the saved terminal states."""
    notes = json.loads(tree["json"].values.tobytes())
    columns: dict[str, Any] = {
        name: tree[name].values for name in ROW_FIELDS + OPTIONAL_ROW_FIELDS if name in tree
    }
    if "time_type" in notes:
        columns["time"] = columns["time"].astype(notes["time_type"])
    log = Log(
        Labels.from_json("state", notes["states"]),
        Labels.from_json("action", notes["actions"]),
        **columns,
        source=notes["source"],
        episode_ids=notes.get("episode_ids", ()),
        reading=Reading(**notes["reading"]) if notes.get("reading") else None,
    )
    if tree.attrs["format_version"] == 1:
        # Format 1 took a last row with no flag and no next state to be cut off.
        log = replace(log, truncated=log.truncated | (log.censored & log.last))
    if prior is None:
        return log, prior_from_json(notes["prior"])
    return log, as_prior(prior).with_terminal(terminal_from_json(notes["prior"]))
