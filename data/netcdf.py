"""The netCDF files in which beliefs, posteriors and runs are saved."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from induct import __version__
from induct.data.files import atomic_write
from induct.data.labels import text_of

# Raise it whenever a file would mean something else to an earlier release, and keep reading the old.
FORMAT_VERSION = 1
ENGINE: Any = "h5netcdf"


def result_attributes(kind: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that say what a result is and how it was made.

    netCDF stores no None, boolean or dict. So all the settings go in `settings` as JSON, and those
    that are plain numbers or text are attributes too.

    Args:
        kind: "belief", "posterior", "plan" or "run".
        settings: The arguments of the call.
    """
    plain = {name: value for name, value in settings.items() if type(value) in (int, float, str)}
    return {
        **plain,
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "induct_version": __version__,
        "settings": json.dumps(settings, default=text_of),
    }


def write_netcdf(result: xr.DataTree | xr.Dataset, path: str | os.PathLike) -> None:
    """Write a result whole, or leave the path as it was."""
    with atomic_write(Path(path)) as scratch:
        result.to_netcdf(scratch, engine=ENGINE)


def read_netcdf(path: str | os.PathLike) -> xr.DataTree:
    """Read a file into memory, after checking that induct wrote it in a format that it can read."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine=ENGINE) as tree:
            tree.load()
    except (OSError, ValueError):
        raise ValueError(f"{path} is not a netCDF file, or is damaged.") from None
    if "format_version" not in tree.attrs or "kind" not in tree.attrs:
        raise ValueError(f"{path} was not written by induct.")
    if tree.attrs["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {tree.attrs['format_version']}, and this induct reads up to "
            f"{FORMAT_VERSION}. Upgrade induct."
        )
    return tree
