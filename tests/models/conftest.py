import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density


@pytest.fixture
def density(x64):
    """A function that runs a model at given sites, and returns its log density and all its sites."""

    def at(model, **sites):
        def run(sites):
            total, trace = log_density(model, (), {}, sites)
            return total, {name: site["value"] for name, site in trace.items()}

        return jax.tree.map(np.asarray, jax.jit(run)(sites))

    return at
