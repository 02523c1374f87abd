"""Which states and actions does the uncertainty of the value come from?

To first order about the posterior means of the values V and of the discounted occupancy d, the row
(s, a) of an MDP adds this to the start value:

    Σ_t d_t(s) π_t(a | s) (R + γ P V_t+1)(s, a)

Only R and P vary from draw to draw. The variance of this term is the row's part of the whole.
Without a horizon, d is summed over all steps and the sum has one term.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from induct.beliefs.belief import Belief
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import ResultContext
from induct.inference.chains import map_chain
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Query, policy_at
from induct.inference.stages import occupancies_by_step, values_by_step
from induct.mdp.core import MDP
from induct.mdp.kernels import RowValues

# With a horizon, each draw holds a value for every step and state. This bounds their number.
MAX_STAGE_VALUES = 2**19
# The means of V and d are only the point of expansion, so they get one draw for this many.
DRAWS_PER_PILOT_DRAW = 4
# A variance under this share of the mean square is rounding error in E[x²] - E[x]².
MIN_RELATIVE_VARIANCE = 1e-13
MAX_PLOTTED_PAIRS = 15

ByStep = Float[Array, "#steps states #draws"]


def uncertainty_sources(posterior: Any, belief: Belief, *, draws: int = 400) -> Finding:
    """Split the start value's variance among (state, action) pairs, to say what data to collect.

    A pair's part is the posterior variance of its one-step backup, R + γ P V, weighted by the
    square of how often the policy takes the pair. This is a first-order expansion (the delta
    method) about the posterior mean of V. It leaves out the covariance that a hierarchical prior
    puts between pairs, and holds the logging policy and the first states at their frequencies.

    It only informs, and never warns.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`. A plan's policy is judged on the
            whole log, with no cross-fitting.
        belief: The belief that it came from.
        draws: The number of fresh posterior draws from which the variances are estimated.

    Returns:
        A finding whose table has a row for each pair that adds any variance, the largest first:
            its `visits`, `variance`, `share` of the total, and the `share removed by one more visit`.

    Raises:
        ValueError: If the horizon times the number of states is over 524,288, or the result is not
            of this belief.
    """
    context = ResultContext.of(posterior, belief)
    spec = context.spec(draws)
    if (spec.horizon or 0) * belief.n_states > MAX_STAGE_VALUES:
        raise ValueError(
            f"A horizon of {spec.horizon:,} on {belief.n_states:,} states is over the limit of "
            f"{MAX_STAGE_VALUES:,} values. Evaluate with no horizon."
        )
    with jax.enable_x64(True):
        query = context.query(spec, as_known=True)
        variance = _variance_by_row(spec.seed, spec.encoded.chain(spec.seed), query, spec.draws)
    columns = {
        "visits": context.tree["constant_data"]["visits"].values.ravel(),
        "variance": query.rows.to_pairs_numpy(variance, 0)[: len(belief.states)].ravel(),
    }
    labels = [list(belief.states), list(belief.actions)]
    index = pd.MultiIndex.from_product(labels, names=["state", "action"])
    return _finding(pd.DataFrame(columns, index))


def _variance_by_row(
    seed: int, posterior: MDPPosterior, query: Query, draws: int
) -> Float[np.ndarray, "rows"]:
    """The variance of each row's term. The query must give its policy and start as probabilities.

    It takes two passes over the posterior, which share one compiled program. The first finds the
    means of V and d, and the second the moments of the terms about them.
    """

    def posterior_means(
        n: int, next_values: np.ndarray, occupancies: np.ndarray
    ) -> list[np.ndarray]:
        """The means over `n` draws of V, d, each row's term, and its square."""
        arguments, means = (query, next_values, occupancies), [np.zeros(())] * 4
        batches = map_chain(seed, 0, posterior, query.rows, n, _expand, arguments)
        for value, visits, term in batches:
            parts = zip(means, (value, visits, term, term**2), strict=True)
            means = [mean + part.sum(-1, keepdims=True) / n for mean, part in parts]
        return means

    zeros = np.zeros((query.horizon or 1, len(query.start), 1))
    pilot_draws = max(draws // DRAWS_PER_PILOT_DRAW, 1)
    next_values, occupancies, _, _ = posterior_means(pilot_draws, zeros, zeros)
    _, _, mean, mean_square = posterior_means(draws, next_values, occupancies)
    variance = (mean_square - mean**2)[:, 0]
    return np.where(variance > MIN_RELATIVE_VARIANCE * mean_square[:, 0], variance, 0)


def _expand(
    key: PRNGKeyArray, mdp: MDP, query: Query, next_values: ByStep, occupancies: ByStep
) -> tuple[ByStep, ByStep, RowValues]:
    """Each MDP's own V and d, and its rows' terms in the expansion about the given V and d."""

    def add_step(total: RowValues, step: Array) -> tuple[RowValues, None]:
        state_weight = mdp.rows.states.broadcast(occupancies[step])
        weight = state_weight * policy_at(query.policy[..., None], step)
        backup = mdp.q_values(next_values[step] + mdp.zero_values(), query.discount)
        return total + weight * backup, None

    terms, _ = lax.scan(add_step, jnp.zeros_like(mdp.reward), jnp.arange(len(next_values)))
    _, own_values = values_by_step(mdp, query, keep=jnp.asarray)
    return own_values, occupancies_by_step(mdp, query, keep=jnp.asarray), terms


def _finding(pairs: pd.DataFrame) -> Finding:
    """`pairs` has the columns `visits` and `variance`, by state and action."""
    table = pairs[pairs["variance"] > 0].sort_values("variance", ascending=False)
    share = table["variance"] / table["variance"].sum()
    # A variance that falls as 1 / n loses this much to one more observation.
    removed = share / (table["visits"] + 1)
    table = table.assign(**{"share": share, "share removed by one more visit": removed})
    if table.empty:
        sentence = "No state and action adds any uncertainty to the value."
    else:
        pairs_for_half = int(np.searchsorted(share.cumsum(), 0.5)) + 1
        top_state, top_action = table.index[0]
        state_to_try, action_to_try = removed.idxmax()
        sentence = (
            f"Half of the variance comes from {pairs_for_half:,} of {len(table):,} pairs, the most "
            f"({share.iloc[0]:.0%}) from action {top_action} in state {top_state}. One more "
            f"observation would help most for action {action_to_try} in state {state_to_try}."
        )
    return Finding("uncertainty", None, sentence, table, partial(_plot, table))


def _plot(table: pd.DataFrame) -> Figure:
    """The largest shares as bars, each with its pair's number of visits."""
    top = table.head(MAX_PLOTTED_PAIRS)
    figure, (axes,) = canvas.panels(height=canvas.height_for_rows(len(top)))
    bars = axes.barh(range(len(top)), top["share"], color=canvas.BLUE)
    axes.bar_label(bars, [f" tried {n:,}×" for n in top["visits"]], fontsize=8)
    canvas.label_rows(axes, [f"{state}, {action}" for state, action in top.index])
    axes.set(xlabel="share of the variance", ylabel="state, action", xmargin=0.2)
    canvas.title(axes, "Where the start value's uncertainty comes from")
    return figure
