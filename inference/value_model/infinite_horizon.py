"""Methods 2b and 3b (Eq. 7 and 8), by importance sampling or by SMC."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.special import log_softmax, logsumexp, softmax

from induct.inference.chains import concatenate_draws
from induct.inference.errors import MAX_RHAT, InferenceError, require_finite, split_rhat
from induct.inference.methods.method1 import policy_values
from induct.inference.parallel import in_threads
from induct.inference.progress import Progress, no_progress
from induct.inference.query import PolicyValues, Query, ValueDraws, Variable
from induct.inference.value_model import smc
from induct.inference.value_model.dirichlet_multinomial import log_constant
from induct.inference.value_model.target import Particle, Target
from induct.inference.weights import effective_size, pareto_khat, resample
from induct.mdp.core import MDP
from induct.mdp.kernels import Values

# Importance sampling weighs this many draws from the prior for each one it returns.
CANDIDATES = 4
MAX_KHAT = 0.7
MOST_RISES = 400

# Moves after each rise in temperature. A large MDP affords half as many.
MOVES = 4
# A chain has fewer particles than draws where their MDPs would hold more numbers than this.
POPULATION_ENTRIES = 2**19
LEAST_PARTICLES = 32
MOST_PARTICLES = 256
# With fewer effective MDPs than this in the mean of Eq. 8, it is mostly noise.
MIN_MDP_ESS = 2.0


class ParticleValues(NamedTuple):
    draws: PolicyValues
    latent_value: Values
    mdp_ess: Float[Array, "draws"]


@jax.jit
def sample_mdps(
    key: PRNGKeyArray, target: Target, particles: Particle
) -> tuple[MDP, Values, Float[Array, "draws"]]:
    """An MDP for each particle, its latent V, and the effective MDPs it was picked from."""
    q = jax.vmap(target.q)(particles)
    drawn = jax.vmap(target.mdp)(jax.random.split(key, len(q)), particles, q)
    return MDP.from_arrays(drawn.transition, drawn.reward), jax.vmap(target.values)(q).T, drawn.ess


@jax.jit
def _outcome(
    key: PRNGKeyArray, target: Target, particles: Particle, query: Query
) -> ParticleValues:
    mdp_key, value_key = jax.random.split(key)
    mdp, latent, ess = sample_mdps(mdp_key, target, particles)
    return ParticleValues(policy_values(value_key, mdp, query), latent, ess)


@partial(jax.jit, static_argnames=("each", "shape"))
def _resampled(
    key: PRNGKeyArray, pool: list[smc.TemperedSMCState], each: int, shape: tuple[int, int]
) -> list[Particle]:
    """`each` particles, cycled to fill `shape[0]` batches of `shape[1]`."""
    whole = jax.tree.map(lambda *x: jnp.concatenate(x), *(batch.particles for batch in pool))
    log_weights = jnp.concatenate([batch.log_likelihood for batch in pool])
    chosen = jnp.resize(resample(key, log_weights, each), shape)
    return [jax.tree.map(lambda x, index=index: x[index], whole) for index in chosen]


class _Chain(NamedTuple):
    """One of several independent runs, which gives `each` draws in batches of `n`."""

    key: PRNGKeyArray
    target: Target
    query: Query
    each: int
    n: int

    @property
    def batches(self) -> int:
        return -(-self.each // self.n)

    def _key(self, purpose: int, index: int) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.fold_in(self.key, purpose), index)

    def weighed(self, candidates: int) -> list[smc.TemperedSMCState]:
        keys = (self._key(0, index) for index in range(candidates * self.batches))
        return [smc.from_prior(key, self.target, self.n) for key in keys]

    def _outcome(self, index: int, particles: Particle) -> ParticleValues:
        return _outcome(self._key(1, index), self.target, particles, self.query)

    def by_importance(self, pool: list[smc.TemperedSMCState], report: Progress) -> ParticleValues:
        shape = (self.batches, self.n)
        batches = _resampled(self._key(2, 0), pool, self.each, shape)
        outcome = concatenate_draws([self._outcome(*batch) for batch in enumerate(batches)])
        report(self.each)
        return jax.tree.map(lambda x: x[..., : self.each], outcome)

    def by_smc(
        self, population: smc.TemperedSMCState, report: Progress
    ) -> tuple[ParticleValues, list[smc.TemperedSMCState]]:
        """The draws, and the population after each rise in temperature."""
        path: list[smc.TemperedSMCState] = []
        advance = partial(smc.advance, moves=MOVES if self.batches == 1 else MOVES // 2)
        while population.temperature < 1:
            if len(path) == MOST_RISES:
                raise _failure(f"SMC did not reach the posterior in {MOST_RISES} steps")
            population = advance(self._key(3, len(path)), self.target, population)
            path.append(population._replace(particles=None))  # type: ignore[arg-type]
            report(0)
        outcomes = []
        for index in range(self.batches):
            population = advance(self._key(4, index), self.target, population)
            outcomes.append(self._outcome(index, population.particles))
            report(min(self.n, self.each - index * self.n))
        # A particle's draws go side by side, so that ESS estimates see their correlation.
        order = np.argsort(np.arange(self.each) % self.n, kind="stable")
        return jax.tree.map(lambda x: x[..., order], concatenate_draws(outcomes)), path


def _failure(what: str) -> InferenceError:
    return InferenceError(
        f"{what}. Choose a value prior nearer to the data or a looser link. If the link is your "
        "own, give it a Dirichlet site 'transition' or more samples. Method 1b needs neither."
    )


def _weight_health(log_weights: Float[np.ndarray, "chains n"]) -> dict[str, Variable]:
    normalised = log_softmax(log_weights, 1)
    return {
        "ess": ((), float(effective_size(np.exp(normalised)).sum())),  # type: ignore[arg-type]
        "khat": ((), float(pareto_khat(normalised.ravel()))),
    }


def _path_report(paths: Sequence[list[smc.TemperedSMCState]]) -> dict[str, Variable]:
    """Chains that finish early are padded with NaN."""

    def stats(read: Any) -> Variable:
        rows = np.full((len(paths), max(map(len, paths))), np.nan)
        for row, path in zip(rows, paths, strict=True):
            row[: len(path)] = [read(population) for population in path]
        return ("chain", "rise"), rows

    return {
        "temperature": stats(lambda at: at.temperature),
        "rise_ess": stats(lambda at: effective_size(softmax(at.log_weights))),
        "acceptance": stats(lambda at: at.acceptance),
    }


def _mixing(outcome: ParticleValues, chains: int) -> dict[str, Variable]:
    """How well the latent values mixed; an error if the chains disagree on the answer itself."""
    start = np.reshape(outcome.draws.start_value, (chains, -1))
    latent = np.moveaxis(np.reshape(outcome.latent_value, (-1, *start.shape)), 0, -1)
    if start.shape[1] < 16:
        return {}
    if (rhat := split_rhat(start)) > MAX_RHAT:
        raise _failure(f"Independent SMC runs disagree on the start value (R-hat {rhat:.2f})")
    latent = latent[..., latent.std((0, 1)) > 0]
    if not latent.size:
        return {}
    return {
        "latent_ess": ((), float(effective_sample_size(latent).min())),
        "latent_rhat": ((), float(split_gelman_rubin(latent).max())),
    }


def require_possible(log_weights: Float[np.ndarray, "..."]) -> None:
    if not np.isfinite(log_weights).all():
        raise _failure("The data are impossible, or their likelihood is NaN, in every draw")


def require_enough_mdps(ess: float) -> None:
    if ess < MIN_MDP_ESS:
        raise _failure(f"The mean over the link's MDPs rests on {ess:.1f} effective draws")


def infinite_horizon_draws(
    key: PRNGKeyArray,
    targets: Sequence[Target],
    query: Query,
    draws: int,
    estimator: str,
    on_progress: Progress = no_progress,
) -> ValueDraws:
    """One chain for each target. "auto" uses SMC if the importance weights are thin."""
    given, each = targets[0].given, draws // len(targets)
    affordable = min(POPULATION_ENTRIES // targets[0].entries, MOST_PARTICLES)
    n = max(-(-each // -(-each // max(affordable, 1))), LEAST_PARTICLES)
    chains = [
        _Chain(jax.random.fold_in(key, index), target, query, each, n)
        for index, target in enumerate(targets)
    ]
    candidates = 1 if estimator in ("smc", "printed") else CANDIDATES
    pools = in_threads(lambda chain, report: chain.weighed(candidates), chains, on_progress)
    log_weights = np.array(
        [concatenate_draws([batch.log_likelihood for batch in pool]) for pool in pools]
    )
    require_possible(log_weights.max(1))
    weights = _weight_health(log_weights)
    log_evidence = logsumexp(log_weights, 1) - np.log(log_weights.shape[1])
    jobs = list(zip(chains, pools, strict=True))
    thin = weights["ess"][1] < draws or weights["khat"][1] > MAX_KHAT
    if estimator == "smc" or (estimator == "auto" and thin):
        runs = in_threads(lambda job, report: job[0].by_smc(job[1][0], report), jobs, on_progress)
        outcome, paths = concatenate_draws([run[0] for run in runs]), [run[1] for run in runs]
        log_evidence = np.array([path[-1].log_evidence for path in paths])
        weights = _weight_health(np.array([path[-1].log_weights for path in paths]))
        weights |= _path_report(paths) | _mixing(outcome, len(chains))
    else:
        parts = in_threads(lambda job, rep: job[0].by_importance(job[1], rep), jobs, on_progress)
        outcome = concatenate_draws(parts)
        weights["temperature"] = (("chain", "rise"), np.ones((len(chains), 1)))
    require_finite(outcome.draws.value)
    if np.isfinite(mdp_ess := float(np.mean(outcome.mdp_ess))):
        weights["mdp_ess"] = ((), mdp_ess)
    log_evidence = log_evidence + float(jax.jit(log_constant)(given).sum())
    weights["log_evidence"] = ((), float(logsumexp(log_evidence) - np.log(len(chains))))
    weights["chain_log_evidence"] = (("chain",), log_evidence)
    return ValueDraws(
        outcome.draws, len(chains), {"latent_value": np.asarray(outcome.latent_value)}, weights
    )
