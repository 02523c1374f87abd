"""Tables as users have them: CSV, TSV, Parquet, a DataFrame or arrays. Errors name the line."""

import csv
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.data import validation
from induct.data.labels import Labels, composed, is_integer, text_of

Source: TypeAlias = str | os.PathLike | pd.DataFrame | Mapping[str, Any]

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
SEPARATORS = ",;\t| "
TRUE = ("true", "t", "yes", "y", "1", "1.0")
FALSE = ("false", "f", "no", "n", "0", "0.0")
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_REWRITTEN = re.compile(
    r"(?is)\s*[=+\-@].*|[\t\r].*|true|false|(?=.*\d)[\d\s.,/:%$()e+\-]+"
    r"|(\d+[-/ ])?(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)[-/ ]?\d*(?<=\d)"
)


def _needs_quote(text: str) -> bool:
    bare = text.lstrip("'")
    return not (is_integer(bare) and len(bare) <= 15) and _REWRITTEN.fullmatch(bare) is not None


def protect(text: str) -> str:
    """A leading apostrophe keeps a label as text in a spreadsheet. `unprotect` takes it off."""
    return f"'{text}" if _needs_quote(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and _needs_quote(text) else text


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]+", "", str(name)).casefold()


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose index is the line number in a text file, and the position otherwise."""

    frame: pd.DataFrame
    name: str
    separator: str | None = None
    files: tuple[Path, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    def where(self, position: int) -> str:
        return f"{self.name}, {'line' if self.separator else 'row'} {self.frame.index[position]}"

    def fail(self, position: int, problem: str) -> NoReturn:
        raise ValueError(f"{self.where(position)}: {problem}")

    def find(self, name: Any) -> Any | None:
        """The column called `name`, in any letter case or spacing."""
        matches = [column for column in self.frame if column == name] or [
            column for column in self.frame if _plain(column) == _plain(name)
        ]
        if len(matches) > 1:
            raise ValueError(
                f"{self.name} has several columns for {name!r}: {validation.listing(matches)}."
            )
        return matches[0] if matches else None

    def require(self, name: Any, remedy: str = "") -> Any:
        if (column := self.find(name)) is None:
            columns = validation.listing(self.frame.columns, 20)
            header = (
                f"The header on line {self.frame.index[0] - 1} has" if self.separator else "It has"
            )
            raise ValueError(
                f"{self.name} has no column {name!r}. {header} {columns}. {remedy}".strip()
            )
        return column

    def allow_only(self, *names: str) -> None:
        """Refuses other columns, where a misspelt optional one would change the meaning."""
        for column in self.frame:
            if _plain(column) not in map(_plain, names):
                raise ValueError(f"{self.name}: {validation.unknown('column', column, names)}")

    def _refuse_first(self, bad: Bool[np.ndarray, "rows"], column: Any, expected: str) -> None:
        if bad.any():
            value = self.frame[column].iloc[position := int(bad.argmax())]
            if (pd.api.types.is_scalar(value) and pd.isna(value)) or not str(value).strip():
                self.fail(position, f"{column!r} is missing.")
            self.fail(position, f"{column!r} is {text_of(value)!r}, which is not {expected}.")

    def texts(
        self, column: Any, may_miss: Bool[np.ndarray, "rows"] | bool = False
    ) -> tuple[Int[np.ndarray, "rows"], list[str]]:
        """Codes into a list of texts, which may repeat; -1 where the cell is empty."""
        try:
            codes, distinct = pd.factorize(self.frame[column])
        except TypeError:
            codes, distinct = pd.factorize(self.frame[column].map(lambda cell: text_of(list(cell))))
        texts = [text_of(label) for label in distinct.tolist()]
        if self.separator:
            stripped = [text.strip() for text in texts]
            # Spaces are stray, except in labels of one width that differ by them, such as boards.
            if len(set(stripped)) == len(texts) or len(set(map(len, texts))) > 1:
                texts = stripped
            texts = [composed(unprotect(text)) for text in texts]
        empty = np.array([not text for text in texts] + [True])
        codes = np.where(empty[codes], -1, codes)
        self._refuse_first((codes < 0) & ~np.asarray(may_miss), column, "a label")
        return codes, texts

    def positions(
        self, column: Any, labels: Labels, may_miss: Bool[np.ndarray, "rows"] | bool = False
    ) -> Int[np.ndarray, "rows"]:
        """Each cell's position among `labels`; -1 where it is empty."""
        codes, texts = self.texts(column, may_miss)
        found = np.array([labels.find(text) for text in texts] + [-1])[codes]
        for position in np.flatnonzero((found < 0) & (codes >= 0))[:1].tolist():
            self.fail(position, validation.unknown(labels.kind, texts[codes[position]], labels))
        return found

    def numbers(self, column: Any, strict: bool = True) -> Float[np.ndarray, "rows"]:
        """Finite numbers. Anything else is an error or, if not `strict`, NaN."""
        cells = self.frame[column]
        if not pd.api.types.is_numeric_dtype(cells):
            codes, distinct = pd.factorize(cells.astype(str))
            texts = pd.Series(distinct).str.strip().str.replace("−", "-")
            if self.separator != "," and _has_decimal_commas(texts):
                texts = texts.str.replace(",", ".")
            # to_numeric finds what parses; astype rounds the last digit correctly.
            parsed = texts.where(pd.to_numeric(texts, errors="coerce").notna()).astype(float)
            cells = pd.Series(np.append(parsed, np.nan)[codes])
        numbers = cells.to_numpy(float, na_value=np.nan)
        if strict:
            self._refuse_first(
                ~np.isfinite(numbers), column, "a plain finite number, such as -1234.5"
            )
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def flags(self, column: Any) -> Bool[np.ndarray, "rows"]:
        codes, texts = self.texts(column)
        words = np.array([text.strip().casefold() for text in texts])
        self._refuse_first(~np.isin(words, TRUE + FALSE)[codes], column, "true or false")
        return np.isin(words, TRUE)[codes]

    def times(self, column: Any) -> Int[np.ndarray, "rows"]:
        """The rank in time of each cell, which is a number or a date."""
        cells = self.frame[column]
        if pd.api.types.is_numeric_dtype(cells) or cells.dtype.kind in "mM":
            self._refuse_first(cells.isna().to_numpy(), column, "a time")
            return _ranks(cells)
        if np.isfinite(self.numbers(column, strict=False)).mean() > 0.5:
            numbers, exact = self.numbers(column), pd.to_numeric(cells, errors="coerce")
            # Nanosecond timestamps do not fit a float.
            return _ranks(exact if exact.dtype.kind == "i" else numbers)
        codes, texts = self.texts(column)
        readings = _date_readings(pd.Series(texts))
        best = max(readings, key=lambda dates: dates.notna().sum())
        self._refuse_first(
            best.isna().to_numpy()[codes], column, "a number or a date like the others"
        )
        for other in readings:
            if other.notna().all() and (differs := _ranks(other) != _ranks(best)).any():
                position = int(differs[codes].argmax())
                self.fail(
                    position,
                    f"the date {texts[codes[position]]!r} could be day first or month first, and "
                    "the order depends on it. Write dates as 2024-01-31.",
                )
        return _ranks(best)[codes]


