"""The cells of a column as numbers, written with a decimal point or a decimal comma."""

from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow
from jaxtyping import Bool, Float

from induct.data.cells import for_rows

DECIMAL_MARKS = (".", ",")
# Between thousands these are never in doubt: apostrophes, and spaces of three widths.
_OTHER_THOUSANDS_MARKS = "'’ \u00a0\u202f"


class Numbers(NamedTuple):
    """A column's numbers, with NaN for any cell that is no finite number or is `in_doubt`.

    Attributes:
        values: The numbers.
        in_doubt: The cell is a number once its decimal mark is known, as 1,500 is.
    """

    values: Float[np.ndarray, "rows"]
    in_doubt: Bool[np.ndarray, "rows"]


def parse_numbers(cells: pd.Series, separator: str | None, decimal: str | None) -> Numbers:
    """The numbers in a column.

    Args:
        cells: The column.
        separator: That of its text file, if it comes from one.
        decimal: The decimal mark, or None to take it from the cells where they show it.
    """
    in_doubt = np.zeros(len(cells), bool)
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(float, na_value=np.nan)
    elif (plain := _plain_numbers(cells, separator, decimal)) is not None:
        values = plain
    else:
        codes, distinct = pd.factorize(cells)
        found = _parse_distinct(distinct, separator, decimal)
        values, in_doubt = for_rows(found.values, codes, np.nan), for_rows(found.in_doubt, codes)
    return Numbers(np.where(np.isfinite(values), values, np.nan), in_doubt)


def cast_texts(texts: pd.Series, dtype: type) -> np.ndarray | None:
    """Texts as NumPy numbers, correctly rounded, or None unless all are plain numbers."""
    if not isinstance(texts.dtype, pd.StringDtype) or texts.hasnans:
        return None
    try:
        return np.array(pyarrow.array(texts).cast(pyarrow.from_numpy_dtype(dtype)))
    except pyarrow.ArrowInvalid:
        return None


def _plain_numbers(
    cells: pd.Series, separator: str | None, decimal: str | None
) -> Float[np.ndarray, "rows"] | None:
    """The usual case, at a tenth of the cost: plain numbers whose point is surely a decimal one."""
    if decimal == "," or (values := cast_texts(cells, np.float64)) is None:
        return None
    is_sure = separator == "," or decimal == "." or ((values > 0) & (values < 1)).any()
    return values if is_sure else None


def _parse_distinct(distinct: pd.Index, separator: str | None, decimal: str | None) -> Numbers:
    if isinstance(distinct.dtype, pd.StringDtype):
        return _parse_texts(pd.Series(distinct, dtype="str"), separator, decimal)
    # A workbook's column may hold both numbers and texts, and only texts have marks.
    cells: list[Any] = distinct.tolist()
    texts = pd.Series([cell if isinstance(cell, str) else "" for cell in cells], dtype="str")
    found = _parse_texts(texts, separator, decimal)
    for position, cell in enumerate(cells):
        if isinstance(cell, Real | Decimal | np.bool_):
            found.values[position] = float(Decimal(cell) if isinstance(cell, int) else cell)
    return found


def _parse_texts(texts: pd.Series, separator: str | None, decimal: str | None) -> Numbers:
    texts = texts.str.strip().str.replace("−", "-")
    fits = {mark: texts.str.fullmatch(_pattern(mark)).to_numpy() for mark in DECIMAL_MARKS}
    in_doubt = np.zeros(len(texts), bool)
    if decimal is None:
        decimal, in_doubt = _decimal_mark(texts, fits["."], fits[","], separator)
    readable = fits[decimal] & ~in_doubt
    digits = texts[readable].str.replace(rf"^\+|[{_thousands_marks(decimal)}]", "", regex=True)
    values = np.full(len(texts), np.nan)
    values[readable] = cast_texts(digits.str.replace(",", "."), np.float64)
    return Numbers(values, in_doubt)


def _thousands_marks(decimal: str) -> str:
    return ("," if decimal == "." else ".") + _OTHER_THOUSANDS_MARKS


def _pattern(decimal: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_thousands_marks(decimal)}][0-9]{{3}})+"
    digits = f"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"[+-]?(?:{digits})(?:[eE][+-]?[0-9]+)?"


def _decimal_mark(
    texts: pd.Series,
    fits_point: Bool[np.ndarray, "texts"],
    fits_comma: Bool[np.ndarray, "texts"],
    separator: str | None,
) -> tuple[str, Bool[np.ndarray, "texts"]]:
    """The decimal mark that the texts show, and those of them that it leaves in doubt.

    1,500 is settled by a text such as 2,5 or 1,000,000, which uses the same mark and can be read
    in only one way. So is 1.500, but that is in doubt only where decimal commas are likely.
    """
    shows_point, shows_comma = fits_point & ~fits_comma, fits_comma & ~fits_point
    if shows_point.any() and shows_comma.any():
        return (",", shows_point) if shows_comma.sum() > shows_point.sum() else (".", shows_comma)
    has = {mark: texts.str.contains(mark, regex=False).to_numpy() for mark in DECIMAL_MARKS}
    either, one_way = fits_point & fits_comma, shows_point | shows_comma
    in_doubt = {mark: either & has[mark] & ~(one_way & has[mark]).any() for mark in DECIMAL_MARKS}
    # No program writes both 1.500 and 250 with a decimal point.
    uneven = texts[in_doubt["."]].str.endswith("0").any() and (either & ~has["."]).any()
    commas_likely = separator == ";" or shows_comma.any() or (separator != "," and uneven)
    return "," if shows_comma.any() else ".", in_doubt[","] | (in_doubt["."] & commas_likely)
