"""Variances from few observations."""

from typing import Any

# A variance is pooled with this many observations of a wider group's, so that a few equal numbers
# do not make their mean look certain.
POOLED_WEIGHT = 2
# The wider group's variance is lowered to the largest that the own data allow at the level 0.001,
# of which this is the normal quantile.
RULED_OUT_SCORE = -3.09


def moderated_variance(scatter: Any, repeats: Any, pooled: Any) -> Any:
    """Each group's variance, helped by that of a wider group (as in Smyth, 2004), in NumPy or JAX.

    Args:
        scatter: The sum of each group's squared deviations, as an array.
        repeats: Its degrees of freedom.
        pooled: The wider group's variance.
    """
    borrowed = borrowed_variance(scatter, repeats, pooled)
    return (scatter + POOLED_WEIGHT * borrowed) / (repeats + POOLED_WEIGHT)


def borrowed_variance(scatter: Any, repeats: Any, pooled: Any) -> Any:
    """The wider group's variance, lowered in each group whose own scatter rules it out.

    So a quiet action stays quiet beside one whose rewards vary a thousand times as much. The
    arguments are those of `moderated_variance`.
    """
    xp = scatter.__array_namespace__()
    least = _chi_square_quantile(repeats, RULED_OUT_SCORE)
    informs = (scatter > 0) & (least > 0)
    return xp.minimum(pooled, xp.where(informs, scatter / xp.where(informs, least, 1), xp.inf))


def least_variance(scatter: Any, repeats: Any) -> Any:
    """The least variance that each group's own scatter does not rule out."""
    return scatter / _chi_square_quantile(repeats, -RULED_OUT_SCORE).clip(1)


def _chi_square_quantile(repeats: Any, score: float) -> Any:
    """By Wilson and Hilferty (1931). The lower one is negative, and rules nothing out, below 3 repeats."""
    width = 2 / (9 * (repeats + (repeats == 0)))
    return repeats * (1 - width + score * width**0.5) ** 3
