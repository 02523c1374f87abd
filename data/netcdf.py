"""The netCDF files in which beliefs, posteriors and runs are saved."""

import json
import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from induct import __version__
from induct.data.files import atomic_write, require_suffix
from induct.data.labels import text_of

# The newest format. Raise it whenever a file would mean something else to an earlier release, and
# keep reading the old. A kind of file that has not changed keeps its old number.
FORMAT_VERSION = 2
ENGINE: Any = "h5netcdf"


def result_attributes(
    kind: str, settings: Mapping[str, Any], format_version: int = 1
) -> dict[str, Any]:
    """The attributes that say what a result is and how it was made.

    netCDF stores no None, boolean or dict. So all the settings go in `settings` as JSON, and those
    that are plain numbers or text are attributes too.

    Args:
        kind: "belief", "posterior", "plan" or "run".
        settings: The arguments of the call.
        format_version: The format in which this kind of file last changed.
    """
    settings = _as_json(settings)
    plain = {name: value for name, value in settings.items() if type(value) in (int, float, str)}
    return {
        **plain,
        "kind": kind,
        "format_version": format_version,
        "induct_version": __version__,
        "settings": json.dumps(settings),
    }


def _as_json(value: Any) -> Any:
    """A setting in JSON's own types. A label keeps its text, so it still finds its state."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping | pd.Series):
        return {text_of(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_as_json(item) for item in value]
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, np.floating):
        return float(str(value))  # A float32's 0.1 would otherwise become 0.10000000149.
    return float(value) if isinstance(value, Real) else text_of(value)


def write_netcdf(result: xr.DataTree | xr.Dataset, path: str | os.PathLike) -> None:
    """Write a result whole, or leave the path as it was."""
    require_suffix(path, ".nc")
    with atomic_write(Path(path)) as scratch:
        result.to_netcdf(scratch, engine=ENGINE)


def read_netcdf(path: str | os.PathLike) -> xr.DataTree:
    """Read a file into memory, after checking that induct wrote it in a format that it can read."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine=ENGINE) as tree:
            tree.load()
    except (OSError, ValueError, KeyError, RuntimeError):
        raise ValueError(f"{path} is not a netCDF file, or is damaged.") from None
    if "format_version" not in tree.attrs or "kind" not in tree.attrs:
        raise ValueError(f"{path} was not written by induct.")
    if tree.attrs["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {tree.attrs['format_version']}, and this induct reads up to "
            f"{FORMAT_VERSION}. Upgrade induct."
        )
    return tree
