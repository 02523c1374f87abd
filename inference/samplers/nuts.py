"""A prior written as any NumPyro model, sampled by NUTS (Hoffman and Gelman, 2014).

The likelihood is computed from the sufficient statistics, so a step costs the same however long the
log is. The chain moves in one flat vector of unconstrained parameters, a *position*. It keeps its
latest positions, and `draw` runs the model at each of them to get MDPs.

An agent's data grow between sweeps. The chain then carries on from where it was, and adapts its step
size and mass matrix again only once the data have grown enough to change the posterior's scale.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import NUTS
from numpyro.infer.util import potential_energy

from induct.inference.errors import Divergences
from induct.inference.samplers.base import MDPPrior, RewardSampler, TransitionSampler
from induct.inference.tracing import HANDLER_LOCK, trace_model
from induct.mdp.core import MDP, expected_reward
from induct.mdp.kernels import DenseKernel, Kernel
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows
from induct.mdp.space import PairMask, Space, Support, TransitionArray
from induct.mdp.stats import SufficientStats
from induct.models.likelihoods import (
    REWARDS_SITE,
    TRANSITIONS_SITE,
    RewardLikelihood,
    gap_log_likelihood,
    outcome_probabilities,
)

# The steps that adapt the step size and mass matrix, on top of a sweep's own.
ADAPTATION_STEPS = 300
# The NUTS steps in one sweep: more make successive sweeps less alike, and take longer.
STEPS_PER_SWEEP = 16
# The latest positions that a chain keeps. One call of `draw` gives no more distinct ones than this.
KEPT_POSITIONS = 128
# The chain adapts again whenever the data have grown by this factor.
READAPTATION_GROWTH = 2
# Above NumPyro's default of 0.8, which trades longer trajectories for fewer divergences.
TARGET_ACCEPTANCE = 0.9
# With more parameters the mass matrix is diagonal: adaptation is too short to estimate a full one.
MAX_DENSE_MASS_SIZE = 20
# The first position is uniform within this distance of 0, as in NumPyro and Stan.
INITIAL_RADIUS = 2


class ModelParts(NamedTuple):
    """What a user's model returns. A part is None if the model leaves it to a declared prior.

    Attributes:
        transition: P(s' | s, a).
        rewards: The likelihood of a reward.
    """

    transition: Float[Array, "states actions states"] | None
    rewards: RewardLikelihood | None


class NUTSChain(NamedTuple):
    """The state of one NUTS chain.

    Attributes:
        nuts: NumPyro's `HMCState`.
        latest: The latest positions, newest first.
        tuned_on: The number of transitions at the last adaptation; -1 before the first.
        divergences: The tally of failed steps, outside adaptation.
    """

    nuts: Any
    latest: Float[Array, "kept size"]
    tuned_on: Float[Array, ""]
    divergences: Divergences


# The chain, and the latent state of the declared part's sampler if there is one.
Latent = tuple[NUTSChain, Any]


@pytree
class NumPyroPrior(MDPPrior):
    """A user's NumPyro model of the transitions, the rewards or both.

    If the model gives only one part, the other is declared and keeps its own sampler.

    Attributes:
        user_model: The model, with its arguments bound.
        possible: The transitions that the model can give any probability, if it gives them.
        transitions: The sampler of declared transitions, or None if the model gives them.
        rewards: The sampler of declared rewards, or None if the model gives them.
    """

    user_model: Callable[[], ModelParts] = static()
    possible: Bool[Array, "states actions states"] | None
    transitions: TransitionSampler | None
    rewards: RewardSampler | None
    dense = True

    @property
    def _declared(self) -> TransitionSampler | RewardSampler | None:
        """The sampler of the part that the model leaves out, if there is one."""
        return self.transitions or self.rewards

    @property
    def warmup(self) -> int:
        sweeps_to_fill_chain = KEPT_POSITIONS // STEPS_PER_SWEEP
        return max(sweeps_to_fill_chain, self._declared.warmup if self._declared else 0)

    def support(self, space: Space) -> Support:
        return self.transitions.support(space) if self.transitions else jnp.asarray(self.possible)

    def informed_pairs(self, tried: PairMask) -> PairMask:
        # A model's pairs share its parameters, so the posterior has learned about them all.
        return self.transitions.informed_pairs(tried) if self.transitions else np.ones_like(tried)

    def run_model(self, space: Space) -> tuple[TransitionArray, RewardLikelihood]:
        parts = self.user_model()
        transition = self.transitions.model(space) if self.transitions else parts.transition
        rewards = self.rewards.model(space) if self.rewards else parts.rewards
        assert transition is not None and rewards is not None
        return transition, rewards

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> Latent:
        position_key, nuts_key, declared_key = jax.random.split(key, 3)
        sampler, size = self._nuts(stats)
        position = jax.random.uniform(
            position_key, (size,), minval=-INITIAL_RADIUS, maxval=INITIAL_RADIUS
        )
        chain = NUTSChain(
            nuts=sampler.init(nuts_key, ADAPTATION_STEPS, position, (), {}),
            latest=jnp.tile(position, (KEPT_POSITIONS, 1)),
            tuned_on=jnp.full((), -1.0),
            divergences=Divergences(jnp.int32(0), jnp.int32(0)),
        )
        return chain, self._declared.init(declared_key, space, stats) if self._declared else None

    def sweep(
        self, key: PRNGKeyArray, latent: Latent, space: Space, stats: SufficientStats
    ) -> Latent:
        nuts_key, declared_key = jax.random.split(key)
        chain, declared_latent = latent
        sampler, _ = self._nuts(stats)
        chain, adapting = _resume(nuts_key, sampler, chain, stats)
        n_steps = STEPS_PER_SWEEP + adapting * ADAPTATION_STEPS
        chain = lax.fori_loop(0, n_steps, lambda _, chain: _step(sampler, chain), chain)
        if self._declared:
            declared_latent = self._declared.sweep(declared_key, declared_latent, space, stats)
        return chain, declared_latent

    def draw(
        self,
        key: PRNGKeyArray,
        latent: Latent,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> MDP:
        chain, declared_latent = latent
        transition, likelihood = self._parts_at(chain.latest[jnp.arange(n) % KEPT_POSITIONS])

        kernel: Kernel
        if self.transitions:
            kernel = self.transitions.draw(key, declared_latent, space, stats, rows, n)
        else:
            assert transition is not None
            kernel = DenseKernel(jax.vmap(rows.of_pairs)(transition))

        if self.rewards:
            rewards = self.rewards.draw(key, declared_latent, space, stats, rows, kernel, n)
            return MDP(rows, kernel, *rewards)

        def over_next_states(values: Array) -> Array:
            return expected_reward(jax.vmap(jnp.atleast_3d)(values), space, rows, kernel, n)

        assert likelihood is not None
        variance = likelihood.noise_variance()
        reward_sd = jnp.zeros((1, 1)) if variance is None else jnp.sqrt(over_next_states(variance))
        return MDP(rows, kernel, over_next_states(likelihood.mean), reward_sd)

    def _conditioned_model(self, stats: SufficientStats) -> None:
        """The user's model, with the likelihood of the parts that it gives."""
        transition, rewards = self.user_model()
        if self.transitions is None and transition is not None:
            numpyro.factor(TRANSITIONS_SITE, _log_likelihood_ratio(transition, stats))
        if self.rewards is None and rewards is not None:
            numpyro.factor(REWARDS_SITE, rewards.log_likelihood(stats).sum())

    def _position_layout(self) -> tuple[int, Callable[[Array], dict[str, Array]]]:
        """The length of a position, and the function that cuts one into unconstrained sites."""

        def unconstrained_sites() -> dict[str, Array]:
            trace = trace_model(handlers.seed(self.user_model, 0))
            return {
                name: biject_to(site["fn"].support).inv(site["value"])
                for name, site in trace.items()
                if site["type"] == "sample" and not site["is_observed"]
            }

        sites = jax.eval_shape(unconstrained_sites)
        flat, unravel = ravel_pytree({name: jnp.zeros(site.shape) for name, site in sites.items()})
        return len(flat), unravel

    def _nuts(self, stats: SufficientStats) -> tuple[NUTS, int]:
        """NumPyro's sampler of the posterior given `stats`, and the length of its positions."""
        size, unravel = self._position_layout()

        def potential(position: Array) -> Array:
            with HANDLER_LOCK:
                return potential_energy(self._conditioned_model, (stats,), {}, unravel(position))

        sampler = NUTS(
            potential_fn=potential,
            target_accept_prob=TARGET_ACCEPTANCE,
            dense_mass=size <= MAX_DENSE_MASS_SIZE,
        )
        return sampler, size

    def _parts_at(self, positions: Float[Array, "draws size"]) -> ModelParts:
        """Run the user's model at each position, and stack what it returns."""
        _, unravel = self._position_layout()

        def run_at(position: Array) -> ModelParts:
            unconstrained = unravel(position)

            def constrained(site: dict[str, Any]) -> Array | None:
                if site["name"] not in unconstrained:
                    return None
                return biject_to(site["fn"].support)(unconstrained[site["name"]])

            with HANDLER_LOCK:
                return handlers.substitute(self.user_model, substitute_fn=constrained)()

        return jax.vmap(run_at)(positions)


def _log_likelihood_ratio(transition: TransitionArray, stats: SufficientStats) -> Float[Array, ""]:
    """The log likelihood of the transitions, less that of the observed frequencies.

    Without that constant the sum is large, and float32 would lose the differences that NUTS needs.
    """
    frequency = stats.count / stats.pairs.broadcast(stats.pairs.sum(stats.count)).clip(1)
    ratio = outcome_probabilities(transition, stats) / jnp.where(stats.count > 0, frequency, 1)
    total = (stats.count * jnp.log(jnp.where(stats.count > 0, ratio, 1))).sum()
    return total + gap_log_likelihood(transition, stats)


def _resume(
    key: PRNGKeyArray, sampler: NUTS, chain: NUTSChain, stats: SufficientStats
) -> tuple[NUTSChain, Bool[Array, ""]]:
    """The chain at its last position under the current data, and whether it must adapt again."""
    # Initialising recomputes the potential and its gradient, which new data have changed.
    unadapted = sampler.init(key, ADAPTATION_STEPS, chain.nuts.z, (), {})
    adapted = unadapted._replace(i=chain.nuts.i, adapt_state=chain.nuts.adapt_state)
    n_transitions = stats.count.sum(dtype=float)
    adapting = n_transitions > READAPTATION_GROWTH * chain.tuned_on
    resumed = chain._replace(
        nuts=lax.cond(adapting, lambda: unadapted, lambda: adapted),
        tuned_on=jnp.where(adapting, n_transitions, chain.tuned_on),
    )
    return resumed, adapting


def _step(sampler: NUTS, chain: NUTSChain) -> NUTSChain:
    """Take one NUTS step, keep its position, and tally it if adaptation is over."""
    nuts = sampler.sample(chain.nuts, (), {})
    adapted = nuts.i > ADAPTATION_STEPS
    failed = adapted & (nuts.diverging | ~jnp.isfinite(nuts.potential_energy))
    divergences = Divergences(chain.divergences.failed + failed, chain.divergences.steps + adapted)
    latest = jnp.concatenate([nuts.z[None], chain.latest[:-1]])
    return NUTSChain(nuts, latest, chain.tuned_on, divergences)
