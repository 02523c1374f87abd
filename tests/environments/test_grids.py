import pytest

import induct as ii
from induct.environments.optimum import gain_and_gaps


def test_a_map_may_start_anywhere(tmp_path):
    (path := tmp_path / "hall.txt").write_text("G.S\n")
    assert ii.environment(path).start.tolist() == [0, 0, 1]
    assert gain_and_gaps(ii.environments.grid("G.S", slip=0))[0] == pytest.approx((50 - 1) / 2)


@pytest.mark.parametrize(
    ("layout", "message"), [("S.X", "column 3"), ("..G", "one start"), ("S.\n.", "length")]
)
def test_bad_maps(layout, message):
    with pytest.raises(ValueError, match=message):
        ii.environments.grid(layout)
