"""What induct 0.1.0 saved opens whole. `write_format1.py` wrote these files with that release."""

import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from format1_inputs import BELIEFS, STEPWISE_SWEEP, SWEEP

import induct as ii
from induct.data.log import ROW_FIELDS

SAVED = Path(__file__).parent / "format1"


def opened(name):
    """Files hold no code, so a NumPyro model is passed again."""
    prior = BELIEFS[name][1] if name == "numpyro" else None
    return ii.load(SAVED / f"belief-{name}.nc", prior=prior)


@pytest.mark.parametrize("name", BELIEFS)
def test_a_belief_has_its_log_and_its_prior(name):
    ours, fresh = opened(name), ii.fit(*BELIEFS[name])
    for column in ROW_FIELDS:
        np.testing.assert_array_equal(getattr(ours.log, column), getattr(fresh.log, column))
    assert (ours.states, ours.actions) == (fresh.states, fresh.actions)
    for section, part in fresh.prior.parts().items():
        # Tables and arrays print differently once saved, so they are compared as built, below.
        if "<table" not in repr(part) and "<array" not in repr(part):
            assert repr(ours.prior.parts()[section]) == repr(part)
    assert ours.prior.structure.start == fresh.prior.structure.start
    arrays = (
        jax.tree.leaves((b.unpadded.prior, b.unpadded.space, b.unpadded.stats))
        for b in (ours, fresh)
    )
    for saved, expected in zip(*arrays, strict=True):
        np.testing.assert_array_equal(saved, expected)


@pytest.mark.parametrize("path", ["posterior.nc", "plan/posterior.nc"])
def test_a_posterior_has_every_variable_and_can_be_checked(path):
    tree = ii.load(SAVED / path)
    with xr.open_datatree(SAVED / path, engine="h5netcdf") as stored:
        xr.testing.assert_identical(tree, stored)
    assert {"start_value", "value", "q", "gain"} < set(tree["posterior"].data_vars)
    mean = float(tree["posterior"]["start_value"].mean())
    shown = re.search(r"is worth (-?[\d.]+),", ii.diagnose(tree).answer)[1]
    assert shown == f"{mean:.{len(shown.partition('.')[2])}f}"
    found = ii.check_sensitivity(tree, opened("paper"), {"same": "paper"})
    assert found.table.loc["same"].equals(found.table.loc["current"])


def test_a_plans_policy_is_read_back():
    tree = ii.evaluate(opened("paper"), SAVED / "plan/policy.csv", discount=0.9, draws=8)
    planned = ii.load(SAVED / "plan/posterior.nc")["constant_data"]["policy"]
    xr.testing.assert_equal(tree["constant_data"]["policy"], planned)


@pytest.mark.parametrize(
    ("name", "settings"), [("sweep", SWEEP), ("stepwise-sweep", STEPWISE_SWEEP)]
)
def test_a_sweep_resumes_from_its_finished_runs(tmp_path, name, settings):
    folder = shutil.copytree(SAVED / name, tmp_path / name)
    (folder / "results.nc").unlink()
    written = {path: path.stat().st_mtime_ns for path in folder.glob("checkpoints/*")}
    assert written
    xr.testing.assert_equal(ii.run(**settings, out=folder), ii.load(SAVED / name / "results.nc"))
    assert {path: path.stat().st_mtime_ns for path in folder.glob("checkpoints/*")} == written


def test_a_plans_folder_opens_as_a_plan():
    opened, saved = ii.load(SAVED / "plan"), pd.read_csv(SAVED / "plan/actions.csv")
    numbers = ["probability", "visits", "probability_best"]
    pd.testing.assert_frame_equal(opened.actions[numbers], saved[numbers])
    assert opened.changes["action"].isin(opened.policy["action"]).all() and len(opened.changes)
