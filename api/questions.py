"""A question about a belief in the user's labels, as the arrays that a method takes, and back."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Bool, Float

from induct import checks
from induct.belief import Belief, Encoded
from induct.diagnostics.export import to_datatree
from induct.files import stamp
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Answer, Query
from induct.models.rows import Rows
from induct.policies import read_policy
from induct.reach import Reach

DRAWS = 1000
# `q` is left out by default past the first number of values; past the second a request is refused.
DEFAULT_Q_VALUES = 5_000_000
MAX_VALUES = 500_000_000


@dataclass(frozen=True, eq=False)
class Weights:
    """Probabilities, or counts of which they are the frequencies, on the last axis."""

    values: Float[np.ndarray, "... choices"]
    are_counts: bool = False

    @property
    def mean(self) -> Float[np.ndarray, "... choices"]:
        total = self.values.sum(-1, keepdims=True)
        return self.values / np.where(total > 0, total, 1)


def describe(policy: Any) -> str:
    return os.fspath(policy) if isinstance(policy, str | os.PathLike) else "given"


def _start_weights(belief: Belief, size: int, start: Any) -> Weights:
    """`start` is a state or a mapping to probabilities; None is the declared start, or the log's."""
    if start is None:
        start = belief.prior.structure.start_distribution()
    if start is None:
        log = belief.endings.log
        return Weights(np.bincount(log.state[log.first], minlength=size) * 1.0, True)
    weights = np.zeros(size)
    for state, chance in start.items() if isinstance(start, Mapping) else [(start, 1)]:
        weights[belief.states.position(state, "start: ")] += checks.finite("start", chance)
    if weights.min() < 0 or abs(weights.sum() - 1) > 2e-3:
        raise ValueError(
            f"start must hold probabilities that sum to 1, not to {weights.sum():.6g}."
        )
    return Weights(weights)


def _default_draws(belief: Belief) -> int:
    """1,000, and down to 128 where each is very costly."""
    affordable = 2 * 10**8 // (belief.padded.table.count.size + 4 * belief.n_states)
    return min(DRAWS, max(affordable // 128, 1) * 128)


@dataclass(frozen=True, eq=False)
class Question:
    belief: Belief
    encoded: Encoded
    discount: float
    horizon: int | None
    start: Weights
    draws: int
    with_q: bool
    seed: int
    start_given: Any

    @classmethod
    def checked(
        cls,
        belief: Belief,
        discount: Any,
        horizon: Any,
        start: Any,
        draws: Any,
        q: bool | None,
        seed: Any,
        padded: bool = True,
    ) -> "Question":
        if not isinstance(belief, Belief):
            raise TypeError(
                f"Expected a belief, as made by induct.fit(log), not a {type(belief).__name__}."
            )
        discount, horizon = checks.discount(discount), checks.horizon(horizon)
        reach = (
            1 / (1 - discount)
            if discount < 1
            else horizon or len(belief.log) / belief.log.n_episodes
        )
        belief.endings.require_settled(min(reach, horizon or reach))
        draws = _default_draws(belief) if draws is None else checks.whole("draws", draws, 2)
        n_pairs = belief.n_states * len(belief.actions)
        if draws * (each := belief.n_states + n_pairs * bool(q) + (horizon or 0)) > MAX_VALUES:
            raise ValueError(
                f"{draws:,} draws of {each:,} values each are over the limit of {MAX_VALUES:,} values. "
                "Ask for fewer draws, or leave out q."
            )
        with_q = draws * n_pairs <= DEFAULT_Q_VALUES if q is None else bool(q)
        encoded = belief.padded if padded else belief.exact
        starting = _start_weights(belief, encoded.space.n_states, start)
        return cls(
            belief, encoded, discount, horizon, starting, draws, with_q, checks.seed(seed), start
        )

    @property
    def allowed(self) -> Bool[np.ndarray, "states actions"]:
        return np.asarray(self.encoded.space.allowed)

    def chain(self, index: int) -> MDPPosterior:
        return self.encoded.chain(self.seed, index)

    def policy(self, policy: Any) -> Weights:
        """The policy by step, state and action, checked to have a value."""
        belief, allowed, n_labels = self.belief, self.allowed, len(self.belief.states)
        if isinstance(policy, str) and policy == "logged":
            choices = belief.choices(len(allowed))
            weights = Weights(
                np.where(choices.any(1, keepdims=True), choices, allowed)[None] * 1.0, True
            )
        else:
            required = belief.choices(len(allowed), seen_only=True)[:n_labels].sum(1) > 0
            array = read_policy(policy, belief.states, belief.actions, allowed[:n_labels], required)
            if len(array) > 1 and len(array) != self.horizon:
                raise ValueError(
                    f"The policy has {len(array)} steps, so it needs horizon={len(array)}."
                )
            weights = Weights(np.pad(array, ((0, 0), (0, len(allowed) - n_labels), (0, 0))))
        if self.discount == 1 and self.horizon is None:
            Reach.of(belief, weights.mean[0]).require_ending(self.start.mean)
        return weights

    def rows(self, *policies: Weights) -> Rows:
        """The rows that the policies use, or all of them if choosing would save little."""
        allowed, encoded = self.allowed, self.encoded
        used = allowed if self.with_q else np.any([policy.values.any(0) for policy in policies], 0)
        if used.sum() > 0.7 * allowed.sum() and used.size <= 1024:
            return Rows.all(encoded.space, encoded.table)
        return Rows.where(used, encoded.table)

    def query(self, rows: Rows, policy: Weights) -> Query:
        flat = policy.values.reshape(len(policy.values), -1)
        if rows.pair is not None:
            flat = np.pad(flat, ((0, 0), (0, 1)))[:, np.asarray(rows.pair)]
        start, counts = jnp.asarray(self.start.values), (policy.are_counts, self.start.are_counts)
        return Query(rows, jnp.asarray(flat), start, self.discount, self.horizon, *counts)

    def export(
        self, kind: str, answer: Answer, rows: Rows, policy: Weights, settings: Mapping[str, Any]
    ) -> xr.DataTree:
        belief, by_pair = self.belief, ("state", "action")
        constants = {
            "policy": (by_pair, policy.mean[0])
            if len(policy.values) == 1
            else (("step", *by_pair), policy.mean),
            "start": (("state",), self.start.mean),
            "visits": (by_pair, belief.choices(len(self.allowed), seen_only=True)),
        }
        if belief.log.has_rewards and self.start.are_counts:
            # With some episodes cut off, those that ended are no fair sample.
            returns = belief.endings.log.returns(self.discount, self.horizon)
            if len(returns) > 1 and np.isfinite(returns).all():
                constants["logged_return"] = (("episode",), returns)
        tree = to_datatree(answer, rows, self.allowed, belief.states, belief.actions, constants)
        reach = Reach.of(belief, policy.mean.mean(0))
        asked = {
            "discount": self.discount,
            "horizon": self.horizon,
            "start": self.start_given,
            "draws": self.draws,
            "seed": self.seed,
            "prior": repr(belief.prior),
        }
        share = reach.untried_share(self.start.mean, self.discount, self.horizon)
        tree.attrs = stamp(kind, {**settings, **asked}) | {"untried_share": share}
        return tree
