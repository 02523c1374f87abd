"""Shortcuts for modules whose time goes to compiling programs that then run briefly."""

import jax
import numpyro
import pytest

from induct.models.distributions import SupportDirichlet


@pytest.fixture(scope="module", autouse=True)
def quick_compile():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def leaning_link(given, q, v):
    """A link that compiles in a fraction of the time that α* takes."""
    nearness = 1 / (1 + ((q[..., None] - v) / given.unit) ** 2)
    numpyro.sample("transition", SupportDirichlet(given.full_floor() + nearness))
