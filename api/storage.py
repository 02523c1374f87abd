"""A belief as a netCDF tree: its encoded log, and its prior as JSON. Nothing in a file is run."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from induct.belief import Belief, fit
from induct.labels import Labels
from induct.log import ROW_FIELDS, Log
from induct.priors.declaration import KINDS, Declaration
from induct.priors.lookups import arity
from induct.priors.prior import Prior
from induct.sheets import Sheet

# The sections whose functions take labels, and so can be stored as their answers.
TABULATED = ("transitions", "rewards", "structure")


class Answers:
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
    if isinstance(value, Answers):
        return {
            "function": value.__name__,
            "arguments": arity(value),
            "answers": _to_json(value.known),
        }
    if isinstance(value, pd.DataFrame):
        value = Sheet(value, "a table")
    if isinstance(value, Sheet):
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
        return Answers(value["function"], value["arguments"], _from_json(value["answers"]))
    if "table" in value:
        return Sheet(pd.DataFrame(_from_json(value["columns"])), value["table"], value["separator"])
    if "mapping" in value:
        return {_from_json(key): _from_json(item) for key, item in value["mapping"]}
    if "tuple" in value:
        return tuple(_from_json(value["tuple"]))
    raise ValueError(
        f"This belief's prior uses the Python function {value['code']!r}, and files hold no code. "
        "Pass the prior: induct.load(path, prior=...)."
    )


def _answering(part: Any) -> Any:
    if not isinstance(part, Declaration) or part.section not in TABULATED:
        return part
    functions: dict[str, Callable[..., Any]] = {
        k: v for k, v in part.settings().items() if callable(v)
    }
    learning = {
        k: Answers(getattr(f, "__name__", k), arity(f), {}, f) for k, f in functions.items()
    }
    return dataclasses.replace(part, **learning)


def belief_to_tree(belief: Belief) -> xr.DataTree:
    parts = {section: _answering(part) for section, part in belief.prior.parts().items()}
    if any(
        isinstance(v, Answers)
        for p in parts.values()
        if isinstance(p, Declaration)
        for v in p.settings().values()
    ):
        fit(belief.log, Prior(**parts))
    log = belief.log
    columns = {name: ("row", getattr(log, name)) for name in ROW_FIELDS}
    # JSON keeps any text, and has no limit of size as an attribute has.
    notes = {
        "states": log.states.texts,
        "actions": log.actions.texts,
        "source": log.source,
        "prior": _to_json(parts),
    }
    encoded = np.frombuffer(json.dumps(notes).encode(), np.uint8)
    return xr.DataTree(xr.Dataset({**columns, "json": ("byte", encoded)}))


def belief_from_tree(tree: xr.DataTree, prior: Any = None) -> Belief:
    notes = json.loads(tree["json"].values.tobytes())
    columns = {name: tree[name].values for name in ROW_FIELDS}
    log = Log(
        Labels("state", notes["states"]),
        Labels("action", notes["actions"]),
        **columns,
        source=notes["source"],
    )
    if prior is None:
        return fit(log, Prior(**_from_json(notes["prior"])))
    structure = dict(notes["prior"]["mapping"]).get("structure", {"settings": {}})
    return fit(log, prior, terminal=_from_json(structure["settings"].get("terminal")))
