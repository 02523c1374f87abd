"""`save` and `load`: results as netCDF files."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from induct._plan import PLAN_FILES, Plan
from induct.beliefs.belief import Belief
from induct.beliefs.storage import decode_belief
from induct.data.files import require_no_overwrite
from induct.data.netcdf import read_netcdf, write_netcdf

# The attribute of a file that was saved from a plan, and not from its `posterior` alone.
WHOLE_PLAN = "whole_plan"


def save(result: xr.DataTree | xr.Dataset | Belief | Plan, path: str | os.PathLike) -> None:
    """Write a result as a netCDF file, or a plan as a folder. A file is written whole or not at all.

    Args:
        result: A belief, the result of `evaluate` or `compare`, the result of `run`, or a plan.
        path: The file. For a plan it is the folder that `Plan.save` fills, unless it ends in `.nc`.
            Missing folders are made.

    Raises:
        ValueError: If `result` is none of those.
    """
    if isinstance(result, Plan) and Path(path).suffix.lower() == ".nc":
        require_no_overwrite([Path(path)], result.inputs)
        tree = result.posterior.copy()
        tree.attrs = tree.attrs | {WHOLE_PLAN: 1}
        write_netcdf(tree, path)
    elif isinstance(result, Belief | Plan):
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
        path: The netCDF file, or a plan's folder.
        prior: For a belief, a prior to use in place of the saved one. Files hold no code, so it is
            needed if the saved prior was a NumPyro model.

    Returns:
        A `Belief`, a `Plan`, a DataTree for a posterior, or a Dataset for a run.
    """
    is_folder = Path(path, PLAN_FILES[0]).is_file()
    tree = read_netcdf(Path(path, PLAN_FILES[0]) if is_folder else path)
    if tree.attrs.pop(WHOLE_PLAN, is_folder) and tree.attrs["kind"] == "plan":
        return Plan.of(tree)
    if tree.attrs["kind"] == "belief":
        return Belief.of(*decode_belief(tree, prior))
    return tree.to_dataset() if tree.attrs["kind"] == "run" else tree
