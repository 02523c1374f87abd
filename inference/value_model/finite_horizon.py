"""Policy evaluation by Methods 2 and 3."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import log_softmax

from induct.inference.backward import Stage, backward_pass, follow
from induct.inference.chains import concatenate_draws
from induct.inference.errors import require_finite
from induct.inference.parallel import in_threads
from induct.inference.progress import Progress, no_progress
from induct.inference.query import PolicyValues, Query, ValueDraws, Variable
from induct.inference.value_model.infinite_horizon import ParticleValues, require_possible
from induct.inference.value_model.likelihood import RewardDraws
from induct.inference.value_model.stage import StageDiagnostics, StageInduction
from induct.inference.value_model.target import Target
from induct.inference.weights import pareto_khat

BATCH = 50
BATCH_ENTRIES = 2**22
# Weighing J candidates has a bias of order 1 / J, so a short horizon is given more of them.
CANDIDATE_ENTRIES = 2**17
LEAST_CANDIDATES, MOST_CANDIDATES = 16, 128
PRINTED_CANDIDATES = 50
SMC_PARTICLES = 16
MIN_STAGE_ESS = 4.0

Batch = tuple[ParticleValues, Float[Array, "steps draws"], StageDiagnostics]


@partial(jax.jit, static_argnames=("carry", "candidates", "tempered"))
def _pass(
    key: PRNGKeyArray,
    target: Target,
    rewards: RewardDraws,
    query: Query,
    carry: bool,
    candidates: int,
    tempered: bool,
) -> Batch:
    """The draws, their ESS at each stage, and the first stage's health with the draws last."""
    assert query.horizon is not None
    carry_key, policy_key, start_key, pass_key = jax.random.split(key, 4)
    policy = query.draw_policy(policy_key, len(rewards))
    start = query.draw_start(start_key, len(rewards))

    def keep(stage: Stage) -> tuple[Array, Array, Array]:
        return (start * stage.psi.value).sum(0), stage.psi.health.ess, stage.psi.health.mdp_ess

    first, (stages, ess, mdp_ess) = backward_pass(
        pass_key,
        StageInduction.of(carry_key, target, rewards, carry, candidates, tempered),
        query.horizon,
        follow(policy),
        keep,
    )
    draws = PolicyValues(first.psi.value, first.q, stages[0], stages)
    health = jax.tree.map(jnp.transpose, first.psi.health)
    return ParticleValues(draws, first.psi.latent, mdp_ess.mean(0)), ess, health


def finite_horizon_draws(
    key: PRNGKeyArray,
    targets: Sequence[Target],
    query: Query,
    draws: int,
    estimator: str,
    carry: bool = True,
    on_progress: Progress = no_progress,
) -> ValueDraws:
    """Independent draws, each with its own rewards. "auto" uses SMC if a first batch is thin."""
    assert query.horizon is not None
    entries, each = targets[0].entries, draws // len(targets)
    candidates = CANDIDATE_ENTRIES // (entries * query.horizon)
    candidates = min(max(candidates, LEAST_CANDIDATES), MOST_CANDIDATES)
    candidates = PRINTED_CANDIDATES if estimator == "printed" else candidates
    n = min(max(BATCH_ENTRIES // (entries * candidates), 1), BATCH)

    def batch(chain: int, first: int, tempered: bool) -> Batch:
        target = targets[chain]
        rewards = np.take(np.asarray(target.rewards), range(first, first + n), 0, mode="wrap")
        batch_key = jax.random.fold_in(jax.random.fold_in(key, chain), first)
        size = SMC_PARTICLES if tempered else candidates
        return _pass(batch_key, target, rewards, query, carry, size, tempered)

    tempered = estimator == "smc"
    if estimator == "auto":
        tempered = not np.mean(batch(0, 0, False)[1], 1).min() >= MIN_STAGE_ESS

    def run_chain(chain: int, report: Progress) -> Batch:
        batches = []
        for first in range(0, each, n):
            batches.append(jax.block_until_ready(batch(chain, first, tempered)))
            report(min(n, each - first))
        return jax.tree.map(lambda x: x[..., :each], concatenate_draws(batches))

    outcome, ess, health = concatenate_draws(
        in_threads(run_chain, range(len(targets)), on_progress)
    )
    require_possible(ess)
    require_finite(outcome.draws.value)
    weights: dict[str, Variable] = {
        "ess": ((), float(draws)),
        "stage_ess": (("step",), ess.mean(1)),
        "candidates": ((), len(health.log_weights)),
        "tempered": ((), int(tempered)),
        "khat": ((), float(pareto_khat(log_softmax(health.log_weights, 0).ravel()))),
        "log_evidence": ((), float(health.log_evidence.mean())),
    }
    if np.isfinite(mdp_ess := float(outcome.mdp_ess.mean())):
        weights["mdp_ess"] = ((), mdp_ess)
    return ValueDraws(outcome.draws, len(targets), {"latent_value": outcome.latent_value}, weights)
