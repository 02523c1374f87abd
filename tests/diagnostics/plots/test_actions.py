import numpy as np
import pytest

import induct as ii


@pytest.mark.parametrize("states", [[3, 1], [0]])
def test_states_may_be_an_array(exact, states):
    axes = ii.plot_best_action(exact, states=np.array(states)).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == list(map(str, states))
