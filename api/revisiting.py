"""A result's question asked again: of the same belief, of part of its log, or under another prior."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Bool, Int

from induct.belief import Belief, Encoded, fit
from induct.diagnostics.replicates import Steps
from induct.diagnostics.results import as_tree, labels_of
from induct.evaluation import evaluate
from induct.inference.query import Query
from induct.log import Log
from induct.models.rows import Rows
from induct.priors.prior import as_prior
from induct.questions import Question, Weights


def require_belief(belief: Any) -> Belief:
    if not isinstance(belief, Belief):
        raise ValueError(
            f"Expected a belief, as made by induct.fit(log), not a {type(belief).__name__}."
        )
    return belief


@dataclass(frozen=True, eq=False)
class Asked:
    """A result, and the belief that it came from."""

    tree: xr.DataTree
    belief: Belief

    @classmethod
    def of(cls, result: Any, belief: Any) -> "Asked":
        tree, belief = as_tree(result), require_belief(belief)
        visits = belief.choices(len(belief.states), seen_only=True)
        if list(labels_of(tree, "state")) != list(belief.states) or not np.array_equal(
            tree["constant_data"]["visits"], visits
        ):
            raise ValueError("This result was not computed from this belief: their logs differ.")
        return cls(tree, belief)

    @property
    def policy(self) -> Any:
        logged = self.tree.attrs["policy"] == "logged"
        return "logged" if logged else self.tree["constant_data"]["policy"].values

    @cached_property
    def settings(self) -> dict[str, Any]:
        saved = json.loads(self.tree.attrs["settings"])
        return {name: saved[name] for name in ("discount", "horizon", "start", "draws", "seed")}

    @property
    def fixed(self) -> dict[str, Any]:
        """The policy and the start as plain probabilities, even where the log estimated them."""
        constants = self.tree["constant_data"]
        start = dict(zip(self.belief.states, constants["start"].values, strict=True))
        return {"policy": constants["policy"].values, "start": start}

    def again(self, belief: Belief, **changes: Any) -> xr.DataTree:
        """By the exact method, unless `changes` name another."""
        usual = {"policy": self.policy, "q": "q" in self.tree["posterior"], "progress": False}
        return evaluate(belief, **usual | self.settings | changes)

    def question(self, draws: int | None = None, padded: bool = True) -> Question:
        settings = self.settings | ({} if draws is None else {"draws": draws})
        return Question.checked(self.belief, q=False, padded=padded, **settings)

    def query(self, ask: Question, fixed: bool, all_rows: bool = False) -> Query:
        """Use it within `jax.enable_x64(True)`."""
        policy = ask.policy(self.policy)
        if fixed:
            ask, policy = replace(ask, start=Weights(ask.start.mean)), Weights(policy.mean)
        return ask.query(Rows.all(ask.encoded.space) if all_rows else ask.rows(policy), policy)


def seen_log(encoded: Encoded) -> Log:
    assert encoded.frame.log is not None
    return encoded.frame.log


def steps_of(log: Log) -> Steps:
    pair = log.state.astype(np.int64) * len(log.actions) + log.action
    return Steps(pair, log.next_state, np.nan_to_num(log.reward))


def slots_of(encoded: Encoded) -> Int[np.ndarray, "steps"]:
    """The slot in the table of each step of the log."""
    pair, after, _ = steps_of(seen_log(encoded))
    return np.unique(pair * encoded.space.n_states + after, return_inverse=True)[1]


def thinned(encoded: Encoded, kept: Bool[np.ndarray, "steps"]) -> Encoded:
    """With these steps only. Every slot stays, so rows and compiled programs still fit."""
    table, slot = encoded.table, slots_of(encoded)[kept]
    size, reward = table.count.size, steps_of(seen_log(encoded)).reward[kept]
    count = np.bincount(slot, minlength=size)
    mean = np.bincount(slot, reward, size) / np.maximum(count, 1)
    scatter = np.bincount(slot, (reward - mean[slot]) ** 2, size)
    # A leader must have a count if any of its followers has.
    leader, first = np.asarray(table.leader), np.full(size + 1, size)
    np.minimum.at(first, leader[count > 0], np.flatnonzero(count))
    leader = np.where(first[leader] < size, first[leader], leader)
    arrays = {"count": count, "mean": mean, "scatter": scatter, "leader": leader}
    changed: dict[str, Any] = {
        k: jnp.asarray(v.astype(getattr(table, k).dtype)) for k, v in arrays.items()
    }
    return Encoded(encoded.frame, encoded.prior, replace(table, **changed))


def under_priors(belief: Belief, priors: Any) -> dict[str, Belief]:
    """The belief as "current", then its log under each prior. All keep the belief's structure."""
    if not isinstance(priors, Mapping):
        listed = priors if isinstance(priors, list | tuple) else [priors]
        priors = {
            prior if isinstance(prior, str) else getattr(prior, "__name__", f"prior {i + 1}"): prior
            for i, prior in enumerate(listed)
        }
        if len(priors) < len(listed):
            raise ValueError("Two priors have the same name. To name them, pass a dict.")
    if not priors or "current" in priors:
        raise ValueError("Give at least one prior, and name none 'current': that is the belief's.")
    others = {
        str(name): fit(belief.log, as_prior(prior).replace(structure=belief.prior.structure))
        for name, prior in priors.items()
    }
    return {"current": belief} | others