def _ranks(values: Any) -> Int[np.ndarray, "n"]:
    return pd.factorize(values, sort=True)[0]


def _has_decimal_commas(texts: pd.Series) -> bool:
    """True if some comma cannot be a thousands separator, and no point competes with it."""
    commas = texts[texts.str.contains(",", regex=False)]
    thousands = commas.str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+")
    return not thousands.all() and not texts.str.contains(".", regex=False).any()


def _date_readings(texts: pd.Series) -> list[pd.Series]:
    """The dates as ISO 8601 or, failing that, in each layout that the first of them may have."""
    iso = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if iso.notna().all() or texts.empty:
        return [iso]
    clock = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    days = [
        f"%{a}{mark}%{b}{mark}%{year}" for a, b in ("dm", "md") for mark in "/.-" for year in "Yy"
    ]
    days += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y", "%b %Y"]
    layouts = [day + time for day in days for time in clock] + [time.strip() for time in clock[1:]]
    fitting = [f for f in layouts if pd.notna(pd.to_datetime(texts[0], format=f, errors="coerce"))]
    return [iso, *(pd.to_datetime(texts, format=layout, errors="coerce") for layout in fitting)]


def _read_text(path: Path) -> Table:
    with path.open(encoding="utf-8-sig") as file:
        # Blank rows come before the header, and so does Excel's note of the separator.
        lines = (
            (i, x) for i, x in enumerate(file) if x.strip(SEPARATORS + "\n") not in ("", "sep=")
        )
        skipped, header = next(lines, (0, ""))
    if not header:
        raise ValueError(f"{path} is empty.")
    fields = {mark: len(next(csv.reader([header], delimiter=mark))) for mark in SEPARATORS[:-1]}
    separator = max(fields, key=lambda mark: fields[mark])
    if fields[separator] == 1 and len(header.split()) > 2:
        separator = r"\s+"
    try:
        cells = pd.read_csv(
            path,
            sep=separator,
            header=None,
            skiprows=skipped,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=f'{separator} "' in header,
            encoding="utf-8-sig",
        ).fillna("")
    except pd.errors.ParserError as error:
        raise ValueError(
            f"{path} is not a table with its header on line {skipped + 1}: "
            f"{str(error).split('C error:')[-1].strip()}."
        ) from None
    cells.index += skipped + 1
    names, cells = cells.iloc[0].str.strip(), cells.iloc[1:]
    maybe_blank = cells[cells.iloc[:, 0].str.strip() == ""]
    blank = maybe_blank.apply(lambda column: column.str.strip() == "").all(axis=1)
    cells = cells.drop(index=blank.index[blank]).set_axis(list(names), axis=1)
    return Table(cells.loc[:, (names != "").to_numpy()], str(path), separator)


def read_table(source: Source, what: str) -> Table:
    """`what` names a table that has no file name, in messages."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}, for {what}.")
        try:
            parquet = path.suffix.lower() in (".parquet", ".pq")
            table = _of_frame(pd.read_parquet(path), str(path)) if parquet else _read_text(path)
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
        table = replace(table, files=(path.resolve(),))
    else:
        try:
            table = _of_frame(pd.DataFrame(source), what)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Cannot read {what} as a table of named columns: {error}") from None
    if not len(table):
        raise ValueError(f"{table.name} has no rows.")
    return table


def _of_frame(frame: pd.DataFrame, name: str) -> Table:
    named = [level for level in frame.index.names if level is not None and level not in frame]
    return Table((frame.reset_index(named) if named else frame).reset_index(drop=True), name)
