"""Parsing JSON lines, or a JSON array of rows, into a DataFrame."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from induct.data.frames import frame_of

_NOT_SPACE = re.compile(r"\S")


def parse_json(text: str, name: str) -> tuple[pd.DataFrame, bool]:
    """The rows, and whether their index is the line number.

    The text holds an object for each row, one after another or in an array. One object that maps
    names to whole columns is a table too.
    """
    documents = list(_documents(text, name))
    if not documents:
        raise ValueError(f"{name} is empty.")
    if len(documents) == 1 and (whole := _whole_table(documents[0][1])) is not None:
        if isinstance(whole, list):
            _require_objects(list(enumerate(whole)), f"{name}, row")
        return _with_composed_accents(frame_of(whole, name)), False
    _require_objects(documents, f"{name}, line")
    lines, rows = zip(*documents, strict=True)
    return _with_composed_accents(frame_of(list(rows), name)).set_axis(list(lines)), True


def _with_composed_accents(frame: pd.DataFrame) -> pd.DataFrame:
    for column in frame.select_dtypes("str"):
        frame[column] = frame[column].str.normalize("NFC")
    return frame


def _documents(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text, with the line on which it begins."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{name}, line {error.lineno}: this is not JSON, at "
                f"{text[error.pos : error.pos + 20]!r} ({error.msg})."
            ) from None
        yield line, value


def _whole_table(value: Any) -> list[Any] | dict[str, list[Any]] | None:
    """The rows or the columns that one JSON value holds, or None if it is a single row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    parts = list(value.values())
    if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        # pandas writes each column as an object from the index to the cell.
        return {column: [cells[row] for row in parts[0]] for column, cells in value.items()}
    return value if all(isinstance(part, list) for part in parts) else None


def _require_objects(rows: list[tuple[int, Any]], place: str) -> None:
    for number, row in rows:
        if not isinstance(row, dict):
            raise ValueError(
                f"{place} {number}: {json.dumps(row)[:40]} is not an object. "
                'Write each row as {"state": ..., "action": ...}.'
            )
