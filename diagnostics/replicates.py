"""Checks that set statistics of the log beside the same statistics of replicated logs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from matplotlib.figure import Figure

from induct.diagnostics import canvas
from induct.diagnostics.findings import NEGLIGIBLE, Finding, format_number
from induct.inference.errors import require_no_divergence
from induct.inference.posterior import MDPPosterior
from induct.models.rows import Rows
from induct.models.table import Table

# A larger log is checked on a random part: this many steps, and pairs times states.
MOST_STEPS, MOST_ENTRIES = 50_000, 2**20
# A misfit lies outside all the replicates, and this many of their sds from their mean.
MISFIT_SDS = 3.5
Statistics = dict[str, float]


class Steps(NamedTuple):
    """`pair` is s * n_actions + a."""

    pair: Int[np.ndarray, "steps"]
    next_state: Int[np.ndarray, "steps"]
    reward: Float[np.ndarray, "steps"]

    def at(self, chosen: np.ndarray) -> "Steps":
        return Steps(*(column[chosen] for column in self))


def _some(n: int, rng: np.random.Generator) -> Int[np.ndarray, "kept"]:
    return np.sort(rng.choice(n, min(n, MOST_STEPS), replace=False))


def _codes(first: np.ndarray, second: np.ndarray) -> Int[np.ndarray, "steps"]:
    """Numbers the distinct combinations of two whole numbers, neither negative, from 0."""
    return pd.factorize(first.astype(np.int64) * (second.max(initial=0) + 1) + second)[0]


def draw_successors(
    rng: np.random.Generator, transition: Float[np.ndarray, "rows states"], row: np.ndarray
) -> Int[np.ndarray, "steps"]:
    """One search serves all steps, with row i's cumulative probabilities laid on (i, i + 1]."""
    cumulative = np.cumsum(transition, 1)
    cumulative = cumulative / np.maximum(cumulative[:, -1:], 1e-300)
    laid = (np.nan_to_num(cumulative) + np.arange(len(transition))[:, None]).ravel()
    return np.searchsorted(laid, row + rng.random(len(row)), "right") % transition.shape[1]


def _judged(
    observed: Statistics, replicated: pd.DataFrame, slack: Mapping[str, float], one_sided: bool
) -> pd.DataFrame:
    seen = pd.Series(observed, dtype=float)
    gap = seen - replicated.mean()
    outside = (seen > replicated.max()) | ((seen < replicated.min()) & (not one_sided))
    least = np.maximum(MISFIT_SDS * replicated.std(), pd.Series(slack, dtype=float)[seen.index])
    columns = {
        "log": seen,
        "replicated 5%": replicated.quantile(0.05),
        "replicated 95%": replicated.quantile(0.95),
        "P(replicate >= log)": (replicated >= seen - 1e-12).mean(),
        "misfit": outside & (gap.abs() > least),
    }
    return pd.DataFrame(columns).rename_axis("statistic")


def _plot(table: pd.DataFrame, replicated: pd.DataFrame) -> Figure:
    figure, row = canvas.panels(len(table), max(9.6 / max(len(table), 2), 2.4), 2.7)
    for axes, (name, line) in zip(row, table.iterrows(), strict=True):
        kept, colour = canvas.bulk(replicated[name]), canvas.RED if line["misfit"] else "black"
        axes.hist(kept.round(12), 15, color=canvas.BLUE, alpha=0.45)
        axes.axvline(line["log"], color=colour, linewidth=2)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.locator_params("x", nbins=3)
        canvas.title(axes, str(name), 26)
    figure.supxlabel("The line is the log, and the bars are its replicates.", fontsize=9)
    return figure


@jax.jit
def _next_mdp(key: PRNGKeyArray, posterior: MDPPosterior, rows: Rows) -> tuple[Any, list[Array]]:
    sweep_key, draw_key = jax.random.split(key)
    posterior = posterior.swept(sweep_key)
    mdp = posterior.draw(draw_key, 1, rows)
    noise = jax.numpy.broadcast_to(mdp.reward_sd, mdp.reward.shape)
    return posterior.latent, [mdp.kernel.dense()[0], mdp.reward[:, 0], noise[:, 0]]


