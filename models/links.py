"""Links P(MDP | Q, V): NumPyro models of the MDP given its values."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import ArrayLike

from induct.mdp.numerics.dirichlet_fit import optimal_concentration
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.space import PairValues, StateValues, TransitionArray
from induct.models.distributions import Normal, SupportDirichlet, deterministic, sample
from induct.models.linked import Given, Link

# The default λ of Eq. 12 is this times n ** 1.5 in a row with n successors. With less, the posterior
# of the latent values splits into modes that SMC does not cross, and the evidence falls too.
PENALTY_FACTOR = 0.02
# Keeps the spread of V above 0 where all values are equal. In reward units.
MIN_SPREAD = 1e-6
# The default sd of a Bellman residual, in reward units: small, so that the link ties Q to the MDP.
RESIDUAL_SD = 0.1


@pytree
class AlphaLinkModel(Link):
    """The paper's link (Eq. 12). For each pair, T ~ Dir(α*), where

        α* = argmin over α ≥ floor of  E (Q - R - γ T·V)² + λ ‖α‖²,  with T ~ Dir(α).

    Attributes:
        penalty: λ, in units of the variance of γV. None sets it from the number of successors.
    """

    penalty: ArrayLike | None = None

    def concentration(self, given: Given, q: PairValues, v: StateValues) -> TransitionArray:
        """α* for every pair."""
        assert given.reward is not None
        # Rows that share one floor are solved together, which is much faster.
        floor = given.floor if given.floor.size == given.n_states else given.full_floor()
        floor = floor.reshape(-1, given.n_states)
        n_successors = (floor > 0).sum(-1)
        penalty = PENALTY_FACTOR * n_successors**1.5 if self.penalty is None else self.penalty
        centre = v.mean()
        spread = jnp.sqrt(v.var() + (MIN_SPREAD * given.unit) ** 2)
        # At discount 0 the residual does not depend on T, and the least α is the floor.
        myopic = jnp.equal(given.discount, 0)
        target = ((q - given.reward) / jnp.where(myopic, 1, given.discount) - centre) / spread
        alpha = optimal_concentration(target.ravel(), (v - centre) / spread, floor, penalty)
        return jnp.where(myopic, floor, alpha).reshape(*given.shape, -1)

    def __call__(self, given: Given, q: PairValues, v: StateValues) -> None:
        sample("transition", SupportDirichlet(self.concentration(given, q, v)))


@pytree
class ResidualLinkModel(Link):
    """A link through the Bellman residual: T ~ Dir(floor) and R ~ N(Q - γ T·V, sd²).

    Attributes:
        sd: The sd of the residual. None sets it from the rewards' unit.
        empirical: Fix T at the observed frequencies. Under a Gaussian process prior on values,
            that is GPTD (Engel, Mannor and Meir, 2003).
    """

    sd: ArrayLike | None = None
    empirical: bool = static(default=False)

    @property
    def fixes_transitions(self) -> bool:
        return self.empirical

    @property
    def transitions_at_floor(self) -> bool:
        return not self.empirical

    def __call__(self, given: Given, q: PairValues, v: StateValues) -> None:
        if self.empirical:
            counts = given.stats.dense_counts(given.space)
            mass = jnp.where(counts.any(-1, keepdims=True), counts, given.floor)
            if given.stats.censoring is not None:
                mass = _with_censored_steps(mass, given)
            transition = deterministic("transition", mass / mass.sum(-1, keepdims=True))
        else:
            transition = sample("transition", SupportDirichlet(given.full_floor()))
        next_value = jnp.matmul(transition, v, precision=lax.Precision.HIGHEST)
        sd = RESIDUAL_SD * given.unit if self.sd is None else self.sd
        sample("reward_mean", Normal(q - given.discount * next_value, sd, validate_args=False))


def _with_censored_steps(mass: TransitionArray, given: Given) -> TransitionArray:
    """Add the censored steps that went on, in proportion to the others that did, or else to the floor."""
    continuing = given.space.allowed.any(1)
    going_on = jnp.where((mass @ continuing)[..., None] > 0, mass, given.floor) * continuing
    shares = going_on / jnp.maximum(going_on.sum(-1, keepdims=True), jnp.finfo(going_on.dtype).tiny)
    return mass + given.stats.censored_counts(given.space)[..., None] * shares


@pytree
class UserLink(Link):
    """A user's NumPyro function `model(given, q, v)`, as a link that can pass through `jit`."""

    model: Callable[..., Any] = static()

    def __call__(self, given: Given, q: PairValues, v: StateValues) -> object:
        return self.model(given, q, v)
