import arviz_stats as azs
import pandas as pd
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


@pytest.mark.slow
def test_a_plan_is_saved_as_a_folder(tmp_path):
    best = ii.plan(TWO_ACTIONS, discount=0, draws=32, folds=2)
    with pytest.raises(ValueError, match="folder"):
        ii.save(best, tmp_path / "plan.nc")
    assert not list(tmp_path.iterdir())
    ii.save(best, tmp_path / "plan")
    xr.testing.assert_equal(ii.load(tmp_path / "plan/posterior.nc"), best.posterior)
    assert len(pd.read_csv(tmp_path / "plan/policy.csv")) == len(best.policy)


def test_anything_else_is_told_what_can_be_saved(tmp_path):
    with pytest.raises(ValueError, match=r"a belief, a plan.*not a Learner"):
        ii.save(ii.Learner("bql", 2, 2), tmp_path / "learner.nc")


def test_a_truncated_file_is_called_damaged(tmp_path):
    ii.save(TWO_ACTIONS, path := tmp_path / "b.nc")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        ii.load(path)
