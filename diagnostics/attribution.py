"""Where a value comes from: its uncertainty by (s, a), and the prior's part in it."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from induct.diagnostics import canvas
from induct.diagnostics.agreement import MOST_APART, Draws, apart, barely_differ
from induct.diagnostics.findings import Finding
from induct.diagnostics.health import MOST_UNTRIED
from induct.diagnostics.plots import plot_side_by_side
from induct.diagnostics.summaries import Estimate
from induct.inference.direct import along_chain, values_in
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Query, policy_at
from induct.models import variates
from induct.models.kernels import Pooled
from induct.models.mdp import MDP, RowValues, Values
from induct.models.rewards import KnownRewards
from induct.models.segments import Segments
from induct.models.solvers import occupancy, policy_value
from induct.models.space import Space
from induct.models.table import Table

ByStep = Float[Array, "#steps states #draws"]
# The weight, in observations, that the log alone leaves to the posterior's row. It decides only
# where the log has nothing, and lets a policy out of a loop.
TRACE = 1e-4
SHOWN_PAIRS = 15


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
        weight = mdp.rows.states.spread(visits[step]) * policy_at(query.policy[..., None], step)
        return total + weight * mdp.q_values(ahead[step] + mdp.zero_values(), query.discount), None

    effect, _ = lax.scan(add, jnp.zeros_like(mdp.reward), jnp.arange(len(ahead)))
    return *_ahead_and_visits(mdp, query), effect


def variance_by_row(
    seed: int, posterior: MDPPosterior, query: Query, draws: int
) -> Float[np.ndarray, "rows"]:
    """The variance that each row alone gives the start value. The query holds no counts."""

    def means(n: int, ahead: np.ndarray, visits: np.ndarray) -> list[np.ndarray]:
        arguments, totals = (query, ahead, visits), [np.zeros(())] * 4
        for batch in along_chain(seed, 0, posterior, query.rows, n, _effects, arguments, int):
            parts = zip(totals, (*batch, batch[2] ** 2), strict=True)
            totals = [total + part.sum(-1, keepdims=True) / n for total, part in parts]
        return totals

    nothing = np.zeros((query.horizon or 1, len(query.start), 1))
    ahead, visits, _, _ = means(max(draws // 4, 1), nothing, nothing)
    _, _, mean, square = means(draws, ahead, visits)
    variance = (square - mean**2)[:, 0]
    return np.where(variance > 1e-13 * square[:, 0], variance, 0)


def sources(pairs: pd.DataFrame) -> Finding:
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


def with_and_without_prior(
    key: PRNGKeyArray,
    mdp: MDP,
    query: Query,
    space: Space,
    table: Table,
    known: KnownRewards | None,
) -> tuple[Float[Array, "draws"], Float[Array, "draws"]]:
    """The start value in each posterior MDP, and in a Bayesian bootstrap of the log."""
    mass_key, noise_key, value_key = jax.random.split(key, 3)
    rows, n = mdp.rows, mdp.n_draws
    count, mean, scatter = (column[:, None] for column in rows.rewards(table))
    mass = variates.gamma(mass_key, count.astype(float), (len(count), n))
    total = rows.outcomes.sum(mass) + TRACE
    chance, none = mass / rows.outcomes.spread(total), jnp.zeros((0, rows.size, n))
    own = rows.outcomes, rows.of_slots(table.next_state), chance
    inherited = TRACE / total, Segments(rows.size, 1), mdp.kernel
    kernel = Pooled(*own, none.astype(jnp.int32), none, *inherited)  # type: ignore[arg-type]
    if known is None:
        error = jnp.sqrt(scatter) / jnp.maximum(count, 1) * variates.normal(noise_key, mass.shape)
        reward = rows.outcomes.sum(chance * (mean + error)) + TRACE / total * mdp.reward
    else:
        reward, _ = known.draw(key, None, space, table, rows, kernel, n)
    alone = replace(mdp, kernel=kernel, reward=reward)
    first, second = (values_in(value_key, each, query, False).start_value for each in (mdp, alone))
    return first, second


def prior_share(posterior: Draws, alone: Draws, untried: float) -> Finding:
    """Where the log is silent all is the prior's; elsewhere, what the log alone would not give."""
    share = 1 - (1 - untried) * (1 - apart(posterior, alone))
    close = untried <= MOST_APART and barely_differ(posterior, alone)
    draws = {"posterior": posterior, "log alone": alone}
    ours, theirs = map(Estimate.of_draws, draws.values())
    table = pd.DataFrame([ours, theirs], pd.Index(list(draws), name="start value"))
    table["prior share"] = [share, untried]
    sentence = (
        f"About {share:.0%} of this posterior rests on the prior. It is {ours}, and the log alone "
        f"gives {theirs}."
    )
    if untried >= MOST_UNTRIED:
        sentence += (
            f" Both use the prior for untried actions, which come with chance {untried:.2f}."
        )
    if share > MOST_APART:
        sentence += (
            " The two differ too little to matter."
            if close
            else " It is prior-dominated: collect more data, or be sure of the prior."
        )
    data = xr.Dataset({name.replace(" ", "_"): ("draw", each) for name, each in draws.items()})
    passed = share <= MOST_APART or close
    return Finding("prior share", passed, sentence, table, lambda: plot_side_by_side(draws), data)
