"""Priors ranked by how well they predict the next states of episodes that they have not seen."""

import warnings
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from induct.diagnostics import canvas
from induct.diagnostics.findings import Finding
from induct.models.mdp import MDP
from induct.models.table import Table

Scores = Float[np.ndarray, "episodes"]
# A difference under this many nats, or under two standard errors, is a tie.
LEAST_DIFFERENCE = 4


def outcome_chances(key: PRNGKeyArray, mdp: MDP, table: Table) -> Float[Array, "outcomes draws"]:
    return jnp.maximum(mdp.kernel.split(mdp.rows, table).seen, 1e-300)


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


def ranking(scores: Mapping[str, Scores], how: str) -> Finding:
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
