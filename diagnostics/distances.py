"""How far two sets of draws are from each other."""

import numpy as np
from jaxtyping import Float
from scipy import stats

from induct.diagnostics.findings import NEGLIGIBLE_DIFFERENCE

Draws = Float[np.ndarray, "draws"]


def kuiper_distance(first: Draws, second: Draws) -> float:
    """The share of one distribution that does not overlap the other, from 0 to 1.

    This is Kuiper's distance, max(F - G) + max(G - F) for the empirical CDFs F and G. It equals the
    total variation distance where the densities cross at most twice.
    """
    both = np.concatenate([first, second])
    first_cdf, second_cdf = (
        np.searchsorted(np.sort(draws), both, "right") / len(draws) for draws in (first, second)
    )
    return float(np.ptp(first_cdf - second_cdf))


def barely_differ(first: Draws, second: Draws) -> bool:
    """Whether the Wasserstein distance is a negligible share of both means.

    Two very narrow posteriors may not overlap, and still give the same answer.
    """
    distance = stats.wasserstein_distance(first, second)
    return bool(distance <= NEGLIGIBLE_DIFFERENCE * min(abs(first.mean()), abs(second.mean())))
