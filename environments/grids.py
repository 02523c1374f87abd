"""Navigation tasks on a grid, read from a text map: LavaLake, Maze and the user's own."""

from collections.abc import Iterator, Sequence

import numpy as np

from induct.environments.tabular import Environment, Outcome

Cell = tuple[int, int]
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left
# Bounds the time and memory of listing the outcomes. Each flag doubles the number of states.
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


def _read_map(layout: str | Sequence[str]) -> dict[Cell, str]:
    """Check a map, and return the mark of each cell that is not a wall, in reading order."""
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


def _destinations(
    marks: dict[Cell, str], cell: Cell, action: int, slip: float
) -> Iterator[tuple[float, Cell]]:
    """Yield the probability and the cell of going straight on, and of slipping to either side."""
    for quarter_turns, probability in ((0, 1 - slip), (1, slip / 2), (3, slip / 2)):
        down, right = MOVES[(action + quarter_turns) % len(MOVES)]
        target = (cell[0] + down, cell[1] + right)
        yield probability, target if target in marks else cell


def grid(
    layout: str | Sequence[str],
    *,
    slip: float = 0.2,
    step: float = -1.0,
    goal: float = 50.0,
    lava: float = -50.0,
    name: str = "grid",
) -> Environment:
    """Make a navigation task from a map.

    A map has one start `S`, and any number of floor `.`, wall `#`, goal `G`, lava `L` and flag `F`
    cells. Actions 0 to 3 go up, right, down and left. A move into a wall or off the map stays put.
    Stepping on lava or a goal pays its reward and leads to the start.

    On a map with flags, a goal is instead a cell to stand on. Any action there pays `goal` for each
    flag collected, and leads to the start with no flags.

    Args:
        layout: The rows of the map, as a list or as one text with white space between them.
        slip: The probability that a move goes sideways, half to each side.
        step: The reward of any other move.
        goal: The reward of a goal.
        lava: The reward of stepping on lava.
        name: The environment's name in results and plots.

    Returns:
        A task that never ends. With the cells that are not walls numbered in reading order, a state
            is `cell * 2**n_flags + held`, where `held` has one bit for each flag.

    Raises:
        ValueError: If the map is malformed or has over 1,000,000 states, or `slip` is not from 0 to 1.
    """
    if not 0 <= slip <= 1:
        raise ValueError(f"slip must be from 0 to 1, not {slip}.")
    marks = _read_map(layout)
    flags = [cell for cell in marks if marks[cell] == "F"]
    flag_bit = {cell: 1 << i for i, cell in enumerate(flags)}
    n_flag_sets = 2 ** len(flags)
    if len(marks) * n_flag_sets > MAX_STATES:
        raise ValueError(f"With {len(flags)} flags the map has over {MAX_STATES:,} states.")
    first_state = {cell: i * n_flag_sets for i, cell in enumerate(marks)}
    start = next(first_state[cell] for cell in marks if marks[cell] == "S")
    restart_reward = {"L": lava} if flags else {"L": lava, "G": goal}

    def outcomes(cell: Cell, held: int, action: int) -> Iterator[tuple[float, int, float]]:
        """Yield each outcome's probability, next state and reward."""
        if flags and marks[cell] == "G":
            yield 1, start, goal * held.bit_count()
            return
        for probability, target in _destinations(marks, cell, action, slip):
            if marks[target] in restart_reward:
                yield probability, start, restart_reward[marks[target]]
            else:
                yield probability, first_state[target] + (held | flag_bit.get(target, 0)), step

    listed = [
        Outcome(first_state[cell] + held, action, *outcome)
        for cell in marks
        for held in range(n_flag_sets)
        for action in range(len(MOVES))
        for outcome in outcomes(cell, held, action)
    ]
    cells = np.repeat(list(marks), n_flag_sets, 0)
    return Environment.from_outcomes(
        name, listed, range(len(cells)), range(len(MOVES)), start=start, cells=cells
    )


def lavalake(small: bool = False) -> Environment:
    """Make LavaLake, a grid on which the short way to the goal runs beside lava.

    The goal pays 50, lava costs 50, and any other move costs 1. The paper gives no 10x10 map and no
    chance of slipping. That map and the slip of 0.2 are this project's own, so learning curves need
    not match the paper's.

    Args:
        small: Use the 5x7 map in place of the 10x10 one.

    Returns:
        A task that never ends, as `grid` describes.
    """
    return grid(LAVALAKE_5X7, name="lavalake-5x7") if small else grid(LAVALAKE, name="lavalake")


def maze() -> Environment:
    """Make Maze (Strens, 2000), in which three flags are to be brought to the goal.

    The goal pays 1 for each flag, and nothing else pays. A move slips with probability 0.1.

    Returns:
        A task with 33 cells and 264 states that never ends, as `grid` describes.
    """
    return grid(MAZE, slip=0.1, step=0.0, goal=1.0, name="maze")
