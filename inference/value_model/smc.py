"""Adaptive tempered SMC with Hamiltonian moves, from BlackJAX's parts.

BlackJAX's own loop moves every part of a particle with one kernel. Here the rewards have no
density, so they get a move of their own.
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

# Each rise in temperature keeps this share of the particles effective.
KEPT = 0.6
ACCEPTANCE = 0.7
# A trajectory is about this long, in sds of the particles.
TRAJECTORY = 1.5


class TemperedSMCState(NamedTuple):
    """Equally weighted particles of prior × likelihood ** temperature.

    Attributes:
        log_weights: Those of the last rise in temperature, before resampling.
        curvature: A running mean of the squared gradient.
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
    particles = jax.vmap(target.draw)(jax.random.split(key, n))
    log_likelihood = jax.vmap(lambda particle: target.terms(particle).log_likelihood)(particles)
    zero = jnp.zeros((), log_likelihood.dtype)
    curvature = 1 / _flat(particles.position).var(0) if particles.position else jnp.zeros(0)
    log_weights, step_size = jnp.zeros(n), zero + 0.3
    return TemperedSMCState(
        particles, log_likelihood, zero, zero, log_weights, step_size, zero, curvature
    )


def _rise(population: TemperedSMCState) -> Float[Array, ""]:
    import blackjax

    log_likelihood = population.log_likelihood
    possible = jnp.isfinite(log_likelihood)
    centred = jnp.where(possible, log_likelihood - log_likelihood.max(), -jnp.inf)
    room = 1 - population.temperature
    return blackjax.smc.ess.ess_solver(
        lambda _: centred, None, KEPT * possible.mean(), room, blackjax.smc.solver.dichotomy
    )


def _flat(positions: Position) -> Float[Array, "n size"]:
    return jax.vmap(lambda position: ravel_pytree(position)[0])(positions)


def _metric(population: TemperedSMCState) -> Array:
    """The particles' covariance, or a diagonal from the gradients where they are too few.

    The variances of few particles would not do: resampling shrinks them, and then nothing moves.
    """
    flat = _flat(population.particles.position)
    n, size = flat.shape
    if n < 4 * size:
        return 1 / population.curvature
    return jnp.cov(flat.T).reshape(size, size) + jnp.diag(1e-4 / population.curvature)


@jax.jit
def advance(
    key: PRNGKeyArray,
    target: Target,
    population: TemperedSMCState,
    finish: ArrayLike = False,
    moves: int = 2,
    most_leaps: int = 8,
) -> TemperedSMCState:
    """Reweigh, resample and move. At temperature 1 it only moves; `finish` goes straight there."""
    import blackjax

    hmc = blackjax.mcmc.hmc
    resample_key, move_key = jax.random.split(key)
    n, room = len(population.log_likelihood), 1 - population.temperature
    rise = jnp.where(finish, room, _rise(population))
    temperature = jnp.where(rise >= room, 1, population.temperature + rise)
    possible = jnp.isfinite(population.log_likelihood)
    log_weights = jnp.where(possible, rise * population.log_likelihood, -jnp.inf)
    chosen = resample(resample_key, log_weights, n)
    metric = _metric(population) if population.particles.position else None

    def glide(key: PRNGKeyArray, particle: Particle, step_size: Array) -> tuple:
        def log_density(position: Position) -> Array:
            return target.terms(particle._replace(position=position)).tempered(temperature)

        # A sampled link has no gradient to follow.
        most = 1 if target.marginal.noisy else most_leaps
        leaps = jnp.clip(TRAJECTORY / step_size, 1, most).astype(int)
        size = step_size * (0.3 + 1.4 * variates.uniform(key, ()))
        state = hmc.init(particle.position, log_density)
        state, info = hmc.build_kernel()(key, state, log_density, size, metric, leaps)
        return (
            particle._replace(position=state.position),
            info.acceptance_rate,
            state.logdensity_grad,
        )

    def move(index: Array, at: TemperedSMCState) -> TemperedSMCState:
        glide_keys, refresh_keys = jax.random.split(jax.random.fold_in(move_key, index), (2, n))
        if metric is not None:
            particles, rates, slopes = jax.vmap(glide, (0, 0, None))(
                glide_keys, at.particles, at.step_size
            )
            step_size = jnp.minimum(at.step_size * jnp.exp(1.5 * (rates.mean() - ACCEPTANCE)), 1)
            at = at._replace(particles=particles, step_size=step_size, acceptance=rates.mean())
            at = at._replace(curvature=0.7 * at.curvature + 0.3 * (_flat(slopes) ** 2).mean(0))
        refresh = jax.vmap(target.refresh, (0, 0, None))
        particles, log_likelihood = refresh(refresh_keys, at.particles, temperature)
        return at._replace(particles=particles, log_likelihood=log_likelihood)

    resampled = population._replace(
        particles=jax.tree.map(lambda x: x[chosen], population.particles),
        temperature=temperature,
        log_evidence=population.log_evidence + logsumexp(log_weights) - jnp.log(n),
        log_weights=jnp.where(room > 0, log_weights, population.log_weights),
    )
    return lax.fori_loop(0, moves, move, resampled)


def temper(
    key: PRNGKeyArray, target: Target, n: int, most_rises: int, moves: int, most_leaps: int
) -> TemperedSMCState:
    """The whole path under `jit`. The last rise that is allowed goes to temperature 1."""

    def rise(state: tuple[Array, TemperedSMCState]) -> tuple[Array, TemperedSMCState]:
        index, population = state
        step_key, finish = jax.random.fold_in(key, index), index == most_rises
        return index + 1, advance(step_key, target, population, finish, moves, most_leaps)

    start = (jnp.int32(1), from_prior(jax.random.fold_in(key, 0), target, n))
    return lax.while_loop(
        lambda state: (state[1].temperature < 1) & (state[0] <= most_rises), rise, start
    )[1]
