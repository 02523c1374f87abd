"""The posterior of a policy's value."""

import os
from typing import Any

import jax
import numpy as np
import xarray as xr

from induct import checks
from induct.belief import Belief
from induct.diagnostics.export import to_datatree
from induct.files import stamp
from induct.inference.direct import chains_for, exact_draws
from induct.inference.refitted import refitted_draws
from induct.linked import linked_answer
from induct.models.rows import Rows
from induct.priors.lookups import require_dense_fits
from induct.progress import progress_bar
from induct.questions import make_query, policy_weights, rows_for, start_weights, steps_ahead

WITH_HORIZON = ("1", "2", "3", "1-paper", "mean-field")
WITHOUT_HORIZON = ("1b", "2b", "3b")
LINKED_METHODS = ("2", "3", "2b", "3b")
DRAWS = 1000
# `q` is left out by default past the first number of values; past the second a request is refused.
DEFAULT_Q_VALUES = 5_000_000
MAX_VALUES = 500_000_000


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


def choose_draws(belief: Belief, draws: int | None, values_per_draw: int) -> int:
    """By default 1,000, and fewer where each is very costly."""
    if draws is None:
        affordable = 2 * 10**8 // (belief.padded.table.count.size + 4 * belief.n_states)
        draws = min(DRAWS, max(affordable // 128, 1) * 128)
    draws = checks.whole("draws", draws, 2)
    if draws * values_per_draw > MAX_VALUES:
        raise ValueError(
            f"{draws:,} draws of {values_per_draw:,} values each are over the limit of "
            f"{MAX_VALUES:,} values. Ask for fewer draws, or leave out q."
        )
    return draws


def require_belief(belief: Any) -> None:
    if not isinstance(belief, Belief):
        raise TypeError(
            f"Expected a belief, as made by induct.fit(log), not a {type(belief).__name__}."
        )


def describe(policy: Any) -> str:
    return os.fspath(policy) if isinstance(policy, str | os.PathLike) else "given"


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
    require_belief(belief)
    discount, horizon, seed = checks.discount(discount), checks.horizon(horizon), checks.seed(seed)
    method = choose_method(method, horizon)
    if estimator is not None and method not in LINKED_METHODS:
        raise ValueError(
            f"Method {method} has no choice of estimator: that is for Methods 2 and 3."
        )
    belief.endings.require_settled(steps_ahead(belief, discount, horizon))
    n_pairs = belief.n_states * len(belief.actions)
    draws = choose_draws(belief, draws, belief.n_states + n_pairs * bool(q) + (horizon or 0))
    with_q = draws * n_pairs <= DEFAULT_Q_VALUES if q is None else q
    encoded = belief.exact if method in LINKED_METHODS else belief.padded
    allowed = np.asarray(encoded.space.allowed)
    acting = policy_weights(belief, encoded, policy, horizon)
    starting = start_weights(belief, len(allowed), start)
    with jax.enable_x64(True), progress_bar(draws, " draws", progress) as advance:
        if method in LINKED_METHODS:
            rows = Rows.all(encoded.space, encoded.table)
        else:
            rows = rows_for(encoded, allowed if with_q else acting.values.any(0))
        query = make_query(rows, acting, starting, discount, horizon)
        if method in ("1", "1b"):
            answer = exact_draws(
                seed, lambda i: encoded.chain(seed, i), query, draws, with_q, advance
            )
        elif method in LINKED_METHODS:
            answer = linked_answer(belief, query, method, estimator, draws, with_q, seed, advance)
        else:
            require_dense_fits(encoded.frame, f"Method {method}")
            answer = refitted_draws(
                seed, encoded.chain(seed), query, method, draws, chains_for(draws), with_q
            )
    stationary = len(acting.values) == 1
    constants = {
        "policy": (("state", "action"), acting.mean[0])
        if stationary
        else (("step", "state", "action"), acting.mean),
        "start": (("state",), starting.mean),
        "visits": (("state", "action"), belief.choices(len(allowed), seen_only=True)),
    }
    tree = to_datatree(answer, rows, allowed, belief.states, belief.actions, constants)
    settings = {
        "policy": describe(policy),
        "method": method,
        "estimator": estimator,
        "discount": discount,
        "horizon": horizon,
        "start": start,
        "draws": draws,
        "seed": seed,
        "prior": repr(belief.prior),
    }
    tree.attrs = stamp("posterior", settings)
    return tree
