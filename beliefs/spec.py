"""A question about a belief, checked, and translated from the user's labels to arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from induct.beliefs.belief import Belief, EncodedBelief, require_belief
from induct.beliefs.reachability import Reachability
from induct.data import validation
from induct.data.log import Log
from induct.data.policies import read_policy
from induct.data.starts import count_starts
from induct.inference.query import Proportions, Query
from induct.mdp.rows import FEW_PAIRS, Rows
from induct.mdp.space import PairMask
from induct.models.linked import ValueModel

DEFAULT_DRAWS = 1000
# On a large log the default falls, in steps of `MIN_DEFAULT_DRAWS`, to keep draws times their cost
# under this, which is about a minute's work on two cores.
DRAW_BUDGET = 2 * 10**8
MIN_DEFAULT_DRAWS = 128
# A known model's draws are all the same. This is the fewest on which ArviZ's summaries work.
KNOWN_MODEL_DRAWS = 16
# By default `q` is left out if its draws would be more numbers than this (40 MB).
MAX_DEFAULT_Q_VALUES = 5_000_000
# A result of more numbers than this (4 GB) is refused.
MAX_RESULT_VALUES = 500_000_000
# On few pairs, all rows are drawn if the policy uses over this share of them.
MOST_ROWS_USED = 0.7


@dataclass(frozen=True, eq=False)
class EvaluationSpec:
    """All of a question but its policy. `evaluate`, `compare`, `plan` and the checks each make one.

    Attributes:
        belief: The belief that is asked.
        encoded: The same as arrays.
        discount: γ.
        horizon: The number of rewards in a value, or None for no end.
        start: The distribution of the first state.
        draws: The number of posterior draws.
        with_q: Whether to draw Q as well as V.
        seed: Decides the draws.
        start_argument: The start as the user gave it, for the result's record of its settings.
    """

    belief: Belief
    encoded: EncodedBelief
    discount: float
    horizon: int | None
    start: Proportions
    draws: int
    with_q: bool
    seed: int
    start_argument: Any

    @classmethod
    def of(
        cls,
        belief: Belief,
        *,
        discount: Any,
        horizon: Any,
        start: Any,
        draws: Any,
        seed: Any,
        q: bool | None = None,
        padded: bool = True,
    ) -> "EvaluationSpec":
        """Check the arguments of `induct.evaluate` that have these names, and fill in the defaults.

        With `padded` false, the arrays have exactly the belief's number of states.
        """
        belief = require_belief(belief)
        discount, horizon = validation.discount(discount), validation.horizon(horizon)
        belief.ends.require_settled(_effective_horizon(belief.log, discount, horizon))
        draws = _default_draws(belief) if draws is None else validation.whole("draws", draws, 2)
        n_pairs = belief.n_states * len(belief.actions)
        per_draw = belief.n_states + n_pairs * bool(q) + (horizon or 0)
        if draws * per_draw > MAX_RESULT_VALUES:
            raise ValueError(
                f"{draws:,} draws of {per_draw:,} values each are over the limit of "
                f"{MAX_RESULT_VALUES:,} values. Ask for fewer draws, or leave out q."
            )
        encoded = belief.padded if padded else belief.unpadded
        return cls(
            belief,
            encoded,
            discount,
            horizon,
            start=_start_distribution(belief, encoded.space.n_states, start),
            draws=draws,
            with_q=draws * n_pairs <= MAX_DEFAULT_Q_VALUES if q is None else bool(q),
            seed=validation.seed(seed),
            start_argument=start,
        )

    @property
    def look_ahead(self) -> float:
        """About how many steps a value looks ahead, before the discount, the horizon or an end stops it."""
        log = self.belief.ends.log
        until_end = log.total(log.decisions) / (log.total(log.terminated) or math.ulp(1))
        return min(_effective_horizon(self.belief.log, self.discount, self.horizon), until_end)

    @property
    def allowed(self) -> PairMask:
        """The allowed actions of each encoded state."""
        return np.asarray(self.encoded.space.allowed)

    @property
    def visits(self) -> Int[np.ndarray, "states actions"]:
        """How often the outcome of each pair was seen."""
        return self.encoded.visits

    def value_model(self) -> ValueModel:
        """The belief's value prior and link."""
        if self.belief.log.is_model:
            raise ValueError(
                "Methods 2 and 3 learn from a log, and a known model has none. Use the default."
            )
        return self.belief.prior.build_value_model(self.encoded.context)

    def encode_policy(self, policy: Any, otherwise: Any = None) -> Proportions:
        """A policy in any form that users give, by step, state and action.

        `otherwise` is "logged" or "uniform" for the states that it leaves out, or None.

        Raises:
            ValueError: If it is no policy, or has no value because it never ends at discount 1.
        """
        is_logged = isinstance(policy, str) and policy == "logged"
        if is_logged and self.belief.log.is_model:
            if (self.allowed.sum(1) > 1).any():
                raise ValueError(
                    "A known model has no logged policy. Give the policy to evaluate (--policy), or 'uniform'."
                )
            policy, is_logged = "uniform", False
        encoded = self._logging_policy() if is_logged else self._given_policy(policy, otherwise)
        if self.discount == 1 and self.horizon is None:
            Reachability.of(self.encoded, encoded.mean[0]).require_ending(self.start.mean)
        return encoded

    def _logging_policy(self) -> Proportions:
        """The counts of the logged actions; one for each allowed action in a state never acted in."""
        counts = self.encoded.steps.by_pair(self.allowed.shape)
        counts = np.where(counts.any(1, keepdims=True), counts, self.allowed)
        return Proportions(counts[None].astype(float), are_counts=True)

    def _given_policy(self, policy: Any, otherwise: Any) -> Proportions:
        belief, n_labels = self.belief, len(self.belief.states)
        required: Any = np.asarray(
            self.allowed[:n_labels].any(1) if belief.log.is_model else self.visits[:n_labels].any(1)
        )
        if otherwise is not None:
            validation.one_of("otherwise", otherwise, ("logged", "uniform"))
            if otherwise == "logged" and belief.log.is_model:
                raise ValueError("A known model has no logged policy. Use otherwise='uniform'.")
            required = None if otherwise == "logged" else np.zeros_like(required)
        array = read_policy(policy, belief.states, belief.actions, belief.allowed, required)
        if len(array) > 1 and len(array) != self.horizon:
            raise ValueError(
                f"The policy has {len(array)} steps, so it needs horizon={len(array)}."
            )
        array = np.pad(array, ((0, 0), (0, len(self.allowed) - n_labels), (0, 0)))
        return (
            replace(self._logging_policy(), given=array) if required is None else Proportions(array)
        )

    def rows(self, *policies: Proportions) -> Rows:
        """The rows to draw for these policies: those that they use, or all if Q is wanted."""
        allowed, encoded = self.allowed, self.encoded
        used = allowed if self.with_q else np.any([policy.mean.any(0) for policy in policies], 0)
        if used.sum() > MOST_ROWS_USED * allowed.sum() and used.size <= FEW_PAIRS:
            return Rows.all(encoded.space, encoded.stats)
        return Rows.where(used, encoded.stats)

    def query(self, rows: Rows, policy: Proportions) -> Query:
        """The question about this policy, as arrays. Use it within `jax.enable_x64(True)`."""
        return Query.of(rows, policy, self.start, self.discount, self.horizon)


