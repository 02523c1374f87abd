"""The cells of a column as labels or as flags, and the error that any cell may give."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from induct.data.escaping import tidy_cells, unprotect
from induct.data.frames import MAX_EXACT_INTEGER, python_values
from induct.data.labels import as_python, composed, text_of, without_point_zero

# What programs write, then yes and no, then what spreadsheets write in other languages.
TRUE_WORDS = (
    "true t 1 yes y ja oui sí si sì sim "
    "wahr vrai verdadero verdadeiro vero waar sant sann sand tosi prawda pravda igaz doğru истина"
).split()
FALSE_WORDS = (
    "false f 0 no n nein nee nej nei non não "
    "falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis yanlış yanliş ложь"
).split()
# How pandas and spreadsheets write a large float.
_LARGE_FLOAT = re.compile(r"-?[0-9]{16,}\.0|-?[0-9][.,][0-9]+[eE]\+(1[5-9]|[2-9][0-9])")


class CellError(Exception):
    """A cell cannot be read. `Table` adds the file, the line, the column and the value.

    Attributes:
        position: The first row that has the problem.
        problem: The end of a sentence that begins "'reward' is '1,500', which".
    """

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(position, problem)
        self.position, self.problem = position, problem


def refuse_first(bad: Bool[np.ndarray, "rows"], problem: str) -> None:
    """Raise `CellError` for the first bad row, if there is one."""
    if bad.any():
        raise CellError(int(bad.argmax()), problem)


def for_rows(
    distinct: Iterable[Any], codes: Int[np.ndarray, "rows"], if_null: Any = False
) -> np.ndarray:
    """Each row's value, from one for each distinct cell. The code -1 gives `if_null`."""
    values = np.asarray(distinct)
    return np.append(values, np.array([if_null], values.dtype if len(values) else None))[codes]


def distinct_texts(cells: pd.Series, from_text: bool) -> tuple[Int[np.ndarray, "rows"], list[str]]:
    """Codes into the texts of a column's distinct cells, stripped. Blank cells have the code -1."""
    codes, distinct = _factorize(cells)
    texts = [text_of(cell).strip() for cell in distinct]
    if from_text:
        texts = [unprotect(text) for text in texts]
    return np.where(for_rows([not text for text in texts], codes), -1, codes), texts


def _factorize(cells: pd.Series) -> tuple[Int[np.ndarray, "rows"], list[Any]]:
    codes, distinct = pd.factorize(cells)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.categories.take(distinct.codes)
    is_float = distinct.dtype.kind == "f"
    return codes, python_values(distinct.to_numpy()) if is_float else distinct.tolist()


def parse_labels(cells: pd.Series, from_text: bool) -> tuple[Int[np.ndarray, "rows"], list[Any]]:
    """Codes into a list of texts and tuples, which may repeat. Missing cells have the code -1.

    Args:
        cells: The column.
        from_text: Whether it comes from a text file, and so may have stray spaces and apostrophes.
    """
    codes, distinct = _factorize(cells)
    if from_text:
        distinct = tidy_cells(list(map(text_of, distinct)))
    is_float32 = str(cells.dtype).lower() in ("float32", "float[pyarrow]")
    limit = 2**24 if is_float32 else MAX_EXACT_INTEGER
    refuse_first(
        for_rows([_is_rounded(cell, limit) for cell in distinct], codes),
        "is a float too large to keep all its digits, so different labels may have merged. "
        "Store the column as text, or as integers (in pandas, with the dtype 'Int64').",
    )
    labels = [_label(cell) for cell in distinct]
    if from_text:
        labels = [unprotect(text) for text in labels]
    return np.where(for_rows([not label for label in labels], codes), -1, codes), labels


def _is_rounded(cell: Any, limit: int) -> bool:
    if isinstance(cell, str):
        return "." in cell and _LARGE_FLOAT.fullmatch(cell) is not None
    if isinstance(cell, tuple):
        return any(_is_rounded(part, limit) for part in cell)
    return isinstance(cell, float) and limit <= abs(cell) < np.inf


def _label(cell: Any) -> Any:
    """A cell's text, or its tuple. A tuple that holds NaN is missing, as the empty text is."""
    if not isinstance(cell, tuple):
        return without_point_zero(text_of(cell))
    parts = as_python(cell)
    return "" if any(part != part for part in parts) or not parts else parts


def parse_flags(
    cells: pd.Series, from_text: bool, true: Sequence[Any] | None, remedy: str
) -> Bool[np.ndarray, "rows"]:
    """Whether each cell is true: one of `true` or, if that is None, a usual word for true."""
    codes, texts = distinct_texts(cells, from_text)
    words = [_word(text) for text in texts]
    true_words = TRUE_WORDS if true is None else [_word(text_of(word)) for word in true]
    is_true = for_rows([word in true_words for word in words], codes)
    if true is None:
        is_false = for_rows([word in FALSE_WORDS for word in words], codes)
        # A column that only ticks the true rows leaves the others blank.
        may_be_blank = (codes < 0) & ~is_false.any()
        refuse_first(~(is_true | is_false | may_be_blank), f"is not true or false. {remedy}")
    return is_true


def _word(text: str) -> str:
    return re.sub(r"^([0-9]+)[.,]0+$", r"\1", composed(text).strip().casefold())
