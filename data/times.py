"""The cells of a column as dates and times, in ISO 8601 or in the layouts that people type."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from induct.data.cells import distinct_texts, for_rows, refuse_first

_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_DAYS = (
    *(f"%{a}{mark}%{b}{mark}%{year}" for a, b in ("dm", "md") for mark in "/.-" for year in "Yy"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y", "%b %Y"),
)
_LAYOUTS = (*_DAYS, *(f"{day} {clock}" for day in _DAYS for clock in _CLOCKS), *_CLOCKS)
# Two-digit years that seem further apart than this would be closer in other centuries.
MAX_TWO_DIGIT_SPAN = 50
_REMEDY = "Write dates as 2024-01-31."


def typed_times(cells: pd.Series) -> np.ndarray | None:
    """A column of a date or duration type as datetime64 in UTC, or timedelta64; else None."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind not in "mM":
        return None
    refuse_first(cells.isna().to_numpy(), "is not a time.")
    if cells.dtype.kind == "m":
        return cells.to_numpy()
    return pd.DatetimeIndex(pd.to_datetime(cells, utc=True)).tz_localize(None).to_numpy()


def parse_dates(cells: pd.Series, from_text: bool) -> np.ndarray:
    """Texts of one layout as datetime64. Those with a time zone are given in UTC."""
    codes, listed = distinct_texts(cells, from_text)
    refuse_first(codes < 0, "is not a time.")
    texts = pd.Series(listed, dtype="str")
    # pandas reads "today" and "now" in every layout.
    readings = _readings(texts.where(texts.str.contains("[0-9]"), ""))
    layout = max(readings, key=lambda layout: readings[layout].notna().sum())
    refuse_first(
        readings[layout].isna().to_numpy()[codes],
        f"is not a number or a date like the others. {_REMEDY}",
    )
    years = readings[layout].dt.year.to_numpy()
    if "%y" in layout:
        refuse_first(
            (years - years.min() > MAX_TWO_DIGIT_SPAN)[codes],
            f"has a year of two digits, and could be before or after {listed[years.argmin()]!r}. "
            + _REMEDY,
        )
    complete = [dates for dates in readings.values() if dates.notna().all()]
    return _day_or_month_first(complete, codes).to_numpy()[codes]


def _readings(texts: pd.Series) -> dict[str, pd.Series]:
    """The dates as ISO 8601 or, failing that, in each layout that the first of them may have."""

    def read(texts: pd.Series, layout: str) -> pd.Series:
        dates = pd.to_datetime(texts, format=layout, utc=True, errors="coerce")
        return dates.dt.tz_localize(None)

    iso = read(texts, "ISO8601")
    if iso.notna().all():
        return {"ISO8601": iso}
    first = texts[texts != ""].head(1)
    fitting = [layout for layout in _LAYOUTS if read(first, layout).notna().any()]
    return {"ISO8601": iso} | {layout: read(texts, layout) for layout in fitting}


def _day_or_month_first(readings: list[pd.Series], codes: Int[np.ndarray, "rows"]) -> pd.Series:
    """One of the readings that fit all the dates, if they agree on order and on missed steps.

    They do if only one of the first two fields varies. It then counts days if all the dates are
    in one year, and months otherwise.
    """
    first, last = readings[0], readings[-1]
    differs = (first != last).to_numpy()
    if not differs.any():
        return first
    constant = "month" if first.dt.year.nunique() == 1 else "day"
    regular = [dates for dates in readings if getattr(dates.dt, constant).nunique() == 1]
    refuse_first(
        for_rows(differs & (not regular), codes),
        f"could be day first or month first, and the order or the gaps depend on it. {_REMEDY}",
    )
    return regular[0]
