"""The posterior of Eq. 4 and 7 over a particle: a value prior's sites, and the expected rewards."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.value_model.likelihood import (
    Blocks,
    LikelihoodBuilder,
    LinkedMDP,
    MarginalLikelihood,
    RewardDraws,
)
from induct.inference.value_model.prior_sites import (
    Position,
    PriorRun,
    declares_independent_rows,
    run_prior,
    trace_prior,
    uses_key,
)
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree
from induct.mdp.space import PairValues, StateValues
from induct.models.linked import Given, ValueModel, ValuePrior


class Particle(NamedTuple):
    """`key` holds the randomness that has no position: discrete sites, and a sampled link's MDPs."""

    key: PRNGKeyArray
    position: Position
    reward: PairValues


class Terms(NamedTuple):
    prior: PriorRun
    blocks: Blocks

    @property
    def log_likelihood(self) -> Float[Array, ""]:
        """All that drawing from the prior leaves out. NaN counts as impossible."""
        total = self.blocks.sum() + self.prior.log_factor
        return jnp.where(jnp.isnan(total), -jnp.inf, total)

    def tempered(self, temperature: ArrayLike) -> Float[Array, ""]:
        return self.prior.log_density + temperature * self.log_likelihood


@pytree
class Target:
    """Each row's expected reward has the empirical distribution of its draws in `rewards`.

    Attributes:
        policy: Turns Q into V. None with a horizon, where the link takes V_i+1.
    """

    value: ValuePrior
    marginal: MarginalLikelihood
    given: Given
    rewards: RewardDraws
    policy: PairValues | None

    @classmethod
    def of(
        cls,
        key: PRNGKeyArray,
        value_model: ValueModel,
        given: Given,
        rewards: RewardDraws,
        policy: PairValues | None,
        likelihood: LikelihoodBuilder,
        printed: bool = False,
    ) -> "Target":
        assert value_model.value is not None
        marginal = likelihood(key, value_model, given, rewards, printed)
        return cls(value_model.value, marginal, given, rewards, policy)

    @property
    def entries(self) -> int:
        """The transition probabilities behind one likelihood, which set its time and memory."""
        return self.given.space.n_pairs * self.given.n_states * self.marginal.n

    def rows_independent(self) -> bool:
        """Whether the prior makes the rows independent, given V_i+1."""
        return declares_independent_rows(
            trace_prior(jax.random.key(0), self.value, self.given)[0], self.given.shape
        )

    def values(self, q: PairValues) -> StateValues:
        """The V that the link gets."""
        if self.given.later is not None:
            return self.given.later
        assert self.policy is not None
        return (self.policy * q).sum(1)

    def _reward(self, key: PRNGKeyArray) -> PairValues:
        index = variates.uniform(key, (1, *self.given.shape)) * len(self.rewards)
        return jnp.take_along_axis(self.rewards, index.astype(int), 0, mode="clip")[0]

    def draw(self, key: PRNGKeyArray) -> Particle:
        prior = run_prior(jax.random.fold_in(key, 0), self.value, self.given)
        reward = self._reward(key) if self.given.reward is None else self.given.reward
        return Particle(key, prior.position, reward)

    def q(self, particle: Particle) -> PairValues:
        return self._prior(particle).q

    def _prior(self, particle: Particle) -> PriorRun:
        key = jax.random.fold_in(particle.key, 0)
        return run_prior(key, self.value, self.given, particle.position)

    def terms(self, particle: Particle) -> Terms:
        prior, given = self._prior(particle), replace(self.given, reward=particle.reward)
        key = jax.random.fold_in(particle.key, 1)
        return Terms(prior, self.marginal.log_likelihood(key, given, prior.q, self.values(prior.q)))

    def mdp(self, key: PRNGKeyArray, particle: Particle, q: PairValues) -> LinkedMDP:
        """A draw from the link and the data together."""
        if self.marginal.noisy:
            key = jax.random.fold_in(particle.key, 1)
        given = replace(self.given, reward=particle.reward)
        return self.marginal.draw(key, given, q, self.values(q))

    def refresh(
        self, key: PRNGKeyArray, particle: Particle, temperature: ArrayLike
    ) -> tuple[Particle, Float[Array, ""]]:
        """A Metropolis move of all but the position, and the log likelihood after it.

        Without it resampling would leave few distinct rewards, and too narrow a posterior.
        """
        draw_key, accept_key = jax.random.split(key)
        fresh = self.draw(draw_key)._replace(position=particle.position)
        both = jax.vmap(self.terms)(jax.tree.map(lambda *x: jnp.stack(x), particle, fresh))
        old, new = (jax.tree.map(lambda x, i=i: x[i], both) for i in range(2))
        if self.marginal.noisy or uses_key(self.value, self.given):
            gain = new.tempered(temperature) - old.tempered(temperature)
            moves = jnp.log(variates.uniform(accept_key, ())) < gain
            moved = jax.tree.map(lambda a, b: jax.lax.select(moves, a, b), fresh, particle)
            return moved, jnp.where(moves, new.log_likelihood, old.log_likelihood)
        gain = temperature * (new.blocks - old.blocks)
        moves = jnp.log(variates.uniform(accept_key, gain.shape)) < gain
        terms = old._replace(blocks=jnp.where(moves, new.blocks, old.blocks))
        reward = jnp.where(moves, fresh.reward, particle.reward)
        return particle._replace(reward=reward), terms.log_likelihood
