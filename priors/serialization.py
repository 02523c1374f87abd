"""A prior as JSON, for saved beliefs. Files hold no code, so a function is stored as its answers."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from induct.data.tables import Table
from induct.priors.declaration import KINDS, Declaration
from induct.priors.lookups import arity
from induct.priors.prior import Prior

# The sections whose functions take labels, and so can be stored as their answers.
TABULATED = ("transitions", "rewards", "structure")


class TabulatedFunction:
    """A declared function, known by what it answered. While `function` is set, it learns."""

    def __init__(
        self, name: str, arguments: int, known: dict[tuple, Any], function: Any = None
    ) -> None:
        self.__name__, self.known, self.function = name, known, function
        kind = inspect.Parameter.POSITIONAL_ONLY
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(f"x{i}", kind) for i in range(arguments)]
        )

    def __call__(self, *labels: Any) -> Any:
        if labels not in self.known:
            if self.function is None:
                raise ValueError(
                    f"The saved prior knows the function {self.__name__} only on the labels it had then, "
                    f"and not on {labels}. Pass the prior itself: induct.load(path, prior=...)."
                )
            answer = self.function(*labels)
            self.known[labels] = list(answer) if hasattr(answer, "__next__") else answer
        return self.known[labels]


def _to_json(value: Any) -> Any:
    if isinstance(value, Declaration):
        return {
            "declaration": [value.section, value.kind],
            "settings": {k: _to_json(v) for k, v in value.settings().items()},
        }
    if isinstance(value, TabulatedFunction):
        return {
            "function": value.__name__,
            "arguments": arity(value),
            "answers": _to_json(value.known),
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
        return {"mapping": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_to_json(item) for item in value]}
    if callable(value):
        return {"code": getattr(value, "__name__", type(value).__name__)}
    if hasattr(value, "tolist"):
        return value.tolist()
    return (
        value if isinstance(value, str | int | float | None) else [_to_json(item) for item in value]
    )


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


def _recording(part: Any) -> Any:
    if not isinstance(part, Declaration) or part.section not in TABULATED:
        return part
    functions: dict[str, Callable[..., Any]] = {
        k: v for k, v in part.settings().items() if callable(v)
    }
    learning = {
        k: TabulatedFunction(getattr(f, "__name__", k), arity(f), {}, f)
        for k, f in functions.items()
    }
    return dataclasses.replace(part, **learning) if learning else part


def with_recorded_functions(prior: Prior) -> Prior:
    """The prior with each declared function wrapped to record its answers; itself if it has none."""
    parts = {section: _recording(part) for section, part in prior.parts().items()}
    unchanged = all(parts[section] is part for section, part in prior.parts().items())
    return prior if unchanged else Prior(**parts)


def prior_to_json(prior: Prior) -> Any:
    """The prior as plain lists and dicts. Its functions must have recorded their answers."""
    return _to_json(prior.parts())


def prior_from_json(saved: Any) -> Prior:
    """The inverse of `prior_to_json`. Raises `ValueError` if the prior held a NumPyro model."""
    return Prior(**_from_json(saved))


def terminal_from_json(saved: Any) -> Any:
    """The terminal states that a saved prior declares, even if the rest of it cannot be rebuilt."""
    structure = dict(saved["mapping"]).get("structure", {"settings": {}})
    return _from_json(structure["settings"].get("terminal"))
