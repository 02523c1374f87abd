"""The distribution that Methods 2 and 3 sample (Eq. 4 and 7), and the particles that represent it.

    P(Q, R | D) ∝ P(Q) P(R | D) P(D | Q, R)

P(Q) is the value prior, P(R | D) is the MDP prior's posterior of the expected rewards, and the last
factor is the likelihood with the link's MDP integrated out.
"""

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
    """One draw of everything that determines Q and its likelihood.

    Attributes:
        key: Decides what has no position: the value prior's discrete sites, and the MDPs of a
            sampled link.
        position: The value prior's continuous sites, unconstrained.
        reward: The expected reward of each pair.
    """

    key: PRNGKeyArray
    position: Position
    reward: PairValues


class LogDensityTerms(NamedTuple):
    """The parts of a particle's log density.

    Attributes:
        prior: The value prior's Q, its log density and its factors.
        blocks: log P(D | V), for each row or for all rows together.
    """

    prior: PriorRun
    blocks: Blocks

    @property
    def log_likelihood(self) -> Float[Array, ""]:
        """The log weight of a draw from the prior, factors included. NaN counts as impossible."""
        total = self.blocks.sum() + self.prior.log_factor
        return jnp.where(jnp.isnan(total), -jnp.inf, total)

    def tempered(self, temperature: ArrayLike) -> Float[Array, ""]:
        """The log of prior × likelihood ** temperature."""
        return self.prior.log_density + temperature * self.log_likelihood


@pytree
class Target:
    """The posterior over particles: how to draw one from the prior, score it and move it.

    Attributes:
        value: The value prior.
        marginal: The estimator of P(D | V).
        given: The sizes, the scales and the data.
        rewards: Posterior draws of the expected rewards. Each row's reward has the empirical
            distribution of its draws, independently of the other rows.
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
        *,
        policy: PairValues | None,
        likelihood: LikelihoodBuilder,
        printed: bool = False,
    ) -> "Target":
        """Build the target of a value model whose value prior has been chosen.

        `likelihood` is the method's way to estimate P(D | V), and is given the other arguments.
        """
        assert value_model.value is not None
        marginal = likelihood(key, value_model, given, rewards, printed)
        return cls(value_model.value, marginal, given, rewards, policy)

    @property
    def entries(self) -> int:
        """The number of transition probabilities behind one likelihood. It sets time and memory."""
        return self.given.space.n_pairs * self.given.n_states * self.marginal.n

    def rows_independent(self) -> bool:
        """Whether the value prior makes the rows of Q independent, given V_i+1."""
        sites, _ = trace_prior(jax.random.key(0), self.value, self.given)
        return declares_independent_rows(sites, self.given.shape)

    def draw(self, key: PRNGKeyArray) -> Particle:
        """Draw a particle at temperature 0. It keeps `given.reward` if that is set."""
        prior = run_prior(_prior_key(key), self.value, self.given)
        reward = self._draw_reward(key) if self.given.reward is None else self.given.reward
        return Particle(key, prior.position, reward)

    def q(self, particle: Particle) -> PairValues:
        """The particle's Q."""
        return self._run_prior(particle).q

    def values(self, q: PairValues) -> StateValues:
        """The V that the link gets: V_i+1 with a horizon, or else the policy's average of Q."""
        if self.given.later is not None:
            return self.given.later
        assert self.policy is not None
        return (self.policy * q).sum(1)

    def terms(self, particle: Particle) -> LogDensityTerms:
        """Run the value prior and the likelihood at a particle."""
        prior, given = self._run_prior(particle), replace(self.given, reward=particle.reward)
        key = _likelihood_key(particle.key)
        blocks = self.marginal.log_likelihood(key, given, prior.q, self.values(prior.q))
        return LogDensityTerms(prior, blocks)

    def draw_mdp(self, key: PRNGKeyArray, particle: Particle, q: PairValues) -> LinkedMDP:
        """Draw an MDP from P(μ | Q, D), which is the link's posterior."""
        if self.marginal.noisy:
            # The MDP must be one of those that gave the particle its weight.
            key = _likelihood_key(particle.key)
        given = replace(self.given, reward=particle.reward)
        return self.marginal.draw(key, given, q, self.values(q))

    def metropolis_step(
        self, key: PRNGKeyArray, particle: Particle, temperature: ArrayLike
    ) -> tuple[Particle, Float[Array, ""]]:
        """Move the particle's rewards and key, with proposals from the prior.

        Without this move, resampling would leave few distinct rewards, and too narrow a posterior.

        Returns:
            The particle after the move, and its log likelihood.
        """
        draw_key, accept_key = jax.random.split(key)
        proposal = self.draw(draw_key)._replace(position=particle.position)
        # One mapped call for both particles compiles the likelihood once.
        both = jax.vmap(self.terms)(jax.tree.map(lambda *x: jnp.stack(x), particle, proposal))
        old, new = jax.tree.map(lambda x: x[0], both), jax.tree.map(lambda x: x[1], both)
        if self.marginal.noisy or uses_key(self.value, self.given):
            # The key bears on all rows, so the proposal is accepted or refused whole.
            log_ratio = new.tempered(temperature) - old.tempered(temperature)
            accept = jnp.log(variates.uniform(accept_key, ())) < log_ratio
            moved = jax.tree.map(lambda a, b: jax.lax.select(accept, a, b), proposal, particle)
            return moved, jnp.where(accept, new.log_likelihood, old.log_likelihood)
        # Only the rewards differ, so each block accepts or refuses its own.
        log_ratio = temperature * (new.blocks - old.blocks)
        accept = jnp.log(variates.uniform(accept_key, log_ratio.shape)) < log_ratio
        terms = old._replace(blocks=jnp.where(accept, new.blocks, old.blocks))
        reward = jnp.where(accept, proposal.reward, particle.reward)
        return particle._replace(reward=reward), terms.log_likelihood

    def _run_prior(self, particle: Particle) -> PriorRun:
        return run_prior(_prior_key(particle.key), self.value, self.given, particle.position)

    def _draw_reward(self, key: PRNGKeyArray) -> PairValues:
        index = variates.uniform(key, (1, *self.given.shape)) * len(self.rewards)
        return jnp.take_along_axis(self.rewards, index.astype(int), 0, mode="clip")[0]


def _prior_key(particle_key: PRNGKeyArray) -> PRNGKeyArray:
    return jax.random.fold_in(particle_key, 0)


def _likelihood_key(particle_key: PRNGKeyArray) -> PRNGKeyArray:
    return jax.random.fold_in(particle_key, 1)
