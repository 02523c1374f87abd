import numpy as np
import pytest
import xarray as xr

import induct as ii
from induct.experiments.checkpoints import Checkpoints


def test_no_damage_to_a_checkpoint_gives_an_error_or_other_numbers(tmp_path):
    checkpoints, arrays = Checkpoints(tmp_path, {}), [[1.0, 2.0], [3]]
    checkpoints.save("run", [np.array(array) for array in arrays])
    whole = (path := tmp_path / "checkpoints/run.npz").read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            loaded = checkpoints.load("run", 2)
            assert loaded is None or [array.tolist() for array in loaded] == arrays


def test_a_run_with_a_truncated_checkpoint_is_redone(tmp_path):
    first = ii.run("nchain", "bql", steps=20, seeds=2, out=tmp_path)
    whole = (path := tmp_path / "checkpoints/0-seed1.npz").read_bytes()
    path.write_bytes(whole[:100])
    (tmp_path / "results.nc").write_bytes(b"")
    xr.testing.assert_identical(ii.run("nchain", "bql", steps=20, seeds=2, out=tmp_path), first)
    assert path.stat().st_size == len(whole)
    xr.testing.assert_equal(ii.load(tmp_path / "results.nc"), first)


@pytest.mark.parametrize("content", [b"", b'{"steps": 2', b"[]", b"\xff\xfe"])
def test_damaged_settings_are_named(tmp_path, content):
    Checkpoints(tmp_path, {})
    (tmp_path / "checkpoints/settings.json").write_bytes(content)
    with pytest.raises(ValueError, match=r"settings\.json is damaged"):
        Checkpoints(tmp_path, {})
