"""The model of Methods 2 and 3: Q ~ value prior, V = π·Q, MDP ~ link(Q, V), data ~ MDP."""

from typing import Protocol

import jax.numpy as jnp
import numpyro
from jaxtyping import Array, ArrayLike, Float

from induct.models.prior import MDPPrior, transition_log_likelihood
from induct.models.pytree import pytree, static
from induct.models.space import Space
from induct.models.table import Table

ByPair = Float[Array, "states actions"]
ByState = Float[Array, "states"]
Transition = Float[Array, "states actions states"]

# By default the floor is Jeffreys' 1/2, but adds no more than this many counts to a row.
FLOOR_MASS = 2.5


@pytree
class Given:
    """What a value prior or a link may use.

    Attributes:
        floor: The least Dirichlet concentration of each transition; 0 if it is impossible.
        centre: A typical expected reward.
        unit: A typical difference between expected rewards.
        reach: About how many rewards a value sums.
        reward: A posterior draw of the expected rewards. A prior with no horizon gets None.
        later: V_i+1, or None if there is no horizon.
    """

    space: Space
    table: Table
    discount: ArrayLike
    floor: Float[Array, "#states #actions states"]
    centre: Float[Array, ""]
    unit: Float[Array, ""]
    reach: Float[Array, ""]
    reward: ByPair | None = None
    later: ByState | None = None

    @classmethod
    def of(
        cls,
        prior: MDPPrior,
        space: Space,
        table: Table,
        discount: ArrayLike,
        rewards: Float[Array, "draws states actions"],
        floor: ArrayLike | None = None,
    ) -> "Given":
        support = prior.support(space)
        support = support | ~support.any(-1, keepdims=True)  # Rows that are never taken.
        if floor is None:
            floor = jnp.minimum(0.5, FLOOR_MASS / support.sum(-1, keepdims=True))
        centre = jnp.mean(rewards, where=space.allowed)
        # Not the sd, which is infinite at an untried pair under the paper's prior.
        unit = jnp.mean(abs(rewards - centre), where=space.allowed)
        unit = jnp.where(unit > 1e-5 * abs(centre), unit, jnp.where(centre == 0, 1, abs(centre)))
        ends = ~space.allowed.any(1)[table.next_state]
        goes_on = 1 - (table.count * ends).sum() / jnp.maximum(table.count.sum(), 1)
        reach = 1 / jnp.maximum(1 - discount * goes_on, 1e-6)
        return cls(
            space, table, discount, jnp.multiply(floor, support.astype(float)), centre, unit, reach
        )

    @property
    def n_states(self) -> int:
        return self.space.n_states

    @property
    def n_actions(self) -> int:
        return self.space.n_actions

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_states, self.n_actions


class ValuePrior(Protocol):
    def __call__(self, given: Given) -> ByPair | ByState:
        """A NumPyro model that returns Q, or one number a state for all its actions."""
        ...


class Link(Protocol):
    def __call__(self, given: Given, q: ByPair, v: ByState, /) -> object:
        """A NumPyro model with the site `transition`. `v` is V, or V_i+1 with a horizon.

        With a site `reward_mean` too, it takes the place of the prior on rewards.
        """
        ...


@pytree
class Linked:
    """A value prior, a link, and how the link is integrated.

    Attributes:
        value: None leaves the choice to the method.
        noise: The sd of one reward, for a link with `reward_mean`. None learns it.
        samples: MDP draws for P(D | V). None integrates exactly where that is possible.
        carry: With a horizon, whether a particle's MDPs share their randomness between stages.
    """

    value: ValuePrior | None
    link: Link
    floor: ArrayLike | None = None
    noise: ArrayLike | None = None
    samples: int | None = static(default=None)
    carry: bool = static(default=True)


def as_q(given: Given, drawn: ByPair | ByState) -> ByPair:
    drawn = jnp.asarray(drawn, float)
    if drawn.shape not in (given.shape, given.shape[:1]):
        raise ValueError(
            f"A value prior must return Q, of shape {given.shape}, or V, of shape "
            f"{given.shape[:1]}, not an array of shape {drawn.shape}."
        )
    return jnp.where(given.space.allowed, drawn.reshape(given.n_states, -1), 0)


def joint_model(value: ValuePrior, link: Link, given: Given, policy: ByPair) -> None:
    """The whole of Eq. 7 with `given.reward` known, for NUTS or `Predictive`."""
    q = numpyro.deterministic("latent_q", as_q(given, value(given)))
    v = numpyro.deterministic("latent_value", (policy * q).sum(1))
    with numpyro.handlers.trace() as sites:
        link(given, jnp.asarray(q), jnp.asarray(v))
    seen = transition_log_likelihood(sites["transition"]["value"], given.table)
    numpyro.factor("transitions_seen", seen.sum())
