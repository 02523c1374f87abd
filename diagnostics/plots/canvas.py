"""What all plots share: a figure that needs no pyplot, labels kept as text, and a few marks."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from induct.diagnostics.estimate import LEVEL

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
BLUE, RED, GREEN = COLOURS[:3]
# More labels than this cannot be read on one axis.
MOST_LABELS = 30
QUANTILES = ((1 - LEVEL) / 2, 0.25, 0.5, 0.75, (1 + LEVEL) / 2)


def png(figure: Figure, dpi: int) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


class Picture(Figure):
    """A figure that shows as the value of a notebook cell, whatever the backend."""

    def _repr_png_(self) -> bytes:
        return png(self, 100)


def panels(n: int = 1, width: float = 6.4, height: float = 3.3) -> tuple[Picture, list[Axes]]:
    """`n` axes side by side, each of this size in inches."""
    figure = Picture(figsize=(width * n, height), layout="constrained")
    row = list(figure.subplots(1, n, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def listed_height(items: int) -> float:
    return 1.3 + 0.24 * max(items, 4)


def plain(label: Any, most: int = 28) -> str:
    """A label that matplotlib prints as it is, on one line and cut to length."""
    text = "".join(c if c.isprintable() else " " for c in str(label))
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def title(axes: Axes, text: str, width: int = 70) -> None:
    axes.set_title(textwrap.fill(text, width), loc="left", fontsize=10.5)


def legend(axes: Axes, entries: Sequence[tuple[Any, Any]]) -> None:
    """Of (mark, label). Matplotlib would drop a label that begins with an underscore."""
    marks = [mark for mark, _ in entries]
    box = axes.legend(marks, ["label"] * len(marks), frameon=False, fontsize=9)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set_text(plain(label, 40))


def name_rows(axes: Axes, labels: Iterable[Any]) -> None:
    """Labels the rows 0, 1, ... from the top down."""
    texts = [plain(label, 36) for label in labels]
    axes.set_yticks(range(len(texts)), texts, fontsize=9)
    axes.set_ylim(len(texts) - 0.4, -0.6)


def bulk(draws: ArrayLike) -> Float[np.ndarray, "kept"]:
    """The draws without far outliers, which would squeeze the rest into a line."""
    flat = np.ravel(draws)
    low, high = np.quantile(flat, [0.02, 0.98])
    return flat[(flat >= low - (high - low) / 2) & (flat <= high + (high - low) / 2)]


def curve(draws: ArrayLike) -> tuple[Float[np.ndarray, "grid"], Float[np.ndarray, "grid"]]:
    """ArviZ's density estimate; a spike of height 1 if the draws are all the same."""
    from arviz_stats.base import array_stats

    kept = bulk(draws)
    if np.ptp(kept) <= 1e-9 * abs(kept).max():
        return np.full(3, kept[0]), np.array([0.0, 1.0, 0.0])
    grid, height, _ = array_stats.kde(
        kept, bw="scott", bound_correction=False, extend=True, extend_fct=0.5
    )
    return grid, height


def density(axes: Axes, draws: ArrayLike, colour: str = BLUE, shade: bool = True) -> Any:
    """Shades the central 90%."""
    grid, height = curve(draws)
    low, high = np.quantile(np.ravel(draws), [QUANTILES[0], QUANTILES[-1]])
    inside = (grid >= low) & (grid <= high) & shade
    axes.fill_between(grid, height, where=inside, color=colour, alpha=0.22, linewidth=0)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    return axes.plot(grid, height, color=colour)[0]


def ridges(axes: Axes, rows: Sequence[ArrayLike], labels: Iterable[Any]) -> None:
    """One density a row, all of one height, on its median and its 50% and 90% intervals."""
    for y, draws in enumerate(rows):
        grid, height = curve(draws)
        top = y - 0.7 * height / height.max()
        axes.fill_between(grid, y, top, color=BLUE, alpha=0.25, linewidth=0)
        low, lower, middle, upper, high = np.quantile(np.ravel(draws), QUANTILES)
        axes.hlines([y, y], [low, lower], [high, upper], BLUE, linewidth=[1.2, 3])
        axes.plot(middle, y, "o", color="white", markeredgecolor=BLUE, markersize=4.5)
    name_rows(axes, labels)
    axes.set_ylim(len(rows) - 0.6, -0.9)


def fan(axes: Axes, x: ArrayLike, draws: Float[np.ndarray, "draws x"]) -> None:
    """The median, and the 50% and 90% intervals."""
    low, lower, middle, upper, high = np.quantile(draws, QUANTILES, 0)
    outer = axes.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0)
    inner = axes.fill_between(x, lower, upper, color=BLUE, alpha=0.35, linewidth=0)
    line = axes.plot(x, middle, color=BLUE)[0]
    legend(axes, [(line, "median"), (inner, "50%"), (outer, "90%")])
