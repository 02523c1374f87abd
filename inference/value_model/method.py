"""Methods 2, 3, 2b and 3b as one `Method`, which sets up the targets and checks the results.

The four differ only in whether they have a horizon, and in how they estimate P(D | V).
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.backward import Induction
from induct.inference.chains import BatchFunction, count_chains, map_posterior
from induct.inference.methods.base import EvaluationJob, Method
from induct.inference.methods.method1 import policy_values
from induct.inference.posterior import MDPPosterior
from induct.inference.query import Query, ValueDraws, Variable
from induct.inference.samplers.base import MDPPrior
from induct.inference.value_model.finite_horizon import MIN_STAGE_ESS, finite_horizon_draws
from induct.inference.value_model.infinite_horizon import (
    infinite_horizon_draws,
    require_enough_mdps,
)
from induct.inference.value_model.likelihood import LikelihoodBuilder
from induct.inference.value_model.stage import StageInduction
from induct.inference.value_model.target import Target
from induct.mdp.core import MDP, draws_by_pair
from induct.mdp.kernels import RowValues
from induct.mdp.rows import Rows
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats
from induct.models.linked import Given, ValueModel
from induct.models.value_priors import for_finite_horizon, for_infinite_horizon

# Draws of the expected rewards for each chain, which stand for their posterior.
REWARD_DRAWS = 512
# The same for an agent, which must be quick.
AGENT_REWARD_DRAWS = 32
# The candidates for Q_i that each of an agent's particles chooses from. Few, for the same reason.
AGENT_CANDIDATES = 8
# An estimator that was asked for by name warns if its ESS is under this share of the draws.
MIN_ESS_SHARE = 0.1
# The most transition probabilities behind one likelihood. Dozens of particles are held at once.
MAX_LIKELIHOOD_ENTRIES = 2**21


@dataclass(frozen=True)
class ValueModelMethod(Method):
    """A method that starts from a value prior and a link.

    Attributes:
        likelihood: Builds the estimator of P(D | V).
    """

    name: str
    has_horizon: bool
    likelihood: LikelihoodBuilder
    uses_value_model = True
    estimators = ("auto", "importance", "smc", "printed")
    max_outcomes = MAX_LIKELIHOOD_ENTRIES // 2

    def evaluate(self, job: EvaluationJob) -> ValueDraws:
        """Draw the rewards from the posterior over MDPs, then the values by importance sampling or SMC."""
        model, query = job.value_model, job.request.query
        assert model is not None
        estimator, n_chains = job.estimator or self.estimators[0], count_chains(job.draws)
        rewards, exact = self._rewards_and_exact_values(job, model)
        key, *target_keys = jax.random.split(jax.random.key(job.seed), n_chains + 1)
        target_for = partial(
            _chain_target,
            model=model,
            prior=job.chains.prior,
            space=job.chains.space,
            stats=job.chains.stats,
            query=query,
            all_rewards=rewards,
            exact_q=None if self.has_horizon else exact,
            likelihood=self.likelihood,
            printed=estimator == "printed",
        )
        targets = list(map(target_for, target_keys, np.split(rewards, n_chains, axis=1)))
        _require_affordable(targets[0])
        if self.has_horizon:
            result = finite_horizon_draws(
                key, targets, query, job.draws, estimator, model.carry, job.on_progress
            )
            result = _with_sd_ratio(result, exact)
        else:
            result = infinite_horizon_draws(
                key, targets, query, job.draws, estimator, job.on_progress
            )
        _check_weights(result.diagnostics, estimator, job.draws)
        return result if job.request.with_q else result.without_q()

    def _rewards_and_exact_values(self, job: EvaluationJob, model: ValueModel) -> tuple[Any, Any]:
        """Draw MDPs from the MDP prior's posterior, and keep what this method needs of them.

        Returns:
            Their expected rewards, and the policy's exact values in them. Those are the start value
                if there is a horizon, Q if the value prior is fitted to it, and otherwise None.
        """
        n_chains, query = count_chains(job.draws), job.request.query
        compute: BatchFunction = _rewards_only
        per_chain = REWARD_DRAWS
        if self.has_horizon:
            # Every value draw keeps one draw of the rewards for itself.
            compute, per_chain = _rewards_and_start_value, max(REWARD_DRAWS, job.draws // n_chains)
        elif model.value is not None and model.value.uses_exact_q:
            compute = _rewards_and_q
        return map_posterior(
            job.seed, job.chains, query.rows, n_chains * per_chain, compute, (query,)
        )

    def induction(
        self,
        key: PRNGKeyArray,
        posterior: MDPPosterior,
        rows: Rows,
        discount: ArrayLike,
        horizon: int,
        n_particles: int,
        value_model: ValueModel | None = None,
    ) -> Induction:
        assert value_model is not None
        reward_key, target_key, carry_key = jax.random.split(key, 3)
        space, model = posterior.space, for_finite_horizon(value_model)
        mdps = posterior.draw(reward_key, max(n_particles, AGENT_REWARD_DRAWS))
        rewards = draws_by_pair(mdps.reward, space)
        given = Given.of(
            posterior.prior.support(space), space, posterior.stats, discount, rewards, model.floor
        )
        target = Target.of(
            target_key, model, given, rewards, policy=None, likelihood=self.likelihood
        )
        return StageInduction.of(
            carry_key, target, rewards[:n_particles], carry=model.carry, candidates=AGENT_CANDIDATES
        )


def _rewards_only(key: PRNGKeyArray, mdp: MDP, query: Query) -> tuple[RowValues, None]:
    return mdp.reward, None


def _rewards_and_q(key: PRNGKeyArray, mdp: MDP, query: Query) -> tuple[RowValues, RowValues | None]:
    return mdp.reward, policy_values(key, mdp, query).q


def _rewards_and_start_value(key: PRNGKeyArray, mdp: MDP, query: Query) -> tuple[RowValues, Array]:
    return mdp.reward, policy_values(key, mdp, query).start_value


@partial(jax.jit, static_argnames=("likelihood", "printed"))
def _chain_target(
    key: PRNGKeyArray,
    own_rewards: RowValues,
    *,
    model: ValueModel,
    prior: MDPPrior,
    space: Space,
    stats: SufficientStats,
    query: Query,
    all_rewards: RowValues,
    exact_q: RowValues,
    likelihood: LikelihoodBuilder,
    printed: bool,
) -> Target:
    """One chain's target, whose particles draw their rewards from `own_rewards`.

    The model's scales come from `all_rewards`, so that all chains sample the same posterior.
    """
    given = Given.of(
        support=prior.support(space),
        space=space,
        stats=stats,
        discount=query.discount,
        rewards=draws_by_pair(all_rewards, space),
        floor=model.floor,
    )
    if query.horizon is not None:
        model, policy = for_finite_horizon(model), None
    else:
        model = for_infinite_horizon(model, lambda: draws_by_pair(exact_q, space))
        policy = query.mean_policy()[0].reshape(given.shape)
    rewards = draws_by_pair(own_rewards, space)
    return Target.of(
        key, model, given, rewards, policy=policy, likelihood=likelihood, printed=printed
    )


def _with_sd_ratio(result: ValueDraws, exact_start_value: Float[np.ndarray, "draws"]) -> ValueDraws:
    """Add the diagnostic `sd_ratio`: the start value's sd over its sd by Method 1."""
    exact_sd = exact_start_value.std()
    ratio = np.std(result.values.start_value) / exact_sd if exact_sd > 0 else np.nan
    return replace(result, diagnostics={**result.diagnostics, "sd_ratio": ((), float(ratio))})


def _require_affordable(target: Target) -> None:
    if target.entries > MAX_LIKELIHOOD_ENTRIES:
        raise ValueError(
            f"{target.marginal.n:,} MDPs for each likelihood hold {target.entries:,} numbers, over the "
            f"limit of {MAX_LIKELIHOOD_ENTRIES:,}. Give the link fewer samples, or use method 1 or 1b."
        )


def _check_weights(diagnostics: Mapping[str, Variable], estimator: str, draws: int) -> None:
    """Raise if "auto" or "smc" failed. The other estimators only warn: a user may want to see them fail."""
    measures = {name: values for name, (_, values) in diagnostics.items()}
    if estimator in ("auto", "smc"):
        require_enough_mdps(measures.get("mdp_ess", np.inf))
        return
    if "stage_ess" in measures:
        ess, needed = measures["stage_ess"].min(), MIN_STAGE_ESS
    else:
        ess, needed = measures["ess"], MIN_ESS_SHARE * draws
    if ess < needed:
        warnings.warn(
            f"The weights of estimator {estimator!r} have an effective size of {ess:.1f}, so "
            "these draws are not the posterior. The default estimator uses SMC in such cases.",
            stacklevel=5,  # The caller of `induct.evaluate`.
        )
