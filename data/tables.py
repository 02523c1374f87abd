"""A table from any source that users have, and its columns as labels, numbers, flags or times.

Every error names the file, the line and the value.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.data import binary_tables, formats, validation
from induct.data.cells import CellError, distinct_texts, parse_flags, parse_labels, refuse_first
from induct.data.formats import TABLE_SUFFIXES as TABLE_SUFFIXES
from induct.data.frames import frame_of
from induct.data.headers import plain_name
from induct.data.json_tables import parse_json
from induct.data.labels import Labels, text_of
from induct.data.numbers import DECIMAL_MARKS, Numbers, cast_texts, parse_numbers
from induct.data.text_tables import decode, parse_text
from induct.data.times import parse_dates, typed_times
from induct.data.workbooks import parse_workbook

Source: TypeAlias = str | os.PathLike | pd.DataFrame | Mapping[str, Any]
RowMask: TypeAlias = Bool[np.ndarray, "rows"] | bool


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, with what is needed to read their cells and to point at one in a message.

    Attributes:
        frame: The cells. Its index is the number of the line in a text file or of the row in a
            workbook, and otherwise the position.
        name: What messages call the table.
        separator: That of a delimited text file, whose cells are all texts. None for other sources.
        files: The files that were read.
        decimal: The decimal mark of numbers written as text, or None to take it from them.
        unit: What the index counts, "line" or "row".
        header: The line or row of the header, if there is one.
    """

    frame: pd.DataFrame
    name: str
    separator: str | None = None
    files: tuple[Path, ...] = ()
    decimal: str | None = None
    unit: str = "row"
    header: int | None = None

    def __len__(self) -> int:
        return len(self.frame)

    def where(self, position: int) -> str:
        """The place of a row, such as "log.csv, line 7"."""
        return f"{self.name}, {self.unit} {self.frame.index[position]}"

    def fail(self, position: int, problem: str) -> NoReturn:
        """Raise `ValueError` for a problem in a row."""
        raise ValueError(f"{self.where(position)}: {problem}") from None

    def find(self, name: Any) -> Any | None:
        """The column called `name`, in any letter case or spacing, or None."""
        matches = [column for column in self.frame if column == name] or [
            column for column in self.frame if plain_name(column) == plain_name(name)
        ]
        if len(matches) > 1:
            raise ValueError(
                f"{self.name} has several columns for {name!r}: {validation.listing(matches)}."
            )
        return matches[0] if matches else None

    def require(self, name: Any, remedy: str = "") -> Any:
        """As `find`, but a missing column is an error, which ends with `remedy`."""
        if (column := self.find(name)) is None:
            columns = validation.listing(self.frame.columns, 20)
            holder = "It" if self.header is None else f"The header on {self.unit} {self.header}"
            raise ValueError(
                f"{self.name} has no column {name!r}. {holder} has {columns}. {remedy}".strip()
            )
        return column

    def allow_only(self, *names: str) -> None:
        """Refuse other columns, where a misspelt optional one would change the meaning."""
        for column in self.frame:
            if plain_name(column) not in map(plain_name, names):
                raise ValueError(f"{self.name}: {validation.unknown('column', column, names)}")

    @property
    def _from_text(self) -> bool:
        return self.separator is not None

    @contextmanager
    def _cells(self, column: Any) -> Iterator[pd.Series]:
        """The column's cells. A `CellError` in the block gets its place and its value."""
        cells = self.frame[column]
        if isinstance(cells, pd.DataFrame):
            raise ValueError(f"{self.name} has several columns called {column!r}.")
        try:
            yield cells
        except CellError as error:
            value = cells.iloc[error.position]
            parts = value if isinstance(value, tuple) else [value]
            text = str(value) if isinstance(value, float) else text_of(value)
            if any(pd.isna(part) is True for part in parts) or not text.strip():
                self.fail(error.position, f"{column!r} is missing.")
            self.fail(error.position, f"{column!r} is {text!r}, which {error.problem}")

    def blanks(self, column: Any) -> Bool[np.ndarray, "rows"]:
        """Whether each cell is null, or has nothing but spaces."""
        with self._cells(column) as cells:
            if isinstance(cells.dtype, pd.StringDtype):
                return (cells.fillna("").str.strip() == "").to_numpy(bool)
            if pd.api.types.is_numeric_dtype(cells):
                return cells.isna().to_numpy()
            return distinct_texts(cells, self._from_text)[0] < 0

    def texts(
        self, column: Any, may_miss: RowMask = False
    ) -> tuple[Int[np.ndarray, "rows"], list[Any]]:
        """The column as labels: codes into a list of texts and tuples, which may repeat.

        A missing cell is an error or, in the rows that `may_miss`, has the code -1.
        """
        with self._cells(column) as cells:
            codes, labels = parse_labels(cells, self._from_text)
            refuse_first((codes < 0) & ~np.asarray(may_miss), "is not a label.")
        return codes, labels

    def positions(
        self, column: Any, labels: Labels, may_miss: RowMask = False
    ) -> Int[np.ndarray, "rows"]:
        """Each cell's position among `labels`; -1 where it is missing."""
        codes, texts = self.texts(column, may_miss)
        found = np.array([labels.find(text) for text in texts] + [-1])[codes]
        for position in np.flatnonzero((found < 0) & (codes >= 0))[:1].tolist():
            self.fail(position, validation.unknown(labels.kind, texts[codes[position]], labels))
        return found

    def numbers(
        self, column: Any, strict: bool = True, may_miss: RowMask = False
    ) -> Float[np.ndarray, "rows"]:
        """The column as finite numbers.

        Args:
            column: Its name.
            strict: If false, any other cell is NaN and not an error. That includes a number whose
                decimal mark is in doubt.
            may_miss: The rows in which a blank cell is NaN and not an error.
        """
        with self._cells(column) as cells:
            found = parse_numbers(cells, self.separator, self.decimal)
            if strict:
                _require_numbers(
                    found, may_miss & self.blanks(column) if np.any(may_miss) else False
                )
        return found.values

    def flags(
        self, column: Any, true: Sequence[Any] | None = None, role: str = "ROLE"
    ) -> Bool[np.ndarray, "rows"]:
        """The column as booleans.

        Args:
            column: Its name.
            true: The cells that mean true, in any letter case; all others are false. By default
                every cell must be a usual word for true or false, or blank if none says false.
            role: What the column is for, to show how to name the words that mean true.
        """
        remedy = (
            f'Name the values that mean true with {role}="{column}=WORD,WORD" '
            f"(--column {role}={column}=WORD,WORD)."
        )
        with self._cells(column) as cells:
            return parse_flags(cells, self._from_text, true, remedy)

    def times(self, column: Any) -> np.ndarray:
        """The column as int64, float64, timedelta64 or datetime64, with zoned times in UTC."""
        with self._cells(column) as cells:
            if (typed := typed_times(cells)) is not None:
                return typed
            # Timestamps in nanoseconds do not fit a float.
            if (integers := cast_texts(cells, np.int64)) is not None:
                return integers
            found = parse_numbers(cells, self.separator, self.decimal)
            mostly_numbers = (np.isfinite(found.values) | found.in_doubt).mean() > 0.5
            if not mostly_numbers and not pd.api.types.is_numeric_dtype(cells):
                return parse_dates(cells, self._from_text)
            _require_numbers(found, False)
            if cells.dtype.kind == "i":
                return cells.to_numpy(np.int64)
            if cells.dtype.kind == "f":
                return found.values
            integers = cast_texts(cells.astype("str").str.strip(), np.int64)
            return found.values if integers is None else integers


