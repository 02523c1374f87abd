"""Does the model fit the log? These checks need no policy."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Int
from scipy import sparse

from induct import checks
from induct.belief import Belief, Encoded
from induct.crossfit import assign_folds
from induct.diagnostics.findings import Finding
from induct.diagnostics.replicates import memory, predictive
from induct.diagnostics.scores import Scores, outcome_chances, psis_loo, ranking
from induct.inference.direct import along_chain, over_posterior
from induct.models.rows import Rows
from induct.reading import read_log
from induct.revisiting import require_belief, seen_log, slots_of, steps_of, thinned, under_priors

# More episodes than this are left out in as many groups.
MOST_UNITS = 1000
# Importance sampling is tried while outcomes times draws are fewer than this.
MOST_CHANCES = 2**21
FOLDS = 5


def check_predictive(
    belief: Belief, group: str = "posterior", *, replicates: int = 100, seed: int = 0
) -> Finding:
    """Whether logs simulated from the "posterior", or from the "prior", look like the real one."""
    encoded, seed = require_belief(belief).padded, checks.seed(seed)
    group = checks.one_of("group", group, ("posterior", "prior"))
    n, steps = checks.whole("replicates", replicates, 20, 100_000), steps_of(seen_log(encoded))
    with jax.enable_x64(True):
        source = thinned(encoded, np.zeros(len(steps.pair), bool)) if group == "prior" else encoded
        return predictive(source.chain(seed), encoded.table, steps, group, n, seed)


def check_markov(log: Any, *, replicates: int = 200, seed: int = 0) -> Finding:
    """Whether the outcomes in a log, or a belief's log, depend on the step before, or drift."""
    log = log.endings.log if isinstance(log, Belief) else read_log(log)
    if log.censored.all():
        raise ValueError("The log has no transition whose outcome was seen.")
    steps = steps_of(log)
    steps = steps._replace(next_state=np.where(log.terminated, len(log.states), log.next_state))
    previous, seen = np.where(log.first, -1, np.roll(steps.pair, 1)), ~log.censored
    n = checks.whole("replicates", replicates, 20, 100_000)
    return memory(steps.at(seen), previous[seen], n, checks.seed(seed))


def _by_importance(
    encoded: Encoded, unit: Int[np.ndarray, "steps"], draws: int, seed: int
) -> Scores | None:
    table, rows = encoded.table, Rows.all(encoded.space, encoded.table)
    if table.count.size * draws > MOST_CHANCES:
        return None
    chain_at = partial(encoded.chain, seed)
    chances = over_posterior(seed, chain_at, rows, draws, outcome_chances, (table,))
    shape = (unit.max() + 1, len(chances))
    counts = sparse.csr_array((np.ones(len(unit)), (unit, slots_of(encoded))), shape)
    return psis_loo(counts @ np.log(chances))


def _by_refitting(
    encoded: Encoded, unit: Int[np.ndarray, "steps"], draws: int, seed: int
) -> Scores:
    """Each step is scored by its own predictive probability, given the other folds."""
    table, slot, each = encoded.table, slots_of(encoded), draws // FOLDS
    rows, scores = Rows.all(encoded.space, table), np.zeros(len(unit))
    for fold in range(FOLDS):
        held_out = unit % FOLDS == fold
        rest = thinned(encoded, ~held_out).chain(seed)
        batches = along_chain(seed, fold, rest, rows, each, outcome_chances, (table,), int)
        scores[held_out] = np.log(sum(b.sum(-1) for b in batches) / each)[slot[held_out]]
    return np.bincount(unit, scores)


def compare_priors(belief: Belief, priors: Any, *, draws: int = 500, seed: int = 0) -> Finding:
    """Ranks the belief's prior and others by how well they predict episodes that are left out.

    ArviZ's PSIS-LOO does it where it is reliable, and otherwise refitting on folds of episodes.

    Args:
        priors: Anything that `fit` takes, a list of such, or a dict that names them.
    """
    draws, seed = checks.whole("draws", draws, 100, 100_000), checks.seed(seed)
    encoded = {name: b.padded for name, b in under_priors(require_belief(belief), priors).items()}
    unit = assign_folds(seen_log(belief.padded), MOST_UNITS, seed)
    if unit.max() + 1 < FOLDS:
        raise ValueError(
            f"The log needs at least {FOLDS} transitions, so that some can be left out."
        )
    with jax.enable_x64(True):
        scores: dict[str, Scores] = {}
        for name, each in encoded.items():
            if (found := _by_importance(each, unit, draws, seed)) is None:
                refitted = {k: _by_refitting(v, unit, draws, seed) for k, v in encoded.items()}
                return ranking(refitted, f"by refitting on {FOLDS} folds")
            scores[name] = found
    return ranking(scores, "by PSIS-LOO")
