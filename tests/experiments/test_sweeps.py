import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client

import induct as ii
from induct.cli import main
from induct.experiments.paper.figures import smoothed_reward

SWEEP = {"env": "nchain", "agents": "psrl", "prior": "paper", "steps": 200_000, "seeds": 96}


@pytest.fixture(scope="module")
def undisturbed():
    return ii.run(**SWEEP)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def finished(folder):
    return len(list(folder.glob("checkpoints/[0-9]*.npz")))


def start(stack, *arguments):
    process = subprocess.Popen(
        [sys.executable, "-m", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def test_a_killed_sweep_resumes_and_other_settings_are_refused(tmp_path, undisturbed):
    with ExitStack() as stack:
        start(
            stack,
            *"induct run nchain --agent psrl --prior paper --steps 2e5 --seeds 96 --out".split(),
            tmp_path,
        )
        wait_until(lambda: finished(tmp_path))
    assert finished(tmp_path) < 96
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("checkpoints/[0-9]*.npz")}
    xr.testing.assert_identical(ii.run(**SWEEP, out=tmp_path), undisturbed)
    assert all(path.stat().st_mtime_ns == when for path, when in written.items())
    for other, key in (({"discount": 0.9}, "discount"), ({"env": "nchain:6"}, "tables")):
        with pytest.raises(ValueError, match=f"other settings.*{key}"):
            ii.run(**SWEEP | other, out=tmp_path)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_results(tmp_path, undisturbed):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as stack:
        start(stack, "dask", "scheduler", "--port", str(port), *local)
        workers = [
            start(stack, "dask", "worker", address, "--nthreads", "1", "--no-nanny", *local)
            for _ in range(2)
        ]
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        at_loss = []

        def lose_a_worker():
            wait_until(lambda: finished(tmp_path))
            workers[0].kill()
            at_loss.append(finished(tmp_path))

        threading.Thread(target=lose_a_worker, daemon=True).start()
        xr.testing.assert_identical(ii.run(**SWEEP, out=tmp_path, scheduler=address), undisturbed)
        assert at_loss[0] < 12


def test_smoothing_is_the_exponential_mean_of_the_rewards():
    rewards = np.repeat([1.0, 5.0, -2.0], [10, 30, 5])
    steps = np.array([10, 25, 40, 45])
    results = xr.Dataset(
        {"cumulative_reward": ("step", rewards.cumsum()[steps - 1])}, {"step": steps}
    )
    expected = [np.average(rewards[:n], weights=0.5 ** (np.arange(n)[::-1] / 7)) for n in steps]
    np.testing.assert_allclose(smoothed_reward(results, 7), expected)


@pytest.mark.slow
def test_reproduce_draws_both_figures_and_tabulates_its_runs(tmp_path):
    left_out = [
        "doubleloop",
        "lavalake",
        "maze",
        "bbi",
        "bbi-paper",
        "bbi-coupled",
        "vdqn",
        "iibac",
        "iibac-paper",
    ]
    assert (
        main(
            [
                "reproduce",
                "--quick",
                f"--out={tmp_path}",
                *(f"--runs={name}=0" for name in left_out),
            ]
        )
        == 0
    )
    regret = ii.load(tmp_path / "figure1/nchain/psrl-8/results.nc")["regret"][0, :, -1].mean()
    assert pd.read_csv(tmp_path / "regret.csv")["regret"].tolist() == [round(float(regret), 1)]
    assert (tmp_path / "figure1.png").exists() and (tmp_path / "figure2.png").exists()
