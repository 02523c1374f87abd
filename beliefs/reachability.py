"""Where a policy can go, by the transitions that the log shows or the prior lists."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from induct.beliefs.belief import EncodedBelief
from induct.data import validation
from induct.mdp.graphs import components

# A policy is followed for at most this many steps, or until this little probability is left.
MAX_STEPS_FOLLOWED = 1000
NEGLIGIBLE_MASS = 1e-3
# A loop that the log never left may have been tried too briefly to show its way out. That is
# believed only below this many steps, and if the log's other loops often last as long by chance.
BRIEF_LOOP_STEPS = 30
BY_CHANCE = 0.05
# Nor is it believed of a loop that most episodes of the policy would enter.
USUAL_LOOP = 0.5
# An action that the policy takes less often than this is no way out of a loop.
NEGLIGIBLE_EXIT = 1e-6
# Behind an exit as rare as this, one step's error counts a hundred times.
RARE_EXIT = 0.01


@dataclass(frozen=True, eq=False)
class Reachability:
    """A policy's Markov chain on the transitions that are known to be possible.

    Attributes:
        encoded: The log and the prior.
        policy: The probability of each action.
        moves: The pair, the state and the next state of each transition that is known to be possible.
        chain: P(s' | s) under the policy. Pairs of which nothing is known are left out.
        untried: The chance, in each state, that the policy takes such a pair.
        complete: Whether the prior allows no transitions but these.
    """

    encoded: EncodedBelief
    policy: Float[np.ndarray, "states actions"]
    moves: tuple[Int[np.ndarray, "moves"], ...]
    chain: sparse.csr_array
    untried: Float[np.ndarray, "states"]
    complete: bool

    @classmethod
    def of(
        cls,
        encoded: EncodedBelief,
        policy: Float[np.ndarray, "states actions"],
        by_log: bool = False,
    ) -> "Reachability":
        """From the successors that the prior lists; or from the log's, if it lists none or `by_log`."""
        n_states, n_actions = encoded.space.allowed.shape
        chance = policy.ravel()
        listed = None if by_log else encoded.prior.successors
        if listed is not None:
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
        moves = (pair, pair // n_actions, next_state)
        return cls(encoded, policy, moves, chain, untried, complete=listed is not None)

    def untried_share(
        self, start: Float[np.ndarray, "states"], discount: float, horizon: int | None
    ) -> float:
        """The discounted chance that the policy ever takes a pair of which nothing is known.

        A brief loop counts as such a pair, since the prior decides when it is left.
        """
        unknown = self.untried if self.complete else np.maximum(self.untried, self.brief_loops())
        return self.chance_of(unknown, start, discount, horizon)

    def require_ending(self, start: Float[np.ndarray, "states"]) -> None:
        """Raise `ValueError` if the policy can go on for ever, so that it has no value at discount 1."""
        remedy = (
            "so its value at discount 1 is not defined. Give a horizon or a discount below 1, or "
            "mark where episodes end."
        )
        if not self.encoded.space.terminal.any():
            raise ValueError(
                f"No episode of the log terminates and no state is terminal: the policy never ends, {remedy}"
            )
        steps = self._steps_in_loops(NEGLIGIBLE_EXIT)
        if not (closed := steps > 0).any():
            return
        if not self.complete and self.chance_of(closed * 1.0, start, 1, None) <= USUAL_LOOP:
            closed &= (steps >= BRIEF_LOOP_STEPS) | (
                self._share_that_loops(closed) ** steps < BY_CHANCE
            )
        if closed.any():
            states = validation.listing(
                self.encoded.context.states[s] for s in np.flatnonzero(closed)
            )
            source = "the prior allows" if self.complete else "the log shows"
            raise ValueError(
                f"From {states} the policy never ends: {source} no way out of that loop, {remedy}"
            )

    def chance_of(
        self,
        event: Float[np.ndarray, "states"],
        start: Float[np.ndarray, "states"],
        discount: float,
        steps: int | None,
    ) -> float:
        """The discounted chance that `event`, which has this chance in each state, ever happens."""
        # The chain has no mass on untried pairs, so only the rest of the event is taken from it.
        staying = np.minimum((1 - event) / (1 - self.untried).clip(1e-300), 1)
        here, chance = start, 0.0
        for _ in range(min(steps or MAX_STEPS_FOLLOWED, MAX_STEPS_FOLLOWED) if event.any() else 0):
            chance += here @ event
            here = discount * (here * staying) @ self.chain
            if here.sum() < NEGLIGIBLE_MASS:
                break
        return float(chance)

    def closed_loops(self) -> Bool[np.ndarray, "states"]:
        """The states of the loops with no way out."""
        return self._steps_in_loops(NEGLIGIBLE_EXIT) > 0

    def brief_loops(self) -> Bool[np.ndarray, "states"]:
        """The states of the loops with no way out that were tried for under `BRIEF_LOOP_STEPS` steps."""
        return ((steps := self._steps_in_loops(RARE_EXIT)) > 0) & (steps < BRIEF_LOOP_STEPS)

    def _steps_in_loops(self, least_chance: float) -> Int[np.ndarray, "states"]:
        """For each state in a loop with no way out, the logged steps of that loop; else 0.

        Such a loop is a closed class of the chain. Actions below `least_chance` are left out.
        """
        encoded, taken = self.encoded, self.policy >= least_chance
        pair, source, target = self.moves
        source, target = source[taken.ravel()[pair]], target[taken.ravel()[pair]]
        loop = components(len(taken), source, target, "strong")
        is_known = np.bincount(pair, minlength=taken.size).reshape(taken.shape) > 0
        leaves = np.asarray((taken & ~is_known).any(1) | ~taken.any(1))
        leaves[source[loop[source] != loop[target]]] = True
        steps = np.bincount(loop, (encoded.visits * taken).sum(1)).clip(1).astype(int)
        return np.where(np.bincount(loop, leaves) > 0, 0, steps)[loop]

    def _share_that_loops(self, ignored: Bool[np.ndarray, "states"]) -> float:
        """The share of the log's steps, from states that are not ignored, that lie on a cycle."""
        encoded = self.encoded
        pair, target, count = _logged_moves(encoded)
        source, target, count = (
            x[count > 0] for x in (pair // encoded.space.n_actions, target, count)
        )
        loop, count = components(len(ignored), source, target, "strong"), count * ~ignored[source]
        return float(count[loop[source] == loop[target]].sum() / max(count.sum(), 1))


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
