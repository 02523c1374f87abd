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
@pytest.mark.parametrize("name", ["plan", "plan.nc"])
def test_a_plan_is_saved_and_loaded(tmp_path, name):
    best = ii.plan(
        ii.fit(ii.simulate("nchain", steps=500), "paper"), discount=0.9, horizon=3, draws=32
    )
    ii.save(best, tmp_path / name)
    opened = ii.load(tmp_path / name)
    xr.testing.assert_identical(opened.posterior, best.posterior)
    for table in ("policy", "actions", "changes"):
        pd.testing.assert_frame_equal(getattr(opened, table), getattr(best, table))
    if name == "plan":
        xr.testing.assert_equal(ii.load(tmp_path / "plan/posterior.nc"), best.posterior)
        assert len(pd.read_csv(tmp_path / "plan/changes.csv")) == len(best.changes) > 0
    ii.report(opened, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.index("What changes") < page.index("chance of a gain") < page.index("<h2>Checks")


def test_anything_else_is_told_what_can_be_saved(tmp_path):
    with pytest.raises(ValueError, match=r"a belief, a plan.*not a Learner"):
        ii.save(ii.Learner("bql", 2, 2), tmp_path / "learner.nc")


def test_a_truncated_file_is_called_damaged(tmp_path):
    ii.save(TWO_ACTIONS, path := tmp_path / "b.nc")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        ii.load(path)
