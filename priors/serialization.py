"""A prior as JSON, for saved beliefs.

Files hold no code. A function of labels is stored as the values that it returned while the prior
was built. Of a NumPyro model only the name is stored, so it must be passed again on loading.
"""

import dataclasses
import inspect
import json
import zlib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from induct.data.labels import text_of
from induct.data.tables import Table
from induct.priors.declaration import KINDS, Declaration
from induct.priors.lookups import arity
from induct.priors.prior import Prior
from induct.priors.structure import Structure

# The sections whose functions take labels, and so can be stored as tables of their results.
TABULATED_SECTIONS = ("transitions", "rewards", "structure")


class TabulatedFunction:
    """Stands in for a user's function of labels, and looks up its results.

    Args:
        name: The function's name.
        n_arguments: How many arguments it takes. Declarations read this from its signature.
        results: Its result for each tuple of labels.
        function: The function itself, which supplies any result that is missing. None after loading.
    """

    def __init__(
        self, name: str, n_arguments: int, results: dict[tuple, Any], function: Any = None
    ) -> None:
        self.__name__, self.results, self.function = name, results, function
        kind = inspect.Parameter.POSITIONAL_ONLY
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(f"x{i}", kind) for i in range(n_arguments)]
        )

    def __call__(self, *labels: Any) -> Any:
        if labels not in self.results:
            if self.function is None:
                raise ValueError(
                    f"The saved prior knows the function {self.__name__} only on the labels it had then, "
                    f"and not on {labels}. Pass the prior itself: induct.load(path, prior=...)."
                )
            result = self.function(*labels)
            is_iterator = hasattr(result, "__next__")
            self.results[labels] = list(result) if is_iterator else result
        return self.results[labels]


def _to_json(value: Any) -> Any:
    """Encode a setting. What JSON lacks becomes a dict whose first key says what it was."""
    if isinstance(value, Declaration) and not hasattr(value, "kind"):
        # No file can name its class: it is a `ModelLink`, or a user's unregistered declaration.
        return _code_to_json(getattr(value, "model", value))
    if isinstance(value, Structure) and isinstance(value.start, pd.Series):
        # Any other Series is read by position, and needs no index.
        value = dataclasses.replace(value, start=value.start.to_dict())
    if isinstance(value, Declaration):
        return {
            "declaration": [value.section, value.kind],
            "settings": {k: _to_json(v) for k, v in value.settings().items()},
        }
    if isinstance(value, TabulatedFunction):
        return {
            "function": value.__name__,
            "arguments": arity(value),
            "answers": _to_json(value.results),
        }
    if isinstance(value, pd.DataFrame):
        value = Table(value, "a table")
    if isinstance(value, Table):
        cells = value.frame.astype(object).where(value.frame.notna(), None)
        return {
            "table": value.name,
            "separator": value.separator,
            "columns": _to_json(cells.to_dict("list")),
        }
    if isinstance(value, Mapping):
        return {"mapping": [[_key_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_to_json(item) for item in value]}
    if callable(value):
        return _code_to_json(value)
    if hasattr(value, "tolist"):
        holds_objects = np.asarray(value).dtype.kind in "OM"
        return _to_json(value.tolist()) if holds_objects else value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Iterable):
        return [_to_json(item) for item in value]
    return float(value) if isinstance(value, Real) else text_of(value)


def _key_to_json(label: Any) -> Any:
    """Encode a mapping's key. NumPy's floats and dates would have another text as Python's."""
    return text_of(label) if isinstance(label, np.floating | np.datetime64) else _to_json(label)


def _code_to_json(code: Any) -> dict[str, str]:
    return {"code": getattr(code, "__name__", type(code).__name__)}


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "declaration" in value:
        section, kind = value["declaration"]
        return KINDS[section][kind](
            **{key: _from_json(item) for key, item in value["settings"].items()}
        )
    if "function" in value:
        return TabulatedFunction(
            value["function"], value["arguments"], _from_json(value["answers"])
        )
    if "table" in value:
        return Table(pd.DataFrame(_from_json(value["columns"])), value["table"], value["separator"])
    if "mapping" in value:
        return {_from_json(key): _from_json(item) for key, item in value["mapping"]}
    if "tuple" in value:
        return tuple(_from_json(value["tuple"]))
    raise ValueError(
        f"This belief's prior uses the Python function {value['code']!r}, and files hold no code. "
        "Pass the prior: induct.load(path, prior=...)."
    )


def _with_recorders(part: Any) -> Any:
    """Wrap the functions of one part of a prior. A part that has none is returned as it is."""
    if not isinstance(part, Declaration) or part.section not in TABULATED_SECTIONS:
        return part
    recorders = {
        name: TabulatedFunction(getattr(value, "__name__", name), arity(value), {}, value)
        for name, value in part.settings().items()
        if callable(value)
    }
    return dataclasses.replace(part, **recorders) if recorders else part


def with_recorded_functions(prior: Prior) -> Prior:
    """Wrap each declared function so that it records its results. A prior with none is returned as is."""
    parts = {section: _with_recorders(part) for section, part in prior.parts().items()}
    unchanged = all(parts[section] is part for section, part in prior.parts().items())
    return prior if unchanged else Prior(**parts)


def prior_to_json(prior: Prior) -> Any:
    """Encode as lists and dicts a prior that came from `with_recorded_functions` and has been built."""
    return _to_json(prior.parts())


def prior_from_json(saved: Any) -> Prior:
    """The inverse of `prior_to_json`. Raises `ValueError` if the prior held a NumPyro model."""
    return Prior(**_from_json(saved))


def terminal_from_json(saved: Any) -> Any:
    """The terminal states that a saved prior declares, even if the rest of it cannot be rebuilt."""
    structure = dict(saved["mapping"]).get("structure", {"settings": {}})
    return _from_json(structure["settings"].get("terminal"))


def prior_checksum(prior: Prior) -> str:
    """A checksum of what a prior declares, which saving and loading keep. A function counts by name."""

    def essential(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(essential, value))
        if not isinstance(value, dict):
            return value
        if "table" in value:
            return value["columns"]
        name = value.get("function", value.get("code"))
        return name or {key: essential(item) for key, item in value.items()}

    declared = json.dumps(essential(prior_to_json(prior)), default=str)
    return f"{zlib.crc32(declared.encode()):08x}"
