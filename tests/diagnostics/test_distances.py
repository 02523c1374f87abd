import numpy as np
import pytest
from scipy import stats

from induct.diagnostics.distances import kuiper_distance


def test_the_kuiper_distance_is_the_total_variation():
    grid = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    assert kuiper_distance(grid, grid + 1) == pytest.approx(
        2 * stats.norm.cdf(0.5) - 1, abs=2 / 2000
    )
    assert kuiper_distance(grid, grid / 1000) > 0.99
