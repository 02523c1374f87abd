import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import induct as ii


@given(st.integers(0, 10**6))
def test_weighted_particles_count_as_repeated_ones(seed):
    rng = np.random.default_rng(seed)
    values, repeats = rng.normal(size=6), rng.multinomial(20, np.ones(6) / 6)
    spelt_out = np.sort(np.repeat(values, repeats))
    for objective, expected in [
        (ii.Mean(), spelt_out.mean()),
        (ii.Optimism(2.0), spelt_out.mean() + 2 * spelt_out.std()),
        (ii.CVaR(0.25), spelt_out[:5].mean()),
        (ii.Quantile(0.23), spelt_out[4]),
    ]:
        assert objective(values, repeats / 20) == pytest.approx(expected, abs=1e-5)
