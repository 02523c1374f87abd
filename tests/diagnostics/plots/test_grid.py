import numpy as np
import pytest
from matplotlib.quiver import Quiver

import induct as ii


def test_a_grid_puts_values_and_arrows_on_their_cells():
    env = ii.environments.grid(["S.G", ".#."])
    belief = ii.fit(ii.simulate(env, steps=300), "paper")
    posterior = ii.evaluate(belief, lambda state: 2 if state == 1 else 1, discount=0.9, draws=64)
    axes = ii.plot_grid(posterior, env).axes[0]
    image, mean = (
        axes.images[0].get_array(),
        posterior["posterior"]["value"].mean(("chain", "draw")),
    )
    assert image.mask[1, 1] and image[1, 0] == pytest.approx(float(mean.sel(state=3)))
    (arrows,) = (mark for mark in axes.collections if isinstance(mark, Quiver))
    directions = np.sign([arrows.X, arrows.Y, arrows.U, arrows.V]).T.tolist()
    assert directions == [[0, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0]]
    with pytest.raises(ValueError, match="map"):
        ii.plot_grid(posterior, "nchain")
    with pytest.raises(ValueError, match="no horizon"):
        ii.plot_stages(posterior)


def test_both_titles_say_what_grey_means():
    env = ii.environments.grid(["S.G", ".#."])
    posterior = ii.evaluate(ii.fit(ii.simulate(env, steps=300), "paper"), discount=0.9, draws=64)
    left, right = (axes.get_title("left") for axes in ii.plot_grid(posterior, env).axes[:2])
    assert left == "Mean value, and the policy (grey: not in the log)"
    assert right == "Posterior sd (grey: not in the log)"
