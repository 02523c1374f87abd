"""The value of a planned policy, judged on data that had no part in choosing it."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Int
from scipy.stats import trim_mean

from induct.inference.direct import (
    Request,
    along_chain,
    answer_request,
    as_answer,
    joined,
    warmed_up,
)
from induct.inference.parallel import Progress, in_threads
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Answer
from induct.log import Log
from induct.models.rows import Rows
from induct.models.table import Table, tabulate
from induct.questions import Question, Weights

# A log with fewer episodes than this is cut into about as many blocks.
BLOCKS = 30
Planner = Callable[[int, MDPPosterior, Rows], Weights]


def assign_folds(log: Log, folds: int, seed: int) -> Int[np.ndarray, "rows"]:
    """Whole episodes go to one fold, unless they are few or one holds much of the log."""
    begins = log.first
    if log.n_episodes < BLOCKS or np.bincount(log.episode).max() > len(log) / 10:
        begins = begins | (np.arange(len(log)) % max(len(log) // BLOCKS, 1) == 0)
    unit = np.cumsum(begins) - 1
    return np.random.default_rng(seed).permutation(unit[-1] + 1)[unit] % folds


def cross_fitted(
    ask: Question,
    planner: Planner,
    used: Bool[np.ndarray, "states actions"],
    logged: Weights,
    folds: int,
    on_progress: Progress,
) -> tuple[Answer, Rows]:
    """Each fold's draws are for the policy planned on the other folds, moved to the folds' mean.

    They keep the spread of a single fold. Averaging would shrink it, but not the prior's pull on a
    fold, nor the gap to the policy planned on everything; and the folds are not independent.
    """
    encoded, each = ask.encoded, -(-ask.draws // folds)
    log = encoded.frame.log
    assert log is not None
    fold_of = assign_folds(log, folds, ask.seed)

    def part(chosen: Bool[np.ndarray, "rows"], chain: int) -> tuple[MDPPosterior, Rows]:
        columns = (log.state, log.action, np.nan_to_num(log.reward), log.next_state)
        state, action, reward, after = (column[chosen] for column in columns)
        table: Table = tabulate(
            encoded.space, state, action, reward, after, encoded.table.count.size
        )
        return warmed_up(ask.seed, encoded.prior, encoded.space, table, chain), Rows.where(
            used, table, True
        )

    def judge(fold: int, report: Progress) -> tuple[Any, Rows]:
        policy = planner(fold + 1, *part(fold_of != fold, 10 + 2 * fold))
        held_out, rows = part(fold_of == fold, chain := 11 + 2 * fold)
        request = Request(ask.query(rows, policy), ask.with_q, ask.query(rows, logged))
        return joined(
            along_chain(ask.seed, chain, held_out, rows, each, answer_request, (request,), report)
        ), rows

    def recentred(*parts: np.ndarray) -> np.ndarray:
        # Trimmed, since at discount 1 a rare draw that hardly ends has a huge value.
        means = [trim_mean(part, 0.05, -1)[..., None] for part in parts]
        moved = [part - mean + np.mean(means, 0) for part, mean in zip(parts, means, strict=True)]
        # Dealt out in turn, so that every chain has all the folds.
        return np.stack(moved, -1).reshape(*parts[0].shape[:-1], -1)[..., : ask.draws]

    drawn, rows = zip(*in_threads(judge, range(folds), on_progress), strict=True)
    return as_answer(*jax.tree.map(recentred, *drawn)), rows[0]
