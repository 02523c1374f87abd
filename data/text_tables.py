"""Parsing delimited text (CSV, TSV and the like) into cells of text, indexed by line number."""

import csv
import io
import itertools
import re
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
from jaxtyping import Int

from induct.data.escaping import unprotect
from induct.data.headers import MAX_HEAD_ROWS, find_header, names_state, plain_name

SEPARATORS = ",;\t|"
WHITESPACE = r"\s+"


class Layout(NamedTuple):
    """How a text is divided: its separator, and the line of its header, counted from 1."""

    separator: str
    header_line: int


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252 as text, with `\\n` at the end of each line."""
    from bs4.dammit import UnicodeDammit  # Slow to import, and only files need it.

    if not data:
        return ""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_text(data: bytes, name: str) -> tuple[pd.DataFrame, Layout]:
    """The rows below the header of UTF-8 text, without blank rows and unnamed columns.

    Raises:
        ValueError: If the text is no table, or a stray quotation mark has joined rows.
    """
    head = [line.decode() for line in itertools.islice(io.BytesIO(data), MAX_HEAD_ROWS)]
    layout = _find_layout(head, name)
    stream = io.BytesIO(data)
    stream.seek(start := len("".join(head[: layout.header_line - 1]).encode()))
    try:
        cells = pd.read_csv(
            stream,
            sep=layout.separator,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=any(f'{layout.separator} "' in line for line in head),
        ).fillna("")
    except pd.errors.ParserError as error:
        _explain_failure(data, layout, name, error)
    n_lines = data.count(b"\n", start) + (not data.endswith(b"\n"))
    if n_lines == len(cells):
        cells.index += layout.header_line
    else:
        cells.index = pd.Index(_line_numbers(cells, data, layout, name))
    names = [unprotect(cell.strip()) for cell in cells.iloc[0]]
    rows = _without_blank_rows(cells.iloc[1:]).set_axis(names, axis=1)
    return rows.loc[:, [bool(column) for column in names]], layout


def _split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        return line.split()
    # Only the line's shape is wanted, so a cell beyond the csv module's limit may be cut.
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [])


def _find_layout(head: list[str], name: str) -> Layout:
    """The separator that divides the longest run of lines from a header down, and that header."""
    # Excel's note of the separator counts as a blank line.
    head = ["" if line.strip(SEPARATORS + " \n") in ("", "sep=") else line for line in head]
    first = next((position for position, line in enumerate(head) if line), None)
    if first is None:
        raise ValueError(f"{name} is empty.")
    if "\0" in head[first]:
        raise ValueError(
            f"{name} is not text. Give it the suffix of its format, such as .xlsx or .parquet, "
            "or save it as CSV in UTF-8."
        )
    one_column = Layout(",", first + 1)
    if plain_name(head[first]) in ("state", "action") and head[first].strip(' "\n').isalpha():
        return one_column
    scores = {}
    for separator in SEPARATORS:
        rows = [_split(line, separator) for line in head]
        header = find_header(rows) or 0
        # Labels of several parts hold bars, so those alone do not make a title of the first line.
        if separator == "|" and header != first and not names_state(rows[header]):
            continue
        divided = itertools.takewhile(lambda row: len(row) > 1, filter(None, rows[header:]))
        if run := len(list(divided)):
            scores[Layout(separator, header + 1)] = (run, len(rows[header]))
    if scores:
        return max(scores, key=lambda layout: scores[layout])
    return Layout(WHITESPACE, first + 1) if len(head[first].split()) > 2 else one_column


def _without_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    maybe_blank = cells[cells.iloc[:, 0].str.strip() == ""]
    blank = maybe_blank.apply(lambda column: column.str.strip() == "").all(axis=1)
    return cells.drop(index=blank.index[blank]) if blank.any() else cells


def _line_numbers(
    cells: pd.DataFrame, data: bytes, layout: Layout, name: str
) -> Int[np.ndarray, "rows"]:
    """The line on which each row begins, where quoted cells hold line breaks."""
    breaks = np.sum([cells[column].str.count("\n").to_numpy() for column in cells], axis=0)
    numbers = layout.header_line + np.arange(len(cells)) + np.cumsum(breaks) - breaks
    lines = data.split(b"\n")
    for row in np.flatnonzero(breaks).tolist():
        own_lines = [line.decode() for line in lines[numbers[row] - 1 : numbers[row] + breaks[row]]]
        if _are_joined_rows(own_lines, layout.separator, width=cells.shape[1]):
            _refuse_quote(name, numbers[row], own_lines[0])
    return numbers


def _are_joined_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether lines that were parsed as one row are several, joined by a stray quotation mark.

    They are if the quoted text closes in the middle of a cell, or if they look like whole rows.
    """
    mark = r"\s" if separator == WHITESPACE else re.escape(separator)
    cell = rf'(?> *"(?:[^"]|"")*+" *|(?! *")[^{mark}\n]*)'
    if not re.fullmatch(rf"{cell}(?:{mark}{cell})*", "\n".join(lines)):
        return True
    unquoted = [len(_split(line.replace('"', ""), separator)) for line in lines]
    whole = [
        width in (n_cells, len(_split(line, separator)))
        for line, n_cells in zip(lines[1:], unquoted[1:], strict=True)
        if line.strip()
    ]
    return unquoted[0] >= width and 2 * sum(whole) > len(whole)


def _refuse_quote(name: str, number: int, line: str) -> NoReturn:
    raise ValueError(
        f"{name}, line {number}: a quotation mark in {line.strip()[:80]!r} is not closed on that "
        "line, and would swallow the rows below it. Remove it, or put the cell in quotation marks "
        "and double those inside it. If the cell does have several lines, save the table as xlsx."
    )


def _explain_failure(data: bytes, layout: Layout, name: str, error: Exception) -> NoReturn:
    """Name the line that pandas could not parse. Its own message counts rows, not lines."""
    lines = data.decode().split("\n")[layout.header_line - 1 :]
    separator = " " if layout.separator == WHITESPACE else layout.separator
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    width, start, end = len(_split(lines[0], layout.separator)), 0, 0
    try:
        for row in reader:
            start, end = end, reader.line_num
            if end - start > 1 and _are_joined_rows(lines[start:end], layout.separator, width):
                break
            if start == 0:
                width = len(row)
            elif len(row) > width:
                raise ValueError(
                    f"{name}, line {layout.header_line + start}: {lines[start][:80]!r} has "
                    f"{len(row)} cells, and the header on line {layout.header_line} has {width}. "
                    f"Put quotation marks around a cell that holds {separator!r}."
                ) from None
    except csv.Error:  # A quoted cell ran on beyond the csv module's limit.
        start = end
    if '"' in lines[start]:
        _refuse_quote(name, layout.header_line + start, lines[start])
    raise ValueError(f"{name} is not a table: {error}") from None
