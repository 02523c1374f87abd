"""Frozen dataclasses that pass through `jit`, `vmap` and `scan`."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")


def static(**options: Any) -> Any:
    """Declare a field as a constant of the compiled program, so that another value compiles again.

    Args:
        **options: Passed to `dataclasses.field`, such as `default`.
    """
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a JAX pytree. Fields are traced unless `static`."""
    frozen: Any = dataclasses.dataclass(frozen=True)(cls)
    return jax.tree_util.register_dataclass(frozen)
