"""Chains and other tasks that are not on a map."""

import numpy as np

from induct.environments.tabular import Environment, Outcome


def _require_size(name: str, size: int, least: int, most: int) -> None:
    if not least <= size <= most:
        raise ValueError(f"The size of {name} must be from {least} to {most:,}, not {size}.")


def nchain(size: int = 5, slip: float = 0.2) -> Environment:
    """Action 0 advances, and pays 10 at the far end; action 1 returns and pays 2 (Strens, 2000)."""
    _require_size("nchain", size, 2, 100_000)
    outcomes = []
    for s in range(size):
        for a, advance in enumerate((1 - slip, slip)):
            outcomes.append(Outcome(s, a, advance, min(s + 1, size - 1), 10 * (s == size - 1)))
            outcomes.append(Outcome(s, a, 1 - advance, 0, 2))
    return Environment.from_outcomes("nchain", outcomes, range(size), range(2))


def doubleloop() -> Environment:
    """Two loops of five steps: one pays 1 whatever is done, one pays 2 for five right actions."""
    outcomes = [Outcome(0, 0, 1, 1, 0), Outcome(0, 1, 1, 5, 0)]
    for a in range(2):
        outcomes += [Outcome(s, a, 1, (s + 1) % 5, s == 4) for s in range(1, 5)]
        outcomes += [Outcome(s, a, 1, a * (s + 1) % 9, 2 * (s == 8)) for s in range(5, 9)]
    return Environment.from_outcomes("doubleloop", outcomes, range(9), range(2))


def riverswim(size: int = 6) -> Environment:
    """Action 0 drifts to a bank that pays 0.005; action 1 swims towards one that pays 1."""
    _require_size("riverswim", size, 2, 100_000)
    last = size - 1
    outcomes = [Outcome(s, 0, 1, max(s - 1, 0), 0.005 * (s == 0)) for s in range(size)]
    outcomes += [Outcome(0, 1, 0.4, 0, 0), Outcome(0, 1, 0.6, 1, 0)]
    outcomes += [Outcome(last, 1, 0.6, last, 1), Outcome(last, 1, 0.4, last - 1, 0)]
    for s in range(1, last):
        outcomes += [Outcome(s, 1, p, s + move, 0) for move, p in ((-1, 0.05), (0, 0.6), (1, 0.35))]
    return Environment.from_outcomes("riverswim", outcomes, range(size), range(2))


def deepsea(size: int = 10, seed: int = 0) -> Environment:
    """An episode sinks through `size` rows. Going right costs 0.01 / size, and pays 1 if every
    move went right. Which action goes right differs between cells, by `seed`.
    """
    _require_size("deepsea", size, 1, 400)
    cells = [(row, column) for row in range(size) for column in range(row + 1)]
    index = {cell: s for s, cell in enumerate(cells)}
    rightward = np.random.default_rng(seed).integers(2, size=len(cells))
    outcomes = []
    for (row, column), s in index.items():
        for a in range(2):
            right, ends = a == rightward[s], row == size - 1
            below = s if ends else index[row + 1, column + 1 if right else max(column - 1, 0)]
            reward = right * ((column == size - 1) - 0.01 / size)
            outcomes.append(Outcome(s, a, 1, below, reward, ends))
    return Environment.from_outcomes(
        "deepsea", outcomes, range(len(cells)), range(2), cells=np.array(cells)
    )


def random_mdp(
    size: int = 30, n_actions: int = 3, successors: int = 3, seed: int = 0
) -> Environment:
    """Each pair has a few random successors and a standard normal reward.

    Action 0 can always lead to the next state on a ring, so that every state can be reached.
    """
    _require_size("random", size, successors, 1_000_000)
    rng = np.random.default_rng(seed)
    shape = (size, n_actions, successors)
    next_state = rng.integers(size, size=shape, dtype=np.int32)
    next_state[:, 0, 0] = (np.arange(size) + 1) % size
    return Environment(
        "random",
        range(size),
        range(n_actions),
        rng.dirichlet(np.ones(successors), shape[:2]),
        next_state,
        np.broadcast_to(rng.standard_normal((size, n_actions, 1)), shape),
        np.zeros(shape, bool),
        (np.arange(size) == 0) * 1.0,
    )
