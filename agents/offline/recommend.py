"""From a log to a recommendation: the policy planned on the whole log, and how much luck flatters it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from induct.agents.objectives import Objective
from induct.agents.offline.advice import Advice, advise
from induct.agents.offline.backups import LoggedBackups
from induct.agents.offline.base import PlannedPolicy, Planner, PlanningProblem
from induct.agents.offline.crossfit import (
    SHRINKAGE_ROUNDS,
    beyond_noise,
    estimate_gain,
    split_into_folds,
)
from induct.inference.chains import PosteriorChains
from induct.inference.debias.values import with_known_rewards
from induct.inference.parallel import in_threads
from induct.inference.progress import Progress, no_progress
from induct.inference.query import Proportions, Query
from induct.mdp.rows import FEW_PAIRS, Rows
from induct.mdp.space import PairMask
from induct.mdp.stats import SufficientStats
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate
from induct.models.linked import ValueModel

# With this many distinct outcomes in a log, memory is short, and planning does less at once.
MANY_OUTCOMES = 500_000
# The plans on the whole log and on each fold get seeds this far apart.
PLAN_SEED_STRIDE = 7919


class Recommendation(NamedTuple):
    """A policy, and what can be said of it.

    Attributes:
        policy: The policy planned on the whole log.
        advice: What the posterior says of it in each state.
        luck: By how much the whole log's estimate overstates its value in each state.
    """

    policy: PlannedPolicy
    advice: Advice
    luck: Float[np.ndarray, "states"]


@dataclass(frozen=True, eq=False)
class Recommender:
    """A planner applied to a log. Use it with JAX in float64.

    Attributes:
        planner: Chooses a policy from a posterior.
        objective: What it maximises.
        value_model: The value prior and the link, if the planner uses them.
        chains: The posterior given the whole log.
        steps: The log's transitions.
        episode: The episode of each of them.
        logged: The logging policy, as counts.
        start: The distribution of the first state.
        discount: γ.
        horizon: The number of rewards in a value, or None for no end.
        allow_untried: Whether the plan may take any allowed action, even one with no data.
        debias: Whether the log's own means stand in for the posterior where they can.
        deterministic: Whether to keep only the likeliest action of each state.
        seed: Decides the folds and all the draws.
    """

    planner: Planner
    objective: Objective
    value_model: ValueModel | None
    chains: PosteriorChains
    steps: Steps
    episode: Int[np.ndarray, "steps"]
    logged: Proportions
    start: Proportions
    discount: float
    horizon: int | None
    allow_untried: bool
    debias: bool
    deterministic: bool
    seed: int

    def recommend(
        self, folds: int, draws: int, on_progress: Progress = no_progress
    ) -> Recommendation:
        """Plan on the whole log, and again without each fold.

        Args:
            folds: The number of parts that the log is split into.
            draws: The number of posterior draws behind the advice. It is what `on_progress` counts.
            on_progress: Told of each of those draws, and of as many again for the folds.
        """
        whole = self._problem(None)
        policy = self._plan(0, whole)
        advice = advise(whole, self._query(policy), draws, on_progress)
        # With no log to flatter a plan, there is nothing to cross-fit.
        if not len(self.steps.pair):
            return Recommendation(policy, advice, np.zeros(len(policy[0])))
        in_fold = split_into_folds(self.steps, self.episode, folds, self.seed)

        model = whole.backup_model.for_valuing(whole.query)

        def luck_without(fold: int, report: Progress) -> Any:
            part = self._problem(self.steps.times - in_fold(fold))
            planned = self._query(self._plan(fold + 1, part))
            own, in_whole = (
                np.asarray(estimate_gain(each, planned, part.query, SHRINKAGE_ROUNDS))
                for each in (part.backup_model.valued_like(model), model)
            )
            report(draws // folds)
            return (folds - 1) * (own - in_whole)

        # Side by side, the folds would need too much memory on a large log.
        if is_large(self.chains.stats):
            by_fold = [luck_without(fold, on_progress) for fold in range(folds)]
        else:
            by_fold = in_threads(luck_without, range(folds), on_progress)
        if not model.shrinks:
            return Recommendation(policy, advice, np.mean(by_fold, 0))
        # Shrinking removes most of the luck by itself, and the folds measure what is left.
        arguments = (model, self._query(policy), whole.query)
        shrunk = np.asarray(estimate_gain(*arguments, 1)) - np.asarray(
            estimate_gain(*arguments, SHRINKAGE_ROUNDS)
        )
        return Recommendation(
            policy, advice, shrunk + beyond_noise(np.array(by_fold), self.start.mean)
        )

    def _candidates_given(self, stats: SufficientStats) -> PairMask:
        """The actions that a plan may take given these data: those that the posterior has learned about."""
        space = self.chains.space
        allowed = np.asarray(space.allowed)
        if self.allow_untried:
            return allowed
        return self.chains.prior.informed_pairs(stats.tried(space)) & allowed

    @cached_property
    def candidates(self) -> PairMask:
        """The actions that the plan on the whole log may take."""
        return self._candidates_given(self.chains.stats)

    @cached_property
    def _rows(self) -> Rows:
        """The rows that any plan or the logging policy can take, which are the same for all folds."""
        space, stats = self.chains.space, self.chains.stats
        used = self.candidates | (self.logged.values[0] > 0)
        return Rows.all(space, stats) if used.size <= FEW_PAIRS else Rows.where(used, stats)

    def _query(self, policy: PlannedPolicy) -> Query:
        start = self.start.as_known()
        return Query.of(self._rows, Proportions(policy), start, self.discount, self.horizon)

    def _problem(self, times: Int[np.ndarray, "steps"] | None) -> PlanningProblem:
        """The problem given each step this many times, or given the whole log."""
        chains, space, steps = self.chains, self.chains.space, self.steps
        if times is not None:
            chains = chains.with_stats(tabulate(space, steps, counted=times))
        backups = None
        if self.debias:
            stats = chains.stats
            if (known := chains.prior.known_rewards) is not None:
                declared = with_known_rewards(steps, np.asarray(known), np.asarray(space.allowed))
                stats = tabulate(space, declared, counted=times)
            must_end = self.discount == 1 and self.horizon is None
            backups = LoggedBackups.of(chains, stats, self._rows, must_end)
        visits = (steps if times is None else steps._replace(count=times)).by_pair(
            space.allowed.shape
        )
        # In a state for which a fold has nothing, it follows the whole log's logging policy.
        logged = Proportions(
            np.where(visits.any(1, keepdims=True), visits, self.logged.values)
        ).mean
        own = self._candidates_given(chains.stats)
        choices = np.where(own.any(1, keepdims=True), own, logged[0] > 0)
        return PlanningProblem(
            chains=chains,
            seed=self.seed,
            logged_backups=backups,
            choices=replace(space, allowed=jnp.asarray(choices)),
            visits=visits,
            query=self._query(logged),
            objective=self.objective,
            value_model=self.value_model,
        )

    def _plan(self, index: int, problem: PlanningProblem) -> PlannedPolicy:
        """The planner's policy, or where there is no candidate the logging policy.

        Each `index` has its own random draws.
        """
        policy = self.planner.plan((self.seed + PLAN_SEED_STRIDE * (index + 1)) % 2**32, problem)
        if self.deterministic:
            policy = np.eye(policy.shape[2])[policy.argmax(2)]
        return np.where(self.candidates.any(1, keepdims=True), policy, self.logged.mean)


def is_large(stats: SufficientStats) -> bool:
    """Whether a log is so large that planning should use fewer folds and draws."""
    return stats.count.size >= MANY_OUTCOMES
