import jax
import numpy as np
import pandas as pd
import xarray as xr

import induct as ii
from induct.mdp.tabulate import tabulate
from induct.priors import KnownRewards, Prior, Shared, Structure


def test_a_belief_updates_saves_and_opens(tmp_path):
    frame = ii.simulate("nchain", steps=300).to_frame()
    pay = pd.DataFrame({"state": [None, 4], "reward": [0, 1]})
    prior = Prior(
        Shared(lambda s, a: (0, min(s + 1, 4))), KnownRewards(pay), Structure(states=range(5))
    )
    cut = int(np.flatnonzero(frame["state"] == 1)[3])
    ii.fit(frame[:cut], prior).save(tmp_path / "belief.nc")
    resumed = ii.load(tmp_path / "belief.nc").update(frame[cut:])
    whole, parts = (ii.evaluate(belief, discount=0.9) for belief in (ii.fit(frame, prior), resumed))
    xr.testing.assert_equal(whole, parts)


def test_a_thinned_table_is_that_of_the_steps_kept():
    encoded = ii.fit(ii.simulate("nchain", steps=3000), "paper").padded
    kept = (encoded.steps.pair % 2 == 1) | (np.arange(3000) < 5)
    with jax.enable_x64(True):
        ours = jax.device_get(encoded.with_only(kept).stats)
        theirs = tabulate(encoded.space, encoded.steps.select(kept))
    live = np.flatnonzero(ours.count)
    for name in ("next_state", "count", "mean", "scatter"):
        np.testing.assert_allclose(getattr(ours, name)[live], getattr(theirs, name)[: len(live)])
    np.testing.assert_array_equal(
        ours.representative[live], live[np.asarray(theirs.representative)[: len(live)]]
    )


def test_a_part_of_a_log_keeps_its_rewards_in_float64():
    encoded = ii.fit({"state": [0, 0], "next_state": [0, 0], "reward": [1e9 + 1, 5]}).padded
    assert np.asarray(encoded.part(np.array([True, False])).stats.mean)[0] == 1e9 + 1
