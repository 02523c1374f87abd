"""The paper's experiments. Each agent in each environment is a sweep of its own, which resumes."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from induct import checks
from induct.diagnostics.summaries import Estimate
from induct.environments.optimum import optimum, true_value
from induct.experiments.figures import figure_1, figure_2
from induct.files import save_figure, write_csv
from induct.running import run
from induct.worlds import environment

# The steps and runs of Figure 1.
PROTOCOL = {
    "nchain": (10**6, 50),
    "doubleloop": (10**6, 50),
    "lavalake": (10**6, 30),
    "maze": (10**7, 30),
}
QUICK = {"nchain": (20_000, 8), "doubleloop": (20_000, 2), "lavalake": (5000, 2), "maze": (1000, 2)}
FIGURE_1_AGENTS = ("bbi", "psrl", "bbi-coupled", "bbi-paper", "vdqn")
FIGURE_2_AGENTS = ("psrl", "iibac-paper", "iibac")
DISCOUNT = 0.99


def _prior(agent: str) -> str | None:
    """The paper's prior, except for our own two agents."""
    return None if agent in ("bbi", "iibac") else "paper"


def _limits(most_runs: Sequence[str]) -> Callable[[str, str, int], int]:
    """From entries such as 5, maze=3, vdqn=8 or maze/bbi-paper=1; the least that applies holds."""
    parsed = []
    for entry in most_runs:
        scope, _, count = entry.rpartition("=")
        names = {
            checks.one_of(
                "name in --runs", name, [*PROTOCOL, *FIGURE_1_AGENTS, *FIGURE_2_AGENTS[1:]]
            )
            for name in scope.split("/")
            if name
        }
        parsed.append((names, checks.whole("--runs", int(count) if count.isdigit() else count, 0)))
    return lambda env, agent, runs: min(
        [runs, *(most for names, most in parsed if names <= {env, agent})]
    )


def _regret_row(name: str, agent: str, results: xr.Dataset) -> dict[str, Any]:
    regret = Estimate.of_mean(results["regret"].isel(step=-1))
    counts = {"steps": results.attrs["steps"], "runs": results.sizes["seed"]}
    interval = {"regret": regret.mean, "low": regret.low, "high": regret.high}
    return {
        "environment": name,
        "agent": agent,
        **counts,
        **{k: np.round(v, 1) for k, v in interval.items()},
    }


def reproduce(
    folder: str | Path,
    quick: bool = False,
    most_runs: Sequence[str] = (),
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Writes figure1.png, figure2.png and regret.csv, and returns the table of regrets with 90% intervals."""
    folder, limit = Path(folder), _limits(most_runs)

    def swept(figure: str, name: str, agent: str, runs: int, **options: Any) -> xr.Dataset:
        print(f"{figure}: {agent} on {name}, {runs} runs of {options['steps']:,} steps", flush=True)
        out, started = folder / figure / name / f"{agent}-{runs}", time.perf_counter()
        results = run(
            name, agent, seeds=runs, prior=_prior(agent), out=out, scheduler=scheduler, **options
        )
        print(f"  took {time.perf_counter() - started:.0f} s", flush=True)
        return results

    panels: dict[str, dict[str, xr.Dataset]] = {}
    for name, (steps, runs) in (QUICK if quick else PROTOCOL).items():
        # Even on a logarithmic axis, and close enough at the end to show the half-life's noise.
        records = np.union1d(
            np.geomspace(1, steps, 400).round(), np.linspace(0, steps, 1001)[1:].round()
        )
        for agent in FIGURE_1_AGENTS:
            if n := limit(name, agent, runs):
                results = swept("figure1", name, agent, n, steps=steps, records=records.astype(int))
                panels.setdefault(name, {})[agent] = results
    if panels:
        save_figure(figure_1(panels), folder / "figure1.png")

    chain, returns = environment("nchain"), {}
    updates, runs = (20, 8) if quick else (100, 20)
    for agent in FIGURE_2_AGENTS:
        if n := limit("nchain", agent, runs):
            options = {
                "steps": 1000 * updates,
                "records": 1000 * np.arange(1, updates + 1),
                "replan": 1000,
            }
            policies = swept("figure2", "nchain", agent, n, **options, keep_policies=True)[
                "policy"
            ].isel(agent=0)
            returns[agent] = xr.apply_ufunc(
                lambda policy: chain.start @ true_value(chain, policy, DISCOUNT),
                policies,
                input_core_dims=[["state", "action"]],
                vectorize=True,
            )
    if returns:
        save_figure(
            figure_2(returns, float(chain.start @ optimum(chain, DISCOUNT)[1])),
            folder / "figure2.png",
        )

    table = pd.DataFrame(
        [
            _regret_row(name, *entry)
            for name, by_agent in panels.items()
            for entry in by_agent.items()
        ]
    )
    write_csv(table, folder / "regret.csv")
    return table
