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
from jaxtyping import Float

from induct.beliefs.belief import Belief, require_belief
from induct.beliefs.evaluation import evaluate_policies
from induct.beliefs.spec import EvaluationSpec
from induct.data.labels import text_of
from induct.diagnostics.results import as_tree, is_debiased, is_plan, labels_of
from induct.diagnostics.terms import shown_draws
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
        """Pair a posterior or a plan with its belief. Raises `ValueError` if that has another log or prior."""
        tree, belief = as_tree(result), require_belief(belief)
        visits = belief.padded.visits[: len(belief.states)]
        same_states = list(map(text_of, labels_of(tree, "state"))) == belief.states.texts
        # A file of format 1 may have no checksums.
        differs = {name: tree.attrs.get(name, own) != own for name, own in belief.checksums.items()}
        same_visits = same_states and np.array_equal(tree["constant_data"]["visits"], visits)
        if not same_visits or differs["log_checksum"]:
            raise ValueError("This result was not computed from this belief: their logs differ.")
        if differs["prior_checksum"]:
            raise ValueError(
                "This result was not computed from this belief: their priors differ. To compare "
                "priors, use check_sensitivity."
            )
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

    @property
    def policies(self) -> list[Any]:
        """The result's policy, and then its reference policy if it records one."""
        constants, reference = self.tree["constant_data"], self.tree.attrs.get("reference")
        if reference in ("logged", "uniform"):
            return [self.policy, reference]
        if "reference_policy" in constants:
            return [self.policy, constants["reference_policy"].values]
        return [self.policy]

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
                exact one unless it is given here, and the draws are debiased if the result's are.
        """
        with_q = "q" in self.tree["posterior"]
        arguments = {"policy": self.policy, "q": with_q, "debias": is_debiased(self.tree)}
        arguments |= self.question | changes
        policy = arguments.pop("policy")
        return evaluate_policies(belief, {"policy": policy}, **arguments)

    def spec(self, draws: int, padded: bool = True) -> EvaluationSpec:
        """The result's question with another number of draws, and without Q.

        With `padded` false, its arrays have exactly the belief's number of states.
        """
        question = self.question | {"draws": draws}
        return EvaluationSpec.of(self.belief, **question, q=False, padded=padded)

    def exact_draws(self, draws: int, *, debias: bool) -> dict[str, Float[np.ndarray, "draws ..."]]:
        """The exact method's `start_value`, `value` and any `gain`, with costs positive.

        If the result is debiased and that is what is asked for, these are its own draws.
        """
        tree = self.tree
        if not (debias and is_debiased(tree) and not is_plan(tree)):
            policies = dict(zip(("policy", "reference"), self.policies, strict=False))
            question: dict[str, Any] = self.question | {"draws": draws, "q": False}
            tree = evaluate_policies(self.belief, policies, debias=debias, **question)
        names = ["start_value", "value", "gain"][: 1 + len(self.policies)]
        return {name: shown_draws(tree, name) for name in names}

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
