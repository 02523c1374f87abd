"""Frozen dataclasses that pass through `jit`, `vmap` and `scan`."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")


def static(**options: Any) -> Any:
    """A field that is part of the compiled program: another value compiles again."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    frozen: Any = dataclasses.dataclass(frozen=True)(cls)
    return jax.tree_util.register_dataclass(frozen)
