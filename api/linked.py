"""Methods 2, 3, 2b and 3b on a belief."""

import warnings
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from induct import checks
from induct.belief import Belief
from induct.inference.direct import chains_for, over_posterior, values_in
from induct.inference.parallel import Progress
from induct.inference.query import Answer, Query
from induct.inference.staged import stage_prior
from induct.inference.staged_draws import LEAST_STAGE_ESS, staged_draws
from induct.inference.stationary import require_enough_mdps, stationary_draws, stationary_prior
from induct.inference.target import Target, by_pair
from induct.models.linked import Given, Linked
from induct.models.mdp import MDP, RowValues
from induct.models.prior import MDPPrior
from induct.models.space import Space
from induct.models.table import Table
from induct.models.value_priors import Empirical
from induct.priors.linked import build_linked
from induct.priors.lookups import require_dense_fits

ESTIMATORS = ("auto", "importance", "smc", "printed")
# Draws of the expected rewards for each chain, which stand for their posterior.
REWARD_DRAWS = 512
LEAST_ESS_SHARE = 0.1
# Transition probabilities in one particle's MDPs. Dozens of particles are held at once.
MOST_ENTRIES = 2**21


def _rewards(key: PRNGKeyArray, mdp: MDP, query: Query) -> tuple[RowValues, None]:
    return mdp.reward, None


def _rewards_and_q(key: PRNGKeyArray, mdp: MDP, query: Query) -> tuple[RowValues, RowValues | None]:
    return mdp.reward, values_in(key, mdp, query).q


def _rewards_and_start(key: PRNGKeyArray, mdp: MDP, query: Query) -> tuple[RowValues, Array]:
    return mdp.reward, values_in(key, mdp, query).start_value


@partial(jax.jit, static_argnames=("method", "printed"))
def _target(
    key: PRNGKeyArray,
    linked: Linked,
    prior: MDPPrior,
    space: Space,
    table: Table,
    query: Query,
    pooled: RowValues,
    own: RowValues,
    q: RowValues | None,
    method: str,
    printed: bool,
) -> Target:
    """All chains share one model, set from the `pooled` rewards. Each draws from its `own`."""
    given = Given.of(prior, space, table, query.discount, by_pair(pooled, space), linked.floor)
    if query.horizon is not None:
        linked, policy = stage_prior(linked), None
    else:
        linked = stationary_prior(linked, lambda: by_pair(q, space))  # type: ignore[arg-type]
        weights = query.policy[0].reshape(given.shape)
        policy = weights / jnp.maximum(weights.sum(1, keepdims=True), 1e-30)
    return Target.of(key, linked, given, by_pair(own, space), policy, method, printed)


def _check_weights(answer: Answer, estimator: str, draws: int) -> None:
    """An estimator that was asked for by name is reported as it came out."""
    if estimator in ("auto", "smc"):
        require_enough_mdps(answer.weights.get("mdp_ess", ((), np.inf))[1])
        return
    if "stage_ess" in answer.weights:
        ess, least = answer.weights["stage_ess"][1].min(), LEAST_STAGE_ESS
    else:
        ess, least = answer.weights["ess"][1], LEAST_ESS_SHARE * draws
    if ess < least:
        warnings.warn(
            f"The weights of estimator {estimator!r} have an effective size of {ess:.1f}, so "
            "these draws are not the posterior. The default estimator uses SMC in such cases.",
            stacklevel=4,
        )


def linked_answer(
    belief: Belief,
    query: Query,
    method: str,
    estimator: str | None,
    draws: int,
    with_q: bool,
    seed: int,
    on_progress: Progress,
) -> Answer:
    estimator = checks.one_of("estimator", "auto" if estimator is None else estimator, ESTIMATORS)
    encoded, chains = belief.exact, chains_for(draws)
    require_dense_fits(encoded.frame, f"Method {method}", MOST_ENTRIES // 2)
    linked = build_linked(belief.prior.value, belief.prior.link, encoded.frame)
    fitted = isinstance(linked.value, Empirical)
    compute = _rewards_and_start if query.horizon else _rewards_and_q if fitted else _rewards
    # With a horizon every draw keeps one draw of the rewards for itself.
    each = max(REWARD_DRAWS, draws // chains if query.horizon else 0)
    rewards, exact = over_posterior(
        seed, partial(encoded.chain, seed), query.rows, chains * each, compute, (query,)
    )
    key, *target_keys = jax.random.split(jax.random.key(seed), chains + 1)
    shared = linked, encoded.prior, encoded.space, encoded.table, query, rewards
    targets = [
        _target(target_key, *shared, own, exact, method[0], estimator == "printed")
        for target_key, own in zip(target_keys, np.split(rewards, chains, 1), strict=True)
    ]
    if targets[0].entries > MOST_ENTRIES:
        raise ValueError(
            f"{targets[0].marginal.n:,} MDPs for each likelihood hold {targets[0].entries:,} numbers, "
            f"over the limit of {MOST_ENTRIES:,}. Give the link fewer samples, or use method 1 or 1b."
        )
    if query.horizon is None:
        answer = stationary_draws(key, targets, query, draws, estimator, on_progress)
    else:
        answer = staged_draws(key, targets, query, draws, estimator, linked.carry, on_progress)
        ratio = np.std(answer.draws.start_value) / exact.std() if exact.std() > 0 else np.nan
        answer = replace(answer, weights={**answer.weights, "sd_ratio": ((), float(ratio))})
    _check_weights(answer, estimator, draws)
    return answer if with_q else replace(answer, draws=answer.draws._replace(q=None))
