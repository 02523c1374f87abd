"""One stage of the backward pass of Methods 2 and 3 (Eq. 4 and 5).

    P(Q_i | V_i+1, D) ∝ P(Q_i | V_i+1) P(D | Q_i, V_i+1)

Each particle holds one V_i+1. At every stage it proposes candidates for Q_i from the value prior,
keeps one of them by its likelihood, and draws an MDP from the link and the data.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, PRNGKeyArray

from induct.inference.backward import Induction, ParticleWeights
from induct.inference.value_model import smc
from induct.inference.value_model.dirichlet_multinomial import log_constant
from induct.inference.value_model.likelihood import LinkedMDP, RewardDraws
from induct.inference.value_model.target import Particle, Target
from induct.inference.weights import effective_size, sample_candidate
from induct.mdp.core import MDP, RowPolicy
from induct.mdp.kernels import RowValues, Values
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows
from induct.mdp.space import PairValues, StateValues

# SMC runs once for each particle at each stage, so these keep a run short.
MAX_TEMPERING_STEPS = 50
NUM_MCMC_STEPS = 1
MAX_INTEGRATION_STEPS = 3


class StageDiagnostics(NamedTuple):
    """How well each particle's candidates were weighted at one stage.

    Attributes:
        ess: The ESS of the candidates. Where rows are weighted apart, its mean over them.
        log_evidence: An estimate of log P(D | V_i+1).
        log_weights: The candidates' weights, in the row with the lowest ESS.
        mdp_ess: The effective number of MDPs that the stage's MDP was chosen from.
    """

    ess: Float[Array, "*draws"]
    log_evidence: Float[Array, "*draws"]
    log_weights: Float[Array, "*draws candidates"]
    mdp_ess: Float[Array, "*draws"]


class StageParticles(NamedTuple):
    """ψ_i of Methods 2 and 3: equally weighted particles.

    Attributes:
        latent: V_i as the value prior drew it. The link of the stage before is given this.
        value: V_i by Bellman backups through the drawn MDPs. This is the value that is reported.
        steps: The number of stages that have been backed up.
        health: The diagnostics of stage i.
    """

    latent: Values
    value: Values
    steps: Float[Array, ""]
    health: StageDiagnostics


# The candidate that a particle keeps, its Q_i, and the diagnostics of the choice.
_Chosen = tuple[Particle, PairValues, StageDiagnostics]


@pytree
class StageInduction(Induction):
    """The backward step of Methods 2 and 3.

    Each particle normalises the weights of its own candidates. Weights shared by all particles
    would count the data once for every stage.

    Attributes:
        target: The value prior and the likelihood, before V_i+1 and the rewards are filled in.
        rewards: Each particle's expected rewards, which it keeps through all stages.
        carried: A key for each particle's MDP, reused at every stage. None draws the stages' MDPs
            independently, which narrows the spread.
        candidates: The number of Q_i that a particle proposes at each stage.
        tempered: Whether the candidates go through SMC, in place of importance sampling.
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
        *,
        carry: bool,
        candidates: int,
        tempered: bool = False,
    ) -> "StageInduction":
        """Make one particle for each draw of `rewards`. With `carry`, `key` gives their MDP keys."""
        carried = jax.random.split(key, len(rewards)) if carry else None
        return cls(target, rewards, carried, candidates, tempered)

    def last(self) -> StageParticles:
        n = len(self.rewards)
        values, zeros = jnp.zeros((self.target.given.n_states, n)), jnp.zeros(n)
        diagnostics = StageDiagnostics(
            ess=zeros,
            log_evidence=zeros,
            log_weights=jnp.zeros((n, self.candidates)),
            mdp_ess=zeros,
        )
        return StageParticles(latent=values, value=values, steps=jnp.zeros(()), health=diagnostics)

    def backup(
        self, key: PRNGKeyArray, psi: StageParticles
    ) -> tuple[RowValues, ParticleWeights, tuple[RowValues, StageParticles]]:
        n, given = len(self.rewards), self.target.given
        # The effective horizon when k steps are left is reach (1 - (1 - 1 / reach) ** k).
        reach = given.reach * -jnp.expm1((psi.steps + 1) * jnp.log1p(-1 / given.reach))
        choose = self._choose_by_smc if self.tempered else self._choose_by_importance

        def back_up_particle(
            key: PRNGKeyArray, mdp_key: PRNGKeyArray, next_value: StateValues, reward: PairValues
        ) -> tuple[PairValues, LinkedMDP, StageDiagnostics]:
            stage_given = replace(given, later=next_value, reward=reward, reach=reach)
            target = replace(self.target, given=stage_given)
            particle, q, diagnostics = choose(key, target)
            mdp = target.draw_mdp(mdp_key, particle, q)
            log_evidence = diagnostics.log_evidence + log_constant(given).sum()
            return q, mdp, diagnostics._replace(mdp_ess=mdp.ess, log_evidence=log_evidence)

        keys, fresh_mdp_keys = jax.random.split(key, (2, n))
        mdp_keys = fresh_mdp_keys if self.carried is None else self.carried
        latent_q, mdps, diagnostics = jax.vmap(back_up_particle)(
            keys, mdp_keys, psi.latent.T, self.rewards
        )
        q = MDP.from_arrays(mdps.transition, mdps.reward).q_values(psi.value, given.discount)
        work = latent_q.reshape(n, -1).T, psi._replace(steps=psi.steps + 1, health=diagnostics)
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

    def _choose_by_importance(self, key: PRNGKeyArray, target: Target) -> _Chosen:
        """Draw candidates from the value prior, and keep one in proportion to its likelihood."""
        draw_key, choice_key = jax.random.split(key)
        particles = jax.vmap(target.draw)(jax.random.split(draw_key, self.candidates))
        terms = jax.vmap(target.terms)(particles)
        log_weights = jnp.where(jnp.isnan(terms.blocks), -jnp.inf, terms.blocks)
        if target.rows_independent() and log_weights[0].size > 1 and not target.marginal.noisy:
            # Prior and likelihood both split by row, so each row chooses its own candidate. The MDP
            # then needs only the rewards of a particle, which all the candidates share.
            particle = jax.tree.map(lambda x: x[0], particles)
            q = sample_candidate(choice_key, log_weights, terms.prior.q)
            counted_blocks = target.given.space.allowed
        else:
            log_weights = jax.vmap(lambda candidate: candidate.log_likelihood)(terms)
            index = sample_candidate(choice_key, log_weights, jnp.arange(self.candidates))
            particle, q = jax.tree.map(lambda x: x[index], (particles, terms.prior.q))
            counted_blocks = jnp.ones(1, bool)
        by_block = log_weights.reshape(self.candidates, -1).T
        ess = effective_size(jax.nn.softmax(by_block))
        diagnostics = StageDiagnostics(
            log_evidence=(logsumexp(by_block, 1) - jnp.log(self.candidates)).sum(),
            ess=ess.mean(where=counted_blocks.ravel()),
            log_weights=by_block[ess.argmin()],
            mdp_ess=jnp.zeros(()),
        )
        return particle, q, diagnostics

    def _choose_by_smc(self, key: PRNGKeyArray, target: Target) -> _Chosen:
        """Temper the candidates to the posterior, and keep one at random."""
        smc_key, choice_key = jax.random.split(key)
        state = smc.temper(
            smc_key,
            target,
            self.candidates,
            max_tempering_steps=MAX_TEMPERING_STEPS,
            num_mcmc_steps=NUM_MCMC_STEPS,
            max_integration_steps=MAX_INTEGRATION_STEPS,
        )
        index = jax.random.randint(choice_key, (), 0, self.candidates)
        particle = jax.tree.map(lambda x: x[index], state.particles)
        diagnostics = StageDiagnostics(
            ess=effective_size(jax.nn.softmax(state.log_weights)),
            log_evidence=state.log_evidence,
            log_weights=state.log_weights,
            mdp_ess=jnp.zeros(()),
        )
        return particle, target.q(particle), diagnostics
