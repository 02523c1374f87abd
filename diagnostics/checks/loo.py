"""Which prior best predicts the next states of episodes that it has not seen?

The log is left out a unit at a time. A unit is an episode, a block of steps if the log has few
episodes, or a group of episodes if it has very many.
"""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure
from scipy import sparse

from induct.agents.offline.crossfit import assign_folds, split_into_folds
from induct.beliefs.belief import Belief, EncodedBelief, require_log
from induct.data import validation
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import under_priors
from induct.inference.chains import map_chain, map_posterior
from induct.mdp.censored_kernels import continuing_mass
from induct.mdp.core import MDP
from induct.mdp.rows import Rows
from induct.mdp.stats import SufficientStats
from induct.mdp.steps import ANY_STATE, CONTINUING_STATE
from induct.mdp.tabulate import outcome_slots

# A difference in score is a tie if it is under this many nats, or this many standard errors.
MIN_DIFFERENCE_NATS = 4
MIN_DIFFERENCE_ERRORS = 2
# More episodes than this are dealt into this many units, which bounds the work of PSIS-LOO.
MAX_UNITS = 1000
# A log with counts has no episodes, and is dealt into this many units.
COUNTED_UNITS = 50
# PSIS-LOO holds the probability of every seen outcome in every draw. This bounds their number.
MAX_PSIS_ENTRIES = 2**21
# Without PSIS-LOO, each prior is refitted this many times.
FOLDS = 5

# The log predictive probability of each unit's next states.
Scores = Float[np.ndarray, "units"]
# How many times each step is in each unit, with a row for each unit.
Units: TypeAlias = sparse.csr_array


def compare_priors(belief: Belief, priors: Any, *, draws: int = 500, seed: int = 0) -> Finding:
    """Rank the belief's prior and others by how well they predict episodes that are left out.

    A prior's score is its expected log predictive density (elpd): the log probability of each
    episode's next states given the rest of the log, summed over episodes. A log of few episodes is
    cut into blocks. Rewards are not scored, because one prior may give them a probability and
    another a density, and those cannot be compared.

    The scores come from ArviZ's PSIS-LOO (Vehtari, Gelman and Gabry, 2017) if the problem is small
    and every Pareto k is good. Otherwise all the priors are refitted on 5 folds, and each held-out
    step is scored alone.

    It warns if another prior beats the belief's by over two standard errors and over 4 nats.

    Args:
        belief: From `fit`. Its prior is named "current".
        priors: A prior in any form that `fit` takes, a list of them, or a dict that names them.
            Each keeps the belief's declared structure.
        draws: The number of posterior draws for each prior, at least 100.
        seed: The same seed gives the same draws and folds.

    Returns:
        A finding whose table has each prior's `elpd`, its `difference` from the best, and the
            `standard error` of that difference, best first. Its `data` has the scores by episode.

    Raises:
        ValueError: If no prior is given, two have the same name, or the log has under 5 transitions.
    """
    draws, seed = validation.whole("draws", draws, 100, 100_000), validation.seed(seed)
    beliefs = under_priors(require_log(belief), priors)
    encoded = {name: each.padded for name, each in beliefs.items()}
    unit = _units(belief.padded, seed)
    if unit.shape[0] < FOLDS:
        raise ValueError(
            f"The log needs at least {FOLDS} transitions, so that some can be left out."
        )
    with jax.enable_x64(True):
        scores, how = _score_priors(encoded, unit, draws, seed)
    return _finding(scores, how)


def _units(encoded: EncodedBelief, seed: int) -> Units:
    """Whole episodes or, if rows have counts, random parts of those counts."""
    steps = encoded.steps
    if steps.count is None:
        unit = assign_folds(encoded.episode, MAX_UNITS, seed)
        return sparse.csr_array((steps.times, (unit, np.arange(len(unit)))))
    n_units = int(min(COUNTED_UNITS, steps.count.sum()))
    in_unit = split_into_folds(steps, encoded.episode, n_units, seed)
    return sparse.csr_array(np.array([in_unit(unit) for unit in range(n_units)]))


def _score_priors(
    beliefs: Mapping[str, EncodedBelief], unit: Units, draws: int, seed: int
) -> tuple[dict[str, Scores], str]:
    """Each prior's scores, and how they were computed. All use one way, so that they are comparable."""
    by_psis = {}
    for name, encoded in beliefs.items():
        if (scores := _score_by_psis(encoded, unit, draws, seed)) is None:
            break
        by_psis[name] = scores
    if len(by_psis) == len(beliefs):
        return by_psis, "by PSIS-LOO"
    refitted = {
        name: _score_by_refitting(encoded, unit, draws, seed) for name, encoded in beliefs.items()
    }
    return refitted, f"by refitting on {FOLDS} folds"


