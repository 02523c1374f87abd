"""Two views between a kernel over the states and one that has the extra successors of `steps` too.

A censored step that went on has the likelihood P(C | s, a), where C is the set of states that are
not terminal. Under a Dirichlet prior its count adds to the total mass of C, and leaves the
proportions within C as they were (Dickey, Jiang and Kadane, 1987). So a sampler draws a mass for the
extra successor like any other, and `CensoredKernel` then spreads that mass over C.

The rewards of censored steps go the other way: `LoggedOutcomeKernel` gives the extra successors the
share of each row that they have in the log.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from induct.mdp.kernels import Kernel, OutcomeProbabilities, RowValues, Values
from induct.mdp.numerics.pytree import pytree
from induct.mdp.numerics.segments import take
from induct.mdp.rows import Rows
from induct.mdp.stats import SufficientStats
from induct.mdp.steps import ANY_STATE, CONTINUING_STATE


def _extended(values: Values, size: int) -> Values:
    return jnp.pad(values, ((0, size - len(values)), (0, 0)))


def continuing_mass(kernel: Kernel, continuing: Bool[Array, "successors"], n: int) -> RowValues:
    """The probability of the marked successors, in each row and each of `n` draws."""
    return kernel.expect(jnp.repeat(continuing[:, None] * 1.0, n, 1))


def _with_the_rest_unseen(
    seen: Float[Array, "outcomes draws"], unseen: Float[Array, "rows successors draws"], rows: Rows
) -> OutcomeProbabilities:
    """Scale `unseen` to the probability that `seen` leaves."""
    left, total = jnp.maximum(1 - rows.outcomes.sum(seen), 0), unseen.sum(1)
    shares = jnp.where(total[:, None] > 0, unseen / total[:, None], 1 / unseen.shape[1])
    return OutcomeProbabilities(seen, shares * left[:, None])


@pytree
class CensoredKernel:
    """A kernel over the states, from one that also gives mass to "a state that is not terminal".

    Attributes:
        inner: The drawn kernel, with both extra successors.
        continuing: Whether each state is not terminal.
        scale: The factor by which the probability of each such state grows.
        even: The mass to spread evenly over them instead, in a row where theirs underflowed to 0.
    """

    inner: Kernel
    continuing: Bool[Array, "states"]
    scale: RowValues
    even: RowValues

    @classmethod
    def of(cls, inner: Kernel, continuing: Bool[Array, "states"], n: int) -> "CensoredKernel":
        """From `n` draws."""
        size = len(continuing) + CONTINUING_STATE + 1
        censored = continuing_mass(inner, jnp.arange(size) == size - 1, n)
        seen = continuing_mass(inner, jnp.pad(continuing, (0, size - len(continuing))), n)
        underflows = seen < jnp.finfo(seen.dtype).tiny ** 0.5
        scale = 1 + jnp.where(underflows, 0, censored / seen)
        return cls(inner, continuing, scale, even=underflows * censored / continuing.sum())

    def expect(self, values: Values) -> RowValues:
        size, going_on = len(values) + CONTINUING_STATE + 1, self.continuing[:, None]
        ended = jnp.where(going_on, 0, values)
        total = self.scale * self.inner.expect(_extended(values - ended, size))
        total += self.even * (values - ended).sum(0)
        # A terminal state is worth 0, so a solver never needs the second pass.
        return lax.cond(
            ended.any(), lambda: total + self.inner.expect(_extended(ended, size)), lambda: total
        )

    def dense(self) -> Float[Array, "draws rows states"]:
        drawn = self.inner.dense()[..., : len(self.continuing)]
        return jnp.where(
            self.continuing, drawn * self.scale.T[..., None] + self.even.T[..., None], drawn
        )

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        seen, unseen = self.inner.split(rows, stats)
        successor = rows.of_slots(stats.next_state)[:, None]
        grown = seen * rows.outcomes.broadcast(self.scale) + rows.outcomes.broadcast(self.even)
        seen = jnp.where(take(self.continuing, successor), grown, seen)
        is_seen = (successor < len(self.continuing)) & (rows.of_slots(stats.count) > 0)[:, None]
        return _with_the_rest_unseen(seen * is_seen, unseen, rows)


@pytree
class LoggedOutcomeKernel:
    """A kernel over the states and the extra successors, to average the rewards of all three kinds.

    A censored step's reward is a fair draw from all of the row's outcomes or, if the step went on,
    from those that go on. So it stands in for them in proportion to the number of such steps.

    Attributes:
        kernel: The drawn transitions.
        continuing: Whether each state is not terminal.
        any_share: The share of the row's steps that led to any state at all.
        continuing_share: Among the row's steps that are known to have gone on, the censored share.
        goes_on: The drawn probability that the episode goes on.
    """

    kernel: Kernel
    continuing: Bool[Array, "states"]
    any_share: Float[Array, "rows 1"]
    continuing_share: Float[Array, "rows 1"]
    goes_on: RowValues

    def expect(self, values: Values) -> RowValues:
        by_state, extra = values[: len(self.continuing)], values[len(self.continuing) :]
        total = self.kernel.expect(by_state)
        if len(extra) > CONTINUING_STATE:
            replaced = self.kernel.expect(by_state * self.continuing[:, None])
            total += self.continuing_share * (self.goes_on * extra[CONTINUING_STATE] - replaced)
        return total + self.any_share * (extra[ANY_STATE] - total)

    def dense(self) -> Float[Array, "draws rows successors"]:
        raise NotImplementedError("Rewards are averaged with `expect` and `split` alone.")

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        seen, unseen = self.kernel.split(rows, stats.of_transitions())
        by_outcome, successor = rows.outcomes.broadcast, rows.of_slots(stats.next_state)[:, None]
        extra = successor - len(self.continuing)
        seen *= 1 - by_outcome(self.continuing_share) * take(self.continuing, successor)
        seen = jnp.where(
            extra == CONTINUING_STATE, by_outcome(self.continuing_share * self.goes_on), seen
        )
        seen = jnp.where(
            extra == ANY_STATE, by_outcome(self.any_share), seen * (1 - by_outcome(self.any_share))
        )
        return _with_the_rest_unseen(seen * (rows.of_slots(stats.count) > 0)[:, None], unseen, rows)


def over_logged_outcomes(kernel: Kernel, stats: SufficientStats, rows: Rows, n: int) -> Kernel:
    """The weights with which to average rewards that were learned for each slot's outcome."""
    if stats.censoring is None:
        return kernel
    continuing, count = stats.censoring.continuing, rows.of_slots(stats.count)
    successor = rows.of_slots(stats.next_state)
    extra = successor - len(continuing)

    def share(part: Array, whole: Array) -> Array:
        return (rows.outcomes.sum(count * part) / rows.outcomes.sum(count * whole).clip(1))[:, None]

    went_on = (extra == CONTINUING_STATE) | ((extra < 0) & take(continuing, successor))
    return LoggedOutcomeKernel(
        kernel,
        continuing,
        any_share=share(extra == ANY_STATE, count > 0),
        continuing_share=share(extra == CONTINUING_STATE, went_on),
        goes_on=continuing_mass(kernel, continuing, n),
    )
