"""Do the outcomes in a log depend only on the state and the action?"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from induct.beliefs.belief import Belief
from induct.data import validation
from induct.data.reading import read_log
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.replicates import (
    Statistics,
    joint_codes,
    judge_statistics,
    plot_replicates,
    subsample,
)
from induct.mdp.stats import Steps


def check_markov(log: Any, *, replicates: int = 200, seed: int = 0) -> Finding:
    """Whether the outcomes in a log, or a belief's log, depend on the step before, or drift."""
    log = log.ends.log if isinstance(log, Belief) else read_log(log)
    if log.censored.all():
        raise ValueError("The log has no transition whose outcome was seen.")
    steps = log.steps()._replace(
        next_state=np.where(log.terminated, len(log.states), log.next_state)
    )
    previous, seen = np.where(log.first, -1, np.roll(steps.pair, 1)), ~log.censored
    n = validation.whole("replicates", replicates, 20, 100_000)
    return _permutation_test(steps.select(seen), previous[seen], n, validation.seed(seed))


def _entropy(codes: Int[np.ndarray, "steps"]) -> float:
    share = np.bincount(codes) / len(codes)
    return float(-(share * np.log(share)).sum())


def _told_by(steps: Steps, contexts: Mapping[str, np.ndarray]) -> Statistics:
    """What each context adds to (s, a): nats about the next state, and reward variance explained."""

    def unknown(cell: Int[np.ndarray, "steps"]) -> tuple[float, float]:
        mean = np.bincount(cell, steps.reward) / np.bincount(cell)
        entropy = _entropy(joint_codes(cell, steps.next_state)) - _entropy(cell)
        return entropy, float(np.mean((steps.reward - mean[cell]) ** 2))

    before, statistics = unknown(steps.pair), {}
    for name, cell in contexts.items():
        after = unknown(cell)
        statistics[f"next state from {name}"] = before[0] - after[0]
        if steps.reward.any():
            statistics[f"reward from {name}"] = before[1] - after[1]
    return statistics


def _permutation_test(
    steps: Steps, previous: Int[np.ndarray, "steps"], n: int, seed: int
) -> Finding:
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
    kept = kept[subsample(len(kept), rng)]
    kept = kept[np.argsort(steps.pair[kept], kind="stable")]
    pair, next_state, reward = steps.select(kept)
    # Ranks keep one huge reward from deciding the test.
    rank = pd.Series(np.nan_to_num(reward)).rank().to_numpy() - (len(kept) + 1) / 2
    steps = Steps(pd.factorize(pair)[0], next_state, rank / (rank.std() or 1))
    contexts = {
        "the step before": joint_codes(steps.pair, previous[kept] + 1),
        "the place in the log": joint_codes(steps.pair, 4 * before[kept] // (before + after)[kept]),
    }
    observed = _told_by(steps, contexts)
    shuffles = (np.argsort(steps.pair + rng.random(len(kept))) for _ in range(n))
    replicated = pd.DataFrame([_told_by(steps.select(order), contexts) for order in shuffles])
    table = judge_statistics(observed, replicated, dict.fromkeys(observed, 1e-9), one_sided=True)
    faults = list(table.index[table["misfit"]])
    sentence = (
        f"The log is not Markov: beyond the state and action, one can predict the "
        f"{', and the '.join(faults)}. Add what is missing to the state, or split the log."
        if faults
        else "Given the state and action, outcomes show no sign of depending on the step before, "
        "or of drifting along the log."
    )
    plot = partial(plot_replicates, table, replicated)
    return Finding("Markov", not faults, sentence, table, plot, replicated)
