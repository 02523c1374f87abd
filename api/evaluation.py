"""The posterior of a policy's value, alone or paired with another's."""

from typing import Any

import jax
import xarray as xr

from induct import checks
from induct.belief import Belief
from induct.inference.direct import Request, chains_for, exact_draws
from induct.inference.refitted import refitted_draws
from induct.linked import linked_answer
from induct.models.rows import Rows
from induct.priors.lookups import require_dense_fits
from induct.progress import progress_bar
from induct.questions import Question, describe

WITH_HORIZON = ("1", "2", "3", "1-paper", "mean-field")
WITHOUT_HORIZON = ("1b", "2b", "3b")
LINKED_METHODS = ("2", "3", "2b", "3b")


def choose_method(method: Any, horizon: int | None) -> str:
    if method is None:
        return "1b" if horizon is None else "1"
    method = checks.one_of("method", str(method), WITH_HORIZON + WITHOUT_HORIZON)
    if method in WITH_HORIZON and horizon is None:
        raise ValueError(
            f"Method {method} needs a horizon. Without one, use {', '.join(WITHOUT_HORIZON)}."
        )
    if method in WITHOUT_HORIZON and horizon is not None:
        raise ValueError(
            f"Method {method} has no horizon. With one, use {', '.join(WITH_HORIZON)}."
        )
    return method


def evaluate(
    belief: Belief,
    policy: Any = "logged",
    *,
    discount: float,
    horizon: int | None = None,
    start: Any = None,
    method: str | None = None,
    estimator: str | None = None,
    draws: int | None = None,
    q: bool | None = None,
    seed: int = 0,
    progress: bool = True,
) -> xr.DataTree:
    """The posterior of a policy's value, as an ArviZ DataTree.

    Args:
        policy: "logged", "uniform", a file or DataFrame of `state, action[, probability][, time]`,
            a mapping or function from a state to an action or to probabilities, or an array.
        horizon: The number of rewards in the sum; by default there is no end.
        start: The state for `start_value`, or probabilities of states; by default the log's first states.
        method: By default "1" with a horizon and "1b" without. Both are exact.
        estimator: How Methods 2, 3, 2b and 3b are computed; by default SMC where weights are thin.
        draws: In all chains together.
        q: Whether to draw `q` too; by default yes, unless it would be huge.
    """
    method = choose_method(method, horizon)
    linked = method in LINKED_METHODS
    if estimator is not None and not linked:
        raise ValueError(
            f"Method {method} has no choice of estimator: that is for Methods 2 and 3."
        )
    ask = Question.checked(belief, discount, horizon, start, draws, q, seed, padded=not linked)
    encoded, acting = ask.encoded, ask.policy(policy)
    with jax.enable_x64(True), progress_bar(ask.draws, " draws", progress) as advance:
        rows = Rows.all(encoded.space, encoded.table) if linked else ask.rows(acting)
        query = ask.query(rows, acting)
        if linked:
            answer = linked_answer(
                belief, query, method, estimator, ask.draws, ask.with_q, ask.seed, advance
            )
        elif method in ("1", "1b"):
            answer = exact_draws(
                ask.seed, ask.chain, Request(query, ask.with_q), ask.draws, advance
            )
        else:
            require_dense_fits(encoded.frame, f"Method {method}")
            chains = chains_for(ask.draws)
            answer = refitted_draws(
                ask.seed, ask.chain(0), query, method, ask.draws, chains, ask.with_q
            )
    settings = {"policy": describe(policy), "method": method, "estimator": estimator}
    return ask.export("posterior", answer, rows, acting, settings)


def compare(
    belief: Belief,
    policy: Any,
    reference: Any = "logged",
    *,
    discount: float,
    horizon: int | None = None,
    start: Any = None,
    draws: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> xr.DataTree:
    """Two policies on the same MDP draws: `evaluate`'s result, with `reference_value` and `gain`.

    A policy that was chosen on this log is flattered here. `plan` corrects for that.
    """
    ask = Question.checked(belief, discount, horizon, start, draws, None, seed)
    acting, other = ask.policy(policy), ask.policy(reference)
    with jax.enable_x64(True), progress_bar(ask.draws, " draws", progress) as advance:
        rows = ask.rows(acting, other)
        request = Request(ask.query(rows, acting), ask.with_q, ask.query(rows, other))
        answer = exact_draws(ask.seed, ask.chain, request, ask.draws, advance)
    method = choose_method(None, horizon)
    settings = {"policy": describe(policy), "reference": describe(reference), "method": method}
    return ask.export("posterior", answer, rows, acting, settings)
