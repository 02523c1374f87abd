"""What a value rests on: the prior, the amount of data, and each state and action."""

from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from induct import checks
from induct.belief import Belief
from induct.diagnostics import attribution
from induct.diagnostics.agreement import across_priors
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import plot_growth
from induct.diagnostics.programs import power_scaling, with_densities
from induct.inference.direct import Request, exact_draws, over_posterior
from induct.inference.errors import InferenceError
from induct.models.hierarchy import HierarchicalTransitions
from induct.models.rewards import KnownRewards
from induct.revisiting import Asked, seen_log, thinned, under_priors

# The most outcomes whose joint density still gives usable weights.
MOST_SCALED = 2048
MOST_STAGE_VALUES = 2**19


def check_sensitivity(posterior: Any, belief: Belief, priors: Any) -> Finding:
    """The same question under the belief's prior and others, side by side.

    Args:
        priors: Anything that `fit` takes, a list of such, or a dict that names them.
    """
    asked = Asked.of(posterior, belief)
    # A plan's own method is that of its planner.
    method = None if asked.tree.attrs["kind"] == "plan" else asked.tree.attrs["method"]
    beliefs = under_priors(belief, priors)
    return across_priors({name: asked.again(b, method=method) for name, b in beliefs.items()})


def check_power_scaling(posterior: Any, belief: Belief, *, draws: int = 16_000) -> Finding:
    """ArviZ's sensitivity of the start value to raising the prior, or the likelihood, to a power."""
    asked = Asked.of(posterior, belief)
    ask = asked.question(checks.whole("draws", draws, 100, 100_000), padded=False)
    encoded, instead = ask.encoded, "Use check_prior_share or check_sensitivity."
    if isinstance(getattr(encoded.prior, "transitions", None), HierarchicalTransitions):
        raise ValueError(
            "Power scaling needs the prior's density at each draw, and the hierarchical prior on "
            f"transitions is drawn without one. {instead}"
        )
    if encoded.space.n_pairs * encoded.space.n_states > MOST_SCALED:
        raise ValueError(
            f"Power scaling is all noise on over {MOST_SCALED:,} outcomes (s, a, s'). {instead}"
        )
    with jax.enable_x64(True):
        query, key = asked.query(ask, fixed=True, all_rows=True), jax.random.key(ask.seed)
        tree = with_densities(key, encoded.prior, encoded.space, encoded.table, query, ask.draws)
    return power_scaling(tree, ask.seed)


def check_prior_share(posterior: Any, belief: Belief, *, draws: int = 400) -> Finding:
    """How much of the value's posterior rests on the prior rather than on the log."""
    asked = Asked.of(posterior, belief)
    ask = asked.question(checks.whole("draws", draws, 40))
    rewards = getattr(ask.encoded.prior, "rewards", None)
    known = rewards if isinstance(rewards, KnownRewards) else None
    with jax.enable_x64(True):
        query = asked.query(ask, fixed=False)
        arguments = (query, ask.encoded.space, ask.encoded.table, known)
        both = over_posterior(
            ask.seed,
            ask.chain,
            query.rows,
            ask.draws,
            attribution.with_and_without_prior,
            arguments,
        )
    if not np.isfinite(both).all():
        raise InferenceError("By the log alone the policy never ends. Give a discount below 1.")
    return attribution.prior_share(both[0], both[1], float(asked.tree.attrs["untried_share"]))


def uncertainty_sources(posterior: Any, belief: Belief, *, draws: int = 400) -> Finding:
    """Each (state, action)'s share of the start value's variance, which says what data to collect."""
    asked = Asked.of(posterior, belief)
    ask = asked.question(draws)
    if ask.horizon and ask.horizon * belief.n_states > MOST_STAGE_VALUES:
        raise ValueError(
            f"A horizon of {ask.horizon:,} on {belief.n_states:,} states is over the limit of "
            f"{MOST_STAGE_VALUES:,} values. Evaluate with no horizon."
        )
    with jax.enable_x64(True):
        query = asked.query(ask, fixed=True)
        variance = attribution.variance_by_row(ask.seed, ask.chain(0), query, ask.draws)
        by_pair = np.asarray(query.rows.to_pairs(jax.numpy.asarray(variance), 0))
    columns = {
        "visits": asked.tree["constant_data"]["visits"].values.ravel(),
        "variance": by_pair[: len(belief.states)].ravel(),
    }
    labels = [list(belief.states), list(belief.actions)]
    index = pd.MultiIndex.from_product(labels, names=["state", "action"])
    return attribution.sources(pd.DataFrame(columns, index))


def plot_tightening(posterior: Any, belief: Belief, *, points: int = 8, draws: int = 400) -> Figure:
    """The exact posterior of the start value after longer and longer beginnings of the log."""
    asked = Asked.of(posterior, belief)
    ask, points = asked.question(draws), checks.whole("points", points, 2, 1000)
    n = len(seen_log(ask.encoded))
    sizes = np.unique(np.geomspace(max(n / 100, min(10, n / 2), 1), n, points).round().astype(int))
    with jax.enable_x64(True):
        request, drawn = Request(asked.query(ask, fixed=True), False), []
        for size in sizes:
            early = thinned(ask.encoded, np.arange(n) < size)
            answer = exact_draws(ask.seed, partial(early.chain, ask.seed), request, ask.draws)
            drawn.append(answer.draws.start_value)
    return plot_growth(xr.DataArray(drawn, {"transitions": sizes}, ("transitions", "draw")).T)
