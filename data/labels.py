"""Users' names for states and actions: integers, floats, texts or tuples.

A label is identified by its text, so 3, 3.0 and "3" are one label, and so are (1, "a") and "1|a".
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from induct.data import validation

Label = str | int | float | tuple
# Joins the parts of a tuple, or of a label that is made of several columns.
JOINER = "|"
# The length is bounded because Python refuses to convert more than 4,300 digits.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-][0-9]+)?")
# Files of format 1 took longer integers for text.
_MAX_FORMAT_1_DIGITS = 18


def as_python(label: Any) -> Any:
    """The label in Python's own types. A float32 becomes the decimal that it prints as."""
    if isinstance(label, tuple | list):
        return tuple(map(as_python, label))
    if isinstance(label, np.floating):
        return float(str(label))
    if isinstance(label, np.integer | np.bool_ | np.str_):
        return label.item()
    if hasattr(label, "shape") and not isinstance(label, np.generic):
        array = np.asarray(label)
        return as_python(list(array) if array.ndim else array[()])
    return label if isinstance(label, str | int | float | None) else str(label)


def text_of(label: Any) -> str:
    """The text that identifies a label."""
    if type(label) in (str, int):
        return str(label)
    label = as_python(label)
    if isinstance(label, tuple):
        return JOINER.join(map(text_of, label))
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def composed(text: str) -> str:
    """The text with accents in one character each; macOS may write é as two."""
    return unicodedata.normalize("NFC", text)


def is_integer(text: Any) -> bool:
    """Whether `text` is the text of an integer as Python writes it, which 007 is not."""
    return isinstance(text, str) and _INTEGER.fullmatch(text) is not None


def without_point_zero(text: str) -> str:
    """3 for 3.0, which is how pandas and spreadsheets may write an integer."""
    if text == "-0.0":
        return "0"
    return text[:-2] if text.endswith(".0") and is_integer(text[:-2]) else text


def _is_float(text: str) -> bool:
    """Whether `text` is the text of a float, which 0.10 is not."""
    return _DECIMAL.fullmatch(text) is not None and text_of(float(text)) == text


def _loose_key(text: str) -> str:
    """What is left of a label's text without stray spaces, or the way that a number is spelt."""
    text = without_point_zero(composed(text.strip()))
    if is_integer(text) or not _DECIMAL.fullmatch(text) or not math.isfinite(float(text)):
        return text
    # A spreadsheet keeps 15 digits.
    return text_of(float(f"{float(text):.15g}"))


def _float32_text(text: str) -> str:
    """0.1 for 0.10000000149011612, which is what `tolist` makes of a float32. Else `text`."""
    if "." not in text or not _is_float(text):
        return text
    narrow = np.float32(float(text))
    return text_of(narrow) if float(narrow) == float(text) else text


def _typed(labels: list[Any], texts: list[str]) -> list[Any]:
    """Integers if all the labels are, else floats if all are, else tuples and texts."""
    is_tuple = [isinstance(label, tuple | list) for label in labels]
    if any(is_tuple):
        parts = zip(labels, texts, is_tuple, strict=True)
        return [as_python(label) if keep else text for label, text, keep in parts]
    if all(map(is_integer, texts)):
        return list(map(int, texts))
    return list(map(float, texts)) if all(map(_is_float, texts)) else texts


