"""An experiment's checked settings, and running it by the route that its environment allows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import xarray as xr
from jaxtyping import Int

from induct.environments.gym import name_of
from induct.environments.tabular import Environment
from induct.experiments.agent_setup import describe_agent, set_up_in_environment
from induct.experiments.checkpoints import Checkpoints, fingerprint
from induct.experiments.stepwise import run_stepwise
from induct.experiments.sweep import fingerprint_of, sweep
from induct.inference.progress import Progress


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """Everything that determines the results of `induct.run`.

    Attributes:
        env: A table of outcomes, or a Gymnasium environment that has none.
        agents: Agents or their names, by the label that each gets in the result.
        seeds: The seed of each run of an agent.
        records: The steps to record, in order. The last ends a run.
        prior: As for `induct.run`, as are the remaining attributes.
    """

    env: Environment | gymnasium.Env
    agents: Mapping[str, Any]
    seeds: list[int]
    records: Int[np.ndarray, "records"]
    prior: Any
    discount: float
    replan: str | int | None
    known_rewards: bool
    keep_policies: bool

    @property
    def steps(self) -> int:
        """The length of one run."""
        return int(self.records[-1])

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings as JSON, for the result's attributes and the checkpoints' `settings.json`."""
        env = self.env
        return {
            "environment": env.name if isinstance(env, Environment) else name_of(env),
            "steps": self.steps,
            "seed": self.seeds[0],
            "seeds": self.seeds,
            "discount": self.discount,
            "known_rewards": self.known_rewards,
            "agents": {
                name: describe_agent(agent, self.prior, self.replan)
                for name, agent in self.agents.items()
            },
        }

    def run(self, folder: Path | None, scheduler: str | None, on_progress: Progress) -> xr.Dataset:
        """Run each agent once for each seed: compiled if there is a table, and from Python if not.

        Args:
            folder: Where finished runs are kept and looked for, if anywhere.
            scheduler: The address of a Dask scheduler, or None for this machine.
            on_progress: Is told the number of steps done since its last call.

        Raises:
            ValueError: If a setting needs a table that the environment lacks, or the folder holds
                another experiment.
        """
        env, seeds, records = self.env, self.seeds, self.records
        options: dict[str, Any] = {
            "prior": self.prior,
            "discount": self.discount,
            "replan": self.replan,
        }
        identity = self.settings | {
            "records": fingerprint(records),
            "keep_policies": self.keep_policies,
        }
        if not isinstance(env, Environment):
            if self.known_rewards or self.keep_policies or scheduler:
                raise ValueError(
                    f"{name_of(env)} has no table of outcomes, which known_rewards, keep_policies "
                    "and scheduler need."
                )
            checkpoints = Checkpoints(folder, identity)
            return run_stepwise(env, self.agents, seeds, records, options, checkpoints, on_progress)
        setups = {
            name: set_up_in_environment(env, agent, self.known_rewards, **options)
            for name, agent in self.agents.items()
        }
        checkpoints = Checkpoints(folder, identity | {"tables": fingerprint_of(env, setups)})
        return sweep(
            env, setups, seeds, records, self.keep_policies, checkpoints, scheduler, on_progress
        )
