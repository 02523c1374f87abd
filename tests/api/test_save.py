import arviz_stats as azs
import pytest
import xarray as xr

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
TWO_ACTIONS = ii.fit(LOOP | {"action": list("xxyyxx")}, BARE)


def test_a_posterior_is_saved_with_its_labels_and_settings(tmp_path):
    tree = ii.evaluate(TWO_ACTIONS, discount=0.5, draws=32, seed=7)
    ii.save(tree, tmp_path / "p.nc")
    opened = ii.load(tmp_path / "p.nc")
    xr.testing.assert_equal(opened, tree)
    assert (opened.attrs["format_version"], opened.attrs["seed"]) == (1, 7)
    assert "q[b, y]" in azs.summary(opened, kind="stats").index


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "p.nc").write_text("precious")
    with pytest.raises(TypeError):
        ii.save(xr.Dataset(attrs={"unsavable": {}}), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("p.nc", "precious")]
