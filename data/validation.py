"""Checks of the numbers and names that users pass, with messages that name the cause."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

# A seed is one unsigned 32-bit word.
MAX_SEED = 2**32 - 1
# Bounds the steps of a backward pass, and the arrays that have a row for each.
MAX_HORIZON = 100_000
# Probabilities typed as 0.333 are still meant to sum to one.
SUM_TOLERANCE = 2e-3
# Bounds the time spent on finding a close match for a misspelt name.
MAX_SUGGESTION_CANDIDATES = 2000


def listing(items: Iterable[Any], max_items: int = 8) -> str:
    """The first items as a text, with the number of those left out."""
    items = list(items)
    more = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(map(repr, items[:max_items])) + more


def unknown(what: str, name: Any, known: Collection[Any]) -> str:
    """The message for a name that is not among the known ones, with the closest of them."""
    close = difflib.get_close_matches(
        str(name), [str(k) for k in list(known)[:MAX_SUGGESTION_CANDIDATES]], 1
    )
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {what} {name!r}.{hint} The choices are {listing(known, 12)}."


def one_of(what: str, name: Any, known: Collection[Any]) -> Any:
    """The name, which must be among the known ones. `what` says what it names."""
    if name not in list(known):
        raise ValueError(unknown(what, name, known))
    return name


def whole(name: str, value: Any, minimum: int = 1, maximum: int = 2**31 - 1) -> int:
    """The argument called `name` as an int, which must lie within these bounds."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not minimum <= int(value) <= maximum
    ):
        raise ValueError(
            f"{name} must be a whole number from {minimum} to {maximum:,}, not {value!r}."
        )
    return int(value)


def finite(name: str, value: Any) -> float:
    """The argument called `name` as a float, which must be finite."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    """The argument called `name` as a float, which must be finite and above 0."""
    if finite(name, value) <= 0:
        raise ValueError(f"{name} must be positive, not {value!r}.")
    return float(value)


def discount(value: Any) -> float:
    """The discount γ as a float, which must be from 0 to 1."""
    if not 0 <= finite("discount", value) <= 1:
        raise ValueError(f"discount must be from 0 to 1, not {value!r}.")
    return float(value)


def horizon(value: Any) -> int | None:
    """The number of steps as an int, or None for no end."""
    return None if value is None else whole("horizon", value, 1, MAX_HORIZON)


def seed(value: Any) -> int:
    """The seed as an int, which must be from 0 to `MAX_SEED`."""
    return whole("seed", value, 0, MAX_SEED)


def counted(n: int, plural: str) -> str:
    """A number with its noun, such as "2 rows" or "1 row"."""
    return f"{n:,} {plural.removesuffix('s') if n == 1 else plural}"


def optional_text(name: str, value: Any) -> str | None:
    """A text on one line, or None if there is none."""
    if value is not None and not isinstance(value, str):
        raise ValueError(f"{name} must be a text, not {value!r}.")
    return " ".join((value or "").split()) or None
