"""`reproduce`: the paper's experiments. Each agent in each environment is a sweep of its own, which resumes."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from induct._run import run
from induct.data.files import save_figure, write_table
from induct.diagnostics.estimate import Estimate
from induct.environments.load import environment
from induct.experiments.paper import protocol
from induct.experiments.paper.figures import figure_1, figure_2

REPRODUCE_FILES = FIGURE_1_FILE, FIGURE_2_FILE, REGRET_FILE = (
    "figure1.png",
    "figure2.png",
    "regret.csv",
)


def reproduce(
    folder: str | Path,
    quick: bool = False,
    run_caps: Sequence[str] = (),
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Run the experiments of the paper's section 4, and write its two figures and a table of regrets.

    Args:
        folder: Where to write. A second call resumes from the runs that are there.
        quick: Make a few short runs in place of the whole protocol.
        run_caps: Limits on the number of runs, such as "5", "maze=3" or "maze/vdqn=0".
        scheduler: The address of a Dask scheduler to run on.

    Returns:
        The mean regret of each agent in each environment of Figure 1, with its 90% interval.
    """
    folder, caps = Path(folder), protocol.RunCaps(run_caps)

    def run_agents(
        figure: str,
        env: str,
        agents: Sequence[str],
        length: protocol.RunLength,
        options: Callable[[str, int], dict[str, Any]],
    ) -> dict[str, xr.Dataset]:
        results = {}
        for agent in agents:
            if runs := caps.apply(env, agent, length.runs):
                print(
                    f"{figure}: {agent} on {env}, {runs} runs of {length.steps:,} steps", flush=True
                )
                out, started = folder / figure / env / f"{agent}-{runs}", time.perf_counter()
                results[agent] = run(
                    env,
                    agent,
                    seeds=runs,
                    out=out,
                    scheduler=scheduler,
                    **options(agent, length.steps),
                )
                print(f"  took {time.perf_counter() - started:.0f} s", flush=True)
        return results

    panels = {}
    for name, length in (protocol.FIGURE_1_QUICK if quick else protocol.FIGURE_1_FULL).items():
        if by_agent := run_agents(
            "figure1", name, protocol.FIGURE_1_AGENTS, length, protocol.figure_1_options
        ):
            panels[name] = by_agent
    if panels:
        save_figure(figure_1(panels), folder / FIGURE_1_FILE)

    name, length = (
        protocol.FIGURE_2_ENVIRONMENT,
        protocol.FIGURE_2_QUICK if quick else protocol.FIGURE_2_FULL,
    )
    if by_agent := run_agents(
        "figure2", name, protocol.FIGURE_2_AGENTS, length, protocol.figure_2_options
    ):
        save_figure(
            figure_2(by_agent, environment(name), protocol.DISCOUNT), folder / FIGURE_2_FILE
        )

    table = pd.DataFrame(
        _regret_row(name, agent, results)
        for name, by_agent in panels.items()
        for agent, results in by_agent.items()
    )
    write_table(table, folder / REGRET_FILE)
    return table


def _regret_row(environment: str, agent: str, results: xr.Dataset) -> dict[str, Any]:
    regret = Estimate.of_mean(results["regret"].isel(step=-1))
    return {
        "environment": environment,
        "agent": agent,
        "steps": results.attrs["steps"],
        "runs": results.sizes["seed"],
        "regret": round(regret.mean, 1),
        "low": round(regret.low, 1),
        "high": round(regret.high, 1),
    }
