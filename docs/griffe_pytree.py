"""Makes the API reference show the arguments and defaults of `@pytree` classes, such as the agents.

Griffe reads the source without running it, so it cannot tell that `@pytree` makes a dataclass.
"""

import griffe


class PytreesAsDataclasses(griffe.Extension):
    """Read `@pytree` as `@dataclass`, and `static(...)` as `field(...)`."""

    def on_class_members(self, *, cls: griffe.Class, **context: object) -> None:
        for decorator in cls.decorators:
            if decorator.callable_path.endswith(".pytree"):
                decorator.value = griffe.ExprName("dataclasses.dataclass")
        for member in cls.members.values():
            value = member.value if isinstance(member, griffe.Attribute) else None
            if isinstance(value, griffe.ExprCall) and value.canonical_path.endswith(".static"):
                value.function = griffe.ExprName("dataclasses.field")
