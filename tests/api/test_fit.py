import pytest

import induct as ii
from induct.priors import Dirichlet, NormalGamma, Prior

# Next to no prior mass, so that values are those of the observed frequencies.
BARE = Prior(Dirichlet(1e-7), NormalGamma(0, 1e-9, 1e8, 1e-8))
LOOP = {
    "state": ["a", "b"] * 3,
    "action": ["x"] * 6,
    "reward": [1, 2] * 3,
    "next_state": ["b", "a"] * 3,
}


def value(belief, policy="logged", **options):
    return float(ii.evaluate(belief, policy, draws=32, **options).posterior["start_value"].median())


def test_never_left_states_need_a_word():
    log = LOOP | {"next_state": ["b", "c"] * 3}
    with pytest.raises(ValueError, match=r"enters 'c'.*--terminal never-left.*--terminal none"):
        ii.fit(log, BARE)
    for terminal in ("never-left", "c", ["c"]):
        assert value(ii.fit(log, BARE, terminal=terminal), discount=1) == pytest.approx(3)
    assert not ii.fit(log, BARE, terminal="none").ends.terminal.any()
    with pytest.raises(ValueError, match="row 1: the state 'b' is declared terminal"):
        ii.fit(log, BARE, terminal="b")
