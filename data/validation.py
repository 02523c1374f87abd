"""Checks of the numbers and names that users pass, with messages that name the cause."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

MAX_SEED = 2**32 - 1
MAX_HORIZON = 100_000
# Probabilities typed as 0.333 are still meant to sum to one.
SUM_TOLERANCE = 2e-3


def listing(items: Iterable[Any], most: int = 8) -> str:
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more


def unknown(what: str, name: Any, known: Collection[Any]) -> str:
    close = difflib.get_close_matches(str(name), [str(k) for k in list(known)[:2000]], 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {what} {name!r}.{hint} The choices are {listing(known, 12)}."


def one_of(what: str, name: Any, known: Collection[Any]) -> Any:
    if name not in list(known):
        raise ValueError(unknown(what, name, known))
    return name


def whole(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise ValueError(f"{name} must be positive, not {value!r}.")
    return float(value)


def discount(value: Any) -> float:
    if not 0 < finite("discount", value) <= 1:
        raise ValueError(f"discount must be above 0 and at most 1, not {value!r}.")
    return float(value)


def horizon(value: Any) -> int | None:
    return None if value is None else whole("horizon", value, 1, MAX_HORIZON)


def seed(value: Any) -> int:
    return whole("seed", value, 0, MAX_SEED)
