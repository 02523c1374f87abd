"""A belief's log and prior as one netCDF tree. Nothing in a file is ever run as code."""

import json
from typing import Any

import numpy as np
import xarray as xr

from induct.data.labels import Labels
from induct.data.log import ROW_FIELDS, Log
from induct.data.netcdf import result_attributes
from induct.priors.prior import Prior, as_prior
from induct.priors.serialization import prior_from_json, prior_to_json, terminal_from_json


def encode_belief(log: Log, prior: Prior, description: str) -> xr.DataTree:
    """A variable for each column of the log, and one that holds the labels and the prior as JSON."""
    columns = {name: ("row", getattr(log, name)) for name in ROW_FIELDS}
    notes = {
        "states": log.states.texts,
        "actions": log.actions.texts,
        "source": log.source,
        "prior": prior_to_json(prior),
    }
    # As bytes, which keep any text and have no limit of size as an attribute has.
    as_bytes = np.frombuffer(json.dumps(notes).encode(), np.uint8)
    attributes = result_attributes("belief", {"prior": description})
    return xr.DataTree(xr.Dataset({**columns, "json": ("byte", as_bytes)}, attrs=attributes))


def decode_belief(tree: xr.DataTree, prior: Any = None) -> tuple[Log, Prior]:
    """The saved log, and the saved prior or else the one given, with the saved terminal states."""
    notes = json.loads(tree["json"].values.tobytes())
    columns = {name: tree[name].values for name in ROW_FIELDS}
    states, actions = Labels("state", notes["states"]), Labels("action", notes["actions"])
    log = Log(states, actions, **columns, source=notes["source"])
    if prior is None:
        return log, prior_from_json(notes["prior"])
    return log, as_prior(prior).with_terminal(terminal_from_json(notes["prior"]))
