"""Tables in memory (pandas, polars, Arrow, arrays or rows) as DataFrames that lose no digit.

A cell of several parts (a list, an array or an object) becomes a tuple.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

# From here on, float64 cannot tell neighbouring integers apart.
MAX_EXACT_INTEGER = 2**53
# By default pandas makes floats of the integers in a column that has nulls.
_NULLABLE_INTEGERS = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}
_SEVERAL_PARTS = (list, np.ndarray, dict)


def is_arrow_table(source: Any) -> bool:
    """Whether `source` offers named columns as an Arrow C stream, as polars and pyarrow do."""
    return hasattr(source, "__arrow_c_stream__") and len(getattr(source, "shape", (0, 0))) == 2


def frame_of(source: Any, name: str) -> pd.DataFrame:
    """The table with its rows numbered from 0, and a named index made a column.

    Args:
        source: A DataFrame, an Arrow table, a mapping of columns or a list of rows as mappings.
        name: What to call it in messages.
    """
    try:
        frame = _as_frame(source)
    except (TypeError, ValueError, pyarrow.ArrowException) as error:
        raise ValueError(f"Cannot read {name} as a table of named columns: {error}") from None
    named = [level for level in frame.index.names if level is not None and level not in frame]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    for position, (_, cells) in enumerate(frame.items()):
        if cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("mixed"):
            frame.isetitem(position, _with_tuples(cells))
    return frame


def _as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return _from_arrow_columns(source)
    if is_arrow_table(source):
        return _from_arrow(pyarrow.table(source))
    if isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        source = {name: [row.get(name) for row in source] for name in names}
    if not isinstance(source, Mapping):
        return pd.DataFrame(source)
    columns = {name: column_of(values) for name, values in source.items()}
    lengths = {name: len(cells) for name, cells in columns.items() if getattr(cells, "ndim", 0)}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise ValueError(f"the columns differ in their number of rows: {listed}.")
    return pd.DataFrame(columns)


def _from_arrow(table: pyarrow.Table) -> pd.DataFrame:
    frame = table.to_pandas(types_mapper=_NULLABLE_INTEGERS.get)
    for field, cells in zip(table.schema, table.columns, strict=True):
        if pyarrow.types.is_nested(field.type) and field.name in frame:
            frame[field.name] = _nested_cells(cells)
    return frame


def _from_arrow_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with Python objects in place of Arrow lists, which pandas cannot factorize."""
    frame = frame.copy(deep=False)
    for position, (_, cells) in enumerate(frame.items()):
        if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.type in (list, dict):
            frame.isetitem(position, _nested_cells(pyarrow.array(cells)))
    return frame


def _nested_cells(cells: Any) -> np.ndarray:
    # Python's lists keep integers beside nulls exact; NumPy's arrays keep float32 as it is.
    is_float32 = getattr(cells.type, "value_type", None) == pyarrow.float32()
    return np.fromiter(cells.to_pandas() if is_float32 else cells.to_pylist(), object, len(cells))


def column_of(values: Any) -> Any:
    """A list or an array as one column: (N, 1) is a plain column, and (N, k) holds tuples."""
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return values
    if isinstance(values, list | tuple):
        return _from_objects(values)
    if hasattr(values, "__arrow_c_stream__") and len(getattr(values, "shape", (0,))) == 1:
        return _from_arrow(pyarrow.table({"cells": pyarrow.chunked_array(values)}))["cells"].array
    if not hasattr(values, "__array__"):
        return values
    array = np.asanyarray(values)
    if array.dtype.kind == "S":
        array = np.strings.decode(array)
    if array.ndim < 2:
        return array
    array = array.reshape(len(array), np.prod(array.shape[1:]))
    if array.shape[1] == 1:
        return array[:, 0]
    return np.fromiter(map(tuple, python_values(array)), object, len(array))


def python_values(array: np.ndarray) -> list[Any]:
    """As `tolist`, but a float32 becomes the decimal that it prints as."""
    if array.dtype.kind == "f" and array.itemsize < 8:
        distinct, codes = np.unique(array, return_inverse=True)
        array = distinct.astype(str).astype(float)[codes].reshape(array.shape)
    return array.tolist()


def _from_objects(values: Any) -> Any:
    """The values in their common type, unless that would round integers."""
    cells = pd.Series(np.fromiter(values, object, len(values)), dtype=object)
    typed = cells.where(cells.notna(), np.nan).infer_objects()
    rounds = typed.dtype.kind == "f" and (typed.abs() >= MAX_EXACT_INTEGER).any()
    best = cells if rounds else typed
    return best.to_numpy() if isinstance(best.dtype, np.dtype) else best.array


def _with_tuples(cells: pd.Series) -> Any:
    """The column with tuples for its lists, or with their items if each has just one."""
    if not any(isinstance(cell, _SEVERAL_PARTS) for cell in cells):
        return cells
    parts = [_as_tuple(cell) for cell in cells]
    if all(len(cell) == 1 for cell in parts if isinstance(cell, tuple)):
        parts = [cell[0] if isinstance(cell, tuple) else cell for cell in parts]
    return _from_objects(parts)


def _as_tuple(cell: Any) -> Any:
    """A cell of several parts as a tuple, or None if one of them is null."""
    if isinstance(cell, dict):
        cell = [cell[key] for key in sorted(cell, key=str)]
    if isinstance(cell, np.ndarray) and not cell.ndim:
        return cell[()]
    if not isinstance(cell, _SEVERAL_PARTS):
        return cell
    parts = tuple(map(_as_tuple, cell))
    return None if any(part is None for part in parts) else parts
