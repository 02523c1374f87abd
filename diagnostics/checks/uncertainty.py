"""Which states and actions does the uncertainty of the value come from?"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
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
from induct.mdp.core import MDP
from induct.mdp.kernels import RowValues, Values
from induct.mdp.solvers import occupancy, policy_value

ByStep = Float[Array, "#steps states #draws"]
SHOWN_PAIRS = 15

# With a horizon, each draw holds a value for every step and state. This bounds their number.
MAX_STAGE_VALUES = 2**19


def uncertainty_sources(posterior: Any, belief: Belief, *, draws: int = 400) -> Finding:
    """Each (state, action)'s share of the start value's variance, which says what data to collect."""
    context = ResultContext.of(posterior, belief)
    spec = context.spec(draws)
    if not _fits(context.tree, belief):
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


def uncertainty_sources_if_small(posterior: xr.DataTree, belief: Belief) -> Finding | None:
    """`uncertainty_sources`, or None where it would be over its limit."""
    return uncertainty_sources(posterior, belief) if _fits(posterior, belief) else None


def _fits(posterior: xr.DataTree, belief: Belief) -> bool:
    return bool(posterior.attrs.get("horizon", 0) * belief.n_states <= MAX_STAGE_VALUES)


def _ahead_and_visits(mdp: MDP, query: Query) -> tuple[ByStep, ByStep]:
    """At each step, the value of the next state, and the discounted chance of being in each state."""
    policy, discount = query.policy[..., None], query.discount
    start = query.start[:, None] + mdp.zero_values()
    if query.horizon is None:
        value = policy_value(mdp, policy[0], discount)
        return value[None], occupancy(mdp, policy[0], discount, start)[None]

    def back(value: Values, step: Array) -> tuple[Values, Values]:
        return mdp.bellman(policy_at(policy, step), value, discount), value

    def forth(here: Values, step: Array) -> tuple[Values, Values]:
        _, transposed = jax.vjp(lambda value: back(value, step)[0], here)
        return transposed(here)[0], here

    steps = jnp.arange(query.horizon)
    return lax.scan(back, mdp.zero_values(), steps, reverse=True)[1], lax.scan(forth, start, steps)[
        1
    ]


def _effects(
    key: PRNGKeyArray, mdp: MDP, query: Query, ahead: ByStep, visits: ByStep
) -> tuple[ByStep, ByStep, RowValues]:
    """Σ_t d_t(s) π_t(a | s) (R + γ P V_t+1)(s, a): a row's part in the start value, to first order.

    With it come this MDP's own V and d, whose means are the point about which to expand.
    """

    def add(total: RowValues, step: Array) -> tuple[RowValues, None]:
        weight = mdp.rows.states.broadcast(visits[step]) * policy_at(query.policy[..., None], step)
        return total + weight * mdp.q_values(ahead[step] + mdp.zero_values(), query.discount), None

    effect, _ = lax.scan(add, jnp.zeros_like(mdp.reward), jnp.arange(len(ahead)))
    return *_ahead_and_visits(mdp, query), effect


def _variance_by_row(
    seed: int, posterior: MDPPosterior, query: Query, draws: int
) -> Float[np.ndarray, "rows"]:
    """The variance that each row alone gives the start value. The query holds no counts."""

    def means(n: int, ahead: np.ndarray, visits: np.ndarray) -> list[np.ndarray]:
        arguments, totals = (query, ahead, visits), [np.zeros(())] * 4
        for batch in map_chain(seed, 0, posterior, query.rows, n, _effects, arguments):
            parts = zip(totals, (*batch, batch[2] ** 2), strict=True)
            totals = [total + part.sum(-1, keepdims=True) / n for total, part in parts]
        return totals

    nothing = np.zeros((query.horizon or 1, len(query.start), 1))
    ahead, visits, _, _ = means(max(draws // 4, 1), nothing, nothing)
    _, _, mean, square = means(draws, ahead, visits)
    variance = (square - mean**2)[:, 0]
    return np.where(variance > 1e-13 * square[:, 0], variance, 0)


def _finding(pairs: pd.DataFrame) -> Finding:
    """From `visits` and `variance` by (state, action)."""
    table = pairs[pairs["variance"] > 0].sort_values("variance", ascending=False)
    table = table.assign(share=table["variance"] / table["variance"].sum())
    # A variance that falls as 1 / n loses this much to one more observation.
    table["share removed by one more visit"] = table["share"] / (table["visits"] + 1)
    names = [f"{state}, {action}" for state, action in table.index[:SHOWN_PAIRS]]
    if table.empty:
        sentence = "No state and action adds any uncertainty to the value."
    else:
        half = int(np.searchsorted(table["share"].cumsum(), 0.5)) + 1
        (state, action), (next_state, next_action) = table.index[0], table.iloc[:, -1].idxmax()
        sentence = (
            f"Half of the variance comes from {half:,} of {len(table):,} pairs, the most "
            f"({table['share'].iloc[0]:.0%}) from action {action} in state {state}. One more "
            f"observation would help most for action {next_action} in state {next_state}."
        )

    def plot() -> Figure:
        top = table.head(SHOWN_PAIRS)
        figure, (axes,) = canvas.panels(height=canvas.listed_height(len(top)))
        bars = axes.barh(range(len(top)), top["share"], color=canvas.BLUE)
        axes.bar_label(bars, [f" tried {n:,}×" for n in top["visits"]], fontsize=8)
        canvas.name_rows(axes, names)
        axes.set(xlabel="share of the variance", ylabel="state, action", xmargin=0.2)
        canvas.title(axes, "Where the start value's uncertainty comes from")
        return figure

    return Finding("uncertainty", None, sentence, table, plot)
