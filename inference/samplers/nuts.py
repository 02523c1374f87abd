"""A prior written as any NumPyro model, sampled by NUTS on the sufficient statistics."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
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
from induct.mdp.space import Space, Support, TransitionArray
from induct.mdp.stats import SufficientStats, at_outcomes
from induct.models.likelihoods import REWARDS_SITE, TRANSITIONS_SITE, RewardLikelihood

ADAPTATION = 300
STEPS_PER_SWEEP = 16
KEPT = 128
# The step size and mass are tuned again whenever the data have grown by this factor.
GROWTH = 2


class ModelParts(NamedTuple):
    """What a program gives; None for a part that it leaves to a declared prior."""

    transition: Float[Array, "states actions states"] | None
    rewards: RewardLikelihood | None


class NUTSChain(NamedTuple):
    """NUTS in unconstrained space, its latest positions, and the count of data it was tuned on."""

    nuts: Any
    latest: Float[Array, "kept size"]
    tuned_on: Float[Array, ""]
    divergences: Divergences


@pytree
class NumPyroPrior(MDPPrior):
    """`user_model` gives the transitions, the rewards or both; a declared prior gives the other."""

    user_model: Callable[[], ModelParts] = static()
    possible: Bool[Array, "states actions states"] | None
    transitions: TransitionSampler | None
    rewards: RewardSampler | None
    dense = True

    @property
    def _declared(self) -> TransitionSampler | RewardSampler | None:
        return self.transitions or self.rewards

    @property
    def warmup(self) -> int:
        return max(KEPT // STEPS_PER_SWEEP, self._declared.warmup if self._declared else 0)

    def support(self, space: Space) -> Support:
        return self.transitions.support(space) if self.transitions else jnp.asarray(self.possible)

    def run_model(self, space: Space) -> tuple[TransitionArray, RewardLikelihood]:
        parts = self.user_model()
        transition = self.transitions.model(space) if self.transitions else parts.transition
        rewards = self.rewards.model(space) if self.rewards else parts.rewards
        assert transition is not None and rewards is not None
        return transition, rewards

    def _conditioned(self, stats: SufficientStats) -> None:
        transition, rewards = self.user_model()
        if self.transitions is None and transition is not None:
            # Against the observed frequencies, so that float32 keeps the differences that matter.
            frequency = stats.count / stats.pairs.broadcast(stats.pairs.sum(stats.count)).clip(1)
            ratio = at_outcomes(transition, stats) / jnp.where(stats.count > 0, frequency, 1)
            numpyro.factor(
                TRANSITIONS_SITE,
                (stats.count * jnp.log(jnp.where(stats.count > 0, ratio, 1))).sum(),
            )
        if self.rewards is None and rewards is not None:
            numpyro.factor(REWARDS_SITE, rewards.log_likelihood(stats).sum())

    def _layout(self) -> tuple[int, Callable[[Array], dict[str, Array]]]:
        """The length of a position, and the function that cuts one into unconstrained sites."""

        def unconstrained() -> dict[str, Array]:
            trace = trace_model(handlers.seed(self.user_model, 0))
            latent = {
                k: s for k, s in trace.items() if s["type"] == "sample" and not s["is_observed"]
            }
            return {
                name: biject_to(site["fn"].support).inv(site["value"])
                for name, site in latent.items()
            }

        flat, unravel = ravel_pytree(
            {k: jnp.zeros(v.shape) for k, v in jax.eval_shape(unconstrained).items()}
        )
        return len(flat), unravel

    def _kernel(self, stats: SufficientStats) -> tuple[NUTS, int]:
        size, unravel = self._layout()

        def potential(position: Array) -> Array:
            with HANDLER_LOCK:
                return potential_energy(self._conditioned, (stats,), {}, unravel(position))

        return NUTS(potential_fn=potential, target_accept_prob=0.9, dense_mass=size <= 20), size

    def init(
        self, key: PRNGKeyArray, space: Space, stats: SufficientStats
    ) -> tuple[NUTSChain, Any]:
        position_key, nuts_key, other_key = jax.random.split(key, 3)
        kernel, size = self._kernel(stats)
        position = jax.random.uniform(position_key, (size,), minval=-2, maxval=2)
        nuts = kernel.init(nuts_key, ADAPTATION, position, (), {})
        clean = Divergences(jnp.int32(0), jnp.int32(0))
        chain = NUTSChain(nuts, jnp.tile(position, (KEPT, 1)), jnp.full((), -1.0), clean)
        return chain, self._declared and self._declared.init(other_key, space, stats)

    def sweep(
        self, key: PRNGKeyArray, latent: tuple[NUTSChain, Any], space: Space, stats: SufficientStats
    ) -> tuple[NUTSChain, Any]:
        nuts_key, other_key = jax.random.split(key)
        chain, other = latent
        kernel, _ = self._kernel(stats)
        fresh = kernel.init(nuts_key, ADAPTATION, chain.nuts.z, (), {})
        seen = stats.count.sum(dtype=float)
        retune = seen > GROWTH * chain.tuned_on
        tuned = fresh._replace(i=chain.nuts.i, adapt_state=chain.nuts.adapt_state)

        def step(_: Array, chain: NUTSChain) -> NUTSChain:
            nuts = kernel.sample(chain.nuts, (), {})
            counts = nuts.i > ADAPTATION
            failed = counts & (nuts.diverging | ~jnp.isfinite(nuts.potential_energy))
            tally = Divergences(chain.divergences.failed + failed, chain.divergences.steps + counts)
            return NUTSChain(
                nuts, jnp.concatenate([nuts.z[None], chain.latest[:-1]]), chain.tuned_on, tally
            )

        chain = chain._replace(
            nuts=lax.cond(retune, lambda: fresh, lambda: tuned),
            tuned_on=jnp.where(retune, seen, chain.tuned_on),
        )
        chain = lax.fori_loop(0, STEPS_PER_SWEEP + retune * ADAPTATION, step, chain)
        return chain, self._declared and self._declared.sweep(other_key, other, space, stats)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: tuple[NUTSChain, Any],
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> MDP:
        chain, other = latent
        _, unravel = self._layout()

        def parts_at(position: Array) -> ModelParts:
            sites = unravel(position)

            def constrained(site: dict[str, Any]) -> Array | None:
                return (
                    biject_to(site["fn"].support)(sites[site["name"]])
                    if site["name"] in sites
                    else None
                )

            with HANDLER_LOCK:
                return handlers.substitute(self.user_model, substitute_fn=constrained)()

        transition, law = jax.vmap(parts_at)(chain.latest[jnp.arange(n) % KEPT])
        kernel: Kernel
        if self.transitions:
            kernel = self.transitions.draw(key, other, space, stats, rows, n)
        else:
            assert transition is not None
            kernel = DenseKernel(jax.vmap(rows.of_pairs)(transition))
        if self.rewards:
            return MDP(rows, kernel, *self.rewards.draw(key, other, space, stats, rows, kernel, n))

        def by_row(values: Array) -> Array:
            return expected_reward(jax.vmap(jnp.atleast_3d)(values), space, rows, kernel, n)

        assert law is not None
        variance = law.noise_variance()
        reward_sd = jnp.zeros((1, 1)) if variance is None else jnp.sqrt(by_row(variance))
        return MDP(rows, kernel, by_row(law.mean), reward_sd)
