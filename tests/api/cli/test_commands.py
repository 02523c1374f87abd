import io
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from oracles import tasks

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
        ("evaluate log.csv --discount 0.9 --report page.csv", "End the name with .html"),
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


ALLOWED = "state,action\n" + "".join(f"{s},{a}\n" for s in range(5) for a in range(2))


@pytest.mark.parametrize(
    ("victim", "command"),
    [
        ("actions.csv", "plan actions.csv --discount 0.9 --out ."),
        ("policy.csv", "plan link.csv --discount 0.9 --out ."),
        ("tables/actions.csv", "plan log.csv --discount 0.9 --prior prior.toml --out tables"),
        ("tables/actions.csv", "evaluate log.csv --discount 0.9 --prior prior.toml --out {}"),
        ("policy.csv", "evaluate log.csv --discount 0.9 --policy policy.csv --plot {}"),
        ("policy.csv", "simulate nchain --steps 9 --policy link.csv --out {}"),
        ("results.nc", "run results.nc --steps 9 --out ."),
    ],
)
def test_no_command_overwrites_an_input(folder, capsys, victim, command):
    for name in ("actions.csv", "policy.csv", "results.nc"):
        shutil.copy("log.csv", name)
    (folder / "link.csv").symlink_to("policy.csv")
    (folder / "tables").mkdir()
    (folder / "tables/actions.csv").write_text(ALLOWED)
    (folder / "prior.toml").write_text('[structure]\nallowed = "tables/actions.csv"')
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert main(command.format(victim).split()) == 1
    assert f"{victim} is an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


def test_two_outputs_cannot_share_a_name(capsys):
    assert main("evaluate log.csv --discount 0.9 --out p --plot ./p".split()) == 1
    assert "same name" in capsys.readouterr().err


def test_a_plan_is_not_saved_over_its_log(folder):
    text = (folder / "log.csv").rename("actions.csv").read_text()
    best = ii.plan(ii.fit("actions.csv", "paper"), discount=0.9)
    with pytest.raises(ValueError, match=r"actions\.csv is an input"):
        best.save(folder)
    assert [path.read_text() for path in folder.iterdir()] == [text]


@pytest.mark.slow
def test_compare_with_names_costs_and_a_report(folder, capsys):
    log = tasks.trial(6).simulate(np.random.default_rng(0), 300).rename(columns={"reward": "cost"})
    log.to_csv("trial.csv", index=False)
    for arm in (0, 1):
        pd.DataFrame({"state": log.state.unique(), "action": arm}).to_csv(
            f"arm{arm}.csv", index=False
        )
    command = (
        "compare trial.csv --discount 1 --policy arm0.csv --reference arm1.csv --out p.nc".split()
    )
    command += ["--name", "<i>usual", "--reference-name", "new", "--unit", "$^$"]
    assert main(command) == 0
    printed, posterior = capsys.readouterr().out, ii.load("p.nc").posterior
    assert f"Expected cost: {-float(posterior['start_value'].mean()):.4f}" in printed
    assert f"Saving over it: {float(posterior['gain'].mean()):.4f}" in printed
    assert "Policy new: 1." in printed and "With no model, the expected cost is 1." in printed
    assert main([*command, "--report", "r.html"]) == 0
    page = (folder / "r.html").read_text("utf-8")
    assert "&lt;i&gt;usual&#34; costs 1." in page and "<i>" not in page and "not run]" not in page
    assert all(f"] {name}:" in page for name in ("prior pull", "backtest", "model-free", "Markov"))
    assert main("plan trial.csv --discount 1 --report plan.html".split()) == 0
    assert "] backtest:" in (folder / "plan.html").read_text("utf-8")
