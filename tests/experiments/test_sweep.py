import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import xarray as xr
from distributed import Client

import induct as ii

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


@pytest.mark.slow
def test_a_killed_sweep_resumes_and_other_settings_are_refused(tmp_path, undisturbed):
    with ExitStack() as stack:
        start(
            stack,
            *"induct run nchain --agent psrl --prior paper --steps 2e5 --seeds 96 --out".split(),
            tmp_path,
        )
        wait_until(lambda: finished(tmp_path))
    assert finished(tmp_path) < SWEEP["seeds"]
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
    address = f"tcp://127.0.0.1:{port}"
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0".split()
    with ExitStack() as stack:
        start(stack, "dask", "scheduler", "--port", str(port), *local)
        worker = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *local]
        workers = {name: start(stack, *worker, "--name", name) for name in ("lost", "kept")}
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)

        def lose_a_worker():
            wait_until(lambda: finished(tmp_path))
            (its_jobs,) = client.processing(["lost"]).values()
            workers["lost"].kill()
            workers["lost"].wait()
            return its_jobs, finished(tmp_path)

        loss = stack.enter_context(ThreadPoolExecutor(1)).submit(lose_a_worker)
        xr.testing.assert_identical(ii.run(**SWEEP, out=tmp_path, scheduler=address), undisturbed)
        unfinished_jobs, finished_seeds = loss.result()
    # The loss must have come while that worker, and so the sweep, had work to do.
    assert unfinished_jobs and finished_seeds < SWEEP["seeds"]