def _effective_horizon(log: Log, discount: float, horizon: int | None) -> float:
    """About how many steps a value looks ahead."""
    if discount < 1:
        return min(1 / (1 - discount), horizon or math.inf)
    if log.count is not None and log.episode_id is None:
        return horizon or log.total(log.decisions) / max(log.total(log.terminated), 1)
    return horizon or len(log) / log.n_episodes


def _default_draws(belief: Belief) -> int:
    if belief.log.is_model:
        return KNOWN_MODEL_DRAWS
    # Drawing a state's row of the hierarchy costs about as much as drawing four outcomes.
    cost = belief.padded.stats.count.size + 4 * belief.n_states
    return min(DEFAULT_DRAWS, max(DRAW_BUDGET // cost // MIN_DEFAULT_DRAWS, 1) * MIN_DEFAULT_DRAWS)


def _start_distribution(belief: Belief, size: int, start: Any) -> Proportions:
    """`start` is a state or a mapping to probabilities. None is the declared start, or the log's."""
    if start is None:
        start = belief.prior.structure.start_distribution()
    if start is None:
        if not belief.log.is_model:
            return Proportions(
                count_starts(belief.ends.log, belief.ends.starts, size), are_counts=True
            )
        start = belief.log.states[belief.log.state[0]]
    chances = np.zeros(size)
    for state, chance in start.items() if isinstance(start, Mapping | pd.Series) else [(start, 1)]:
        chances[belief.states.position(state, "start: ")] += validation.finite("start", chance)
    if chances.min() < 0 or abs(chances.sum() - 1) > validation.SUM_TOLERANCE:
        raise ValueError(
            f"start must hold probabilities that sum to 1, not to {chances.sum():.6g}."
        )
    return Proportions(chances)
