"""The paper's methods of inferring a value distribution, by name."""

from induct.inference.methods.base import Method
from induct.inference.methods.method1 import METHOD_1, METHOD_1B
from induct.inference.methods.method1_printed import MEAN_FIELD, METHOD_1_PRINTED
from induct.inference.methods.method2 import METHOD_2, METHOD_2B
from induct.inference.methods.method3 import METHOD_3, METHOD_3B

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        METHOD_1,
        METHOD_2,
        METHOD_3,
        METHOD_1_PRINTED,
        MEAN_FIELD,
        METHOD_1B,
        METHOD_2B,
        METHOD_3B,
    )
}


def exact_method(horizon: int | None) -> Method:
    """The default method: 1 with a horizon, and 1b without."""
    return METHOD_1B if horizon is None else METHOD_1


def method_names(has_horizon: bool) -> list[str]:
    """The names of the methods that need a horizon, or of those that take none."""
    return [name for name, method in METHODS.items() if method.has_horizon == has_horizon]
