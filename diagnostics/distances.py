"""How far two sets of draws are from each other."""

import numpy as np
from jaxtyping import Float
from scipy import stats

from induct.diagnostics.findings import NEGLIGIBLE_DIFFERENCE

Draws = Float[np.ndarray, "draws"]

# Two distributions disagree if more than this share of one lies outside the other.
MAX_DISTANCE = 0.5


def kuiper_distance(first: Draws, second: Draws) -> float:
    """The share of one distribution that does not overlap the other, from 0 to 1.

    This is Kuiper's distance, which is the total variation where the densities cross at most twice.
    """
    both = np.concatenate([first, second])
    ours, theirs = (np.searchsorted(np.sort(x), both, "right") / len(x) for x in (first, second))
    return float(np.ptp(ours - theirs))


def barely_differ(first: Draws, second: Draws) -> bool:
    """Two very narrow posteriors may not overlap, and still give the same answer."""
    distance = stats.wasserstein_distance(first, second)
    return bool(distance <= NEGLIGIBLE_DIFFERENCE * min(abs(first.mean()), abs(second.mean())))
