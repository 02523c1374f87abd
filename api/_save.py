"""`save` and `load`: results as netCDF files."""

import os
from typing import Any

import xarray as xr

from induct.beliefs.belief import Belief
from induct.beliefs.storage import decode_belief
from induct.data.netcdf import read_netcdf, write_netcdf


def save(result: xr.DataTree | xr.Dataset | Belief, path: str | os.PathLike) -> None:
    """Write a result as a netCDF file. It is written whole or not at all.

    Args:
        result: A belief, the result of `evaluate` or `compare`, or the result of `run`. A plan has
            its own `Plan.save`.
        path: The file. Missing folders are made.
    """
    if isinstance(result, Belief):
        result.save(path)
    else:
        write_netcdf(result, path)


def load(path: str | os.PathLike, prior: Any = None) -> Any:
    """Open a file that this or any earlier release of induct saved.

    Args:
        path: The netCDF file.
        prior: For a belief, a prior to use in place of the saved one. Files hold no code, so it is
            needed if the saved prior was a NumPyro model.

    Returns:
        A `Belief`, a DataTree for a posterior, or a Dataset for a run.
    """
    tree = read_netcdf(path)
    if tree.attrs["kind"] == "belief":
        return Belief.of(*decode_belief(tree, prior))
    return tree.to_dataset() if tree.attrs["kind"] == "run" else tree
