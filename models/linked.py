"""The model behind Methods 2 and 3, in which values come first and a link gives the MDP.

Q ~ value prior,   V = Σ_a π(a | s) Q(s, a),   MDP ~ link(Q, V),   data ~ MDP
"""

from collections.abc import Callable
from typing import Protocol

import jax.numpy as jnp
import numpyro
from jaxtyping import Array, ArrayLike, Float

from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.space import PairValues, Policy, Space, StateValues, Support, TransitionArray
from induct.mdp.stats import SufficientStats
from induct.models.distributions import deterministic
from induct.models.likelihoods import TRANSITIONS_SITE, transition_log_likelihood

# By default each transition has Jeffreys' concentration of 1/2, unless that would add more than
# this many pseudo-counts to a row, which is what it adds on NChain.
MAX_FLOOR_MASS = 2.5
# Expected rewards that differ by less than this share of their size count as equal.
EQUAL_REWARDS = 1e-5
# Keeps the number of rewards in a value finite at discount 1.
MAX_REACH = 1e6


@pytree
class Given:
    """What a value prior or a link may use. It is the first argument of both.

    Attributes:
        space: The states, and the actions allowed in each.
        stats: The sufficient statistics of the log.
        discount: γ.
        floor: The least Dirichlet concentration of each transition; 0 if it is impossible.
        centre: A typical expected reward.
        unit: A typical difference between expected rewards.
        reach: The effective horizon: about how many rewards a value sums.
        reward: A posterior draw of the expected rewards. A value prior with no horizon gets None.
        later: The next stage's values V_i+1, or None if there is no horizon.
    """

    space: Space
    stats: SufficientStats
    discount: ArrayLike
    floor: Float[Array, "#states #actions states"]
    centre: Float[Array, ""]
    unit: Float[Array, ""]
    reach: Float[Array, ""]
    reward: PairValues | None = None
    later: StateValues | None = None

    @classmethod
    def of(
        cls,
        support: Support,
        space: Space,
        stats: SufficientStats,
        discount: ArrayLike,
        rewards: Float[Array, "draws states actions"],
        floor: ArrayLike | None = None,
    ) -> "Given":
        """Set the scales from posterior draws of the expected rewards.

        Args:
            support: The transitions that the prior on MDPs allows.
            space: The states and actions.
            stats: The sufficient statistics of the log.
            discount: γ.
            rewards: Posterior draws of the expected rewards.
            floor: The least concentration of a possible transition, if the user set one.
        """
        never_taken = ~support.any(-1, keepdims=True)
        support = support | never_taken
        if floor is None:
            floor = jnp.minimum(0.5, MAX_FLOOR_MASS / support.sum(-1, keepdims=True))
        centre = jnp.mean(rewards, where=space.allowed)
        # Not the sd, which is infinite at an untried pair under the paper's prior.
        deviation = jnp.mean(abs(rewards - centre), where=space.allowed)
        differ = deviation > EQUAL_REWARDS * abs(centre)
        unit = jnp.where(differ, deviation, jnp.where(centre == 0, 1, abs(centre)))
        moves = stats.of_transitions()
        ends = ~space.allowed.any(1).at[moves.next_state].get(mode="fill", fill_value=True)
        goes_on = 1 - (moves.count * ends).sum() / jnp.maximum(moves.count.sum(), 1)
        reach = 1 / jnp.maximum(1 - discount * goes_on, 1 / MAX_REACH)
        floor = jnp.multiply(floor, support.astype(float))
        return cls(space, stats, discount, floor, centre, unit, reach)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.space.n_states

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return self.space.n_actions

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of Q: (states, actions)."""
        return self.n_states, self.n_actions

    def full_floor(self) -> TransitionArray:
        """`floor`, with one row for each pair."""
        return jnp.broadcast_to(self.floor, (*self.shape, self.n_states))


# Computes posterior draws of Q by Method 1b.
ExactQ = Callable[[], Float[Array, "draws states actions"]]


class ValuePrior(Protocol):
    """A NumPyro model of Q. A subclass writes `__call__`, and may keep the other defaults."""

    @property
    def uses_exact_q(self) -> bool:
        """Whether `without_horizon` calls its argument."""
        return False

    def __call__(self, given: Given) -> PairValues | StateValues:
        """Run the model, and return Q, or one number for each state that holds for all its actions."""
        ...

    def with_horizon(self) -> "ValuePrior":
        """The model of P(Q_i | V_i+1), for Methods 2 and 3. Raises `ValueError` if there is none."""
        return self

    def without_horizon(self, exact_q: ExactQ) -> "ValuePrior":
        """The model of P(Q), for Methods 2b and 3b. Raises `ValueError` if there is none."""
        return self


class Link(Protocol):
    """A NumPyro model of P(MDP | Q, V). A subclass writes `__call__`, and may keep the defaults."""

    @property
    def fixes_transitions(self) -> bool:
        """Whether the transitions are not random, so that there is nothing to integrate out."""
        return False

    @property
    def transitions_at_floor(self) -> bool:
        """Whether the transitions are Dir(floor) whatever the values are."""
        return False

    def __call__(self, given: Given, q: PairValues, v: StateValues, /) -> object:
        """Run the model, which must have the site `transition`.

        If it also has the site `reward_mean`, that takes the place of the prior on rewards.

        Args:
            given: The sizes, the scales and a draw of the expected rewards.
            q: The value prior's Q.
            v: V, or V_i+1 if there is a horizon.
        """
        ...


@pytree
class ValueModel:
    """A value prior, a link, and the settings for integrating over the link.

    Attributes:
        value: The value prior. None leaves the choice to the method.
        link: The link.
        floor: The least Dirichlet concentration of a possible transition. None is the default.
        noise: The sd of one reward, for a link with `reward_mean`. None learns it.
        samples: MDP draws for each P(D | V). None integrates exactly where that is possible.
        carry: With a horizon, whether a particle's MDPs share their randomness between stages.
    """

    value: ValuePrior | None
    link: Link
    floor: ArrayLike | None = None
    noise: ArrayLike | None = None
    samples: int | None = static(default=None)
    carry: bool = static(default=True)


def as_q(given: Given, drawn: PairValues | StateValues) -> PairValues:
    """What a value prior returned, as Q with 0 for actions that are not allowed."""
    drawn = jnp.asarray(drawn, float)
    if drawn.shape not in (given.shape, given.shape[:1]):
        raise ValueError(
            f"A value prior must return Q, of shape {given.shape}, or V, of shape "
            f"{given.shape[:1]}, not an array of shape {drawn.shape}."
        )
    return jnp.where(given.space.allowed, drawn.reshape(given.n_states, -1), 0)


def joint_model(value: ValuePrior, link: Link, given: Given, policy: Policy) -> None:
    """The whole of Eq. 7 as one NumPyro model, with the expected rewards fixed at `given.reward`."""
    q = deterministic("latent_q", as_q(given, value(given)))
    v = deterministic("latent_value", (policy * q).sum(1))
    with numpyro.handlers.trace() as sites:
        link(given, q, v)
    log_likelihood = transition_log_likelihood(sites["transition"]["value"], given.stats)
    numpyro.factor(TRANSITIONS_SITE, log_likelihood.sum())
