"""Method 1 as Algorithm 1 prints it (`1-paper`), and its limit with uniform weights (`mean-field`).

Both fit a Gaussian ψ_i to the values at every stage. The fit forgets which MDP a value came from,
so their spread is a small part of the posterior's. Line numbers are those of Algorithm 1, j counts
the N_μ MDPs, and k counts the N_V values drawn from ψ_i+1. The loops over j and k are in
`printed_ops`, laid out for speed.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.backward import Induction, ParticleWeights, Stage, backward_pass, follow
from induct.inference.chains import count_chains
from induct.inference.methods.base import EvaluationJob, Method
from induct.inference.methods.printed_ops import (
    KernelWeights,
    SampledValues,
    Utilities,
    bellman_for_all_pairs,
    extend_rollouts,
    kernel_weights,
)
from induct.inference.posterior import MDPPosterior
from induct.inference.query import PolicyValues, Query, ValueDraws, Variable
from induct.inference.weights import effective_size
from induct.mdp.core import MDP, RowPolicy
from induct.mdp.kernels import MAX_DENSE_OUTCOMES, RowValues, as_dense
from induct.mdp.numerics import variates
from induct.mdp.numerics.linalg import (
    MAX_UNROLLED_TERMS,
    contract,
    cumsum_last_axis,
    sum_last_axis,
    triangular_factor,
)
from induct.mdp.numerics.pytree import pytree
from induct.mdp.rows import Rows
from induct.mdp.stats import SufficientStats
from induct.models.linked import ValueModel

# The paper gives neither N_μ, nor N_V, nor the kernel's width σ.
N_MDPS = 10
N_VALUES = 20
# σ as a share of the span that values can have.
KERNEL_WIDTH_SHARE = 0.01


class FittedGaussian(NamedTuple):
    """N(mean, factor factorᵀ). A factor is kept because the covariance is singular on many states."""

    mean: Float[Array, "states"]
    factor: Float[Array, "states rank"]

    @classmethod
    def fit(cls, points: Float[Array, "states n"], weights: Float[Array, "n"]) -> "FittedGaussian":
        """Eq. 9: the weighted mean and covariance of the points."""
        mean = contract("sn,n->s", points, weights)
        factor = jnp.sqrt(weights) * (points - mean[:, None])
        # With few states a square factor does as well, and needs far fewer normal variates.
        return cls(
            mean, triangular_factor(factor.T).T if len(mean) <= MAX_UNROLLED_TERMS else factor
        )

    def sample(self, key: PRNGKeyArray, n: int) -> Float[Array, "states n"]:
        """Draw `n` value functions."""
        noise = variates.normal(key, (self.factor.shape[1], n)).astype(self.factor.dtype)
        return self.mean[:, None] + contract("sr,rn->sn", self.factor, noise)


class PrintedState(NamedTuple):
    """What one stage hands to the one before it.

    Attributes:
        gaussian: ψ_i.
        utilities: u_j: the return of one rollout from each state of each MDP.
        weights: The w_jk that ψ_i was fitted with.
    """

    gaussian: FittedGaussian
    utilities: Utilities
    weights: KernelWeights


class _Backup(NamedTuple):
    values: SampledValues
    utilities: Utilities
    weights: KernelWeights


@pytree
class PrintedInduction(Induction):
    """Lines 5 to 11 of Algorithm 1. Line 9, the choice of π_i, comes between `backup` and `advance`.

    Attributes:
        mdp: The N_μ MDPs of line 3, stored densely.
        cumulative_rows: The running sums of their transition rows, for rollouts.
        discount: γ.
        width: σ of line 7. None makes the weights uniform, and then no rollouts are needed.
    """

    mdp: MDP
    cumulative_rows: Float[Array, "mdps rows states"]
    discount: ArrayLike
    width: ArrayLike | None

    def last(self) -> PrintedState:
        # Line 2: all values are 0 after the last step.
        weights = jnp.zeros((self.mdp.n_draws, N_VALUES))
        gaussian = FittedGaussian.fit(jnp.zeros((self.mdp.n_states, weights.size)), weights.ravel())
        return PrintedState(gaussian, self.mdp.zero_values().T, weights)

    def backup(
        self, key: PRNGKeyArray, psi: PrintedState
    ) -> tuple[RowValues, ParticleWeights, _Backup]:
        # Line 5: sample V^(k) ~ ψ_i+1.
        values = psi.gaussian.sample(key, N_VALUES)
        # Line 7: w_jk ∝ Σ_s exp(-|V^(k)(s) - u_j(s)|² / 2σ²).
        if self.width is None:
            weights = jnp.full((self.mdp.n_draws, N_VALUES), 1 / (self.mdp.n_draws * N_VALUES))
        else:
            weights = kernel_weights(values, psi.utilities, self.width)
        # Line 8 (Eq. 11): Q_i = Σ_jk w_jk (R_j + γ P_j V^(k)). The sum over k is taken first, which
        # leaves one particle of Q_i for each MDP, with weight Σ_k w_jk.
        mdp_weights = sum_last_axis(weights)
        given_mdp = weights / jnp.maximum(mdp_weights, 1e-30)[:, None]
        q = self.mdp.q_values(contract("jk,sk->js", given_mdp, values).T, self.discount)
        return q, mdp_weights, _Backup(values, psi.utilities, weights)

    def advance(
        self, key: PRNGKeyArray, work: _Backup, q: RowValues, policy: RowPolicy
    ) -> PrintedState:
        values, utilities, weights = work
        # Line 10: V_i^(j,k) = B_j^π V^(k).
        backed_up = bellman_for_all_pairs(self.mdp, policy, values, self.discount)
        # Line 6, for the next stage: rollouts that start with this step's policy.
        if self.width is not None:
            utilities = extend_rollouts(
                key, self.mdp, self.cumulative_rows, policy, utilities, self.discount
            )
        # Line 11 (Eq. 9): fit ψ_i.
        return PrintedState(FittedGaussian.fit(backed_up, weights.ravel()), utilities, weights)


def _kernel_width(stats: SufficientStats, discount: ArrayLike, horizon: int) -> Float[Array, ""]:
    reward_span = jnp.maximum(jnp.ptp(stats.rewards.pooled(stats.pairs).mean), 1)
    return KERNEL_WIDTH_SHARE * reward_span / jnp.maximum(1 - discount, 1 / horizon)


@dataclass(frozen=True)
class PrintedMethod(Method):
    """`1-paper`, or with `weighted` false, `mean-field`."""

    name: str
    weighted: bool
    has_horizon = True
    understates_spread = True
    max_outcomes = MAX_DENSE_OUTCOMES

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
        # Line 3: sample the MDPs.
        mdp = posterior.draw(key, n_particles, rows)
        width = _kernel_width(posterior.stats, discount, horizon) if self.weighted else None
        kernel = as_dense(mdp.kernel)
        return PrintedInduction(
            replace(mdp, kernel=kernel), cumsum_last_axis(kernel.mass), discount, width
        )

    def evaluate(self, job: EvaluationJob) -> ValueDraws:
        """Draws from the Gaussian ψ_1 of one backward pass. Q is resampled from its N_μ particles."""
        drawn = _one_pass(job.seed, job.chains.chain(job.seed), job.request.query, self, job.draws)
        values, ess = jax.tree.map(np.asarray, drawn)
        diagnostics: dict[str, Variable] = {"ess": ((), ess.min()), "stage_ess": (("step",), ess)}
        result = ValueDraws(values, count_chains(job.draws), diagnostics=diagnostics)
        return result if job.request.with_q else result.without_q()


@partial(jax.jit, static_argnames=("method", "draws"))
def _one_pass(
    seed: Array, posterior: MDPPosterior, query: Query, method: PrintedMethod, draws: int
) -> tuple[PolicyValues, Float[Array, "steps"]]:
    """The draws, and the effective sample size of each stage's weights."""
    assert query.horizon is not None
    mdp_key, policy_key, pass_key, noise_key, pick_key = jax.random.split(jax.random.key(seed), 5)
    induction = method.induction(
        mdp_key, posterior, query.rows, query.discount, query.horizon, N_MDPS
    )
    policy = query.draw_policy(policy_key, N_MDPS)
    start = query.start / query.start.sum()

    def start_value_and_ess(stage: Stage) -> tuple[Array, Array]:
        mean, factor = stage.psi.gaussian
        at_start = FittedGaussian((mean @ start)[None], (start @ factor)[None])
        return at_start.sample(noise_key, draws)[0], effective_size(stage.psi.weights.ravel())

    first, (stages, ess) = backward_pass(
        pass_key, induction, query.horizon, follow(policy), start_value_and_ess
    )
    # One key for every stage and for the values, so that the first stage is their start value.
    value = first.psi.gaussian.sample(noise_key, draws)
    q = first.q[:, jax.random.choice(pick_key, N_MDPS, (draws,), p=first.weights)]
    return PolicyValues(value, q, stages[0], stages), ess


METHOD_1_PRINTED = PrintedMethod("1-paper", weighted=True)
MEAN_FIELD = PrintedMethod("mean-field", weighted=False)
