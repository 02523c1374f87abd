"""`save` and `load`: results as netCDF files."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from induct._plan import Plan
from induct.beliefs.belief import Belief
from induct.beliefs.storage import decode_belief
from induct.data.netcdf import read_netcdf, write_netcdf


def save(result: xr.DataTree | xr.Dataset | Belief | Plan, path: str | os.PathLike) -> None:
    """Write a result as a netCDF file, or a plan as a folder. A file is written whole or not at all.

    Args:
        result: A belief, the result of `evaluate` or `compare`, the result of `run`, or a plan.
        path: The file or, for a plan, the folder that `Plan.save` fills. Missing folders are made.

    Raises:
        ValueError: If `result` is none of those, or is a plan and `path` ends in `.nc`.
    """
    if isinstance(result, Plan) and Path(path).suffix.lower() == ".nc":
        raise ValueError(
            f"A plan is saved as a folder of three files, not as the netCDF file {path}. "
            "Give a folder, or save plan.posterior alone."
        )
    if isinstance(result, Belief | Plan):
        result.save(path)
    elif isinstance(result, xr.DataTree | xr.Dataset | xr.DataArray):
        write_netcdf(result, path)
    else:
        raise ValueError(
            "save takes a belief, a plan, or the result of evaluate, compare or run, "
            f"not a {type(result).__name__}."
        )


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