def _score_by_psis(encoded: EncodedBelief, unit: Units, draws: int, seed: int) -> Scores | None:
    """Scores by reweighting the whole log's posterior, or None if that is too large or unreliable."""
    stats, rows = encoded.stats, Rows.all(encoded.space, encoded.stats)
    if stats.count.size * draws > MAX_PSIS_ENTRIES:
        return None
    probabilities = map_posterior(seed, encoded, rows, draws, _outcome_probabilities, (stats,))
    outcome = outcome_slots(encoded.space, encoded.steps)
    step, count = np.arange(len(outcome)), np.ones(len(outcome))
    counts_by_unit = unit @ sparse.csr_array(
        (count, (step, outcome)), shape=(len(step), len(probabilities))
    )
    return psis_loo(counts_by_unit @ np.log(probabilities))


def psis_loo(log_likelihood: Float[np.ndarray, "units draws"]) -> Scores | None:
    """Compute leave-one-out scores by Pareto-smoothed importance sampling, with ArviZ.

    Args:
        log_likelihood: Of each unit, in each draw from the posterior given all the units.

    Returns:
        The log predictive probability of each unit, or None if a Pareto k is too high to trust.
    """
    from arviz_stats import loo

    # ArviZ cannot fit a tail to a likelihood that is the same in every draw, and none is needed.
    varies = np.ptp(log_likelihood, axis=1) > 1e-9
    scores = log_likelihood[:, 0].copy()
    if not varies.any():
        return scores
    data = xr.Dataset({"moves": (("chain", "draw", "episode"), log_likelihood[varies].T[None])})
    # ArviZ requires a group `posterior`, for which any variable by chain and draw will do.
    tree = xr.DataTree.from_dict({"posterior": data.isel(episode=0), "log_likelihood": data})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter")
        try:
            result = loo(tree, pointwise=True, reff=1.0)
        except ValueError:  # The largest weights tie, so there is no k.
            return None
    scores[varies] = result.elpd_i.values
    return scores if (result.pareto_k.values <= result.good_k).all() else None


def _score_by_refitting(encoded: EncodedBelief, unit: Units, draws: int, seed: int) -> Scores:
    """Score each step by its own predictive probability given the other folds, and sum by unit."""
    stats, rows = encoded.stats, Rows.all(encoded.space, encoded.stats)
    outcome = outcome_slots(encoded.space, encoded.steps)
    fold_draws, scores = draws // FOLDS, np.zeros(unit.shape[0])
    for fold in range(FOLDS):
        held_out = np.arange(len(scores)) % FOLDS == fold
        posterior = encoded.with_only((~held_out * 1) @ unit).chain(seed)
        batches = map_chain(
            seed, fold, posterior, rows, fold_draws, _outcome_probabilities, (stats,)
        )
        predictive: Any = sum(batch.sum(-1) for batch in batches) / fold_draws
        scores[held_out] = (unit @ np.log(predictive)[outcome])[held_out]
    return scores


def _outcome_probabilities(
    key: PRNGKeyArray, mdp: MDP, stats: SufficientStats
) -> Float[Array, "outcomes draws"]:
    """The probability of each outcome that the log holds, kept above 0 so that its log is finite."""
    probability = mdp.kernel.split(mdp.rows, stats.of_transitions()).seen
    if stats.censoring is not None:
        extra = stats.next_state[:, None] - mdp.n_states
        goes_on = stats.pairs.broadcast(
            continuing_mass(mdp.kernel, stats.censoring.continuing, mdp.n_draws)
        )
        probability = jnp.select(
            [extra == ANY_STATE, extra == CONTINUING_STATE], [1.0, goes_on], probability
        )
    return jnp.maximum(probability, 1e-300)


def _finding(scores: Mapping[str, Scores], how: str) -> Finding:
    """The first prior of `scores` is the belief's own."""
    by_unit = pd.DataFrame(scores).rename_axis(index="episode", columns="prior")
    own, best = by_unit.columns[0], by_unit.sum().idxmax()
    differences = by_unit.sub(by_unit[best], axis=0)
    table = pd.DataFrame(
        {
            "elpd": by_unit.sum(),
            "difference": differences.sum(),
            "standard error": differences.std() * np.sqrt(len(by_unit)),
        }
    ).sort_values("elpd", ascending=False)
    gap, error = -table["difference"], table["standard error"]
    clearly_worse = gap > np.maximum(MIN_DIFFERENCE_ERRORS * error, MIN_DIFFERENCE_NATS)
    second = table.index[1]
    how_clearly = "clearly" if clearly_worse[second] else "but not clearly"
    sentence = (
        f"The prior {best} predicts next states best, {how_clearly}: {second} is "
        f"{gap[second]:,.1f} ± {error[second]:,.1f} nats behind ({how}). Rewards are not scored."
    )
    passed = not clearly_worse[own]
    return Finding("priors", passed, sentence, table, partial(_plot, table), by_unit)


def _plot(table: pd.DataFrame) -> Figure:
    """Each prior's difference from the best, with error bars."""
    figure, (axes,) = canvas.panels(height=canvas.height_for_rows(len(table)))
    margin = 2 * table["standard error"]
    axes.errorbar(table["difference"], range(len(table)), xerr=margin, fmt="o", color=canvas.BLUE)
    axes.axvline(0, color="black", linestyle=":")
    canvas.label_rows(axes, table.index)
    axes.set_xlabel("log predictive probability, less the best (± 2 standard errors)")
    canvas.title(axes, "Prediction of held-out episodes")
    return figure
