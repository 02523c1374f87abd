"""Policy evaluation by Methods 2 and 3: batches of independent draws, each by a backward pass."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import log_softmax

from induct.inference.backward import Stage, backward_pass, follow
from induct.inference.chains import concatenate_draws
from induct.inference.errors import effective_draws, require_finite
from induct.inference.parallel import in_threads
from induct.inference.progress import Progress, no_progress
from induct.inference.query import PolicyValues, Query, ValueDraws, Variable
from induct.inference.value_model.convergence import mdp_diagnostics, require_possible
from induct.inference.value_model.infinite_horizon import ParticleValues
from induct.inference.value_model.likelihood import RewardDraws
from induct.inference.value_model.stage import StageDiagnostics, StageInduction
from induct.inference.value_model.target import Target
from induct.inference.weights import pareto_khat

# Limits on one batch: its draws, so that progress is reported often, and its candidates' transition
# probabilities, which set its memory.
MAX_BATCH_DRAWS = 50
MAX_BATCH_ENTRIES = 2**22
# Choosing among J candidates has a bias of order 1 / J. So a draw gets as many as this budget of
# transition probabilities allows over all its stages, within the limits below.
CANDIDATE_ENTRIES = 2**17
MIN_CANDIDATES, MAX_CANDIDATES = 16, 128
# N_V in Section 4.1 of the paper.
PRINTED_CANDIDATES = 50
# SMC moves its candidates to the posterior, so it needs few.
SMC_CANDIDATES = 16
# Under this ESS at any stage, the candidates that are kept are still close to prior draws.
MIN_STAGE_ESS = 4.0


class _Batch(NamedTuple):
    """Some draws with their diagnostics. The draws are on the last axis of every array."""

    values: ParticleValues
    stage_ess: Float[Array, "steps draws"]
    first_stage: StageDiagnostics


def finite_horizon_draws(
    key: PRNGKeyArray,
    targets: Sequence[Target],
    query: Query,
    draws: int,
    estimator: str,
    carry: bool = True,
    on_progress: Progress = no_progress,
) -> ValueDraws:
    """Draw the policy's values independently, each with its own draw of the expected rewards.

    Args:
        key: The random key.
        targets: The same posterior for each chain, with its own draws of the rewards.
        query: The policy, its start, the discount and the horizon.
        draws: The number of draws, in all chains together.
        estimator: "importance", "smc", "printed" (importance sampling with the paper's sizes), or
            "auto" (SMC if a trial batch has a stage with an ESS under `MIN_STAGE_ESS`).
        carry: Whether a draw's MDPs share their randomness between stages.
        on_progress: To be told of the draws as they are made.

    Raises:
        InferenceError: If no candidate is possible at some stage, or the values overflow.
    """
    assert query.horizon is not None
    entries, draws_per_chain = targets[0].entries, draws // len(targets)
    if estimator == "printed":
        candidates = PRINTED_CANDIDATES
    else:
        affordable = CANDIDATE_ENTRIES // (entries * query.horizon)
        candidates = min(max(affordable, MIN_CANDIDATES), MAX_CANDIDATES)
    batch_size = min(max(MAX_BATCH_ENTRIES // (entries * candidates), 1), MAX_BATCH_DRAWS)

    def draw_batch(chain: int, first: int, tempered: bool) -> _Batch:
        target, indices = targets[chain], range(first, first + batch_size)
        return _draw_batch(
            jax.random.fold_in(jax.random.fold_in(key, chain), first),
            target,
            np.take(np.asarray(target.rewards), indices, 0, mode="wrap"),
            query,
            carry=carry,
            candidates=SMC_CANDIDATES if tempered else candidates,
            tempered=tempered,
        )

    tempered = estimator == "smc"
    if estimator == "auto":
        trial = draw_batch(chain=0, first=0, tempered=False)
        # Negated so that an ESS of NaN leads to SMC too.
        tempered = not np.mean(trial.stage_ess, 1).min() >= MIN_STAGE_ESS

    def run_chain(chain: int, report: Progress) -> _Batch:
        batches = []
        for first in range(0, draws_per_chain, batch_size):
            batches.append(jax.block_until_ready(draw_batch(chain, first, tempered)))
            report(min(batch_size, draws_per_chain - first))
        return jax.tree.map(lambda x: x[..., :draws_per_chain], concatenate_draws(batches))

    values, stage_ess, first_stage = concatenate_draws(
        in_threads(run_chain, range(len(targets)), on_progress)
    )
    require_possible(stage_ess)
    require_finite(values.draws.value)
    diagnostics: dict[str, Variable] = {
        "ess": ((), effective_draws(np.reshape(values.draws.start_value, (len(targets), -1)))),
        "stage_ess": (("step",), stage_ess.mean(1)),
        "candidates": ((), len(first_stage.log_weights)),
        "tempered": ((), int(tempered)),
        "khat": ((), float(pareto_khat(log_softmax(first_stage.log_weights, 0).ravel()))),
        "log_evidence": ((), float(first_stage.log_evidence.mean())),
        **mdp_diagnostics(values.mdp_ess),
    }
    latent = {"latent_value": values.latent_value}
    return ValueDraws(values.draws, len(targets), latent, diagnostics)


@partial(jax.jit, static_argnames=("carry", "candidates", "tempered"))
def _draw_batch(
    key: PRNGKeyArray,
    target: Target,
    rewards: RewardDraws,
    query: Query,
    *,
    carry: bool,
    candidates: int,
    tempered: bool,
) -> _Batch:
    """One backward pass, with a particle for each draw of `rewards`."""
    assert query.horizon is not None
    carry_key, policy_key, start_key, pass_key = jax.random.split(key, 4)
    policy = query.draw_policy(policy_key, len(rewards))
    start = query.draw_start(start_key, len(rewards))
    induction = StageInduction.of(
        carry_key, target, rewards, carry=carry, candidates=candidates, tempered=tempered
    )

    def keep(stage: Stage) -> tuple[Array, Array, Array]:
        return (start * stage.psi.value).sum(0), stage.psi.health.ess, stage.psi.health.mdp_ess

    first, (start_values, stage_ess, mdp_ess) = backward_pass(
        pass_key, induction, query.horizon, follow(policy), keep
    )
    draws = PolicyValues(first.psi.value, first.q, start_values[0], start_values)
    first_stage = jax.tree.map(jnp.transpose, first.psi.health)
    return _Batch(ParticleValues(draws, first.psi.latent, mdp_ess.mean(0)), stage_ess, first_stage)
