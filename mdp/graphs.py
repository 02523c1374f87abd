"""Searches of a directed graph on the states, which is given as the two ends of each move."""

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

MoveEnds = Int[np.ndarray, "moves"]


def _graph(size: int, source: MoveEnds, target: MoveEnds) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(source), bool), (source, target)), (size, size))


def reachable_from(
    first: Bool[np.ndarray, "states"], source: MoveEnds, target: MoveEnds
) -> Bool[np.ndarray, "states"]:
    """The marked states, and all that moves lead to from them."""
    # The search starts from one more node, which leads to every marked state.
    root, marked = len(first), np.flatnonzero(first)
    graph = _graph(
        root + 1, np.append(source, np.full(len(marked), root)), np.append(target, marked)
    )
    return np.bincount(breadth_first_order(graph, root, return_predecessors=False))[:root] > 0


def components(
    n_states: int, source: MoveEnds, target: MoveEnds, connection: str
) -> Int[np.ndarray, "states"]:
    """The number of each state's component: "weak" ignores the moves' direction, and "strong" does not."""
    return connected_components(_graph(n_states, source, target), connection=connection)[1]
