import induct as ii
from induct.environments.optimum import gain_and_gaps


def test_states_with_different_gains_have_no_regret():
    traps = {
        "state": [0, 0, 1, 2],
        "action": [0, 1, 0, 0],
        "next_state": [1, 2, 1, 2],
        "reward": [0, 0, 1, 2],
    }
    assert gain_and_gaps(ii.environment(traps | {"probability": [1] * 4})) is None
