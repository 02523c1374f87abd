"""From a log to a recommendation: the policy planned on the whole log, and its cross-fitted value."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from induct.agents.objectives import Objective
from induct.agents.offline.base import PlannedPolicy, Planner, PlanningProblem
from induct.agents.offline.crossfit import pool_folds, split_into_folds
from induct.inference.backward import backward_pass, follow
from induct.inference.chains import PosteriorChains, concatenate_draws, map_chain
from induct.inference.methods.method1 import CoupledInduction, as_value_draws, solve_request
from induct.inference.parallel import in_threads
from induct.inference.posterior import MDPPosterior
from induct.inference.progress import Progress, no_progress, progress_bar
from induct.inference.query import Proportions, Query, ValueDraws, ValueRequest
from induct.mdp.core import MDP, greedy
from induct.mdp.kernels import RowValues
from induct.mdp.rows import Rows
from induct.mdp.solvers import policy_value
from induct.mdp.space import PairMask, Space, uniform_over
from induct.mdp.stats import SufficientStats
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate
from induct.models.linked import ValueModel

# With this many distinct outcomes in a log, memory is short, and planning does less at once.
MANY_OUTCOMES = 500_000
# Each fold's two chains are numbered from here, clear of the whole log's.
FIRST_FOLD_CHAIN = 10
# The plans on the whole log and on each fold get seeds this far apart.
PLAN_SEED_STRIDE = 7919


class Recommendation(NamedTuple):
    """A policy, and what can be said of it.

    Attributes:
        policy: The policy planned on the whole log.
        probability_best: The posterior chance that each candidate action has its state's highest Q,
            if the policy is followed afterwards. NaN for other actions. It is not cross-fitted.
        values: The cross-fitted values of planning in this way, and the gain over the logging policy.
        rows: The rows that `values` holds Q for.
    """

    policy: PlannedPolicy
    probability_best: Float[np.ndarray, "#steps states actions"]
    values: ValueDraws
    rows: Rows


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
        with_q: Whether to draw Q as well as V.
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
    with_q: bool
    seed: int

    def recommend(self, folds: int, draws: int, show_progress: bool = False) -> Recommendation:
        """Plan on the whole log, and value the plan by cross-fitting.

        Args:
            folds: The number of parts that the log is split into.
            draws: The number of draws of the values.
            show_progress: Whether to show a progress bar.
        """
        if not len(self.steps.pair):
            return self._recommend_without_data(draws)
        large = is_large(self.chains.stats)
        best_draws = draws // 2 if large else draws
        jobs: tuple[Callable[[Progress], Any], ...] = (
            partial(self._cross_fit, folds, draws),
            partial(self._plan_on_whole_log, best_draws),
        )
        with progress_bar(draws + best_draws, " draws", show_progress) as advance:
            # Side by side, the two would need too much memory on a large log.
            results: list[Any] = (
                [job(advance) for job in jobs]
                if large
                else in_threads(operator.call, jobs, advance)
            )
        (values, rows), (policy, probability_best) = results
        return Recommendation(policy, probability_best, values, rows)

    def _recommend_without_data(self, draws: int) -> Recommendation:
        """With no log to flatter a plan, there is nothing to cross-fit."""
        policy, probability_best = self._plan_on_whole_log(draws, no_progress)
        rows = self._rows(self.chains.stats)
        values = self._value(
            Proportions(policy), self.chains.chain(self.seed), rows, 0, draws, no_progress
        )
        return Recommendation(policy, probability_best, as_value_draws(*values), rows)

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
    def _default_policy(self) -> Float[np.ndarray, "states actions"]:
        """Uniform over the candidates. Where there are none there is no advice, so the logging policy."""
        has_candidates = self.candidates.any(1, keepdims=True)
        return np.where(has_candidates, uniform_over(self.candidates), self.logged.mean[0])

    def _rows(self, stats: SufficientStats) -> Rows:
        """The rows that any plan or the logging policy can take. Their shape is the same for all folds."""
        allowed = np.asarray(self.chains.space.allowed)
        used = allowed if self.with_q else (self._default_policy + self.logged.values[0]) > 0
        return Rows.where(used, stats, every_slot=True)

    def _space_for_planner(self, posterior: MDPPosterior) -> Space:
        """The candidates by this posterior's own data or, in a state with none, by the whole log's."""
        own = self._candidates_given(posterior.stats)
        allowed = np.where(own.any(1, keepdims=True), own, self._default_policy > 0)
        return replace(posterior.space, allowed=jnp.asarray(allowed))

    def _query(self, rows: Rows, policy: Proportions, start: Proportions) -> Query:
        return Query.of(rows, policy, start, self.discount, self.horizon)

    def _plan(self, index: int, posterior: MDPPosterior, rows: Rows) -> Proportions:
        """The planner's policy given this posterior. Each `index` has its own random draws."""
        query = self._query(rows, self.logged.as_known(), self.start.as_known())
        problem = PlanningProblem(
            posterior, self._space_for_planner(posterior), query, self.objective, self.value_model
        )
        policy = self.planner.plan((self.seed + PLAN_SEED_STRIDE * (index + 1)) % 2**32, problem)
        return Proportions(
            np.where(self.candidates.any(1, keepdims=True), policy, self._default_policy)
        )

    def _plan_on_whole_log(
        self, draws: int, on_progress: Progress
    ) -> tuple[PlannedPolicy, Float[np.ndarray, "#steps states actions"]]:
        """The policy to recommend, and the probability that each candidate is best."""
        posterior, rows = self.chains.chain(self.seed), self._rows(self.chains.stats)
        policy = self._plan(0, posterior, rows)
        arguments = (
            self._query(rows, policy, self.start.as_known()),
            self._space_for_planner(posterior),
        )
        batches = map_chain(
            self.seed, 0, posterior, rows, draws, _best_actions, arguments, on_progress
        )
        wins: Any = sum(batch.sum(-1) for batch in batches)
        probability_best = np.moveaxis(rows.to_pairs_numpy(wins.T / draws, 0), -1, 0)
        return policy.values, np.where(self.candidates, probability_best, np.nan)

    def _posterior_given(
        self, times: Int[np.ndarray, "steps"], chain: int
    ) -> tuple[MDPPosterior, Rows]:
        whole = self.chains
        stats = tabulate(whole.space, self.steps.part(times), min_slots=whole.stats.count.size)
        return whole.with_stats(stats).chain(self.seed, chain), self._rows(stats)

    def _value(
        self,
        policy: Proportions,
        posterior: MDPPosterior,
        rows: Rows,
        chain: int,
        draws: int,
        on_progress: Progress,
    ) -> Any:
        """Draws of the values of a policy, and of the logging policy in the same MDPs."""
        request = ValueRequest(
            self._query(rows, policy, self.start),
            self.with_q,
            reference=self._query(rows, self.logged, self.start),
        )
        return concatenate_draws(
            map_chain(
                self.seed, chain, posterior, rows, draws, solve_request, (request,), on_progress
            )
        )

    def _cross_fit(self, folds: int, draws: int, on_progress: Progress) -> tuple[ValueDraws, Rows]:
        """In each fold, the values of the policy that was planned on the other folds."""
        in_fold = split_into_folds(self.steps, self.episode, folds, self.seed)

        def value_in_fold(fold: int, report: Progress) -> tuple[Any, Rows]:
            chain = FIRST_FOLD_CHAIN + 2 * fold
            policy = self._plan(
                fold + 1, *self._posterior_given(self.steps.times - in_fold(fold), chain)
            )
            held_out, rows = self._posterior_given(in_fold(fold), chain + 1)
            return self._value(
                policy, held_out, rows, chain + 1, math.ceil(draws / folds), report
            ), rows

        by_fold, rows = zip(*in_threads(value_in_fold, range(folds), on_progress), strict=True)
        return as_value_draws(*pool_folds(by_fold, draws)), rows[0]


def is_large(stats: SufficientStats) -> bool:
    """Whether a log is so large that planning should use fewer folds and draws."""
    return stats.count.size >= MANY_OUTCOMES


def _best_actions(
    key: PRNGKeyArray, mdp: MDP, query: Query, choices: Space
) -> Bool[Array, "#steps rows draws"]:
    """In each MDP, the candidate with the highest Q when the query's policy is followed afterwards."""
    policy = query.policy[..., None]

    def is_best(q: RowValues) -> Bool[Array, "rows draws"]:
        return jax.vmap(partial(greedy, mdp.rows, choices), in_axes=1, out_axes=1)(q) > 0

    if query.horizon is None:
        value = policy_value(mdp, policy[0], query.discount)
        return is_best(mdp.q_values(value, query.discount))[None]
    induction = CoupledInduction(mdp, query.discount)
    _, best = backward_pass(
        key, induction, query.horizon, follow(policy), lambda stage: is_best(stage.q)
    )
    return best
