"""A fixture for modules whose time goes to compiling programs that then run briefly."""

import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_compile():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
