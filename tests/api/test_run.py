import json

import numpy as np

import induct as ii


def test_seeds_wrap_around_and_are_saved(tmp_path):
    ii.run("nchain", "bql", steps=20, seeds=2, seed=np.uint32(2**32 - 1), out=tmp_path)
    opened = ii.load(tmp_path / "results.nc")
    assert opened["seed"].values.tolist() == [2**32 - 1, 0]
    assert opened.sel(seed=[0]).equals(ii.run("nchain", "bql", steps=20))


def test_settings_in_numpy_types_are_recorded_as_numbers(tmp_path):
    options = {"discount": np.float32(0.5), "known_rewards": np.False_, "keep_policies": np.False_}
    settings = json.loads(ii.run("nchain", "bql", steps=20, out=tmp_path, **options).settings)
    assert (settings["discount"], settings["known_rewards"]) == (0.5, False)
