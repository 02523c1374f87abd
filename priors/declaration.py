"""What all declarations share: checking, printing, and the same keys in Python and in TOML."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from induct.data import validation
from induct.data.tables import TABLE_SUFFIXES, Table, read_table
from induct.priors.context import BuildContext

# The declarations of each section of a prior, by the name that `kind` has in TOML.
KINDS: dict[str, dict[str, type["Declaration"]]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Declaration:
    """A part of a prior, in the user's labels. `build` turns it into its NumPyro model.

    A subclass names its `section` and `kind` as class keywords, and lists the fields to check.
    """

    section: ClassVar[str]
    kind: ClassVar[str]
    positive: ClassVar[tuple[str, ...]] = ()
    finite: ClassVar[tuple[str, ...]] = ()
    # Fields that hold a table, which in TOML is the path of a CSV file.
    tables: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, section: str = "", kind: str = "") -> None:
        if section:
            cls.section, cls.kind = section, kind
            KINDS.setdefault(section, {})[kind] = cls

    def __post_init__(self) -> None:
        for name in self.tables:
            # Read now, so that a belief does not change when a file does.
            if _names_table(source := getattr(self, name)):
                object.__setattr__(self, name, read_table(source, f"{self.section}.{name}"))
        for names, check in (
            (self.positive, validation.positive),
            (self.finite, validation.finite),
        ):
            for name in names:
                value = getattr(self, name)
                is_table = name in self.tables and not isinstance(
                    value, str | int | float | np.number
                )
                if value is not None and not is_table:
                    object.__setattr__(self, name, check(f"{self.section}.{name}", value))

    def build(self, context: BuildContext) -> Any:
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """The fields that are set."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that the declaration's tables were read from."""
        parts = [v for v in self.settings().values() if isinstance(v, Table | Declaration)]
        return tuple(file for part in parts for file in part.files)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={brief(value)}" for name, value in self.settings().items())
        return f"{type(self).__name__}({arguments})"


def _names_table(source: Any) -> bool:
    return isinstance(source, os.PathLike) or (
        isinstance(source, str) and source.lower().endswith(TABLE_SUFFIXES)
    )


def brief(value: Any) -> str:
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


def from_settings(section: str, settings: Any, folder: Path) -> Declaration:
    """The declaration that a TOML section describes."""
    if not isinstance(settings, Mapping):
        raise ValueError(f"{section} must be a section, [{section}], not {settings!r}.")
    kinds, given = KINDS[section], dict(settings)
    if "kind" not in given and len(kinds) > 1:
        raise ValueError(f"[{section}] needs the key 'kind': one of {validation.listing(kinds)}.")
    declared = kinds[
        validation.one_of(f"{section}.kind", given.pop("kind", next(iter(kinds))), kinds)
    ]
    fields = dataclasses.fields(declared)
    for key in given:
        validation.one_of(f"key in [{section}]", key, [field.name for field in fields] or ["kind"])
    for field in fields:
        if field.default is dataclasses.MISSING and field.name not in given:
            raise ValueError(f"[{section}] of kind {declared.kind!r} needs the key {field.name!r}.")
    files = {key: folder / given[key] for key in declared.tables if _names_table(given.get(key))}
    return declared(**given | files)
