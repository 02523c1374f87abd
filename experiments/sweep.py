"""Running several agents over many seeds in a tabular environment, on all cores or on a cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Float, Int

from induct.environments.optimum import gain_and_gaps, optimal_returns
from induct.environments.tabular import Environment
from induct.experiments.agent_setup import AgentSetup
from induct.experiments.checkpoints import Checkpoints, fingerprint
from induct.experiments.cluster import on_cluster
from induct.experiments.loop import History, interact, seeds_per_call
from induct.experiments.simulator import Simulator
from induct.inference.parallel import in_float64, in_threads
from induct.inference.progress import Progress, no_progress


@dataclass(frozen=True)
class Job:
    """The runs of one agent that share a compiled call. It can be sent to a worker of a cluster.

    Attributes:
        index: The agent's position in the sweep.
        setup: The agent, its task and its schedule.
        env: The environment.
        gaps: The optimality gap of each pair, or zeros where gaps are not defined.
        seeds: The seed of each run.
        records: The steps to record.
        keep_policies: Whether to record the policy at each of them.
        x64: Whether JAX was in float64 where the job was made. A worker has its own setting.
    """

    index: int
    setup: AgentSetup
    env: Environment
    gaps: Float[np.ndarray, "states actions"]
    seeds: Sequence[int]
    records: Int[np.ndarray, "records"]
    keep_policies: bool
    x64: bool = field(default_factory=in_float64)

    @property
    def checkpoint_names(self) -> list[str]:
        """One name for each seed, so that a device that groups seeds otherwise can resume."""
        return [f"{self.index}-seed{seed}" for seed in self.seeds]

    @property
    def steps(self) -> int:
        """The number of steps in all the runs together."""
        return len(self.seeds) * int(self.records[-1])

    def run(self, on_progress: Progress = no_progress) -> History:
        """Run the seeds to the last recorded step."""
        n_slots = self.env.probability.shape[-1]
        with jax.enable_x64(self.x64):
            return interact(
                agent=self.setup.agent,
                task=self.setup.task,
                simulator=Simulator.of(self.env),
                gaps=np.repeat(self.gaps.ravel(), n_slots),
                seeds=self.seeds,
                records=self.records,
                replan=self.setup.replan,
                keep_policies=self.keep_policies,
                on_progress=on_progress,
            )


def fingerprint_of(env: Environment, setups: Mapping[str, AgentSetup]) -> str:
    """A hash of the environment's and the priors' numbers, so that a sweep resumes only on the same ones."""
    tables = (env.probability, env.next_state, env.reward, env.terminated, env.start)
    return fingerprint((tables, env.time_limit, [setup.task for setup in setups.values()]))


def sweep(
    env: Environment,
    setups: Mapping[str, AgentSetup],
    seeds: Sequence[int],
    records: Int[np.ndarray, "records"],
    keep_policies: bool,
    checkpoints: Checkpoints,
    scheduler: str | None,
    on_progress: Progress,
) -> xr.Dataset:
    """Run each agent once for each seed, in the compiled loop.

    Args:
        env: The environment.
        setups: The agents, by the label that each gets in the result.
        seeds: The seeds.
        records: The steps to record, in order. The last ends a run.
        keep_policies: Whether to record the policy at each of them, and not only the last.
        checkpoints: Where finished runs are kept and looked for.
        scheduler: The address of a Dask scheduler, or None for this machine's cores.
        on_progress: Is told the number of steps done since its last call.

    Returns:
        The variables and coordinates that `induct.run` describes.
    """
    gain, gaps = gain_and_gaps(env) or (None, np.zeros(env.allowed.shape))
    jobs = [
        Job(
            index=index,
            setup=setup,
            env=env,
            gaps=gaps,
            seeds=group,
            records=records,
            keep_policies=keep_policies,
        )
        for index, setup in enumerate(setups.values())
        for group in _in_groups(seeds, seeds_per_call(setup.task))
    ]
    history = _run_jobs(jobs, checkpoints, scheduler, on_progress)

    def by_run(values: np.ndarray, *dims: str) -> tuple[tuple[str, ...], np.ndarray]:
        return ("agent", "seed", *dims), values.reshape(len(setups), len(seeds), *values.shape[1:])

    policy_dims = ("step", "state", "action") if keep_policies else ("state", "action")
    variables = {
        "cumulative_reward": by_run(history.reward, "step"),
        "policy": by_run(history.policy[..., : len(env.states), :], *policy_dims),
    }
    if gain is not None:
        variables["regret"] = by_run(history.gap, "step")
    elif env.episodic and (regret := _episodic_regret(env, history)) is not None:
        variables["regret"] = by_run(regret, "step")
    coords = {
        "agent": list(setups),
        "seed": list(seeds),
        "step": records,
        "state": np.array(env.states),
        "action": np.array(env.actions),
    }
    return xr.Dataset(variables, coords, {} if gain is None else {"optimal_gain": gain})


def _in_groups(seeds: Sequence[int], size: int) -> list[Sequence[int]]:
    return [seeds[first : first + size] for first in range(0, len(seeds), size)]


def _run_jobs(
    jobs: Sequence[Job], checkpoints: Checkpoints, scheduler: str | None, on_progress: Progress
) -> History:
    """Run the jobs that lack a checkpoint, and return the history of all runs in the jobs' order."""
    finished: dict[str, Any] = {
        name: checkpoints.load(name, len(History._fields))
        for job in jobs
        for name in job.checkpoint_names
    }
    waiting = [job for job in jobs if any(finished[name] is None for name in job.checkpoint_names)]
    on_progress(sum(job.steps for job in jobs) - sum(job.steps for job in waiting))

    def keep(job: Job, history: History) -> None:
        for name, *arrays in zip(job.checkpoint_names, *history, strict=True):
            if finished[name] is None:
                checkpoints.save(name, arrays)
                finished[name] = arrays

    if scheduler is None:
        in_threads(lambda job, report: keep(job, job.run(report)), waiting, on_progress)
    elif waiting:
        for job, history in on_cluster(scheduler, Job.run, waiting):
            keep(job, history)
            on_progress(job.steps)
    return History(*(np.stack(arrays) for arrays in zip(*finished.values(), strict=True)))


def _episodic_regret(
    env: Environment, history: History
) -> Float[np.ndarray, "runs records"] | None:
    """The optimal return of the episodes begun, less the reward received and the best still to come.

    It is None if the optimal return is not finite.
    """
    optimal = optimal_returns(env)
    if optimal is None:
        return None
    per_episode = env.start @ optimal[0]
    still_to_come = optimal[np.minimum(history.clock, len(optimal) - 1), history.state]
    return (history.episodes + 1) * per_episode - still_to_come - history.reward
