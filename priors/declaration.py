"""The base class of the parts of a prior, and the registry of its subclasses."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from induct.data import validation
from induct.data.tables import TABLE_SUFFIXES, Table, read_table
from induct.priors.context import BuildContext

# Every declaration that can be read from a file, as KINDS[section][kind].
KINDS: dict[str, dict[str, type["Declaration"]]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Declaration:
    """One part of a prior, stated in the user's labels.

    A declaration holds only what the user said. It is checked when it is made, and `build` turns it
    into arrays once the states and actions are known. Its fields are also its keys in TOML and in
    a saved belief.

    To add a prior on transitions or rewards:

    1. Write its NumPyro model in `models/`.
    2. Write a sampler of its posterior in `inference/samplers/`. That is a pytree that subclasses
        `TransitionSampler` or `RewardSampler`, whose docstrings list the methods to write.
    3. Subclass `Declaration` in `priors/transitions.py` or `priors/rewards.py`, as below. The class
        keywords register it, so that TOML files and saved beliefs can name it.
    4. Export it from `priors/__init__.py`, and list it in `docs/reference.md` and `docs/priors.md`.
    5. Add a case to `tests/inference/samplers/test_contract.py`.

    A value prior or a link needs no sampler. Write a `ValuePrior` or a `Link` in `models/`, and
    declare it in `priors/values.py` or `priors/links.py`. No caller has to change in either case,
    since callers use only these protocols.

    ```python
    @dataclass(frozen=True, eq=False, repr=False)
    class Symmetric(Declaration, section="transitions", kind="symmetric"):
        weight: float = 1.0
        positive = ("weight",)

        def build(self, context: BuildContext) -> TransitionSampler:
            return DirichletSampler(self.weight)
    ```

    For checks beyond `positive` and `finite`, extend `__post_init__` and raise `ValueError`. To take
    a function, table or array in the user's labels, call `lookups.read_numbers` or
    `supports.read_successors` in `build`.

    Attributes:
        section: The part of a `Prior` that this fills, and its section in TOML: "transitions",
            "rewards", "structure", "value" or "link".
        kind: The name that selects this class within its section.
        positive: The fields that must be positive numbers. None and tables are not checked.
        finite: The fields that must be finite numbers. None and tables are not checked.
        tables: The fields that may hold something other than a number, such as a table. The path of
            a table's file is replaced by its contents.
    """

    section: ClassVar[str]
    kind: ClassVar[str]
    positive: ClassVar[tuple[str, ...]] = ()
    finite: ClassVar[tuple[str, ...]] = ()
    tables: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, section: str = "", kind: str = "") -> None:
        if section:
            cls.section, cls.kind = section, kind
            KINDS.setdefault(section, {})[kind] = cls

    def __post_init__(self) -> None:
        for name in self.tables:
            # Read at once, so that a belief does not change when a file does.
            if is_table_path(source := getattr(self, name)):
                object.__setattr__(self, name, read_table(source, f"{self.section}.{name}"))
        for name in self.positive:
            self._check_number(name, validation.positive)
        for name in self.finite:
            self._check_number(name, validation.finite)

    def _check_number(self, name: str, check: Callable[[str, Any], float]) -> None:
        """Replace a field by its checked float, unless it is None or is left for `build` to read."""
        value = getattr(self, name)
        is_scalar = isinstance(value, str | int | float | np.number)
        if value is not None and (is_scalar or name not in self.tables):
            object.__setattr__(self, name, check(f"{self.section}.{name}", value))

    def build(self, context: BuildContext) -> Any:
        """Turn this declaration into the object that inference uses.

        Args:
            context: The labels, the allowed actions and, unless this is for an agent, the log.

        Returns:
            A `TransitionSampler` for the section "transitions", a `RewardSampler` for "rewards", a
                `ValuePrior` for "value", or a `ValueModel` for "link".

        Raises:
            ValueError: If the declaration does not fit the labels, or rules out a row of the log.
        """
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """Return the fields that are not None, by name."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that the declaration's tables were read from."""
        parts = [v for v in self.settings().values() if isinstance(v, Table | Declaration)]
        return tuple(file for part in parts for file in part.files)

    def __repr__(self) -> str:
        arguments = (f"{name}={short_repr(value)}" for name, value in self.settings().items())
        return f"{type(self).__name__}({', '.join(arguments)})"


def is_table_path(source: Any) -> bool:
    """Whether this is the path of a table's file, and not a label or a number."""
    return isinstance(source, os.PathLike) or (
        isinstance(source, str) and source.lower().endswith(TABLE_SUFFIXES)
    )


def short_repr(value: Any) -> str:
    """Describe a setting in one line, giving only the size of a table and the name of a function."""
    if isinstance(value, Table):
        return f"<table {value.name}, {len(value):,} rows>"
    if isinstance(value, pd.DataFrame):
        return f"<table of {len(value):,} rows: {', '.join(map(str, value.columns))}>"
    if hasattr(value, "shape") and value.shape:
        return f"<array {tuple(value.shape)}>"
    if isinstance(value, list | tuple):
        return f"[{validation.listing(value)}]"
    if callable(value) and not isinstance(value, Declaration):
        return f"<function {getattr(value, '__name__', type(value).__name__)}>"
    return repr(value)
