import numpy as np

import induct as ii


def test_the_posterior_tightens(exact, belief):
    band = (
        ii.plot_tightening(exact, belief, points=3).axes[0].collections[0].get_paths()[0].vertices
    )
    first, last = (np.ptp(band[band[:, 0] == size, 1]) for size in (30, 3000))
    assert last < first / 3
