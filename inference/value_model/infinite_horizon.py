"""Policy evaluation by Methods 2b and 3b (Eq. 7 and 8), by importance sampling or by SMC.

    P(V | D) ∝ P(V) P(D | V)

Each chain draws particles from the value prior and weights them by their likelihood. If the weights
are even enough it resamples them, and otherwise it runs tempered SMC. Every particle then gets an
MDP from the link and the data, and the values that are reported are the policy's in that MDP.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import logsumexp

from induct.inference.chains import concatenate_draws
from induct.inference.errors import require_finite
from induct.inference.methods.method1 import policy_values
from induct.inference.parallel import in_threads
from induct.inference.progress import Progress, no_progress
from induct.inference.query import PolicyValues, Query, ValueDraws, Variable
from induct.inference.value_model import smc
from induct.inference.value_model.convergence import (
    inference_failure,
    mdp_diagnostics,
    mixing_diagnostics,
    require_possible,
    tempering_diagnostics,
    weight_diagnostics,
)
from induct.inference.value_model.dirichlet_multinomial import log_constant
from induct.inference.value_model.smc import TemperedSMCState
from induct.inference.value_model.target import Particle, Target
from induct.inference.weights import resample
from induct.mdp.core import MDP
from induct.mdp.kernels import Values

# Importance sampling weights this many draws from the prior for each one it returns, so that its
# ESS can reach the number of draws.
CANDIDATES_PER_DRAW = 4
# Above this Pareto k-hat, importance weights are unreliable (Vehtari, Simpson, Gelman, Yao and
# Gabry, "Pareto smoothed importance sampling").
MAX_KHAT = 0.7
# With fewer effective MDPs than this in the mean of Eq. 8, it is mostly noise.
MIN_MDP_ESS = 2.0

# SMC gives up after this many steps, so that a prior far from the data fails in bounded time.
MAX_TEMPERING_STEPS = 400
# MCMC moves in each tempering step. A chain that needs several batches makes half as many.
NUM_MCMC_STEPS = 4

# A chain has fewer particles than draws where their MDPs would hold more numbers than this.
MAX_BATCH_ENTRIES = 2**19
# SMC needs enough particles to adapt its temperature and its moves, whatever they cost. The upper
# limit bounds the cost of each tempering step.
MIN_PARTICLES = 32
MAX_PARTICLES = 256


class ParticleValues(NamedTuple):
    """What is reported of a batch of particles.

    Attributes:
        draws: The policy's values in each particle's MDP.
        latent_value: V as the value prior drew it.
        mdp_ess: The effective number of MDPs that each particle's MDP was chosen from.
    """

    draws: PolicyValues
    latent_value: Values
    mdp_ess: Float[Array, "draws"]


def infinite_horizon_draws(
    key: PRNGKeyArray,
    targets: Sequence[Target],
    query: Query,
    draws: int,
    estimator: str,
    on_progress: Progress = no_progress,
) -> ValueDraws:
    """Draw the policy's values, in one independent chain for each target.

    Args:
        key: The random key.
        targets: The same posterior for each chain, with its own draws of the rewards.
        query: The policy, its start and the discount.
        draws: The number of draws, in all chains together.
        estimator: "importance", "smc", "printed" (importance sampling with one candidate for each
            draw), or "auto" (SMC if the importance weights are degenerate).
        on_progress: To be told of the draws as they are made.

    Raises:
        InferenceError: If no particle is possible, or SMC does not converge.
    """
    n_chains = len(targets)
    n_draws = draws // n_chains
    n_particles = _count_particles(n_draws, targets[0].entries)
    chains = [
        _Chain(jax.random.fold_in(key, index), target, query, n_draws, n_particles)
        for index, target in enumerate(targets)
    ]
    candidates = 1 if estimator in ("smc", "printed") else CANDIDATES_PER_DRAW
    pools = in_threads(lambda chain, report: chain.draw_pool(candidates), chains, on_progress)
    log_weights = np.array(
        [concatenate_draws([batch.log_likelihood for batch in pool]) for pool in pools]
    )
    require_possible(log_weights.max(1))
    diagnostics = weight_diagnostics(log_weights)
    (_, ess), (_, khat) = diagnostics["ess"], diagnostics["khat"]
    is_degenerate = ess < draws or khat > MAX_KHAT
    if estimator == "smc" or (estimator == "auto" and is_degenerate):
        values, log_evidence, diagnostics = _temper_pools(chains, pools, on_progress)
    else:
        values = _resample_pools(chains, pools, on_progress)
        log_evidence = logsumexp(log_weights, 1) - np.log(log_weights.shape[1])
        # Importance sampling is a single step to temperature 1.
        diagnostics["temperature"] = (("chain", "rise"), np.ones((n_chains, 1)))
    require_finite(values.draws.value)
    log_evidence = log_evidence + float(jax.jit(log_constant)(targets[0].given).sum())
    diagnostics |= mdp_diagnostics(values.mdp_ess)
    diagnostics["log_evidence"] = ((), float(logsumexp(log_evidence) - np.log(n_chains)))
    diagnostics["chain_log_evidence"] = (("chain",), log_evidence)
    latent = {"latent_value": np.asarray(values.latent_value)}
    return ValueDraws(values.draws, n_chains, latent, diagnostics)


@jax.jit
def sample_mdps(
    key: PRNGKeyArray, target: Target, particles: Particle
) -> tuple[MDP, Values, Float[Array, "draws"]]:
    """Draw an MDP for each particle, from the link and the data.

    Returns:
        The MDPs, the particles' latent V, and the effective number of MDPs behind each draw.
    """
    q = jax.vmap(target.q)(particles)
    mdps = jax.vmap(target.draw_mdp)(jax.random.split(key, len(q)), particles, q)
    return MDP.from_arrays(mdps.transition, mdps.reward), jax.vmap(target.values)(q).T, mdps.ess


def require_enough_mdps(ess: float) -> None:
    """Raise `InferenceError` if the estimate of P(D | V) rests on too few of the link's MDPs."""
    if ess < MIN_MDP_ESS:
        raise inference_failure(f"The mean over the link's MDPs rests on {ess:.1f} effective draws")


