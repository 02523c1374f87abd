"""Writing files: whole or not at all, in the format that the name says, and never over an input."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pandas as pd
import pyarrow

from induct.data.escaping import MAX_SPREADSHEET_DIGITS, protect
from induct.data.formats import compression_of, expanded, format_of, open_output
from induct.data.labels import as_python, fits_int64, text_of
from induct.data.workbooks import workbook_bytes

# The formats that `write_table` writes.
TABLE_OUTPUTS = (".csv", ".tsv", ".parquet", ".feather", ".jsonl", ".json", ".xlsx")
FIGURE_DPI = 130


@contextmanager
def atomic_write(path: str | os.PathLike) -> Iterator[Path]:
    """A scratch file beside `path`, which takes its place if the block ends without an error.

    Missing folders are made, and a file that is replaced passes on its mode.
    """
    path = expanded(path).resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file, so it cannot be written.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        if path.exists():
            scratch.touch(mode=0o600)  # The file may be private, so its successor starts so.
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def require_no_overwrite(
    outputs: Iterable[str | os.PathLike], inputs: Iterable[str | os.PathLike]
) -> None:
    """Raise `ValueError` if an output is one of the inputs, under any name or link."""
    existing = [source for source in map(expanded, inputs) if os.path.exists(source)]
    for output in filter(os.path.exists, map(expanded, outputs)):
        if any(output.samefile(source) for source in existing):
            raise ValueError(
                f"{output} is an input, and would be overwritten. Write the output elsewhere."
            )


def require_suffix(path: str | os.PathLike, *allowed: str) -> None:
    """Raise `ValueError` if a file's name says a known format other than the allowed ones.

    Args:
        path: The file to be written. A suffix that is unknown, or none, is accepted.
        allowed: A suffix for each format that can be written, such as ".nc". Tables may also be
            compressed, so a suffix such as .gz is accepted if ".csv" is among them.
    """
    path = PurePath(path)
    said = format_of(path)
    if compression_of(path) and ".csv" not in allowed:
        said = "a compressed file"
    if said not in (None, *(format_of(PurePath(f"name{suffix}")) for suffix in allowed)):
        raise ValueError(
            f"The name {path} says {said}, which is not what is written here. "
            f"End the name with {' or '.join(allowed)}."
        )


def write_table(frame: pd.DataFrame, path: str | os.PathLike) -> None:
    """Write a table, without its index, so that `read_table` gives back its labels.

    The name says the format, one of `TABLE_OUTPUTS` or else CSV, and may add .gz, .bz2, .xz or
    .zip. Labels stay text in a spreadsheet, and tuples are written as their texts.
    """
    require_suffix(path, *TABLE_OUTPUTS)
    name = PurePath(path)
    with atomic_write(path) as scratch, open_output(scratch, name) as stream:
        match format_name := format_of(name):
            case "Parquet" | "Feather":
                stream.write(_arrow_bytes(_with_plain_labels(frame), format_name))
            case "JSON" | "JSON lines":
                _write_json(_with_plain_labels(frame), stream, as_array=format_name == "JSON")
            case "xlsx":
                stream.write(workbook_bytes(_with_plain_labels(frame)))
            case _:
                _write_text(frame, stream, separator="\t" if format_name == "TSV" else ",")


def _with_plain_labels(frame: pd.DataFrame, escape: Callable[[str], str] | None = None) -> Any:
    """The frame with each column of labels as numbers of one type, or else as texts."""
    plain = frame.reset_index(drop=True)
    for position, (_, cells) in enumerate(frame.items()):
        if cells.dtype.kind not in "biufmM":
            codes, distinct = pd.factorize(cells)
            labels = _label_array([as_python(label) for label in distinct], escape)
            plain.isetitem(position, labels.take(codes, allow_fill=True))
    names = [text_of(name) for name in frame]
    return plain.set_axis(list(map(escape, names)) if escape else names, axis=1)


def _label_array(labels: list[Any], escape: Callable[[str], str] | None) -> Any:
    if all(type(label) is float for label in labels):
        return pd.array(labels, "Float64")
    if all(type(label) is bool for label in labels):
        return pd.array(labels, "boolean")
    if all(map(fits_int64, labels)):
        would_be_rounded = max(map(abs, labels)) >= 10**MAX_SPREADSHEET_DIGITS
        if not (escape and would_be_rounded):
            return pd.array(labels, "Int64")
    texts = map(text_of, labels)
    return pd.array(list(map(escape, texts) if escape else texts), "str")


def _write_text(frame: pd.DataFrame, stream: IO[bytes], separator: str) -> None:
    frame = _with_plain_labels(frame, escape=protect)
    texts = [frame.columns, *(cells.dropna() for _, cells in frame.select_dtypes("str").items())]
    # Excel needs a byte-order mark to read UTF-8; other programs are happier without one.
    if not all(cells.str.isascii().all() for cells in texts):
        stream.write("\ufeff".encode())
    frame.to_csv(stream, sep=separator, index=False, mode="wb", encoding="utf-8")


def _arrow_bytes(frame: pd.DataFrame, format_name: str) -> pyarrow.Buffer:
    output = pyarrow.BufferOutputStream()
    if format_name == "Parquet":
        frame.to_parquet(output, engine="pyarrow", index=False)
    else:
        table = pyarrow.Table.from_pandas(frame, preserve_index=False)
        with pyarrow.ipc.new_file(output, table.schema) as writer:
            writer.write_table(table)
    return output.getvalue()


def _write_json(frame: pd.DataFrame, stream: IO[bytes], as_array: bool) -> None:
    # pandas' own writer rounds floats to 15 digits at most.
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    rows = [json.dumps(record, ensure_ascii=False, default=str) for record in records]
    text = "[\n" + ",\n".join(rows) + "\n]" if as_array else "\n".join(rows)
    stream.write(f"{text}\n".encode())


def save_figure(figure: Any, path: Path) -> None:
    """Write a Matplotlib figure in the format that the name says, or as PNG if it has no suffix."""
    with atomic_write(path) as scratch:
        figure.savefig(scratch, dpi=FIGURE_DPI, format=path.suffix[1:] or "png")
