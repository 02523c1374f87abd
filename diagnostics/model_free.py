"""Estimates of a policy's value that need no prior and no Markov property.

Each logged episode is weighted by how much likelier its actions so far are under the policy than
under the logging policy, which is estimated from the log. With m_t(x) the weighted mean of x over the
episodes that reach step t, and S_t the product of 1 - m_k(the episode ends) over k < t:

    weighted importance sampling = Σ_t γ^t S_t m_t(r)
    doubly robust = mean V_0(s_0) + Σ_t γ^t S_t m_t(r + γ V_t+1(s') - Q_t(s, a))

The first is per-decision (Precup, Sutton and Singh, 2000), and the second is the weighted form of
Thomas and Brunskill (2016). S_t is Kaplan and Meier's estimate, so episodes may be cut off.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse
from scipy.special import gammaln

from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import NEGLIGIBLE_DIFFERENCE
from induct.diagnostics.paths import NO_SEQUENCE, Paths, joint_codes, steps_since
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.terms import Terms, shown_draws

ESTIMATORS = ("weighted importance sampling", "doubly robust")
MIN_EPISODES = 20
MAX_STEPS = 1000
# Episodes are resampled in at most this many groups.
RESAMPLES, MAX_GROUPS = 400, 1000
# A step rests on too little with fewer effective episodes than this.
MIN_EFFECTIVE_EPISODES = 10
# The largest discounted chances of reaching such a step, and of reaching one with no episode at all.
MAX_THIN_SHARE, MAX_LOST_SHARE = 0.1, 0.01
# Two estimates disagree beyond this many standard errors, the normal's 99% limit. They come from the
# same log, so chance alone parts them less often than that.
MAX_STANDARD_ERRORS = 2.58

StepPolicy = Float[np.ndarray, "#steps states actions"]


class NotApplicable(ValueError):
    """The log cannot give a model-free estimate. The message says why."""


def cross_check(context: ResultContext) -> pd.DataFrame:
    """Set the model-free estimates of a result's start value, and of any gain, beside the posterior.

    Returns:
        A row for each quantity and estimator, with `mean`, `sd`, `low`, `high` and `disagrees`.
            Costs are positive. A gain is left out if the reference policy has no estimate.

    Raises:
        NotApplicable: If the log has too few whole episodes that are like the policy's.
    """
    episodes, terms = _Episodes.of(context), Terms.of(context.tree)
    values = episodes.estimates(context.policy)
    quantities = {("start_value", terms.start_value): terms.sign * values}
    for reference in context.policies[1:]:
        with suppress(NotApplicable):
            quantities["gain", terms.gain] = values - episodes.estimates(reference)
    rows = {}
    for (name, title), estimates in quantities.items():
        posterior = Estimate.of_draws(shown_draws(context.tree, name))
        rows[title, "posterior"] = (*posterior, False)
        for estimator, (point, *resampled) in zip(ESTIMATORS, estimates, strict=True):
            estimate = Estimate.of_draws(resampled)._replace(mean=point)
            margin = max(
                MAX_STANDARD_ERRORS * max(estimate.sd, posterior.sd),
                NEGLIGIBLE_DIFFERENCE * abs(values[0, 0]),
            )
            rows[title, estimator] = (*estimate, abs(point - posterior.mean) > margin)
    index = pd.MultiIndex.from_tuples(rows, names=["quantity", "estimator"])
    return pd.DataFrame(rows.values(), index, [*Estimate._fields, "disagrees"])


def describe_cross_check(table: pd.DataFrame, terms: Terms) -> list[str]:
    """A sentence for each quantity in a table of `cross_check`, and a warning if any estimate disagrees."""
    lines = [
        f"With no model, the {quantity} is "
        + ", and ".join(
            f"{terms.amount(Estimate(*table.loc[quantity, name].iloc[:4]))} by {name}"
            + " estimation" * (name == "doubly robust")
            for name in ESTIMATORS
        )
        + "."
        for quantity in table.index.unique("quantity")
    ]
    if table["disagrees"].any():
        lines.append(
            "That disagrees with the posterior: the states may leave out something that matters, "
            "or the prior may be wrong."
        )
    return lines


class _Episodes(NamedTuple):
    """The steps that count towards a value, and how to resample their episodes.

    Attributes:
        context: The result, whose discount, horizon and start are used.
        paths: The steps.
        step: The number of each step in its episode.
        episode: The number of its episode.
        resamples: The weight of each group of episodes in each resample. The first is the log itself.
    """

    context: ResultContext
    paths: Paths
    step: Int[np.ndarray, "steps"]
    episode: Int[np.ndarray, "steps"]
    resamples: Float[np.ndarray, "groups resamples"]

    @classmethod
    def of(cls, context: ResultContext) -> "_Episodes":
        belief, rng = context.belief, np.random.default_rng(context.question["seed"])
        if belief.log.count is not None or belief.log.is_model:
            raise NotApplicable(NO_SEQUENCE)
        if belief.ends.starts.sum() < MIN_EPISODES:
            raise NotApplicable(f"It needs {MIN_EPISODES} episodes whose start was seen.")
        paths = Paths.of(belief, rng)
        step = steps_since(paths.first)
        # An episode counts as cut off at its first gap.
        kept = belief.ends.starts[np.arange(len(step)) - step]
        kept &= step < min(context.question["horizon"] or MAX_STEPS, MAX_STEPS)
        paths = Paths(*(column[kept] for column in paths))
        episode = np.cumsum(paths.first) - 1
        resamples = rng.exponential(size=(min(episode[-1] + 1, MAX_GROUPS), 1 + RESAMPLES))
        resamples[:, 0] = 1
        return cls(context, paths, step[kept], episode, resamples)

    def estimates(self, policy: str | np.ndarray) -> Float[np.ndarray, "estimators resamples"]:
        """Both estimates of the policy's start value, in the log and in each resample."""
        spec, paths = self.context.spec(draws=2), self.paths
        chances = spec.encode_policy(policy).mean
        start = self._start_ratio(spec.start.mean)
        # The logged episodes are the logging policy's own, whatever it looked at.
        ratio, unsupported = (
            (1, 0) if isinstance(policy, str) and policy == "logged" else self._ratios(chances)
        )
        weight = self._weights(np.where(paths.first, start, 1) * ratio)
        going_on = self._mean(weight, 1 - paths.ended)
        reach = np.cumprod(np.vstack([np.ones_like(going_on[:1]), spec.discount * going_on]), 0)
        self._require_overlap(weight, reach[:, 0], unsupported)
        first_value, residual = self._residuals(chances, spec.discount)
        plain, correction = (
            (reach[:-1] * self._mean(weight, x)).sum(0) for x in (paths.reward, residual)
        )
        return np.array([plain, self._mean(start, first_value)[0] + correction])

    def _mean(
        self, weight: Float[np.ndarray, "steps"], x: Float[np.ndarray, "steps"] | int
    ) -> Float[np.ndarray, "times resamples"]:
        """m_t(x) in each resample, which is 0 at a step that no episode reaches."""
        n_times, n_groups = self.step.max() + 1, len(self.resamples)
        cell = self.step * n_groups + self.episode % n_groups
        total, mass = (
            np.bincount(cell, each, n_times * n_groups).reshape(n_times, -1) @ self.resamples
            for each in (weight * x, weight)
        )
        return total / np.where(mass > 0, mass, 1)

    def _start_ratio(self, start: Float[np.ndarray, "states"]) -> Float[np.ndarray, "steps"]:
        """At each first step, the chance of its state in `start` over that in the log. Elsewhere 0."""
        paths = self.paths
        logged = np.bincount(paths.state[paths.first], minlength=len(start))
        if start[logged == 0].sum() > MAX_LOST_SHARE:
            raise NotApplicable("No logged episode begins where the value does.")
        return paths.first * (start * logged.sum() / logged.clip(1))[paths.state]

    def _ratios(self, policy: StepPolicy) -> tuple[Float[np.ndarray, "steps"], ...]:
        """Each step's importance ratio, and the policy's chance there of an action never logged there.

        The logging policy may also have looked at the time, or at the action before, as in a trial
        that randomises once. Of these three accounts of it, the one with the most evidence is taken.
        """
        paths, n_actions = self.paths, policy.shape[2]
        action_before = np.where(paths.first, 0, np.roll(paths.action, 1) + 1)
        accounts = []
        for also in (np.zeros_like(self.step), action_before, self.step):
            situation = joint_codes(paths.state, also)
            choice = joint_codes(situation, paths.action)
            n_choices, n_situations = np.bincount(choice), np.bincount(situation)
            # The Dirichlet-multinomial's, with a prior count of 1 in all.
            evidence = (gammaln(n_choices + 1 / n_actions) - gammaln(1 / n_actions)).sum()
            accounts.append((evidence - gammaln(n_situations + 1).sum(), situation, choice))
        _, situation, choice = max(accounts, key=lambda account: account[0])
        chance = policy[np.minimum(self.step, len(policy) - 1), paths.state, paths.action]
        # Summed over a situation's steps, this is the policy's chance of the actions logged there.
        share = chance / np.bincount(choice)[choice]
        return share * np.bincount(situation)[situation], 1 - np.bincount(situation, share)[
            situation
        ]

    def _weights(self, ratio: Float[np.ndarray, "steps"]) -> Float[np.ndarray, "steps"]:
        """The product of the ratios so far in each episode, over the largest such product at that step."""
        # Finite, so that it can be summed, and so small that no later ratios make up for it.
        log_ratio = np.log(ratio, where=ratio > 0, out=np.full(len(ratio), -1e6))
        log_weight = pd.Series(log_ratio).groupby(self.episode).cumsum()
        largest = log_weight.groupby(self.step).transform("max")
        return np.exp(log_weight - largest).to_numpy() * (log_weight > -5e5).to_numpy()

    def _require_overlap(
        self,
        weight: Float[np.ndarray, "steps"],
        reach: Float[np.ndarray, "times+1"],
        unsupported: Float[np.ndarray, "steps"] | int,
    ) -> None:
        """`reach` is γ^t S_t."""
        total, square = (np.append(np.bincount(self.step, x), 0) for x in (weight, weight**2))
        effective = total**2 / square.clip(1e-300)
        counts = np.arange(len(reach)) < (self.context.question["horizon"] or math.inf)
        thin = reach[counts & (effective < MIN_EFFECTIVE_EPISODES)].max(initial=0)
        thin += reach[:-1] @ self._mean(weight, unsupported)[:, 0]
        if thin > MAX_THIN_SHARE or reach[counts & (total == 0)].max(initial=0) > MAX_LOST_SHARE:
            raise NotApplicable(
                "Too few logged episodes follow the policy for as long as the value looks ahead."
            )

    def _residuals(
        self, policy: StepPolicy, discount: float
    ) -> tuple[Float[np.ndarray, "steps"], Float[np.ndarray, "steps"]]:
        """V_t(s) and r + γ V_t+1(s') - Q_t(s, a) of each step, by the count model of the other half."""
        paths, (n_states, n_actions) = self.paths, policy.shape[1:]
        pair = paths.state.astype(np.int64) * n_actions + paths.action
        value_before, residual = np.zeros((2, len(pair)))
        for held_out in (self.episode % 2 == 0, self.episode % 2 == 1):
            own, size = ~held_out, n_states * n_actions
            moves = sparse.csr_array(
                (1.0 - paths.ended[own], (pair[own], paths.next_state[own])), (size, n_states)
            )
            visits, paid = (
                np.bincount(pair[own], x, size).reshape(n_states, -1)
                for x in (None, paths.reward[own])
            )
            by_step = pd.Series(np.flatnonzero(held_out)).groupby(self.step[held_out]).indices
            positions, later = np.flatnonzero(held_out), np.zeros(n_states)
            for step in range(self.step.max(), -1, -1):
                total = paid + discount * (moves @ later).reshape(n_states, -1)
                # An untried action is taken to be as good as the state's tried ones.
                pooled = total.sum(1, keepdims=True) / visits.sum(1, keepdims=True).clip(1)
                q = np.where(visits > 0, total / visits.clip(1), pooled)
                value, at = (
                    (policy[min(step, len(policy) - 1)] * q).sum(1),
                    positions[by_step.get(step, [])],
                )
                backup = paths.reward[at] + discount * later[paths.next_state[at]]
                value_before[at], residual[at] = (
                    value[paths.state[at]],
                    backup - q.ravel()[pair[at]],
                )
                later = value
        return value_before, residual
