"""Which actions a plan may take, and the policy planned among them on a log or a part of it."""

import functools
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from induct.agents.objectives import Objective
from induct.agents.offline import plan_offline
from induct.inference.backward import Coupled, backward_pass
from induct.inference.direct import along_chain
from induct.inference.parallel import Progress
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Query, policy_at
from induct.models.mdp import MDP, greedy
from induct.models.rows import Rows
from induct.models.solvers import policy_value
from induct.models.space import Space
from induct.planners import plan_by_agent
from induct.policies import uniform
from induct.priors.transitions import KnownTransitions, Shared
from induct.questions import Question, Weights


def _candidates(
    ask: Question, tried: Bool[np.ndarray, "states actions"]
) -> Bool[np.ndarray, "states actions"]:
    """The actions tried in each state, and those that the declaration allows or gives data to."""
    prior, allowed = ask.belief.prior, ask.allowed
    if prior.structure.allowed is not None or isinstance(prior.transitions, KnownTransitions):
        return allowed
    if isinstance(prior.transitions, Shared):
        group = np.asarray(ask.encoded.prior.transitions.group)  # type: ignore[attr-defined]
        return np.isin(group, group[tried]) & allowed
    return tried


def _best_actions(
    key: PRNGKeyArray, mdp: MDP, query: Query, choices: Space
) -> Bool[Array, "#steps rows draws"]:
    """In each MDP, the candidate with the highest Q when the policy is followed afterwards."""
    policy = query.policy[..., None]

    def best(q: Array) -> Array:
        return jax.vmap(lambda column: greedy(mdp.rows, choices, column), 1, 1)(q) > 0

    if query.horizon is None:
        return best(mdp.q_values(policy_value(mdp, policy[0], query.discount), query.discount))[
            None
        ]
    induction = Coupled(mdp, query.discount)
    return backward_pass(
        key, induction, query.horizon, lambda step, *_: policy_at(policy, step), lambda s: best(s.q)
    )[1]


def _by_pair(
    values: Float[np.ndarray, "steps rows"], rows: Rows, shape: tuple[int, ...]
) -> Float[np.ndarray, "steps states actions"]:
    spread = np.zeros((len(values), shape[0] * shape[1] + 1))
    spread[:, np.asarray(rows.pair)] = values
    return spread[:, :-1].reshape(-1, *shape)


@dataclass(frozen=True, eq=False)
class Recommender:
    ask: Question
    planner: str
    method: str
    objective: Objective

    @cached_property
    def logged(self) -> Weights:
        return self.ask.policy("logged")

    @cached_property
    def visits(self) -> Int[np.ndarray, "states actions"]:
        return self.ask.belief.choices(len(self.ask.allowed), seen_only=True)

    @cached_property
    def candidates(self) -> Bool[np.ndarray, "states actions"]:
        return _candidates(self.ask, self.visits > 0)

    @cached_property
    def _fallback(self) -> Float[np.ndarray, "states actions"]:
        """Where there is no candidate there is no advice, and the logging policy stands in."""
        advised = self.candidates.any(1, keepdims=True)
        return np.where(advised, uniform(self.candidates), self.logged.mean[0])

    @property
    def used(self) -> Bool[np.ndarray, "states actions"]:
        return self.ask.allowed if self.ask.with_q else (self._fallback + self.logged.values[0]) > 0

    def _query(self, rows: Rows, policy: Weights) -> Query:
        return replace(self.ask, start=Weights(self.ask.start.mean)).query(rows, policy)

    def _choices(self, posterior: MDPPosterior) -> Space:
        """The candidates by this posterior's own data, or else by the whole log's."""
        pair, seen = np.asarray(posterior.table.pairs.index), np.asarray(posterior.table.count) > 0
        tried = np.bincount(pair[seen], minlength=self.visits.size).reshape(self.visits.shape) > 0
        own = _candidates(self.ask, tried)
        allowed = np.where(own.any(1, keepdims=True), own, self._fallback > 0)
        return replace(posterior.space, allowed=jnp.asarray(allowed))

    def planned(self, index: int, posterior: MDPPosterior, rows: Rows) -> Weights:
        """Each `index` has its own random draws."""
        choices, seed = self._choices(posterior), (self.ask.seed + 7919 * (index + 1)) % 2**32
        if self.method == "1":
            query = self._query(rows, Weights(self.logged.mean))
            by_row = plan_offline(seed, posterior, choices, query, self.objective)
            policy = _by_pair(by_row, rows, self.visits.shape)
        else:
            limited = replace(posterior, space=choices)
            policy = plan_by_agent(
                seed, self.ask, limited, self.planner, self.method, self.objective
            )
        return Weights(np.where(self.candidates.any(1, keepdims=True), policy, self._fallback))

    def chance_best(
        self, policy: Weights, rows: Rows, draws: int, on_progress: Progress
    ) -> Float[np.ndarray, "#steps states actions"]:
        """NaN for an action that is no candidate."""
        posterior = self.ask.chain(0)
        arguments = (self._query(rows, policy), self._choices(posterior))
        batches = along_chain(
            self.ask.seed, 0, posterior, rows, draws, _best_actions, arguments, on_progress
        )
        wins = functools.reduce(np.add, (batch.sum(-1) for batch in batches))
        return np.where(self.candidates, _by_pair(wins / draws, rows, self.visits.shape), np.nan)