class _KeyUse(IntEnum):
    """A chain's separate streams of random keys."""

    PRIOR = 0
    VALUES = 1
    RESAMPLING = 2
    TEMPERING = 3
    SAMPLING = 4


# Batches of draws from the prior, with their log likelihoods.
_Pool = list[TemperedSMCState]


class _Chain(NamedTuple):
    """One of several independent runs. It gives `n_draws` draws, in batches of `n_particles`."""

    key: PRNGKeyArray
    target: Target
    query: Query
    n_draws: int
    n_particles: int

    @property
    def n_batches(self) -> int:
        return _divide_up(self.n_draws, self.n_particles)

    def draw_pool(self, candidates: int) -> _Pool:
        """At least `candidates` particles from the prior for each draw."""
        keys = (self._key(_KeyUse.PRIOR, index) for index in range(candidates * self.n_batches))
        return [smc.from_prior(key, self.target, self.n_particles) for key in keys]

    def by_importance(self, pool: _Pool, report: Progress) -> ParticleValues:
        """Resample the pool by its likelihood."""
        shape = (self.n_batches, self.n_particles)
        batches = _resample_batches(self._key(_KeyUse.RESAMPLING, 0), pool, self.n_draws, shape)
        values = concatenate_draws([self._values(i, batch) for i, batch in enumerate(batches)])
        report(self.n_draws)
        return jax.tree.map(lambda x: x[..., : self.n_draws], values)

    def by_smc(
        self, pool: _Pool, report: Progress
    ) -> tuple[ParticleValues, list[TemperedSMCState]]:
        """Temper the pool's first batch, and then move it once more for each batch of draws.

        Returns:
            The draws, and the state after each tempering step, without its particles.
        """
        num_mcmc_steps = NUM_MCMC_STEPS if self.n_batches == 1 else NUM_MCMC_STEPS // 2
        step = partial(smc.tempering_step, num_mcmc_steps=num_mcmc_steps)
        state = pool[0]
        path: list[TemperedSMCState] = []
        while state.temperature < 1:
            if len(path) == MAX_TEMPERING_STEPS:
                raise inference_failure(
                    f"SMC did not reach the posterior in {MAX_TEMPERING_STEPS} steps"
                )
            state = step(self._key(_KeyUse.TEMPERING, len(path)), self.target, state)
            path.append(state._replace(particles=None))  # type: ignore[arg-type]
            report(0)  # Stops this chain if another has failed.
        batches = []
        for index in range(self.n_batches):
            state = step(self._key(_KeyUse.SAMPLING, index), self.target, state)
            batches.append(self._values(index, state.particles))
            report(min(self.n_particles, self.n_draws - index * self.n_particles))
        # A particle's draws go side by side, so that ESS estimates see their correlation.
        order = np.argsort(np.arange(self.n_draws) % self.n_particles, kind="stable")
        return jax.tree.map(lambda x: x[..., order], concatenate_draws(batches)), path

    def _key(self, use: _KeyUse, index: int) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.fold_in(self.key, use.value), index)

    def _values(self, batch: int, particles: Particle) -> ParticleValues:
        key = self._key(_KeyUse.VALUES, batch)
        return _particle_values(key, self.target, particles, self.query)


