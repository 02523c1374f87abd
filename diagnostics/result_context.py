"""Recovering what a result was computed from, so that a check can compute it again.

A result records its policy, discount, horizon, start, draws and seed. A check evaluates the same
question with one thing changed: the seed, the method, the data or the prior.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from induct.beliefs.belief import Belief, require_belief
from induct.beliefs.evaluation import evaluate_policies
from induct.beliefs.spec import EvaluationSpec
from induct.data.labels import text_of
from induct.diagnostics.results import as_tree, is_plan, labels_of
from induct.inference.query import Query
from induct.mdp.rows import Rows
from induct.priors.prior import as_prior


@dataclass(frozen=True, eq=False)
class ResultContext:
    """A result and the belief that it came from. Checks start here, so they need no policy or discount.

    Attributes:
        tree: The result of `evaluate` or `compare`, or a plan's posterior.
        belief: The belief that it was computed from.
    """

    tree: xr.DataTree
    belief: Belief

    @classmethod
    def of(cls, result: Any, belief: Any) -> "ResultContext":
        """Pair a posterior or a plan with its belief. Raises `ValueError` if the belief is of another log."""
        tree, belief = as_tree(result), require_belief(belief)
        visits = belief.padded.visits[: len(belief.states)]
        same_states = list(map(text_of, labels_of(tree, "state"))) == belief.states.texts
        if not same_states or not np.array_equal(tree["constant_data"]["visits"], visits):
            raise ValueError("This result was not computed from this belief: their logs differ.")
        return cls(tree, belief)

    def require_evaluated(self) -> None:
        """Raise `ValueError` for a plan, whose values no method drew directly."""
        if is_plan(self.tree):
            raise ValueError(
                "A plan's values are cross-fitted, so they are no method's posterior. Check "
                "evaluate(belief, plan.policy, ...) instead."
            )

    @property
    def policy(self) -> Any:
        """The result's policy, in a form that `evaluate` takes."""
        logged = self.tree.attrs["policy"] == "logged"
        return "logged" if logged else self.tree["constant_data"]["policy"].values

    @cached_property
    def question(self) -> dict[str, Any]:
        """The result's discount, horizon, start, draws and seed."""
        saved = json.loads(self.tree.attrs["settings"])
        return {name: saved[name] for name in ("discount", "horizon", "start", "draws", "seed")}

    @property
    def known_policy_and_start(self) -> dict[str, Any]:
        """The policy and the start as plain probabilities, even where the log estimated them."""
        constants = self.tree["constant_data"]
        start = dict(zip(self.belief.states, constants["start"].values, strict=True))
        return {"policy": constants["policy"].values, "start": start}

    def evaluate(self, belief: Belief, **changes: Any) -> xr.DataTree:
        """Evaluate the result's policy again.

        Args:
            belief: The result's own belief, or another with the same states and actions.
            **changes: Arguments of `induct.evaluate` that replace the result's. The method is the
                exact one unless it is given here.
        """
        with_q = "q" in self.tree["posterior"]
        arguments = {"policy": self.policy, "q": with_q} | self.question | changes
        policy = arguments.pop("policy")
        return evaluate_policies(belief, {"policy": policy}, **arguments)

    def spec(self, draws: int, padded: bool = True) -> EvaluationSpec:
        """The result's question with another number of draws, and without Q.

        With `padded` false, its arrays have exactly the belief's number of states.
        """
        question = self.question | {"draws": draws}
        return EvaluationSpec.of(self.belief, **question, q=False, padded=padded)

    def query(self, spec: EvaluationSpec, *, as_known: bool, all_rows: bool = False) -> Query:
        """The result's question as arrays. Use it within `jax.enable_x64(True)`.

        Args:
            spec: From `spec`.
            as_known: Hold the logging policy and the first states at their frequencies.
            all_rows: Take every (s, a) row, not only those that the policy uses.
        """
        policy = spec.encode_policy(self.policy)
        if as_known:
            spec, policy = replace(spec, start=spec.start.as_known()), policy.as_known()
        rows = Rows.all(spec.encoded.space) if all_rows else spec.rows(policy)
        return spec.query(rows, policy)


def under_priors(belief: Belief, priors: Any) -> dict[str, Belief]:
    """Fit other priors to a belief's log. Each keeps the belief's declared structure.

    Args:
        belief: The belief whose log is used.
        priors: A prior in any form that `fit` takes, a list of them, or a dict that names them.

    Returns:
        The beliefs by name. The first, "current", is `belief` itself.
    """
    named = priors if isinstance(priors, Mapping) else _name_priors(priors)
    if not named or "current" in named:
        raise ValueError("Give at least one prior, and name none 'current': that is the belief's.")
    others = {
        str(name): Belief.of(belief.log, as_prior(prior).replace(structure=belief.prior.structure))
        for name, prior in named.items()
    }
    return {"current": belief} | others


def _name_priors(priors: Any) -> dict[str, Any]:
    """Name a string by itself, a model function by its own name, and any other prior by position."""
    listed = priors if isinstance(priors, list | tuple) else [priors]
    named = {}
    for position, prior in enumerate(listed, 1):
        name = prior if isinstance(prior, str) else getattr(prior, "__name__", f"prior {position}")
        if name in named:
            raise ValueError("Two priors have the same name. To name them, pass a dict.")
        named[name] = prior
    return named
