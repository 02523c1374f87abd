"""Several agents and many seeds in one environment, as one labelled dataset."""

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
from induct.experiments.loop import History, interact, lanes
from induct.experiments.simulator import Simulator
from induct.inference.parallel import in_float64, in_threads
from induct.inference.progress import Progress, no_progress


@dataclass(frozen=True)
class Job:
    """The seeds of one agent that share a compiled call."""

    index: int
    setup: AgentSetup
    env: Environment
    gaps: Float[np.ndarray, "states actions"]
    seeds: Sequence[int]
    records: Int[np.ndarray, "records"]
    keep_policies: bool
    x64: bool = field(default_factory=in_float64)

    @property
    def names(self) -> list[str]:
        """One checkpoint for each seed, since other devices group seeds otherwise."""
        return [f"{self.index}-seed{seed}" for seed in self.seeds]

    @property
    def steps(self) -> int:
        return len(self.seeds) * int(self.records[-1])

    def run(self, on_progress: Progress = no_progress) -> History:
        setup, slots = self.setup, self.env.probability.shape[-1]
        # A worker of a cluster has its own setting.
        with jax.enable_x64(self.x64):
            return interact(
                setup.agent,
                setup.task,
                Simulator.of(self.env),
                np.repeat(self.gaps.ravel(), slots),
                self.seeds,
                self.records,
                setup.replan,
                self.keep_policies,
                on_progress,
            )


def fingerprint_of(env: Environment, setups: Mapping[str, AgentSetup]) -> str:
    """A hash of the environment's and the priors' numbers, so that a sweep resumes only on the same ones."""
    tables = (env.probability, env.next_state, env.reward, env.terminated, env.start)
    return fingerprint((tables, env.time_limit, [setup.task for setup in setups.values()]))


def _episodic_regret(
    env: Environment, history: History
) -> Float[np.ndarray, "runs records"] | None:
    """The optimal return of each episode begun, less the reward got and the best still to get."""
    best = optimal_returns(env)
    if best is None:
        return None
    to_come = best[np.minimum(history.clock, len(best) - 1), history.state]
    return (history.episodes + 1) * (env.start @ best[0]) - to_come - history.reward


def _finish(
    jobs: Sequence[Job], checkpoints: Checkpoints, scheduler: str | None, on_progress: Progress
) -> list[Any]:
    done: dict[str, Any] = {name: checkpoints.load(name) for job in jobs for name in job.names}
    waiting = [job for job in jobs if any(done[name] is None for name in job.names)]
    on_progress(sum(job.steps for job in jobs) - sum(job.steps for job in waiting))

    def keep(job: Job, history: History) -> None:
        for name, *columns in zip(job.names, *history, strict=True):
            if done[name] is None:
                checkpoints.save(name, columns)
                done[name] = columns

    if scheduler is None:
        in_threads(lambda job, report: keep(job, job.run(report)), waiting, on_progress)
    elif waiting:
        for job, history in on_cluster(scheduler, Job.run, waiting):
            keep(job, history)
            on_progress(job.steps)
    return list(done.values())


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
    optimum = gain_and_gaps(env)
    gaps = np.zeros(env.allowed.shape) if optimum is None else optimum[1]
    jobs = [
        Job(
            index,
            setup,
            env,
            gaps,
            seeds[first : first + lanes(setup.task)],
            records,
            keep_policies,
        )
        for index, setup in enumerate(setups.values())
        for first in range(0, len(seeds), lanes(setup.task))
    ]
    histories = _finish(jobs, checkpoints, scheduler, on_progress)
    history = History(*(np.stack(column) for column in zip(*histories, strict=True)))

    def by_run(values: np.ndarray, *dims: str) -> tuple[tuple[str, ...], np.ndarray]:
        return ("agent", "seed", *dims), values.reshape(len(setups), len(seeds), *values.shape[1:])

    variables = {
        "cumulative_reward": by_run(history.reward, "step"),
        "policy": by_run(
            history.policy[..., : len(env.states), :], *["step"] * keep_policies, "state", "action"
        ),
    }
    regret = _episodic_regret(env, history) if env.episodic else optimum and history.gap
    if regret is not None:
        variables["regret"] = by_run(regret, "step")
    coords = {
        "agent": list(setups),
        "seed": list(seeds),
        "step": records,
        "state": np.array(env.states),
        "action": np.array(env.actions),
    }
    return xr.Dataset(variables, coords, {} if optimum is None else {"optimal_gain": optimum[0]})