class Labels(Sequence):
    """Distinct labels in order.

    They are integers if all of them are plain integers, and floats if all are numbers as Python
    writes them. Otherwise tuples stay tuples, and the others are texts.

    Attributes:
        kind: What is labelled, "state" or "action", for messages.
        texts: The text of each label.
    """

    def __init__(self, kind: str, labels: Iterable[Any]) -> None:
        given = list(labels)
        self.kind = kind
        self.texts = [text_of(label) for label in given]
        self._labels = _typed(given, self.texts)
        if len(self._positions) < len(self.texts):
            twice = next(t for i, t in enumerate(self.texts) if self._positions[t] != i)
            raise ValueError(f"The {kind} {twice!r} is listed twice.")

    @classmethod
    def sorted(cls, kind: str, labels: Iterable[Any]) -> "Labels":
        """The distinct ones of these labels: numbers by value, and others by their text."""
        by_text: dict[str, Any] = {}
        for label in labels:
            known = by_text.setdefault(text := text_of(label), label)
            if isinstance(label, tuple) and label is not known:
                if isinstance(known, tuple) and [*map(text_of, known)] != [*map(text_of, label)]:
                    raise ValueError(
                        f"The {kind}s {known!r} and {label!r} are both written {text!r}. "
                        f"Replace the {JOINER!r} in their parts."
                    )
                by_text[text] = label
        texts = [t for t in by_text if (bare := without_point_zero(t)) == t or bare not in by_text]
        typed = _typed([by_text[text] for text in texts], texts)
        has_tuples = any(isinstance(label, tuple) for label in typed)
        return cls(kind, sorted(typed, key=text_of if has_tuples else None))

    def to_json(self) -> dict[str, list[Any]]:
        """The labels as data for `json.dumps`, from which `from_json` restores their types."""
        return {"labels": list(self._labels)}

    @classmethod
    def from_json(cls, kind: str, data: dict[str, list[Any]] | list[str]) -> "Labels":
        """The inverse of `to_json`.

        A plain list of texts is what files of format 1 hold. Its labels get the types that they had
        then, integers or texts, because the saved answers of a prior's functions are keyed by them.
        """
        if isinstance(data, dict):
            values = list(map(as_python, data["labels"]))
        elif all(is_integer(t) and len(t.lstrip("-")) <= _MAX_FORMAT_1_DIGITS for t in data):
            values = list(map(int, data))
        else:
            values = list(data)
        labels = cls(kind, values)
        labels._labels = values
        return labels

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {text: position for position, text in enumerate(self.texts)}

    @cached_property
    def _loose_positions(self) -> dict[str, int]:
        """Positions by `_loose_key`, with -1 for a key that several labels share."""
        positions: dict[str, int] = {}
        for position, key in enumerate(map(_loose_key, self.texts)):
            positions[key] = -1 if key in positions else position
        return positions

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, position: Any) -> Any:
        return self._labels[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._labels)

    def __contains__(self, label: Any) -> bool:
        return self.find(label) >= 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._labels == list(other)

    def __repr__(self) -> str:
        return f"[{validation.listing(self, 20)}]"

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """An array that netCDF can store: tuples and integers beyond int64 are given as texts."""
        storable = all(isinstance(label, str | float) or fits_int64(label) for label in self)
        return np.array(self._labels if storable else self.texts, dtype)

    def find(self, label: Any) -> int:
        """The label's position, or -1.

        If no label has its text, one is taken that differs only by spaces around it or by how a
        number is spelt (0.10 for 0.1), unless there are several such.
        """
        text = text_of(label)
        if text in self._positions:
            return self._positions[text]
        if (tidy := without_point_zero(composed(text.strip()))) in self._positions:
            return self._positions[tidy]
        if (key := _loose_key(text)) in self._loose_positions:
            return self._loose_positions[key]
        shortened = JOINER.join(map(_float32_text, text.split(JOINER)))
        return self._loose_positions.get(_loose_key(shortened), -1)

    def position(self, label: Any, where: str = "") -> int:
        """The label's position. Raises `ValueError`, prefixed by `where`, if it is unknown."""
        if (position := self.find(label)) < 0:
            raise ValueError(where + validation.unknown(self.kind, label, self))
        return position

    def positions(self, labels: Iterable[Any], where: str = "") -> Int[np.ndarray, "labels"]:
        """The `position` of each label."""
        return np.array([self.position(label, where) for label in labels], np.int32)

    def to_index(self) -> pd.Index:
        """The labels as a pandas index of one level, named by their kind."""
        return pd.Index(self._labels, name=self.kind, tupleize_cols=False)

    def categorical(self, positions: Int[np.ndarray, "n"]) -> pd.Categorical:
        """The labels at these positions; -1 is missing."""
        return pd.Categorical.from_codes(positions, self.to_index().rename(None))


def fits_int64(label: Any) -> bool:
    """Whether the label is a Python integer that int64 can hold."""
    return type(label) is int and -(2**63) <= label < 2**63
