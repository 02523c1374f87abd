"""Methods 1 (Eq. 3) and 1b (Eq. 6), computed exactly.

With the policy fixed, the value is a function of the MDP. So these methods draw MDPs from the
posterior and solve each one: by backward induction with a horizon, and by a linear solve without.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.backward import Induction, ParticleWeights, backward_pass, follow
from induct.inference.chains import count_chains, map_posterior
from induct.inference.debias.values import debiased_draws
from induct.inference.errors import (
    MAX_RHAT,
    InferenceError,
    divergences_in,
    effective_draws,
    require_finite,
    split_rhat,
)
from induct.inference.methods.base import EvaluationJob, Method
from induct.inference.posterior import MDPPosterior
from induct.inference.query import PolicyValues, Query, ValueDraws, ValueRequest
from induct.mdp.core import MDP, RowPolicy
from induct.mdp.kernels import RowValues, Values
from induct.mdp.numerics.pytree import pytree
from induct.mdp.rows import Rows
from induct.mdp.solvers import policy_value
from induct.mdp.space import TransitionArray
from induct.models.likelihoods import RewardArray
from induct.models.linked import ValueModel

# With fewer draws, R-hat is too noisy to be grounds for an error.
MIN_DRAWS_FOR_RHAT = 400


@pytree
class CoupledInduction(Induction):
    """Method 1's backward step. Each particle is an MDP with its own values, which ψ holds.

    Since a value stays with the MDP that it came from, P(μ | V_i+1, D) of Eq. 3 is exact, and all
    particles have equal weight.
    """

    mdp: MDP
    discount: ArrayLike

    @property
    def exact_mdps(self) -> MDP | None:
        return self.mdp

    def last(self) -> Values:
        return self.mdp.zero_values()

    def backup(self, key: PRNGKeyArray, psi: Values) -> tuple[RowValues, ParticleWeights, None]:
        return self.mdp.q_values(psi, self.discount), self.mdp.equal_weights(), None

    def advance(self, key: PRNGKeyArray, work: None, q: RowValues, policy: RowPolicy) -> Values:
        return self.mdp.average(policy, q)


def policy_values(key: PRNGKeyArray, mdp: MDP, query: Query, with_q: bool = True) -> PolicyValues:
    """Compute the exact values of a policy in each of a batch of MDPs.

    Args:
        key: Draws the policy and the start, where the query gives them as counts.
        mdp: The MDPs, drawn on the query's rows.
        query: The policy, start, discount and horizon.
        with_q: Whether to return Q too.
    """
    policy_key, start_key = jax.random.split(key)
    policy = query.draw_policy(policy_key, mdp.n_draws)
    start = query.draw_start(start_key, mdp.n_draws)
    if query.horizon is None:
        value = policy_value(mdp, policy[0], query.discount)
        q = mdp.q_values(value, query.discount) if with_q else None
        return PolicyValues(value, q, (start * value).sum(0))
    first, stages = backward_pass(
        key,
        CoupledInduction(mdp, query.discount),
        query.horizon,
        choose=follow(policy),
        keep=lambda stage: (start * stage.psi).sum(0),
    )
    return PolicyValues(first.psi, first.q if with_q else None, stages[0], stages)


def start_value_in(
    key: PRNGKeyArray, transition: TransitionArray, reward: RewardArray, query: Query
) -> Float[Array, ""]:
    """The start value in one MDP that is given as dense arrays. The query must have all rows."""
    mdp = MDP.from_arrays(transition, (transition * jnp.atleast_3d(reward)).sum(-1))
    return policy_values(key, mdp, query, with_q=False).start_value[0]


def solve_request(
    key: PRNGKeyArray, mdp: MDP, request: ValueRequest
) -> tuple[PolicyValues, Float[Array, "draws"] | None]:
    """The policy's values in each MDP, and the start value of the reference policy if there is one."""
    reference = None
    if request.reference is not None:
        reference = policy_values(key, mdp, request.reference, with_q=False).start_value
    return policy_values(key, mdp, request.query, request.with_q), reference


def as_value_draws(
    values: PolicyValues, reference: Float[np.ndarray, "draws"] | None
) -> ValueDraws:
    """The joined results of `solve_request` as a method's result, with the paired gain."""
    require_finite(values.value, reference)
    draws = len(values.start_value)
    extra = {}
    if reference is not None:
        extra = {"reference_value": reference, "gain": values.start_value - reference}
    chains = count_chains(draws)
    ess = effective_draws(np.reshape(values.start_value, (chains, -1)))
    return ValueDraws(values, chains, extra, {"ess": ((), ess)})


@dataclass(frozen=True)
class ExactMethod(Method):
    """Method 1 or 1b."""

    name: str
    has_horizon: bool
    exact = True

    def evaluate(self, job: EvaluationJob) -> ValueDraws:
        if job.debiaser is not None:
            return as_value_draws(
                *debiased_draws(
                    job.seed, job.chains, job.request, job.debiaser, job.draws, job.on_progress
                )
            )
        values, reference = map_posterior(
            job.seed,
            job.chains,
            job.request.query.rows,
            job.draws,
            solve_request,
            (job.request,),
            job.on_progress,
        )
        result = as_value_draws(values, reference)
        by_nuts = bool(divergences_in(job.chains.chain(job.seed).latent))
        if by_nuts and job.draws >= MIN_DRAWS_FOR_RHAT:
            _require_agreement(np.reshape(values.start_value, (result.chains, -1)))
        return result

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
        return CoupledInduction(posterior.draw(key, n_particles, rows), discount)


def _require_agreement(start_value: Float[np.ndarray, "chains draws"]) -> None:
    if (rhat := split_rhat(start_value)) > MAX_RHAT:
        raise InferenceError(
            f"The chains of NUTS disagree on the start value (R-hat {rhat:.2f}): the prior's model has "
            "several modes, or mixes slowly. Identify its parameters better, or ask for more draws."
        )


METHOD_1 = ExactMethod("1", has_horizon=True)
METHOD_1B = ExactMethod("1b", has_horizon=False)
