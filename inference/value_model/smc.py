"""Adaptive tempered SMC with Hamiltonian moves, from BlackJAX's parts.

The particles follow prior × likelihood ** temperature as the temperature goes from 0 to 1
(Del Moral, Doucet and Jasra, 2006). Each tempering step reweights, resamples and moves them.

BlackJAX's own loop moves every part of a particle with one kernel. Here the rewards have no
density, so HMC moves the position only, and `Target.metropolis_step` moves the rest.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jax.scipy.special import logsumexp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.value_model.prior_sites import Position
from induct.inference.value_model.target import Particle, Target
from induct.inference.weights import resample
from induct.mdp.numerics import variates

# The ESS that each tempering step aims for, as a share of the particles. More takes more steps.
TARGET_ESS = 0.6

# HMC's lengths are in sds of the particles, because the mass matrix is fitted to them.
# A trajectory of about π / 2 takes a Gaussian to an independent draw.
TRAJECTORY_LENGTH = 1.5
# The leapfrog integrator is unstable on a Gaussian from a step of 2 on, so both are well under that.
INITIAL_STEP_SIZE = 0.3
MAX_STEP_SIZE = 1
# After each move, the log step size changes by this rate times the miss in the acceptance rate.
TARGET_ACCEPTANCE_RATE = 0.7
STEP_SIZE_ADAPTATION_RATE = 1.5
# Each particle scales the step size by a uniform factor with this minimum and a mean of 1, so that
# some can move even where the shared step size is too long.
MIN_STEP_SIZE_FACTOR = 0.3

# With fewer particles than this for each coordinate, their covariance is too noisy to use.
MIN_PARTICLES_PER_DIMENSION = 4
# This share of the diagonal estimate is added to the covariance, to keep it positive definite.
COVARIANCE_RIDGE = 1e-4
# The weight of the latest move in the running mean of squared gradients, which must keep up with
# the temperature.
CURVATURE_UPDATE_RATE = 0.3

# Diagonal or dense, as BlackJAX takes it.
InverseMassMatrix = Float[Array, "size"] | Float[Array, "size size"]


class TemperedSMCState(NamedTuple):
    """Equally weighted particles of prior × likelihood ** temperature.

    Attributes:
        particles: The n particles, stacked on the first axis.
        log_likelihood: The log likelihood of each, not tempered.
        temperature: The likelihood's exponent, which BlackJAX calls `tempering_param`.
        log_evidence: The estimated log normalising constant at this temperature.
        log_weights: The weights before resampling, from the last step that raised the temperature.
        step_size: HMC's step size, shared by all particles.
        acceptance: The mean acceptance rate of the last HMC move.
        curvature: A running mean of the squared gradient of the log density. It estimates the
            precision of each coordinate.
    """

    particles: Particle
    log_likelihood: Float[Array, "n"]
    temperature: Float[Array, ""]
    log_evidence: Float[Array, ""]
    log_weights: Float[Array, "n"]
    step_size: Float[Array, ""]
    acceptance: Float[Array, ""]
    curvature: Float[Array, "size"]


@partial(jax.jit, static_argnames="n")
def from_prior(key: PRNGKeyArray, target: Target, n: int) -> TemperedSMCState:
    """Draw `n` particles from the prior, which is the state at temperature 0.

    Their `log_likelihood` is also their log importance weight for the posterior.
    """
    particles = jax.vmap(target.draw)(jax.random.split(key, n))
    log_likelihood = jax.vmap(lambda particle: target.terms(particle).log_likelihood)(particles)
    zero = jnp.zeros((), log_likelihood.dtype)
    precision = 1 / _flatten(particles.position).var(0) if particles.position else jnp.zeros(0)
    return TemperedSMCState(
        particles=particles,
        log_likelihood=log_likelihood,
        temperature=zero,
        log_evidence=zero,
        log_weights=jnp.zeros(n),
        step_size=zero + INITIAL_STEP_SIZE,
        acceptance=zero,
        curvature=precision,
    )


@jax.jit
def tempering_step(
    key: PRNGKeyArray,
    target: Target,
    state: TemperedSMCState,
    *,
    is_last: ArrayLike = False,
    num_mcmc_steps: int = 2,
    max_integration_steps: int = 8,
) -> TemperedSMCState:
    """Raise the temperature, then reweight, resample and move the particles.

    Once the temperature is 1 the weights are equal, and a step only moves the particles.

    Args:
        key: The random key.
        target: The prior and the likelihood.
        state: The particles at the present temperature.
        is_last: Go straight to temperature 1, however small the ESS then is.
        num_mcmc_steps: The number of moves after resampling.
        max_integration_steps: The most leapfrog steps in one HMC trajectory.
    """
    resample_key, move_key = jax.random.split(key)
    n, max_delta = len(state.log_likelihood), 1 - state.temperature
    delta = jnp.where(is_last, max_delta, _temperature_increment(state))
    temperature = jnp.where(delta >= max_delta, 1, state.temperature + delta)
    possible = jnp.isfinite(state.log_likelihood)
    log_weights = jnp.where(possible, delta * state.log_likelihood, -jnp.inf)
    ancestors = resample(resample_key, log_weights, n)
    # A value prior with no continuous site leaves HMC nothing to move.
    inverse_mass_matrix = _inverse_mass_matrix(state) if state.particles.position else None

    def mcmc_step(index: Array, state: TemperedSMCState) -> TemperedSMCState:
        hmc_keys, metropolis_keys = jax.random.split(jax.random.fold_in(move_key, index), (2, n))
        if inverse_mass_matrix is not None:
            hmc_step = partial(
                _hmc_step,
                target=target,
                temperature=temperature,
                step_size=state.step_size,
                inverse_mass_matrix=inverse_mass_matrix,
                max_integration_steps=max_integration_steps,
            )
            particles, acceptance_rates, gradients = jax.vmap(hmc_step)(hmc_keys, state.particles)
            state = _adapt(state._replace(particles=particles), acceptance_rates, gradients)
        metropolis_step = jax.vmap(target.metropolis_step, (0, 0, None))
        particles, log_likelihood = metropolis_step(metropolis_keys, state.particles, temperature)
        return state._replace(particles=particles, log_likelihood=log_likelihood)

    resampled = state._replace(
        particles=jax.tree.map(lambda x: x[ancestors], state.particles),
        temperature=temperature,
        log_evidence=state.log_evidence + logsumexp(log_weights) - jnp.log(n),
        log_weights=jnp.where(max_delta > 0, log_weights, state.log_weights),
    )
    return lax.fori_loop(0, num_mcmc_steps, mcmc_step, resampled)


def temper(
    key: PRNGKeyArray,
    target: Target,
    n: int,
    *,
    max_tempering_steps: int,
    num_mcmc_steps: int,
    max_integration_steps: int,
) -> TemperedSMCState:
    """Take `n` particles from the prior to the posterior, in a loop that can run under `jit`.

    Step number `max_tempering_steps` goes to temperature 1 whatever the ESS, so the cost is bounded.
    The other settings are those of `tempering_step`.
    """

    def is_unfinished(carry: tuple[Array, TemperedSMCState]) -> Array:
        index, state = carry
        return (state.temperature < 1) & (index <= max_tempering_steps)

    def step(carry: tuple[Array, TemperedSMCState]) -> tuple[Array, TemperedSMCState]:
        index, state = carry
        return index + 1, tempering_step(
            jax.random.fold_in(key, index),
            target,
            state,
            is_last=index == max_tempering_steps,
            num_mcmc_steps=num_mcmc_steps,
            max_integration_steps=max_integration_steps,
        )

    start = (jnp.int32(1), from_prior(jax.random.fold_in(key, 0), target, n))
    _, state = lax.while_loop(is_unfinished, step, start)
    return state


def _temperature_increment(state: TemperedSMCState) -> Float[Array, ""]:
    """The increment that brings the ESS down to `TARGET_ESS` of the possible particles."""
    import blackjax  # Late and whole, as in `resample`.

    possible = jnp.isfinite(state.log_likelihood)
    centred = jnp.where(possible, state.log_likelihood - state.log_likelihood.max(), -jnp.inf)
    max_delta = 1 - state.temperature
    return blackjax.smc.ess.ess_solver(
        lambda _: centred,
        None,
        TARGET_ESS * possible.mean(),
        max_delta,
        blackjax.smc.solver.dichotomy,
    )


def _hmc_step(
    key: PRNGKeyArray,
    particle: Particle,
    *,
    target: Target,
    temperature: Float[Array, ""],
    step_size: Float[Array, ""],
    inverse_mass_matrix: InverseMassMatrix,
    max_integration_steps: int,
) -> tuple[Particle, Float[Array, ""], Position]:
    """Move one particle's position. Also returns the acceptance rate and the gradient there."""
    import blackjax

    def log_density(position: Position) -> Array:
        return target.terms(particle._replace(position=position)).tempered(temperature)

    # A sampled link has no gradient to follow.
    max_steps = 1 if target.marginal.noisy else max_integration_steps
    num_integration_steps = jnp.clip(TRAJECTORY_LENGTH / step_size, 1, max_steps).astype(int)
    jitter = MIN_STEP_SIZE_FACTOR + 2 * (1 - MIN_STEP_SIZE_FACTOR) * variates.uniform(key, ())
    hmc = blackjax.mcmc.hmc
    state, info = hmc.build_kernel()(
        key,
        hmc.init(particle.position, log_density),
        log_density,
        step_size * jitter,
        inverse_mass_matrix,
        num_integration_steps,
    )
    return particle._replace(position=state.position), info.acceptance_rate, state.logdensity_grad