def _require_numbers(found: Numbers, excused: RowMask) -> None:
    refuse_first(
        found.in_doubt,
        'could have a decimal mark or a thousands mark. Name the decimal mark with decimal="," or '
        'decimal="." (--decimal), or write all the numbers as 1500 or 1.5.',
    )
    refuse_first(
        np.isnan(found.values) & ~np.asarray(excused),
        "is not a plain finite number, such as -1234.5.",
    )


def read_table(
    source: Source, what: str, *, sheet: str | None = None, decimal: str | None = None
) -> Table:
    """Read a table from a file, a folder of Parquet files, or memory.

    Args:
        source: A path, whose suffix says the format; a pandas, polars or Arrow table; a mapping
            from names to arrays; or a list of rows as mappings. An unknown suffix means delimited
            text.
        what: What messages call a table that has no file name, such as "the log".
        sheet: The sheet of a workbook that has several tables. Other sources ignore it.
        decimal: The decimal mark, "." or ",", of numbers that are written as text.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If the source is no table, or has no rows.
    """
    if decimal is not None:
        validation.one_of("decimal mark", decimal, DECIMAL_MARKS)
    if not isinstance(source, str | os.PathLike):
        table = Table(frame_of(source, what), what)
    elif (path := formats.expanded(source)).is_dir():
        rows, files = binary_tables.read_parquet_folder(path)
        resolved = tuple(file.resolve() for file in files)
        table = Table(frame_of(rows, str(path)), str(path), files=resolved)
    elif path.is_file():
        table = replace(_read_file(path, sheet), files=(path.resolve(),))
    else:
        raise FileNotFoundError(f"There is no file {path}, for {what}.")
    if not len(table):
        raise ValueError(f"{table.name} has no rows.")
    return replace(table, decimal=decimal)


def _read_file(path: Path, sheet: str | None) -> Table:
    name = str(path)
    data, format_name = formats.read_bytes(path)
    match format_name:
        case "CSV" | "TSV" | None:
            # Replacing `data` frees the bytes as they were before the table is built.
            data = decode(data).encode()
            frame, layout = parse_text(data, name)
            return Table(frame, name, layout.separator, unit="line", header=layout.header_line)
        case "JSON" | "JSON lines":
            frame, by_line = parse_json(decode(data), name)
            return Table(frame, name, unit="line" if by_line else "row")
        case "xlsx" | "another kind of workbook":
            found = parse_workbook(data, name, sheet)
            return Table(found.frame, f"{name}, sheet {found.name!r}", header=found.header_row)
        case "Parquet":
            return Table(frame_of(binary_tables.parse_parquet(data, name), name), name)
        case "Feather":
            return Table(frame_of(binary_tables.parse_feather(data, name), name), name)
        case "NumPy arrays":
            return Table(frame_of(binary_tables.parse_npz(data, name), name), name)
    raise ValueError(
        f"The name of {name} says that it is {format_name}, which is not read as a table. "
        "Save the table as CSV, xlsx or Parquet."
    )
