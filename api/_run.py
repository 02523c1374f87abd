"""`run`: agents learning in an environment."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Int

from induct.data import validation
from induct.data.netcdf import result_attributes, write_netcdf
from induct.environments.load import load_environment
from induct.experiments.agent_setup import precision_for
from induct.experiments.runner import Experiment
from induct.experiments.schedule import recorded_steps
from induct.inference.progress import progress_bar

# The compiled loop counts steps in int32.
MAX_RUN_STEPS = 2 * 10**9
# These bound the size of the result, which has a number for each seed and recorded step.
MAX_SEEDS = 100_000
MAX_RECORDS = 10**6
RESULTS_FILE = "results.nc"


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
    """Let agents learn in an environment, once for each seed, and record their reward and regret.

    If the environment has a table of outcomes, the whole loop is compiled and seeds run on all cores.
    Otherwise it is stepped from Python, and `known_rewards`, `keep_policies` and `scheduler` cannot
    be used. With the same settings and device, a seed gives the same run whatever runs beside it.

    On a task that never ends, regret is the sum of the optimality gaps of the steps taken. On an
    episodic task it is the optimal return of each episode begun, less the reward received and the
    best still to come. It is left out if there is no table, if states differ in their optimal gain,
    or if the optimal return is not finite.

    Args:
        env: Anything that `environment` takes, or any Gymnasium environment whose spaces are
            Discrete or Tuples of Discrete.
        agents: A name or an agent, a list of them, or a dict from a label to each. The names are
            "bbi", "bbi-coupled", "bbi-paper", "psrl", "vdqn", "bql", "iibac" and "iibac-paper".
        steps: The length of each run.
        seeds: The number of runs of each agent, or a list of their seeds.
        prior: Anything that `fit` takes as a prior, for the agents that keep a belief over MDPs. By
            default the paper's for "bbi-paper" and "iibac-paper", and the default prior for the others.
        discount: The discount that the agents plan with. It must be at least 0 and below 1. The
            recorded reward and regret are not discounted.
        replan: "triangular" to replan at steps k(k + 1) / 2, or an interval in steps. By default
            each agent's own schedule.
        known_rewards: Whether to tell the agents the expected reward of each pair, in place of the
            prior on rewards.
        seed: The first seed, if `seeds` is a number. The others follow it, and after 2³² - 1
            comes 0.
        records: About how many steps to record, or a list of them. The last step is always recorded.
        keep_policies: Whether to record the policy at each recorded step, and not only the last.
        out: A folder for `results.nc`, and for each run as it finishes. If the call is interrupted,
            the same call resumes from there.
        scheduler: The address of a Dask scheduler whose workers have induct installed. By default
            the runs use this machine's cores.
        progress: Whether a long call shows a progress bar in a terminal or a notebook.

    Returns:
        A dataset with `cumulative_reward` and `regret` by agent, seed and step, and `policy` by agent,
            seed, state and action. With `keep_policies`, `policy` is by step too. The attribute
            `optimal_gain` is the best reward per step in the long run, where that is defined.

    Raises:
        ValueError: If an argument is wrong, the prior rules out an outcome of the environment, or
            `out` holds runs with other settings or a damaged `settings.json`.
        TypeError: If an agent does not follow the `Agent` protocol.
        InferenceError: If an agent's sampler diverges, or its policy is no distribution.
        ConnectionError: If no scheduler answers at the address.
    """
    experiment = Experiment(
        env=load_environment(env),
        agents=_agents_by_label(agents),
        seeds=_seed_list(seeds, seed),
        records=_steps_to_record(records, validation.whole("steps", steps, 1, MAX_RUN_STEPS)),
        prior=prior,
        discount=validation.discount(discount),
        replan=replan,
        known_rewards=bool(known_rewards),
        keep_policies=bool(keep_policies),
    )
    settings = experiment.settings
    folder = None if out is None else Path(out)
    total_steps = experiment.steps * len(experiment.seeds) * len(experiment.agents)
    with precision_for(prior), progress_bar(total_steps, " steps", progress) as on_progress:
        results = experiment.run(folder, scheduler, on_progress)
    results = results.assign_attrs(result_attributes("run", settings))
    if folder is not None:
        write_netcdf(results, folder / RESULTS_FILE)
    return results


def _agents_by_label(agents: Any) -> dict[str, Any]:
    """Label each agent by its key in a mapping, or else by its name or the name of its class."""
    if isinstance(agents, Mapping):
        labelled = {str(label): agent for label, agent in agents.items()}
    else:
        listed = list(agents) if isinstance(agents, list | tuple) else [agents]
        labelled = {a if isinstance(a, str) else type(a).__name__: a for a in listed}
        if len(labelled) < len(listed):
            raise ValueError("Two agents have the same name. To name them, pass a dict.")
    if not labelled:
        raise ValueError("There is no agent to run.")
    return labelled


def _seed_list(seeds: int | Iterable[int], first: int) -> list[int]:
    if not isinstance(seeds, Iterable):
        first, count = validation.seed(first), validation.whole("seeds", seeds, 1, MAX_SEEDS)
        return [(first + offset) % (validation.MAX_SEED + 1) for offset in range(count)]
    listed = [validation.seed(seed) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError("seeds must be a number, or a list of different seeds.")
    return listed


def _steps_to_record(records: int | Iterable[int], steps: int) -> Int[np.ndarray, "records"]:
    if isinstance(records, Iterable):
        listed = [validation.whole("A recorded step", step, 1, steps) for step in records]
        return np.union1d(listed, [steps])
    return recorded_steps(steps, validation.whole("records", records, 1, MAX_RECORDS))
