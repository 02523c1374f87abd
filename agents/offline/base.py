"""The protocol of a planner."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np
from jaxtyping import Float, Int

from induct.agents.objectives import Objective
from induct.agents.offline.backups import BackupModel, PosteriorBackups
from induct.inference.chains import PosteriorChains
from induct.inference.particles import count_particles, draw_particles
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Query
from induct.mdp.space import Space
from induct.models.linked import ValueModel

# The probability of each action in each state: for each step, or once for all steps.
PlannedPolicy = Float[np.ndarray, "#steps states actions"]


@dataclass(frozen=True, eq=False)
class PlanningProblem:
    """All that a planner is given, of the whole log or of a part of it.

    Attributes:
        chains: The posterior over MDPs.
        seed: Decides its chain.
        logged_backups: The backups by the log's own means, if they are to stand in for the posterior's.
        choices: The states, with `allowed` narrowed to the actions that the plan may take.
        visits: How often each action was taken.
        query: The start, discount, horizon and rows. Its policy is the logging policy.
        objective: What to maximise of the start value's posterior.
        value_model: The value prior and the link, for a planner that `uses_value_model`.
    """

    chains: PosteriorChains
    seed: int
    logged_backups: BackupModel | None
    choices: Space
    visits: Int[np.ndarray, "states actions"]
    query: Query
    objective: Objective
    value_model: ValueModel | None = None

    @property
    def posterior(self) -> MDPPosterior:
        """A chain of the posterior, which is warmed up when it is first asked for."""
        return self.chains.chain(self.seed)

    @cached_property
    def backup_model(self) -> BackupModel:
        """What is known of each action's backup."""
        if self.logged_backups is not None:
            return self.logged_backups
        n = count_particles(self.posterior, self.query.rows, for_tails=False)
        return PosteriorBackups(draw_particles(self.seed, self.posterior, self.query.rows, n))


class Planner(Protocol):
    """A way to choose a policy from a posterior. A subclass writes `plan`, and may keep the rest.

    A planner does not value its policy. `recommend` does that, by calling it on parts of the log.

    Attributes:
        uses_value_model: Whether it needs the value prior and the link. Its MDPs are then dense.
        max_outcomes: The largest states x actions x states, if its MDPs are dense.
    """

    uses_value_model: ClassVar[bool] = False
    max_outcomes: ClassVar[int | None] = None

    def require_supported(self, objective: Objective, horizon: int | None) -> None:
        """Raise `ValueError` if it cannot plan for this objective or horizon."""
        return None

    def plan(self, seed: int, problem: PlanningProblem) -> PlannedPolicy:
        """Choose a policy, which may be stochastic. It is called in threads, with JAX in float64."""
        ...
