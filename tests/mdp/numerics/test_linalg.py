import jax
import numpy as np
import pytest

from induct.mdp.numerics.linalg import cumsum_last_axis


@pytest.mark.parametrize("n", [1, 12, 13, 101, 264, 700])
def test_cumulative(n):
    values = np.random.default_rng(n).random((3, n))
    np.testing.assert_allclose(jax.jit(cumsum_last_axis)(values), values.cumsum(-1), rtol=1e-5)
