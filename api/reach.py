"""Where a policy goes, by the transitions that the log shows or the prior declares."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from induct import checks
from induct.belief import Belief
from induct.models.transitions import OnSupport

MAX_STEPS = 1000
# A prior lets a policy escape any loop in the log. That is trusted for loops rarer than this.
RARE_LOOP = 0.05


@dataclass(frozen=True, eq=False)
class Reach:
    """
    Attributes:
        moves: The policy's chain on the pairs of which something is known.
        blind: The chance, in each state, of a pair of which nothing is known.
        closed: Whether `moves` holds all that the prior allows.
    """

    belief: Belief
    moves: sparse.csr_array
    blind: Float[np.ndarray, "states"]
    closed: bool

    @classmethod
    def of(cls, belief: Belief, policy: Float[np.ndarray, "states actions"]) -> "Reach":
        encoded = belief.padded
        size, n_actions = encoded.space.allowed.shape
        flat = np.pad(policy, ((0, size - len(policy)), (0, 0))).ravel()
        declared = getattr(encoded.prior, "transitions", None)
        if isinstance(declared, OnSupport):
            after, weight = (
                np.ravel(np.asarray(declared.successor)),
                np.ravel(np.asarray(declared.weight)),
            )
            pair = np.arange(len(after)) // declared.successor.shape[2]
        else:
            after, weight = np.asarray(encoded.table.next_state), np.asarray(encoded.table.count)
            pair = np.asarray(encoded.table.pairs.index)
        pair, after, weight = (column[weight > 0] for column in (pair, after, weight))
        total = np.bincount(pair, weight, len(flat))
        moves = sparse.csr_array(
            (flat[pair] * weight / total[pair], (pair // n_actions, after)), (size, size)
        )
        moves.eliminate_zeros()
        return cls(
            belief,
            moves,
            (flat * (total == 0)).reshape(size, -1).sum(1),
            isinstance(declared, OnSupport),
        )

    def _chance_of(
        self, event: Float[np.ndarray, "states"], start: np.ndarray, discount: float, steps: int
    ) -> float:
        """The discounted chance that `event`, which has this chance in each state, ever happens."""
        here, chance = np.pad(start, (0, len(event) - len(start))), 0.0
        for _ in range(min(steps, MAX_STEPS) if event.any() else 0):
            chance += here @ event
            here = discount * (here * (event < 1)) @ self.moves
            if here.sum() < 1e-3:
                break
        return float(chance)

    def untried_share(self, start: np.ndarray, discount: float, horizon: int | None) -> float:
        """The discounted chance of meeting a pair of which nothing is known."""
        return self._chance_of(self.blind, start, discount, horizon or MAX_STEPS)

    def _trapped(self) -> Bool[np.ndarray, "states"]:
        ends = ~np.asarray(self.belief.padded.space.allowed).any(1)
        exits = ends | (self.blind > 0)
        # One more node, from which a search goes backwards through every exit.
        graph = sparse.vstack([self.moves.T, sparse.csr_array(exits[None] * 1.0)]).tocsr()
        graph.resize(len(exits) + 1, len(exits) + 1)
        return ~np.isin(np.arange(len(exits)), breadth_first_order(graph, len(exits))[0])

    def require_ending(self, start: np.ndarray) -> None:
        remedy = (
            "so its value at discount 1 is not defined. Give a horizon or a discount below 1, or "
            "mark where episodes end."
        )
        if not self.belief.endings.terminal.any() and self.belief.endings.end is None:
            raise ValueError(
                f"No episode of the log terminates and no state is terminal: the policy never ends, {remedy}"
            )
        trapped = self._trapped()
        if trapped.any() and (
            self.closed or self._chance_of(trapped * 1.0, start, 1, MAX_STEPS) > RARE_LOOP
        ):
            states = checks.listing(self.belief.states[s] for s in np.flatnonzero(trapped))
            raise ValueError(f"From {states} the policy never ends, {remedy}")
