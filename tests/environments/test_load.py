import pytest

import induct as ii
from induct.environments.optimum import optimal_returns

OUTCOMES = (
    "state,action,probability,next_state,reward,terminated\n"
    "z,go,0.25,won,4,yes\nz,go,0.75,a,0,no\na,back,1,z,-1,no\n"
)


def test_an_outcome_file(tmp_path):
    (path := tmp_path / "task.csv").write_text(OUTCOMES)
    env = ii.environment(path)
    assert env.start @ optimal_returns(env)[0] == pytest.approx(1)
    assert env.allowed.tolist() == [[True, False], [False, False], [False, True]]
    for old, new, message in [
        ("0.25", "0.2", "line 2.*sum to 0.95"),
        ("yes", "no", "'won' can be reached"),
    ]:
        path.write_text(OUTCOMES.replace(old, new))
        with pytest.raises(ValueError, match=message):
            ii.environment(path)
