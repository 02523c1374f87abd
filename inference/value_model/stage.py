"""Methods 2 and 3 (Eq. 4 and 5): a step of the backward pass that weighs Q_i for each V_i+1."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, PRNGKeyArray

from induct.inference.backward import Induction, ParticleWeights
from induct.inference.value_model import smc
from induct.inference.value_model.dirichlet_multinomial import log_constant
from induct.inference.value_model.likelihood import RewardDraws
from induct.inference.value_model.target import Particle, Target
from induct.inference.weights import effective_size, pick
from induct.mdp.core import MDP, RowPolicy
from induct.mdp.kernels import RowValues, Values
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows
from induct.mdp.space import PairValues, StateValues

MOST_RISES = 50


class StageDiagnostics(NamedTuple):
    """Of one particle's weights at one stage. `log_weights` are those of its thinnest row."""

    ess: Float[Array, "*draws"]
    log_evidence: Float[Array, "*draws"]
    log_weights: Float[Array, "*draws candidates"]
    mdp_ess: Float[Array, "*draws"]


class StageParticles(NamedTuple):
    """`latent` is the value prior's own variable, and `value` the backup through the drawn MDPs."""

    latent: Values
    value: Values
    steps: Float[Array, ""]
    health: StageDiagnostics


@pytree
class StageInduction(Induction):
    """Each particle weighs its own candidates: weights shared by all would count the data H times.

    Attributes:
        rewards: A particle's expected rewards, which it keeps through all stages.
        carried: A key for each particle's MDP, reused at every stage; None draws them anew.
    """

    target: Target
    rewards: RewardDraws
    carried: PRNGKeyArray | None
    candidates: int = static()
    tempered: bool = static(default=False)

    @classmethod
    def of(
        cls,
        key: PRNGKeyArray,
        target: Target,
        rewards: RewardDraws,
        carry: bool,
        candidates: int,
        tempered: bool = False,
    ) -> "StageInduction":
        carried = jax.random.split(key, len(rewards)) if carry else None
        return cls(target, rewards, carried, candidates, tempered)

    def last(self) -> StageParticles:
        n = len(self.rewards)
        zeros, each = jnp.zeros((self.target.given.n_states, n)), jnp.zeros(n)
        health = StageDiagnostics(each, each, jnp.zeros((n, self.candidates)), each)
        return StageParticles(zeros, zeros, jnp.zeros(()), health)

    def _weighed(
        self, key: PRNGKeyArray, target: Target
    ) -> tuple[Particle, PairValues, StageDiagnostics]:
        draw_key, pick_key = jax.random.split(key)
        particles = jax.vmap(target.draw)(jax.random.split(draw_key, self.candidates))
        terms = jax.vmap(target.terms)(particles)
        log_weights = jnp.where(jnp.isnan(terms.blocks), -jnp.inf, terms.blocks)
        if target.rows_independent() and log_weights[0].size > 1 and not target.marginal.noisy:
            # Prior and likelihood both split by row, so each row's weights are normalised apart.
            particle = jax.tree.map(lambda x: x[0], particles)
            q, counted = pick(pick_key, log_weights, terms.prior.q), target.given.space.allowed
        else:
            log_weights = jax.vmap(lambda each: each.log_likelihood)(terms)
            index = pick(pick_key, log_weights, jnp.arange(self.candidates))
            particle, q = jax.tree.map(lambda x: x[index], (particles, terms.prior.q))
            counted = jnp.ones(1, bool)
        blocks = log_weights.reshape(self.candidates, -1).T
        ess = effective_size(jax.nn.softmax(blocks))
        log_evidence = (logsumexp(blocks, 1) - jnp.log(self.candidates)).sum()
        mean_ess = ess.mean(where=counted.ravel())
        return (
            particle,
            q,
            StageDiagnostics(mean_ess, log_evidence, blocks[ess.argmin()], jnp.zeros(())),
        )

    def _tempered(
        self, key: PRNGKeyArray, target: Target
    ) -> tuple[Particle, PairValues, StageDiagnostics]:
        smc_key, pick_key = jax.random.split(key)
        at = smc.temper(smc_key, target, self.candidates, MOST_RISES, moves=1, most_leaps=3)
        index = jax.random.randint(pick_key, (), 0, self.candidates)
        particle = jax.tree.map(lambda x: x[index], at.particles)
        ess = effective_size(jax.nn.softmax(at.log_weights))
        return (
            particle,
            target.q(particle),
            StageDiagnostics(ess, at.log_evidence, at.log_weights, 0 * ess),
        )

    def backup(
        self, key: PRNGKeyArray, psi: StageParticles
    ) -> tuple[RowValues, ParticleWeights, tuple[RowValues, StageParticles]]:
        n, given = len(self.rewards), self.target.given
        reach = given.reach * -jnp.expm1((psi.steps + 1) * jnp.log1p(-1 / given.reach))

        def one(
            key: PRNGKeyArray, mdp_key: PRNGKeyArray, later: StateValues, reward: PairValues
        ) -> tuple:
            here = replace(given, later=later, reward=reward, reach=reach)
            target = replace(self.target, given=here)
            particle, q, health = (self._tempered if self.tempered else self._weighed)(key, target)
            drawn = target.mdp(mdp_key, particle, q)
            log_evidence = health.log_evidence + log_constant(given).sum()
            return q, drawn, health._replace(mdp_ess=drawn.ess, log_evidence=log_evidence)

        keys, mdp_keys = jax.random.split(key, (2, n))
        mdp_keys = mdp_keys if self.carried is None else self.carried
        latent_q, drawn, health = jax.vmap(one)(keys, mdp_keys, psi.latent.T, self.rewards)
        q = MDP.from_arrays(drawn.transition, drawn.reward).q_values(psi.value, given.discount)
        work = latent_q.reshape(n, -1).T, psi._replace(steps=psi.steps + 1, health=health)
        return q, jnp.full(n, 1 / n), work

    def advance(
        self,
        key: PRNGKeyArray,
        work: tuple[RowValues, StageParticles],
        q: RowValues,
        policy: RowPolicy,
    ) -> StageParticles:
        latent_q, psi = work
        states = Rows.all(self.target.given.space).states
        return psi._replace(latent=states.sum(policy * latent_q), value=states.sum(policy * q))
