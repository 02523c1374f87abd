"""Which prior best predicts the next states of episodes that it has not seen?"""

import warnings
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, Int, PRNGKeyArray
from matplotlib.figure import Figure
from scipy import sparse

from induct.agents.offline.crossfit import assign_folds
from induct.beliefs.belief import Belief, EncodedBelief, require_belief
from induct.data import validation
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import under_priors
from induct.inference.chains import map_chain, map_posterior
from induct.mdp.core import MDP
from induct.mdp.rows import Rows
from induct.mdp.stats import SufficientStats, outcome_slots

Scores = Float[np.ndarray, "episodes"]
# A difference under this many nats, or under two standard errors, is a tie.
LEAST_DIFFERENCE = 4

# More episodes than this are left out in as many groups.
MAX_UNITS = 1000
# Importance sampling is tried while outcomes times draws are fewer than this.
MAX_IMPORTANCE_ENTRIES = 2**21
FOLDS = 5


def compare_priors(belief: Belief, priors: Any, *, draws: int = 500, seed: int = 0) -> Finding:
    """Ranks the belief's prior and others by how well they predict episodes that are left out.

    ArviZ's PSIS-LOO does it where it is reliable, and otherwise refitting on folds of episodes.
    """
    draws, seed = validation.whole("draws", draws, 100, 100_000), validation.seed(seed)
    encoded = {name: b.padded for name, b in under_priors(require_belief(belief), priors).items()}
    unit = assign_folds(belief.padded.log.episode, MAX_UNITS, seed)
    if unit.max() + 1 < FOLDS:
        raise ValueError(
            f"The log needs at least {FOLDS} transitions, so that some can be left out."
        )
    with jax.enable_x64(True):
        scores: dict[str, Scores] = {}
        for name, each in encoded.items():
            if (found := _by_importance(each, unit, draws, seed)) is None:
                refitted = {k: _by_refitting(v, unit, draws, seed) for k, v in encoded.items()}
                return _finding(refitted, f"by refitting on {FOLDS} folds")
            scores[name] = found
    return _finding(scores, "by PSIS-LOO")


def _by_importance(
    encoded: EncodedBelief, unit: Int[np.ndarray, "steps"], draws: int, seed: int
) -> Scores | None:
    stats, rows = encoded.stats, Rows.all(encoded.space, encoded.stats)
    if stats.count.size * draws > MAX_IMPORTANCE_ENTRIES:
        return None
    chances = map_posterior(seed, encoded, rows, draws, _outcome_chances, (stats,))
    slot, shape = outcome_slots(encoded.space, encoded.log.steps()), (unit.max() + 1, len(chances))
    counts = sparse.csr_array((np.ones(len(unit)), (unit, slot)), shape)
    return psis_loo(counts @ np.log(chances))


def _by_refitting(
    encoded: EncodedBelief, unit: Int[np.ndarray, "steps"], draws: int, seed: int
) -> Scores:
    """Each step is scored by its own predictive probability, given the other folds."""
    stats, slot, each = (
        encoded.stats,
        outcome_slots(encoded.space, encoded.log.steps()),
        draws // FOLDS,
    )
    rows, scores = Rows.all(encoded.space, stats), np.zeros(len(unit))
    for fold in range(FOLDS):
        held_out = unit % FOLDS == fold
        rest = encoded.with_only(~held_out).chain(seed)
        batches = map_chain(seed, fold, rest, rows, each, _outcome_chances, (stats,))
        scores[held_out] = np.log(sum(b.sum(-1) for b in batches) / each)[slot[held_out]]
    return np.bincount(unit, scores)


def _outcome_chances(
    key: PRNGKeyArray, mdp: MDP, stats: SufficientStats
) -> Float[Array, "outcomes draws"]:
    return jnp.maximum(mdp.kernel.split(mdp.rows, stats).seen, 1e-300)


def psis_loo(log_likelihood: Float[np.ndarray, "episodes draws"]) -> Scores | None:
    """ArviZ's leave-one-out scores, or None if its Pareto k says that they cannot be trusted."""
    from arviz_stats import loo

    # ArviZ cannot fit a tail to a likelihood that is the same in every draw, and none is needed.
    varies, scores = np.ptp(log_likelihood, axis=1) > 1e-9, log_likelihood[:, 0].copy()
    if not varies.any():
        return scores
    data = xr.Dataset({"moves": (("chain", "draw", "episode"), log_likelihood[varies].T[None])})
    tree = xr.DataTree.from_dict({"posterior": data.isel(episode=0), "log_likelihood": data})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter")
        try:
            result = loo(tree, pointwise=True, reff=1.0)
        except ValueError:  # The largest weights tie, so there is no k.
            return None
    scores[varies] = result.elpd_i.values
    return scores if (result.pareto_k.values <= result.good_k).all() else None


def _finding(scores: Mapping[str, Scores], how: str) -> Finding:
    """It passes unless another prior is clearly better than the first."""
    each = pd.DataFrame(scores).rename_axis(index="episode", columns="prior")
    own, best = each.columns[0], each.sum().idxmax()
    behind = each.sub(each[best], axis=0)
    table = pd.DataFrame(
        {
            "elpd": each.sum(),
            "difference": behind.sum(),
            "standard error": behind.std() * np.sqrt(len(each)),
        }
    ).sort_values("elpd", ascending=False)
    worse = -table["difference"] > np.maximum(2 * table["standard error"], LEAST_DIFFERENCE)
    second, (_, gap, error) = table.index[1], table.iloc[1]
    sentence = (
        f"The prior {best} predicts next states best, {'clearly' if worse[second] else 'but not clearly'}"
        f": {second} is {-gap:,.1f} ± {error:,.1f} nats behind ({how}). Rewards are not scored."
    )

    def plot() -> Figure:
        figure, (axes,) = canvas.panels(height=canvas.listed_height(len(table)))
        reach = 2 * table["standard error"]
        axes.errorbar(
            table["difference"], range(len(table)), xerr=reach, fmt="o", color=canvas.BLUE
        )
        axes.axvline(0, color="black", linestyle=":")
        canvas.name_rows(axes, table.index)
        axes.set_xlabel("log predictive probability, less the best (± 2 standard errors)")
        canvas.title(axes, "Prediction of held-out episodes")
        return figure

    return Finding("priors", not worse[own], sentence, table, plot, each)
