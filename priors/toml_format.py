"""Reading declarations from TOML.

Each section of a file is one part of the prior. Its key `kind` picks the class from `KINDS`, and
its other keys are that class's arguments. The path of a table is relative to the TOML file.
"""

import dataclasses
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from induct.data import validation
from induct.priors.declaration import KINDS, Declaration, is_table_path


def read_declarations(path: Path) -> dict[str, Declaration]:
    """Read the declaration of each section of a file. A `ValueError` names the file."""
    try:
        sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        for name in sections:
            validation.one_of("section", name, KINDS)
        return {name: read_section(name, keys, path.parent) for name, keys in sections.items()}
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_section(section: str, settings: Any, folder: Path) -> Declaration:
    """Make the declaration that one parsed section describes.

    Args:
        section: The section's name.
        settings: Its keys and values.
        folder: Where the paths of tables start from.

    Raises:
        ValueError: If the kind or a key is unknown, or a required key is missing.
    """
    if not isinstance(settings, Mapping):
        raise ValueError(f"{section} must be a section, [{section}], not {settings!r}.")
    arguments = dict(settings)
    kinds = KINDS[section]
    if "kind" not in arguments and len(kinds) > 1:
        raise ValueError(f"[{section}] needs the key 'kind': one of {validation.listing(kinds)}.")
    kind = arguments.pop("kind", next(iter(kinds)))
    declaration_class = kinds[validation.one_of(f"{section}.kind", kind, kinds)]
    _check_keys(declaration_class, arguments)
    for key in declaration_class.tables:
        if is_table_path(arguments.get(key)):
            arguments[key] = folder / arguments[key]
    return declaration_class(**arguments)


def _check_keys(declaration_class: type[Declaration], arguments: Mapping[str, Any]) -> None:
    section, kind = declaration_class.section, declaration_class.kind
    fields = dataclasses.fields(declaration_class)
    for key in arguments:
        validation.one_of(f"key in [{section}]", key, [field.name for field in fields] or ["kind"])
    for field in fields:
        if field.default is dataclasses.MISSING and field.name not in arguments:
            raise ValueError(f"[{section}] of kind {kind!r} needs the key {field.name!r}.")
