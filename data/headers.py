"""Finding the header of a table that has a title, or details of its export, above it."""

import re
import statistics
from collections.abc import Sequence
from typing import Any

# The header is looked for in this many rows, which also show how wide the table is.
MAX_HEAD_ROWS = 200


def plain_name(name: Any) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def names_state(row: Sequence[Any]) -> bool:
    """Whether a cell of the row reads `state`, as one does in the header of most of our tables."""
    return "state" in map(plain_name, row)


def find_header(rows: Sequence[Sequence[Any]]) -> int | None:
    """The position of the header among the first rows of a table, or None if all are blank.

    It is the first row that is as wide as the data and is mostly filled. A row that names the
    column `state` is preferred, if it comes earlier, or follows a blank row or the names of groups.
    """
    filled = {
        position: columns
        for position, row in enumerate(rows[:MAX_HEAD_ROWS])
        if (columns := [column for column, cell in enumerate(row) if str(cell).strip()])
    }
    if not filled:
        return None
    widths = [columns[-1] + 1 for columns in filled.values()]
    width = statistics.median_high(widths[len(widths) // 2 :])

    def spans_data(position: int) -> bool:
        columns = filled[position]
        if str(rows[position][0]).startswith("#") and columns[-1] >= width:
            return False  # A comment that has separators in it.
        # The column of a saved index has no name.
        return columns[-1] + 1 >= width and len(columns) >= min(width - 1, width // 2 + 1)

    first = next(filter(spans_data, filled), min(filled))
    # The name of a group of columns leaves the cells after it blank.
    has_gaps = len(filled[first]) <= filled[first][-1] - filled[first][0]
    latest = first + 1 if has_gaps else first
    for position, columns in filled.items():
        may_be_header = position <= latest or position - 1 not in filled
        # Two cells above a wider table are a detail such as "State, Texas".
        if may_be_header and len(columns) >= min(width, 3) and names_state(rows[position]):
            return position
    return first
