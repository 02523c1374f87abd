"""Benchmark tasks that have no map: NChain, DoubleLoop, RiverSwim, DeepSea and random MDPs."""

import numpy as np

from induct.environments.tabular import Environment, Outcome

# These bound the time and memory of listing a task's outcomes. DeepSea has size² / 2 states.
MAX_CHAIN_SIZE = 100_000
MAX_DEEPSEA_SIZE = 400
MAX_RANDOM_SIZE = 1_000_000


def _require_size(name: str, size: int, min_size: int, max_size: int) -> None:
    if not min_size <= size <= max_size:
        raise ValueError(f"The size of {name} must be from {min_size} to {max_size:,}, not {size}.")


def nchain(size: int = 5, slip: float = 0.2) -> Environment:
    """Make NChain (Strens, 2000), in which a small quick reward hides a large distant one.

    Action 0 advances one state. In the last state it stays there and pays 10. Action 1 returns to
    state 0 and pays 2.

    Args:
        size: The number of states, from 2 to 100,000.
        slip: The probability that an action has the other's effect.

    Returns:
        A task that starts in state 0 and never ends.
    """
    _require_size("nchain", size, 2, MAX_CHAIN_SIZE)
    last = size - 1
    outcomes = []
    for s in range(size):
        for a, advance in enumerate((1 - slip, slip)):
            outcomes.append(Outcome(s, a, advance, min(s + 1, last), 10 if s == last else 0))
            outcomes.append(Outcome(s, a, 1 - advance, 0, 2))
    return Environment.from_outcomes("nchain", outcomes, range(size), range(2))


def doubleloop() -> Environment:
    """Make DoubleLoop (Strens, 2000): two deterministic loops of five steps that meet in state 0.

    Action 0 enters the loop through states 1 to 4, which pays 1 at its end whatever is done. Action 1
    enters the loop through states 5 to 8, which pays 2 at its end. In that loop, action 0 returns to
    state 0 at once.

    Returns:
        A task with 9 states and 2 actions that starts in state 0 and never ends.
    """
    outcomes = [Outcome(0, 0, 1, 1, 0), Outcome(0, 1, 1, 5, 0)]
    for a in range(2):
        for s in range(1, 5):
            outcomes.append(Outcome(s, a, 1, (s + 1) % 5, 1 if s == 4 else 0))
        for s in range(5, 9):
            next_state = (s + 1) % 9 if a == 1 else 0
            outcomes.append(Outcome(s, a, 1, next_state, 2 if s == 8 else 0))
    return Environment.from_outcomes("doubleloop", outcomes, range(9), range(2))


def riverswim(size: int = 6) -> Environment:
    """Make RiverSwim, in which the large reward lies upstream and the current pushes back.

    Action 0 drifts one state downstream, and pays 0.005 in state 0. Action 1 swims upstream. In
    midstream it advances with probability 0.35, stays with 0.6 and falls back with 0.05. In the last
    state it stays and pays 1 with probability 0.6.

    Args:
        size: The number of states, from 2 to 100,000.

    Returns:
        A task that starts in state 0 and never ends.
    """
    _require_size("riverswim", size, 2, MAX_CHAIN_SIZE)
    last = size - 1
    outcomes = [Outcome(s, 0, 1, max(s - 1, 0), 0.005 if s == 0 else 0) for s in range(size)]
    outcomes += [Outcome(0, 1, 0.4, 0, 0), Outcome(0, 1, 0.6, 1, 0)]
    outcomes += [Outcome(last, 1, 0.6, last, 1), Outcome(last, 1, 0.4, last - 1, 0)]
    for s in range(1, last):
        outcomes += [Outcome(s, 1, p, s + move, 0) for move, p in ((-1, 0.05), (0, 0.6), (1, 0.35))]
    return Environment.from_outcomes("riverswim", outcomes, range(size), range(2))


def deepsea(size: int = 10, seed: int = 0) -> Environment:
    """Make DeepSea, a test of deep exploration in which one sequence of actions in 2^size pays.

    An episode starts at the top left of a triangle of cells. Each step goes down a row, and one
    column left or right. Going right costs 0.01 / size, and pays 1 if every move went right.

    Args:
        size: The number of rows, which is the length of an episode, from 1 to 400.
        seed: Decides which of the two actions goes right in each cell.

    Returns:
        An episodic task with size (size + 1) / 2 states.
    """
    _require_size("deepsea", size, 1, MAX_DEEPSEA_SIZE)
    cells = [(row, column) for row in range(size) for column in range(row + 1)]
    index = {cell: s for s, cell in enumerate(cells)}
    rightward = np.random.default_rng(seed).integers(2, size=len(cells))
    outcomes = []
    for (row, column), s in index.items():
        for a in range(2):
            goes_right, ends = a == rightward[s], row == size - 1
            next_column = column + 1 if goes_right else max(column - 1, 0)
            next_state = s if ends else index[row + 1, next_column]
            treasure = 1 if column == size - 1 else 0
            reward = goes_right * (treasure - 0.01 / size)
            outcomes.append(Outcome(s, a, 1, next_state, reward, ends))
    return Environment.from_outcomes(
        "deepsea", outcomes, range(len(cells)), range(2), cells=np.array(cells)
    )


def random_mdp(
    size: int = 30, n_actions: int = 3, successors: int = 3, seed: int = 0
) -> Environment:
    """Make a random MDP in which each pair has a few next states and a fixed reward.

    The next states are drawn uniformly, their probabilities from a flat Dirichlet, and the reward
    from N(0, 1). Action 0 can always lead to the next state on a ring, so every state can be reached.

    Args:
        size: The number of states, from `successors` to 1,000,000.
        n_actions: The number of actions.
        successors: The number of next states drawn for each pair. They may coincide.
        seed: The same seed gives the same MDP.

    Returns:
        A task that starts in state 0 and never ends.
    """
    _require_size("random", size, successors, MAX_RANDOM_SIZE)
    rng = np.random.default_rng(seed)
    shape = (size, n_actions, successors)
    next_state = rng.integers(size, size=shape, dtype=np.int32)
    next_state[:, 0, 0] = (np.arange(size) + 1) % size
    return Environment(
        name="random",
        states=range(size),
        actions=range(n_actions),
        probability=rng.dirichlet(np.ones(successors), shape[:2]),
        next_state=next_state,
        reward=np.broadcast_to(rng.standard_normal((size, n_actions, 1)), shape),
        terminated=np.zeros(shape, bool),
        start=(np.arange(size) == 0).astype(float),
    )
