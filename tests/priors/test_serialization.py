import numpy as np
import pandas as pd
import pytest

import induct as ii
from induct.priors import ModelLink, Prior, Structure

LOG = {"state": [0, 1], "action": [0, 1], "reward": [1, 2], "next_state": [1, 0]}


def mine(given, q=None, v=None):
    pass


@pytest.mark.parametrize(
    "parts", [{"link": ModelLink(mine, noise=1)}, {"link": mine}, {"value": mine}]
)
def test_a_users_model_is_saved_by_name_and_passed_again(tmp_path, parts):
    ii.save(ii.fit(LOG, prior := Prior(**parts)), path := tmp_path / "b.nc")
    with pytest.raises(ValueError, match="'mine', and files hold no code"):
        ii.load(path)
    assert ii.load(path, prior=prior).prior is prior


@pytest.mark.parametrize(
    "start", [{np.int64(1): np.float32(0.75), np.int64(0): 0.25}, pd.Series([0.75, 0.25], [1, 0])]
)
def test_a_structure_in_numpy_and_pandas_types_is_read_back(tmp_path, start):
    structure = Structure(
        states=np.array([np.int64(0), np.int64(1)], object),
        allowed={np.int64(0): np.int64(0), np.int64(1): np.array([0, 1])},
        start=start,
    )
    ii.save(ii.fit(LOG, Prior(structure=structure)), tmp_path / "b.nc")
    opened = ii.load(tmp_path / "b.nc")
    assert opened.prior.structure.start == {0: 0.25, 1: 0.75}
    assert opened.allowed.tolist() == [[True, False], [True, True]]


def test_a_prior_keeps_its_checksum_through_a_file(tmp_path):
    log = {"state": list("aab"), "action": list("xyx"), "next_state": list("aba")}
    table = pd.DataFrame({"state": list("aabb"), "action": list("xyxy"), "reward": [1.0, 2, 3, 4]})
    checksums = set()
    for rewards in (
        lambda state, action: 1.0,
        np.ones((2, 2)),
        np.eye(2),
        table,
        table.assign(reward=0),
    ):
        belief = ii.fit(log, ii.priors.Prior(rewards=ii.priors.KnownRewards(rewards)))
        belief.save(tmp_path / "belief.nc")
        assert ii.load(tmp_path / "belief.nc").checksums == belief.checksums
        checksums.add(belief.checksums["prior_checksum"])
    assert len(checksums) == 5