def _adapt(
    state: TemperedSMCState, acceptance_rates: Float[Array, "n"], gradients: Position
) -> TemperedSMCState:
    """Update the step size and the curvature from one HMC move of all the particles."""
    acceptance = acceptance_rates.mean()
    growth = jnp.exp(STEP_SIZE_ADAPTATION_RATE * (acceptance - TARGET_ACCEPTANCE_RATE))
    squared_gradient = (_flatten(gradients) ** 2).mean(0)
    rate = CURVATURE_UPDATE_RATE
    return state._replace(
        step_size=jnp.minimum(state.step_size * growth, MAX_STEP_SIZE),
        acceptance=acceptance,
        curvature=(1 - rate) * state.curvature + rate * squared_gradient,
    )


def _inverse_mass_matrix(state: TemperedSMCState) -> InverseMassMatrix:
    """The particles' covariance, or a diagonal from the gradients where the particles are too few.

    The variances of few particles would not do: resampling shrinks them, and then nothing moves.
    """
    positions = _flatten(state.particles.position)
    n, size = positions.shape
    if n < MIN_PARTICLES_PER_DIMENSION * size:
        return 1 / state.curvature
    return jnp.cov(positions.T).reshape(size, size) + jnp.diag(COVARIANCE_RIDGE / state.curvature)


def _flatten(positions: Position) -> Float[Array, "n size"]:
    return jax.vmap(lambda position: ravel_pytree(position)[0])(positions)
