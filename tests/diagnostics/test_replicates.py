import numpy as np

from induct.diagnostics.replicates import draw_successors


def test_successors_follow_their_row():
    transition, row = np.array([[0, 0.25, 0.75], [0.5, 0.5, 0]]), np.arange(20_000) % 2
    after = draw_successors(np.random.default_rng(0), transition, row)
    share = np.bincount(3 * row + after, minlength=6).reshape(2, 3) / 10_000
    assert np.all(abs(share - transition) <= 4 * np.sqrt(transition * (1 - transition) / 10_000))
