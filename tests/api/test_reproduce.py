import pandas as pd
import pytest

import induct as ii
from induct.cli import main


@pytest.mark.slow
def test_reproduce_draws_both_figures_and_tabulates_its_runs(tmp_path):
    tasks = "doubleloop lavalake maze".split()
    agents = "bbi bbi-paper bbi-coupled vdqn iibac iibac-paper".split()
    left_out = [f"--runs={name}=0" for name in tasks + agents]
    assert main(["reproduce", "--quick", f"--out={tmp_path}", *left_out]) == 0
    regret = ii.load(tmp_path / "figure1/nchain/psrl-8/results.nc")["regret"][0, :, -1].mean()
    assert pd.read_csv(tmp_path / "regret.csv")["regret"].tolist() == [round(float(regret), 1)]
    assert (tmp_path / "figure1.png").exists() and (tmp_path / "figure2.png").exists()
