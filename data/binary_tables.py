"""Reading Parquet, Feather and NumPy files. Nothing in them is unpickled."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow


@contextmanager
def _reading(name: str, format_name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, zipfile.BadZipFile, zlib.error, pyarrow.ArrowException) as error:
        raise ValueError(f"Cannot read {name} as {format_name}: {error}") from None


def parse_parquet(data: bytes, name: str) -> pyarrow.Table:
    """The table in a Parquet file."""
    from pyarrow import parquet

    with _reading(name, "Parquet"):
        return parquet.ParquetFile(pyarrow.BufferReader(data)).read()


def parse_feather(data: bytes, name: str) -> pyarrow.Table:
    """The table in a Feather file, which is Arrow's own file format."""
    with _reading(name, "Feather"):
        return pyarrow.ipc.open_file(data).read_all()


def parse_npz(data: bytes, name: str) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, without the single numbers that it may hold beside them."""
    with _reading(name, "NumPy arrays of numbers or text"):
        archive = np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False)
        return {key: array for key, array in archive.items() if np.ndim(array)}


def read_parquet_folder(folder: Path) -> tuple[pyarrow.Table, list[Path]]:
    """The rows of all the Parquet files in a folder, and those files.

    Subfolders named `column=value` give columns. Files are taken in the order of the numbers in
    their names, so that part-2 comes before part-10.
    """
    from pyarrow import dataset

    def by_numbers(file: str) -> list[str | int]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", file))]

    with _reading(f"the folder {folder}", "Parquet files"):
        found = dataset.dataset(folder, format="parquet", partitioning="hive")
        if not found.files:
            raise ValueError("it has none.")
        fragments = sorted(found.get_fragments(), key=lambda fragment: by_numbers(fragment.path))
        # A column may be absent from the first file, or hold only nulls there.
        schemas = [found.schema, *(fragment.physical_schema for fragment in fragments)]
        schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
        ordered = dataset.FileSystemDataset(fragments, schema, found.format, found.filesystem)
        return ordered.to_table(), [Path(fragment.path) for fragment in fragments]
