"""Grid worlds from a text map."""

from collections.abc import Iterator, Sequence

import numpy as np

from induct.environments.tabular import Environment, Outcome

Cell = tuple[int, int]
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left
MAX_STATES = 1_000_000

LAVALAKE = """
S..LLLL..G
...LLLL...
....LL....
..........
..........
..........
..........
....LL....
...LLLL...
...LLLL...
"""
LAVALAKE_5X7 = """
S.LLL.G
.......
.......
.......
..LLL..
"""
MAZE = """
S#F.#.G
.#..#..
.......
##...##
......F
F.....#
"""


def _read(layout: str | Sequence[str]) -> dict[Cell, str]:
    lines = layout.split() if isinstance(layout, str) else list(layout)
    marks = {(r, c): mark for r, line in enumerate(lines) for c, mark in enumerate(line)}
    for (r, c), mark in marks.items():
        if mark not in "S.#GLF":
            raise ValueError(
                f"Row {r + 1}, column {c + 1} of the map is {mark!r}; a map holds only S . # G L F."
            )
    if len({len(line) for line in lines}) > 1:
        raise ValueError("The rows of the map differ in length.")
    if (starts := list(marks.values()).count("S")) != 1:
        raise ValueError(f"A map needs one start S, and this one has {starts}.")
    return {cell: mark for cell, mark in marks.items() if mark != "#"}


def _landings(
    marks: dict[Cell, str], cell: Cell, action: int, slip: float
) -> Iterator[tuple[float, Cell]]:
    for veer, probability in ((0, 1 - slip), (1, slip / 2), (3, slip / 2)):
        down, right = MOVES[(action + veer) % 4]
        landing = (cell[0] + down, cell[1] + right)
        yield probability, landing if landing in marks else cell


def grid(
    layout: str | Sequence[str],
    *,
    slip: float = 0.2,
    step: float = -1.0,
    goal: float = 50.0,
    lava: float = -50.0,
    name: str = "grid",
) -> Environment:
    """A task that never ends, on a map of S (start), . (floor), # (wall), G, L (lava) and F (flag).

    Actions 0 to 3 go up, right, down and left, and veer sideways with probability `slip`. Stepping
    on lava or the goal pays its reward and leads to the start; any other move pays `step`.
    On a map with flags the goal is a cell to stand on, where any action pays `goal` for each flag
    collected. States number the cells in reading order, times 2 ** flags, plus the flags held.
    """
    if not 0 <= slip <= 1:
        raise ValueError(f"slip must be from 0 to 1, not {slip}.")
    marks = _read(layout)
    bits = {cell: 1 << i for i, cell in enumerate(c for c in marks if marks[c] == "F")}
    holdings = 1 << len(bits)
    if len(marks) * holdings > MAX_STATES:
        raise ValueError(f"With {len(bits)} flags the map has over {MAX_STATES:,} states.")
    first = {cell: i * holdings for i, cell in enumerate(marks)}
    start = next(first[cell] for cell in marks if marks[cell] == "S")
    restarts = {"L": lava} if bits else {"L": lava, "G": goal}

    def outcomes(cell: Cell, held: int, action: int) -> Iterator[tuple[float, int, float]]:
        if bits and marks[cell] == "G":
            yield 1, start, goal * held.bit_count()
            return
        for probability, landing in _landings(marks, cell, action, slip):
            if marks[landing] in restarts:
                yield probability, start, restarts[marks[landing]]
            else:
                yield probability, first[landing] + (held | bits.get(landing, 0)), step

    listed = [
        Outcome(first[cell] + held, action, *outcome)
        for cell in marks
        for held in range(holdings)
        for action in range(4)
        for outcome in outcomes(cell, held, action)
    ]
    cells = np.repeat(list(marks), holdings, 0)
    return Environment.from_outcomes(
        name, listed, range(len(cells)), range(4), start=start, cells=cells
    )


def lavalake(small: bool = False) -> Environment:
    """The paper gives no 10x10 map and no slip: both are this project's own."""
    return grid(LAVALAKE_5X7, name="lavalake-5x7") if small else grid(LAVALAKE, name="lavalake")


def maze() -> Environment:
    """Three flags to bring to the goal: 33 cells and 264 states (Strens, 2000)."""
    return grid(MAZE, slip=0.1, step=0.0, goal=1.0, name="maze")