def _resample_pools(
    chains: Sequence[_Chain], pools: Sequence[_Pool], on_progress: Progress
) -> ParticleValues:
    jobs = zip(chains, pools, strict=True)
    return concatenate_draws(
        in_threads(lambda job, report: _Chain.by_importance(*job, report), jobs, on_progress)
    )


def _temper_pools(
    chains: Sequence[_Chain], pools: Sequence[_Pool], on_progress: Progress
) -> tuple[ParticleValues, Float[np.ndarray, "chains"], dict[str, Variable]]:
    """The draws of all chains, their log evidence less `log_constant`, and the diagnostics."""
    jobs = zip(chains, pools, strict=True)
    runs = in_threads(lambda job, report: _Chain.by_smc(*job, report), jobs, on_progress)
    values = concatenate_draws([chain_values for chain_values, _ in runs])
    paths = [path for _, path in runs]
    diagnostics = (
        weight_diagnostics(np.array([path[-1].log_weights for path in paths]))
        | tempering_diagnostics(paths)
        | mixing_diagnostics(values.draws.start_value, values.latent_value, len(chains))
    )
    return values, np.array([path[-1].log_evidence for path in paths]), diagnostics


def _count_particles(n_draws: int, entries: int) -> int:
    """The size of the fewest equal batches that are affordable and cover a chain's draws."""
    affordable = max(min(MAX_BATCH_ENTRIES // entries, MAX_PARTICLES), 1)
    n_batches = _divide_up(n_draws, affordable)
    return max(_divide_up(n_draws, n_batches), MIN_PARTICLES)


def _divide_up(total: int, size: int) -> int:
    return -(-total // size)


@partial(jax.jit, static_argnames=("n_draws", "shape"))
def _resample_batches(
    key: PRNGKeyArray, pool: _Pool, n_draws: int, shape: tuple[int, int]
) -> list[Particle]:
    """Resample `n_draws` particles, and repeat them as needed to fill (batches, particles)."""
    particles = jax.tree.map(lambda *x: jnp.concatenate(x), *(batch.particles for batch in pool))
    log_weights = jnp.concatenate([batch.log_likelihood for batch in pool])
    ancestors = jnp.resize(resample(key, log_weights, n_draws), shape)
    return [jax.tree.map(lambda x, index=index: x[index], particles) for index in ancestors]


@jax.jit
def _particle_values(
    key: PRNGKeyArray, target: Target, particles: Particle, query: Query
) -> ParticleValues:
    mdp_key, value_key = jax.random.split(key)
    mdp, latent_value, mdp_ess = sample_mdps(mdp_key, target, particles)
    return ParticleValues(policy_values(value_key, mdp, query), latent_value, mdp_ess)
