"""Where a policy can go, by the transitions that the log shows or the prior lists."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from induct.beliefs.belief import Belief, EncodedBelief
from induct.data import validation

# A policy is followed for at most this many steps, or until this little probability is left.
MAX_STEPS_FOLLOWED = 1000
NEGLIGIBLE_MASS = 1e-3
# The prior gives every loop in the log a way out. That is trusted only for loops rarer than this.
RARE_LOOP = 0.05


@dataclass(frozen=True, eq=False)
class Reachability:
    """A policy's Markov chain on the transitions that are known to be possible.

    Attributes:
        belief: The log and the prior.
        chain: P(s' | s) under the policy. Pairs of which nothing is known are left out.
        untried: The chance, in each state, that the policy takes such a pair.
        complete: Whether the prior allows no transitions but these.
    """

    belief: Belief
    chain: sparse.csr_array
    untried: Float[np.ndarray, "states"]
    complete: bool

    @classmethod
    def of(cls, belief: Belief, policy: Float[np.ndarray, "states actions"]) -> "Reachability":
        """From the successors that the prior lists if it lists any, and otherwise from the log's."""
        encoded = belief.padded
        n_states, n_actions = encoded.space.allowed.shape
        chance = np.pad(policy, ((0, n_states - len(policy)), (0, 0))).ravel()
        if (listed := encoded.prior.successors) is not None:
            next_state, weight = (np.asarray(column).ravel() for column in listed)
            pair = np.arange(len(next_state)) // listed.state.shape[2]
        else:
            pair, next_state, weight = _logged_moves(encoded)
        pair, next_state, weight = (column[weight > 0] for column in (pair, next_state, weight))
        pair_total = np.bincount(pair, weight, len(chance))
        probability = chance[pair] * weight / pair_total[pair]
        chain = sparse.csr_array(
            (probability, (pair // n_actions, next_state)), (n_states, n_states)
        )
        chain.eliminate_zeros()
        untried = (chance * (pair_total == 0)).reshape(n_states, -1).sum(1)
        return cls(belief, chain, untried, complete=listed is not None)

    def untried_share(
        self, start: Float[np.ndarray, "states"], discount: float, horizon: int | None
    ) -> float:
        """The discounted chance that the policy ever takes a pair of which nothing is known."""
        return self._chance_of(self.untried, start, discount, horizon or MAX_STEPS_FOLLOWED)

    def require_ending(self, start: Float[np.ndarray, "states"]) -> None:
        """Raise `ValueError` if the policy can go on for ever, so that it has no value at discount 1."""
        remedy = (
            "so its value at discount 1 is not defined. Give a horizon or a discount below 1, or "
            "mark where episodes end."
        )
        if not self.belief.ends.terminal.any() and self.belief.ends.end is None:
            raise ValueError(
                f"No episode of the log terminates and no state is terminal: the policy never ends, {remedy}"
            )
        trapped = self._trapped()
        if trapped.any() and (
            self.complete
            or self._chance_of(trapped * 1.0, start, 1, MAX_STEPS_FOLLOWED) > RARE_LOOP
        ):
            states = validation.listing(self.belief.states[s] for s in np.flatnonzero(trapped))
            raise ValueError(f"From {states} the policy never ends, {remedy}")

    def _chance_of(
        self,
        event: Float[np.ndarray, "states"],
        start: Float[np.ndarray, "states"],
        discount: float,
        steps: int,
    ) -> float:
        """The discounted chance that `event`, which has this chance in each state, ever happens."""
        here, chance = np.pad(start, (0, len(event) - len(start))), 0.0
        for _ in range(min(steps, MAX_STEPS_FOLLOWED) if event.any() else 0):
            chance += here @ event
            here = discount * (here * (event < 1)) @ self.chain
            if here.sum() < NEGLIGIBLE_MASS:
                break
        return float(chance)

    def _trapped(self) -> Bool[np.ndarray, "states"]:
        """The states from which neither a terminal state nor an untried pair can be reached."""
        terminal = ~np.asarray(self.belief.padded.space.allowed).any(1)
        exits = terminal | (self.untried > 0)
        # Search the reversed chain from one more node, which leads to every exit.
        source = len(exits)
        graph = sparse.vstack([self.chain.T, sparse.csr_array(exits[None] * 1.0)]).tocsr()
        graph.resize(source + 1, source + 1)
        reached, _ = breadth_first_order(graph, source)
        return ~np.isin(np.arange(len(exits)), reached)


def _logged_moves(encoded: EncodedBelief) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pair, the next state and the count of each move that the log shows.

    A pair that was only ever followed by a gap is taken to lead to the gap's far end.
    """
    stats, gaps = encoded.stats, encoded.steps.gaps
    pair, next_state, count = map(np.asarray, (stats.pairs.index, stats.next_state, stats.count))
    count = count * (next_state < encoded.space.n_states)
    if gaps is None:
        return pair, next_state, count
    source = encoded.steps.pair[gaps.source]
    bridged = (gaps.end_state >= 0) & (encoded.visits.ravel()[source] == 0)
    return np.append(pair, source), np.append(next_state, gaps.end_state), np.append(count, bridged)
