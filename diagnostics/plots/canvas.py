"""What all plots share: figures that need no pyplot, safe labels, and ways to draw a distribution."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from induct.diagnostics.estimate import HIGH_QUANTILE, LOW_QUANTILE
from induct.diagnostics.plots.fonts import fallback_fonts
from induct.diagnostics.terms import Terms

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS: tuple[str, ...] = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#555555",
)
BLUE, RED, GREEN = COLOURS[:3]
GREY, LIGHT_GREY = "#bbbbbb", "#dddddd"
# The widths, in inches, of a figure of one panel and of several.
NARROW_FIGURE, WIDE_FIGURE = 6.4, 9.6
# More labels than this cannot be read on one axis.
MAX_LABELS = 30
# The median, and the ends of the central 50% and 90% intervals.
QUANTILES = (LOW_QUANTILE, 0.25, 0.5, 0.75, HIGH_QUANTILE)


def to_png(figure: Figure, dpi: int) -> bytes:
    """Render a figure as the bytes of a PNG file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


class NotebookFigure(Figure):
    """A figure that shows as the value of a notebook cell, whatever the backend.

    Characters that its font lacks are drawn in any installed font that has them.
    """

    def draw(self, renderer: RendererBase) -> None:
        with fallback_fonts(self):
            super().draw(renderer)

    def get_tightbbox(self, *args: Any, **kwargs: Any) -> Bbox:
        with fallback_fonts(self):
            return super().get_tightbbox(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        return to_png(self, dpi=100)


def panels(
    n: int = 1, *, width: float | None = None, height: float = 3.3
) -> tuple[NotebookFigure, list[Axes]]:
    """Make a figure of `n` axes side by side.

    Args:
        n: The number of axes.
        width: Of each, in inches. By default they share `WIDE_FIGURE`, or one has `NARROW_FIGURE`.
        height: In inches.
    """
    if width is None:
        width = NARROW_FIGURE if n == 1 else WIDE_FIGURE / n
    figure = NotebookFigure(figsize=(width * n, height), layout="constrained")
    row = list(figure.subplots(1, n, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def height_for_rows(n_rows: int) -> float:
    """The height, in inches, of a plot with this many labelled rows, its title and its x axis."""
    return 1.3 + 0.24 * max(n_rows, 4)


def plain_label(label: Any, max_length: int = 28) -> str:
    """A label that matplotlib prints as it is, on one line and cut to length."""
    text = "".join(c if c.isprintable() else " " for c in str(label))
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    # Matplotlib would read the text between two dollar signs as mathematics.
    return text.replace("$", r"\$")


def axis_label(terms: Terms, quantity: str) -> str:
    """A quantity's name and the result's unit, either of which may hold the user's own text."""
    return plain_label(terms.with_unit(quantity), 60)


def title(axes: Axes, text: str, width: int = 70) -> None:
    """Set a title at the left, wrapped at `width` characters."""
    axes.set_title(textwrap.fill(text, width), loc="left", fontsize=10.5)


def legend(axes: Axes, entries: Sequence[tuple[Any, Any]]) -> None:
    """Add a legend of (artist, label) entries. The labels may be the user's own text."""
    artists = [artist for artist, _ in entries]
    # Matplotlib would drop a label that begins with an underscore, so the texts are set afterwards.
    box = axes.legend(artists, ["label"] * len(artists), frameon=False, fontsize=9)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set_text(plain_label(label, 40))


def label_rows(axes: Axes, labels: Iterable[Any]) -> None:
    """Label the rows 0, 1, ... from the top down."""
    texts = [plain_label(label, 36) for label in labels]
    axes.set_yticks(range(len(texts)), texts, fontsize=9)
    axes.set_ylim(len(texts) - 0.4, -0.6)


def hide_y_axis(axes: Axes) -> None:
    """Remove the y axis, where heights only show a shape."""
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def without_outliers(draws: ArrayLike) -> Float[np.ndarray, "kept"]:
    """The draws without far outliers, which would squeeze the rest into a line."""
    flat = np.ravel(draws)
    low, high = np.quantile(flat, [0.02, 0.98])
    margin = (high - low) / 2
    return flat[(flat >= low - margin) & (flat <= high + margin)]


def _estimate_density(
    draws: ArrayLike,
) -> tuple[Float[np.ndarray, "grid"], Float[np.ndarray, "grid"]]:
    """A grid and ArviZ's kernel density estimate on it; a spike of height 1 if the draws are all the same."""
    from arviz_stats.base import array_stats

    kept = without_outliers(draws)
    if np.ptp(kept) <= 1e-9 * abs(kept).max():
        return np.full(3, kept[0]), np.array([0.0, 1.0, 0.0])
    grid, height, _ = array_stats.kde(
        kept, bw="scott", bound_correction=False, extend=True, extend_fct=0.5
    )
    return grid, height


def density(axes: Axes, draws: ArrayLike, colour: str = BLUE, shade: bool = True) -> Line2D:
    """Draw a density, shaded over its central 90% if `shade`. Return its line, for a legend."""
    grid, height = _estimate_density(draws)
    low, high = np.quantile(np.ravel(draws), [LOW_QUANTILE, HIGH_QUANTILE])
    inside = (grid >= low) & (grid <= high) & shade
    axes.fill_between(grid, height, where=inside, color=colour, alpha=0.22, linewidth=0)
    hide_y_axis(axes)
    return axes.plot(grid, height, color=colour)[0]


def ridges(axes: Axes, rows: Sequence[ArrayLike], labels: Iterable[Any]) -> None:
    """Draw a labelled row for each set of draws: its density, median, and 50% and 90% intervals."""
    for y, draws in enumerate(rows):
        grid, height = _estimate_density(draws)
        # The y axis points down, and every density is scaled to the same height.
        top = y - 0.7 * height / height.max()
        axes.fill_between(grid, y, top, color=BLUE, alpha=0.25, linewidth=0)
        low, lower, middle, upper, high = np.quantile(np.ravel(draws), QUANTILES)
        axes.hlines([y, y], [low, lower], [high, upper], BLUE, linewidth=[1.2, 3])
        axes.plot(middle, y, "o", color="white", markeredgecolor=BLUE, markersize=4.5)
    label_rows(axes, labels)
    axes.set_ylim(len(rows) - 0.6, -0.9)


def intervals(
    axes: Axes, middle: pd.Series, low: ArrayLike, high: ArrayLike, is_flagged: ArrayLike
) -> None:
    """Draw a point and an interval in a row for each label of `middle`, in red where it is flagged."""
    colours, rows = np.where(is_flagged, RED, BLUE).tolist(), np.arange(len(middle))
    axes.hlines(rows, low, high, colours)
    axes.scatter(middle, rows, c=colours)
    label_rows(axes, middle.index)


def fan(axes: Axes, x: ArrayLike, draws: Float[np.ndarray, "draws x"]) -> None:
    """Draw a fan chart along `x`: the median, in bands of the 50% and 90% intervals."""
    low, lower, middle, upper, high = np.quantile(draws, QUANTILES, 0)
    outer = axes.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0)
    inner = axes.fill_between(x, lower, upper, color=BLUE, alpha=0.35, linewidth=0)
    line = axes.plot(x, middle, color=BLUE)[0]
    legend(axes, [(line, "median"), (inner, "50%"), (outer, "90%")])
