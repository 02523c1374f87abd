"""Saved results. A file is written whole or not at all."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from induct import __version__
from induct.belief import Belief
from induct.experiments.atomic import replacing
from induct.labels import text_of
from induct.sheets import protect
from induct.storage import belief_from_tree, belief_to_tree

FORMAT_VERSION = 1
ENGINE: Any = "h5netcdf"


def stamp(kind: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of a result. netCDF stores no None, boolean or dict, so settings are JSON."""
    plain = {k: v for k, v in settings.items() if type(v) in (int, float, str)}
    return {
        **plain,
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "induct_version": __version__,
        "settings": json.dumps(settings, default=text_of),
    }


def require_no_overwrite(
    outputs: Iterable[str | os.PathLike], inputs: Iterable[str | os.PathLike]
) -> None:
    """Raise `ValueError` if an output is one of the inputs, under any name or link."""
    existing = [source for source in inputs if os.path.exists(source)]
    for output in filter(os.path.exists, outputs):
        if any(os.path.samefile(output, source) for source in existing):
            raise ValueError(
                f"{output} is an input, and would be overwritten. Write the output elsewhere."
            )


def save(result: xr.DataTree | xr.Dataset | Belief, path: str | os.PathLike) -> None:
    """Writes a belief, a posterior or the results of a run as netCDF."""
    if isinstance(result, Belief):
        attributes = stamp("belief", {"prior": repr(result.prior)})
        result = belief_to_tree(result)
        result.attrs = attributes
    with replacing(Path(path)) as scratch:
        result.to_netcdf(scratch, engine=ENGINE)


def read_tree(path: str | os.PathLike) -> xr.DataTree:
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


def load(path: str | os.PathLike, prior: Any = None) -> Any:
    """Opens a saved belief, posterior or run. A belief whose prior is a NumPyro model needs it again."""
    tree = read_tree(path)
    if tree.attrs["kind"] == "belief":
        return belief_from_tree(tree, prior)
    return tree.to_dataset() if tree.attrs["kind"] == "run" else tree


def write_csv(frame: pd.DataFrame, path: str | os.PathLike) -> None:
    """Writes a table whose labels stay text in a spreadsheet, and which our reader restores."""
    texts = frame.select_dtypes(exclude=["number", "bool"])
    safe = {
        name: texts[name].astype("category").cat.rename_categories(lambda x: protect(text_of(x)))
        for name in texts
    }
    # Excel needs a byte-order mark to read UTF-8; other programs are happier without one.
    plain = all(text.isascii() for column in safe.values() for text in column.cat.categories)
    with replacing(Path(path)) as scratch:
        frame.assign(**safe).to_csv(
            scratch, index=False, encoding="utf-8" if plain else "utf-8-sig"
        )


def save_figure(figure: Any, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130, format=path.suffix[1:] or "png")
