"""One fixed set of posterior MDP draws, for a planner that tries many policies on the same ones."""

from functools import partial

import jax
from jaxtyping import Array

from induct.inference.chains import DRAWS_PER_SWEEP, advance_chain
from induct.inference.posterior import MDPPosterior
from induct.mdp.core import MDP
from induct.mdp.rows import Rows
from induct.mdp.space import power_of_two_at_most
from induct.mdp.stacked import stack_mdps

# With this many particles, the worst tenth that CVaR looks at is still about 50.
MAX_PARTICLES = 512
MIN_PARTICLES = 4
# The numbers that one set of particles may hold, to bound memory.
DENSE_PARTICLE_ENTRIES = 2**25
SPARSE_PARTICLE_ENTRIES = 2**22
# Where particles are costly, this many find a mean to an eighth of the posterior's sd.
PARTICLES_FOR_MEAN = 64
# The particles come from at most this many states of the sampler, which are this many sweeps apart.
MAX_SAMPLER_STATES, SWEEPS_BETWEEN = 32, 2


def count_particles(posterior: MDPPosterior, rows: Rows, for_tails: bool) -> int:
    """How many particles fit in memory. Fewer will do unless they must show the posterior's tails."""
    if posterior.prior.dense:
        fits = DENSE_PARTICLE_ENTRIES // (rows.size * posterior.space.n_states)
    else:
        fits = SPARSE_PARTICLE_ENTRIES // (rows.size + posterior.stats.count.size)
    if fits >= MAX_PARTICLES:
        return MAX_PARTICLES
    n = max(power_of_two_at_most(fits), MIN_PARTICLES)
    return n if for_tails else min(n, PARTICLES_FOR_MEAN)


def draw_particles(seed: int, posterior: MDPPosterior, rows: Rows, n: int) -> MDP:
    """Draw `n` MDPs, a power of two, while the warmed-up chain moves on.

    Draws from one state of the chain would share its hyperparameters, and so be too much alike.
    """
    n_batches = min(max(n // DRAWS_PER_SWEEP, 1), MAX_SAMPLER_STATES)
    if not posterior.prior.warmup or n_batches == 1:
        return _draw(seed, 0, posterior, rows, n)
    batches = []
    for index in range(n_batches):
        posterior = advance_chain(seed, 0, index, posterior, SWEEPS_BETWEEN)
        batches.append(_draw(seed, index, posterior, rows, n // n_batches))
    return stack_mdps(batches)


@partial(jax.jit, static_argnames="n")
def _draw(seed: Array, index: Array, posterior: MDPPosterior, rows: Rows, n: int) -> MDP:
    # The chain's own keys are folded from the seed's, so these are split from it.
    return posterior.draw(
        jax.random.fold_in(jax.random.split(jax.random.key(seed), 3)[2], index), n, rows
    )
