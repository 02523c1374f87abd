import io
import subprocess
import sys

import pytest

import induct as ii
from induct.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main("simulate nchain --steps 2e3 --out log.csv".split()) == 0
    return tmp_path


def test_from_a_log_to_a_posterior_and_a_policy(folder, capsys):
    (folder / "log.csv").write_text((folder / "log.csv").read_text().replace(",state", ",place"))
    shared = "log.csv --discount 0.9 --prior paper --column state=place"
    assert main(f"plan {shared} --out plan".split()) == 0
    assert (
        main(
            f"evaluate {shared} --policy plan/policy.csv --start 4 --out p.nc --plot p.png".split()
        )
        == 0
    )
    posterior = ii.load("p.nc").posterior
    assert posterior["start_value"].equals(posterior["value"].sel(state=4, drop=True))
    assert f"Start value: {float(posterior['start_value'].mean()):.2f}" in capsys.readouterr().out
    assert (folder / "p.png").read_bytes().startswith(b"\x89PNG")


def test_run(folder):
    assert (
        main("run nchain --agent psrl --prior paper --steps 500 --seeds 3 --out runs".split()) == 0
    )
    assert ii.load("runs/results.nc").equals(
        ii.run("nchain", "psrl", prior="paper", steps=500, seeds=3)
    )
    assert (folder / "runs/curves.png").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate nothing.csv --discount 0.9", "no file nothing.csv"),
        ("evaluate log.csv --discount 2 --prior paper", "discount"),
        ("evaluate log.csv --discount 0.9 --prior papr", "Did you mean 'paper'"),
        ("evaluate log.csv --discount 0.9 --column reward=pay", "no column 'pay'"),
        ("evaluate log.csv --discount 0.9 --column reward", "ROLE=NAME"),
        ("evaluate log.csv --discount 0.9 --out log.csv", "would be overwritten"),
        ("evaluate log.csv --discount 0.9 --out log.csv/p.nc", "Cannot write"),
        ("run nchian --steps 10", "Did you mean 'nchain'"),
        ("run CartPole-v1 --steps 10", "must be Discrete"),
        ("run nchain --steps 10 --agent pslr", "Did you mean 'psrl'"),
        ("report log.csv --out r.html", "not a netCDF file"),
    ],
)
def test_a_mistake_is_one_paragraph(command, message, capsys):
    assert main(command.split()) == 1
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "induct", "--help"],
        capture_output=True,
        text=True,
    )
    assert "evaluate" in done.stdout
    assert "numpy" not in done.stderr


def test_a_label_that_the_terminal_cannot_show(folder, monkeypatch):
    (folder / "log.csv").write_text("state,next_state,reward\né,é,1\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main("plan log.csv --discount 0.9 --prior paper --out plan".split()) == 0
    assert "é,step" in (folder / "plan/policy.csv").read_text(encoding="utf-8")