def _describe(steps: Steps, n_actions: int, terminal: Bool[np.ndarray, "states"]) -> Statistics:
    outcome = _codes(steps.pair, steps.next_state)
    usual = pd.Series(np.bincount(outcome)[outcome]).groupby(steps.pair).max()
    statistics = {
        "mean reward": steps.reward.mean(),
        "share of steps that go the usual way": usual.sum() / len(outcome),
        "share of steps that stay put": (steps.next_state == steps.pair // n_actions).mean(),
    }
    if terminal.any():
        statistics["share of steps that end"] = terminal[steps.next_state].mean()
    return statistics


def predictive(
    posterior: MDPPosterior, table_of_log: Table, steps: Steps, group: str, n: int, seed: int
) -> Finding:
    """Each replicate keeps the log's states and actions, and redraws their outcomes in one MDP."""
    space, rng = posterior.space, np.random.default_rng(seed)
    tried = rng.permutation(np.unique(steps.pair))[: max(MOST_ENTRIES // space.n_states, 1)]
    used = np.isin(np.arange(space.n_pairs), tried)
    steps = steps.at(used[steps.pair])
    steps = steps.at(_some(len(steps.pair), rng))
    rows = Rows.where(used.reshape(space.allowed.shape), table_of_log)
    row_of = np.zeros(space.n_pairs + 1, int)
    row_of[np.asarray(rows.pair)] = np.arange(rows.size)
    row, terminal = row_of[steps.pair], np.asarray(space.exists & ~space.allowed.any(1))
    copies, noisy = [], False
    for key in jax.random.split(jax.random.key(seed), n):
        latent, drawn = _next_mdp(key, posterior, rows)
        posterior, (transition, mean, noise) = (
            replace(posterior, latent=latent),
            jax.device_get(drawn),
        )
        reward = mean[row] + noise[row] * rng.standard_normal(len(row))
        copy = Steps(steps.pair, draw_successors(rng, transition, row), reward)
        copies.append(_describe(copy, space.n_actions, terminal))
        noisy = noisy or bool(noise.any())
    require_no_divergence(posterior.latent)
    observed = _describe(steps, space.n_actions, terminal)
    slack = dict.fromkeys(observed, NEGLIGIBLE) | {"mean reward": NEGLIGIBLE * steps.reward.std()}
    if not noisy:  # Known rewards are no model of the logged ones.
        del observed["mean reward"]
    replicated = pd.DataFrame(copies)[list(observed)]
    table = _judged(observed, replicated, slack, one_sided=False)
    faults = [
        f"the {name} is {format_number(seen)} in the log, but {format_number(low)} to "
        f"{format_number(high)} in replicates"
        for name, seen, low, high, *_ in table[table["misfit"]].itertuples()
    ]
    sentence = f"Logs simulated from the {group} " + (
        f"do not look like this one: {'; '.join(faults)}." if faults else "look like this one."
    )
    plot = partial(_plot, table, replicated)
    return Finding(f"{group} predictive", not faults, sentence, table, plot, replicated)


def _entropy(codes: Int[np.ndarray, "steps"]) -> float:
    share = np.bincount(codes) / len(codes)
    return float(-(share * np.log(share)).sum())


def _told_by(steps: Steps, contexts: Mapping[str, np.ndarray]) -> Statistics:
    """What each context adds to (s, a): nats about the next state, and reward variance explained."""

    def unknown(cell: Int[np.ndarray, "steps"]) -> tuple[float, float]:
        mean = np.bincount(cell, steps.reward) / np.bincount(cell)
        entropy = _entropy(_codes(cell, steps.next_state)) - _entropy(cell)
        return entropy, float(np.mean((steps.reward - mean[cell]) ** 2))

    before, statistics = unknown(steps.pair), {}
    for name, cell in contexts.items():
        after = unknown(cell)
        statistics[f"next state from {name}"] = before[0] - after[0]
        if steps.reward.any():
            statistics[f"reward from {name}"] = before[1] - after[1]
    return statistics


def memory(steps: Steps, previous: Int[np.ndarray, "steps"], n: int, seed: int) -> Finding:
    """In any MDP the outcomes of a pair are exchangeable, so replicates shuffle them within pairs.

    Args:
        previous: The pair of the step before, or -1 at the start of an episode.
    """
    rng = np.random.default_rng(seed)
    # Clock time will not do for drift: visits that loop back fall close together. Counting a pair's
    # own visits does, once its last is left out, whose outcome is what made it the last.
    visits = pd.Series(steps.pair).groupby(steps.pair)
    before, after = visits.cumcount().to_numpy(), visits.cumcount(ascending=False).to_numpy()
    kept = np.flatnonzero((after > 0) & (before + after > 1))
    if not len(kept):
        sentence = "No action is taken three times in one state, so there is nothing to test."
        return Finding("Markov", None, sentence, pd.DataFrame(), lambda: canvas.panels()[0])
    kept = kept[_some(len(kept), rng)]
    kept = kept[np.argsort(steps.pair[kept], kind="stable")]
    pair, next_state, reward = steps.at(kept)
    # Ranks keep one huge reward from deciding the test.
    rank = pd.Series(np.nan_to_num(reward)).rank().to_numpy() - (len(kept) + 1) / 2
    steps = Steps(pd.factorize(pair)[0], next_state, rank / (rank.std() or 1))
    contexts = {
        "the step before": _codes(steps.pair, previous[kept] + 1),
        "the place in the log": _codes(steps.pair, 4 * before[kept] // (before + after)[kept]),
    }
    observed = _told_by(steps, contexts)
    shuffles = (np.argsort(steps.pair + rng.random(len(kept))) for _ in range(n))
    replicated = pd.DataFrame([_told_by(steps.at(order), contexts) for order in shuffles])
    table = _judged(observed, replicated, dict.fromkeys(observed, 1e-9), one_sided=True)
    faults = list(table.index[table["misfit"]])
    sentence = (
        f"The log is not Markov: beyond the state and action, one can predict the "
        f"{', and the '.join(faults)}. Add what is missing to the state, or split the log."
        if faults
        else "Given the state and action, outcomes show no sign of depending on the step before, "
        "or of drifting along the log."
    )
    plot = partial(_plot, table, replicated)
    return Finding("Markov", not faults, sentence, table, plot, replicated)
