"""Users' names for states and actions. A label is matched by its text, so 3 and "3" are the same."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from induct.data import validation

Label = str | int
# Joins the parts of a state that is made of several columns.
JOINER = "|"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def text_of(label: Any) -> str:
    if isinstance(label, tuple | list):
        return JOINER.join(map(text_of, label))
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def composed(text: str) -> str:
    """macOS may write é as two characters; it is the same text."""
    return unicodedata.normalize("NFC", text)


def is_integer(text: str) -> bool:
    """Whether `text` is an integer as Python writes it, which 007 is not."""
    return _INTEGER.fullmatch(text) is not None


class Labels(Sequence):
    """Distinct labels in order: integers if all of them are, otherwise strings."""

    def __init__(self, kind: str, labels: Iterable[Any]) -> None:
        self.kind = kind
        self.texts = [text_of(label) for label in labels]
        integers = all(map(is_integer, self.texts))
        self._labels: list[Any] = [int(text) for text in self.texts] if integers else self.texts
        if len(self._positions) < len(self.texts):
            twice = next(t for i, t in enumerate(self.texts) if self._positions[t] != i)
            raise ValueError(f"The {kind} {twice!r} is listed twice.")

    @classmethod
    def sorted(cls, kind: str, labels: Iterable[Any]) -> "Labels":
        return cls(kind, sorted(cls(kind, {text_of(label) for label in labels})))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {text: position for position, text in enumerate(self.texts)}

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
        return np.array(self._labels, dtype)

    def find(self, label: Any) -> int:
        """The label's position, or -1. A spreadsheet's 3.0, or stray spaces, still find 3."""
        text = text_of(label)
        if text not in self._positions:
            text = composed(text.strip())
        if text not in self._positions and is_integer(text.removesuffix(".0")):
            text = text.removesuffix(".0")
        return self._positions.get(text, -1)

    def position(self, label: Any, where: str = "") -> int:
        if (position := self.find(label)) < 0:
            raise ValueError(where + validation.unknown(self.kind, label, self))
        return position

    def positions(self, labels: Iterable[Any], where: str = "") -> Int[np.ndarray, "labels"]:
        return np.array([self.position(label, where) for label in labels], np.int32)

    def categorical(self, positions: Int[np.ndarray, "n"]) -> pd.Categorical:
        """The labels at these positions; -1 is missing."""
        return pd.Categorical.from_codes(positions, pd.Index(self._labels))
