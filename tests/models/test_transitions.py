"""The densities of the priors on transitions. The paper's is in inference/samplers/test_conjugate."""

import numpy as np
import pytest
from scipy import stats

from induct.mdp.space import Space
from induct.models.transitions import hierarchical_transitions, listed_transitions


@pytest.mark.parametrize("open_ended", [False, True])
def test_the_hierarchy(density, open_ended):
    rng = np.random.default_rng(0)
    overall, by_state, rows = (rng.dirichlet([2] * 3, shape) for shape in ((), 3, (3, 2)))
    learned = {"row_concentration": 1.7, "state_concentration": 4.0}
    if open_ended:
        learned["overall_concentration"] = 2.5
    stickiness = {} if open_ended else {"stickiness": 0.3}
    base = stickiness.get("stickiness", 0) * (np.eye(3) - overall) + overall
    expected = (
        stats.lognorm.logpdf(list(learned.values()), s=2).sum()
        + stats.dirichlet.logpdf(overall, [learned.get("overall_concentration", 1) / 3] * 3)
        + sum(map(stats.dirichlet.logpdf, by_state, 4.0 * base))
        + sum(stats.dirichlet.logpdf(rows[s, a], 1.7 * by_state[s]) for s, a in np.ndindex(3, 2))
    )
    found, _ = density(
        lambda: hierarchical_transitions(Space.of(3, 2), open_ended),
        overall_successors=overall,
        state_successors=by_state,
        transition=rows,
        **learned | stickiness,
    )
    assert found == pytest.approx(expected)


def test_pairs_of_one_group_share_their_moves(density):
    """Two states, and a group for each action. The last pair lists one successor twice."""
    successor = np.array([[[0, 1], [1, 0]], [[1, 0], [1, 1]]])
    concentration, counts = np.array([[1.0, 2.0], [0.5, 0.5]]), np.array([[3, 0], [1, 4]])
    group, moves = np.array([[0, 1], [0, 1]]), np.array([[0.7, 0.3], [0.1, 0.9]])
    found, sites = density(
        lambda: listed_transitions(successor, concentration, counts, group), moves=moves
    )
    assert found == pytest.approx(sum(map(stats.dirichlet.logpdf, moves, concentration + counts)))
    np.testing.assert_allclose(
        sites["transition"], [[[0.7, 0.3], [0.9, 0.1]], [[0.3, 0.7], [0, 1]]]
    )
