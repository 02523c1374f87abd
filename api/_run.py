"""`run`: agents learning in an environment."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from induct.data import validation
from induct.data.netcdf import result_attributes, write_netcdf
from induct.environments.gym import name_of
from induct.environments.load import load_environment
from induct.environments.tabular import Environment
from induct.experiments.agent_setup import describe_agent, precision_for, set_up_in_environment
from induct.experiments.checkpoints import Checkpoints, fingerprint
from induct.experiments.schedule import recorded_steps
from induct.experiments.stepwise import run_stepwise
from induct.experiments.sweep import fingerprint_of, sweep
from induct.inference.progress import progress_bar

MAX_RUN_STEPS = 2 * 10**9
MAX_SEEDS = 100_000
RESULTS_FILE = "results.nc"


def _named(agents: Any) -> dict[str, Any]:
    if isinstance(agents, Mapping):
        named = {str(name): agent for name, agent in agents.items()}
    else:
        listed = list(agents) if isinstance(agents, list | tuple) else [agents]
        named = {a if isinstance(a, str) else type(a).__name__: a for a in listed}
        if len(named) < len(listed):
            raise ValueError("Two agents have the same name. To name them, pass a dict.")
    if not named:
        raise ValueError("There is no agent to run.")
    return named


def _seeds(seeds: int | Iterable[int], first: int) -> list[int]:
    if not isinstance(seeds, Iterable):
        seeds = range(
            validation.seed(first), first + validation.whole("seeds", seeds, 1, MAX_SEEDS)
        )
    listed = [validation.seed(seed) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError("seeds must be a number, or a list of different seeds.")
    return listed


def run(
    env: Any,
    agents: Any = "bbi",
    *,
    steps: int,
    seeds: int | Iterable[int] = 1,
    prior: Any = None,
    discount: float = 0.99,
    replan: str | int | None = None,
    known_rewards: bool = False,
    seed: int = 0,
    records: int | Iterable[int] = 200,
    keep_policies: bool = False,
    out: str | os.PathLike | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Runs each agent once for each seed.

    Args:
        env: Anything that `environment` takes, or any Gymnasium environment with discrete spaces.
        agents: A name or an agent, a list of them, or a dict that names them.
        seeds: How many, counting from `seed`, or a list.
        replan: "triangular" for steps k(k + 1) / 2, or an interval; by default the agent's own.
        known_rewards: Tell the agents the expected reward of each (s, a).
        records: About how many steps to record, or a list of them.
        keep_policies: Record the policy at each of them, not only the last.
        out: A folder for results.nc, and for the runs as they finish, from which a call resumes.
        scheduler: The address of a Dask scheduler to run on; by default, this machine's cores.

    Returns:
        `cumulative_reward` and, where it is defined, `regret`, by agent, seed and step; and the
        last `policy` of each run.
    """
    loaded, named, listed = load_environment(env), _named(agents), _seeds(seeds, seed)
    steps = validation.whole("steps", steps, 1, MAX_RUN_STEPS)
    if isinstance(records, Iterable):
        recorded = np.union1d(
            [validation.whole("A recorded step", step, 1, steps) for step in records], [steps]
        )
    else:
        recorded = recorded_steps(steps, validation.whole("records", records, 1, 10**6))
    options: dict[str, Any] = {"prior": prior, "discount": discount, "replan": replan}
    settings = {
        "environment": loaded.name if isinstance(loaded, Environment) else name_of(loaded),
        "steps": steps,
        "seed": listed[0],
        "seeds": listed,
        "discount": discount,
        "known_rewards": known_rewards,
        "agents": {name: describe_agent(agent, prior, replan) for name, agent in named.items()},
    }
    folder = None if out is None else Path(out)
    identity = settings | {"records": fingerprint(recorded), "keep_policies": keep_policies}
    total = steps * len(listed) * len(named)
    with precision_for(prior), progress_bar(total, " steps", progress) as advance:
        if isinstance(loaded, Environment):
            setups = {
                name: set_up_in_environment(loaded, agent, known_rewards, **options)
                for name, agent in named.items()
            }
            checkpoints = Checkpoints(folder, identity | {"tables": fingerprint_of(loaded, setups)})
            results = sweep(
                loaded, setups, listed, recorded, keep_policies, checkpoints, scheduler, advance
            )
        elif known_rewards or keep_policies or scheduler:
            raise ValueError(
                f"{name_of(loaded)} has no table of outcomes, which known_rewards, keep_policies "
                "and scheduler need."
            )
        else:
            results = run_stepwise(
                loaded, named, listed, recorded, options, Checkpoints(folder, identity), advance
            )
    results = results.assign_attrs(result_attributes("run", settings))
    if folder is not None:
        write_netcdf(results, folder / RESULTS_FILE)
    return results
