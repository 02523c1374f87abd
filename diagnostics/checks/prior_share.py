"""How much of the posterior rests on the prior, rather than on the log?"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray

from induct.beliefs.belief import Belief
from induct.data import validation
from induct.diagnostics.distances import Draws, barely_differ, kuiper_distance
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots.values import plot_side_by_side
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.summaries import MAX_UNTRIED_SHARE, estimate_table
from induct.inference.chains import map_posterior
from induct.inference.errors import InferenceError
from induct.inference.methods.method1 import policy_values
from induct.inference.query import Query
from induct.mdp.censored_kernels import CensoredKernel
from induct.mdp.core import MDP, expected_reward
from induct.mdp.kernels import Kernel, MixtureKernel, RowValues, Values
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.numerics.segments import Segments
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats

# The weight, in observations, that the bootstrap gives to the posterior's row. It decides only
# where the log has nothing, and lets a policy out of a loop that the log never left.
FALLBACK_WEIGHT = 1e-4
# A posterior is prior-dominated if more than this share of it rests on the prior.
MAX_PRIOR_SHARE = 0.5

KnownRewardArray = Float[Array, "#states #actions #states"]


def check_prior_share(posterior: Any, belief: Belief, *, draws: int = 400) -> Finding:
    """Measure how much of the start value's posterior rests on the prior rather than on the log.

    The posterior is compared with what the log alone gives: a Bayesian bootstrap (Rubin, 1981) of
    the logged outcomes of each (state, action) pair. Both use the prior where the log has nothing.
    With u the discounted chance that the policy takes such an untried pair,

        prior share = 1 - (1 - u) × the overlap of the two distributions.

    Monte Carlo error alone gives a share of about 10%.

    It warns if the share is over a half, unless u is at most a half and the two distributions are
    within 2% of each other's value. The bootstrap leaves out a log's gaps, so for a log that has
    them a large share is only noted.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`. A plan's policy is judged on the
            whole log, with no cross-fitting.
        belief: The belief that it came from.
        draws: The number of fresh draws of each distribution, at least 40.

    Returns:
        A finding whose table has the mean, sd, 90% interval and prior share of both distributions.
            Its `data` is a Dataset of their draws, `posterior` and `log_alone`.

    Raises:
        ValueError: If the result is not of this belief.
        InferenceError: If the discount is 1 and, by the log alone, the policy never ends.
    """
    context = ResultContext.of(posterior, belief)
    spec = context.spec(validation.whole("draws", draws, 40))
    encoded = spec.encoded
    with jax.enable_x64(True):
        query = context.query(spec, as_known=False)
        arguments = (query, encoded.space, encoded.stats, encoded.prior.known_rewards)
        with_prior, log_alone = map_posterior(
            spec.seed, encoded, query.rows, spec.draws, _values_with_and_without_prior, arguments
        )
    if not np.isfinite([with_prior, log_alone]).all():
        raise InferenceError("By the log alone the policy never ends. Give a discount below 1.")
    finding = _finding(with_prior, log_alone, float(context.tree.attrs["untried_share"]))
    if encoded.steps.gaps is None or finding.passed:
        return finding
    sentence = (
        "The posterior differs from a bootstrap of the log's single steps. That leaves out the gaps, so "
        "it cannot tell how much rests on the prior. Use check_sensitivity."
    )
    return replace(finding, passed=None, sentence=sentence)


def _values_with_and_without_prior(
    key: PRNGKeyArray,
    mdp: MDP,
    query: Query,
    space: Space,
    stats: SufficientStats,
    known_rewards: KnownRewardArray | None,
) -> tuple[Float[Array, "draws"], Float[Array, "draws"]]:
    """The start value in each posterior MDP, and in as many Bayesian bootstraps of the log."""
    kernel_key, reward_key, value_key = jax.random.split(key, 3)
    drawn = _bootstrap_kernel(kernel_key, mdp, stats.of_transitions())
    kernel: Kernel = drawn
    if (censoring := stats.of_transitions().censoring) is not None:
        kernel = CensoredKernel.of(drawn, censoring.continuing, mdp.n_draws)
    if known_rewards is None:
        reward = _bootstrap_reward(
            reward_key,
            mdp,
            stats,
            drawn if stats.censoring is None else _bootstrap_kernel(kernel_key, mdp, stats),
        )
    else:
        reward = expected_reward(known_rewards[None], space, mdp.rows, kernel, mdp.n_draws)
    bootstrap = replace(mdp, kernel=kernel, reward=reward)
    return (
        policy_values(value_key, mdp, query, with_q=False).start_value,
        policy_values(value_key, bootstrap, query, with_q=False).start_value,
    )


@pytree
class _OverStates:
    """A kernel as the parent of one that also has the extra successors of censored steps."""

    kernel: Kernel
    n_states: int = static()
    n_extra: int = static()

    def expect(self, values: Values) -> RowValues:
        return self.kernel.expect(values[: self.n_states])

    def dense(self) -> Float[Array, "draws rows successors"]:
        return jnp.pad(self.kernel.dense(), ((0, 0), (0, 0), (0, self.n_extra)))


def _bootstrap_kernel(key: PRNGKeyArray, mdp: MDP, stats: SufficientStats) -> MixtureKernel:
    """Dirichlet(counts) on each row's seen successors, plus `FALLBACK_WEIGHT` on its row in `mdp`."""
    rows, n = mdp.rows, mdp.n_draws
    count = rows.of_slots(stats.count)[:, None]
    mass = variates.gamma(key, count.astype(float), (len(count), n))
    row_mass = rows.outcomes.sum(mass) + FALLBACK_WEIGHT
    no_atoms = jnp.zeros((0, rows.size, n))
    return MixtureKernel(
        outcomes=rows.outcomes,
        successor=rows.of_slots(stats.next_state),
        probability=mass / rows.outcomes.broadcast(row_mass),
        atom=no_atoms.astype(jnp.int32),
        atom_probability=no_atoms,
        share=FALLBACK_WEIGHT / row_mass,
        parent_of=Segments(rows.size, width=1),
        parent=_OverStates(
            mdp.kernel, mdp.n_states, stats.censoring.n_extra if stats.censoring else 0
        ),  # type: ignore[arg-type]
    )


def _bootstrap_reward(
    key: PRNGKeyArray, mdp: MDP, stats: SufficientStats, kernel: MixtureKernel
) -> RowValues:
    """Each row's expected reward under `kernel`. An outcome's mean reward gets its sampling error."""
    count, mean, scatter = (column[:, None] for column in mdp.rows.rewards(stats))
    standard_error = jnp.sqrt(scatter) / jnp.maximum(count, 1)
    outcome_reward = mean + standard_error * variates.normal(key, kernel.probability.shape)
    return mdp.rows.outcomes.sum(kernel.probability * outcome_reward) + kernel.share * mdp.reward


def _finding(with_prior: Draws, log_alone: Draws, untried_share: float) -> Finding:
    overlap = 1 - kuiper_distance(with_prior, log_alone)
    share = 1 - (1 - untried_share) * overlap
    # Agreement shows nothing if both distributions rest on the prior's untried pairs.
    negligible = untried_share <= MAX_PRIOR_SHARE and barely_differ(with_prior, log_alone)
    passed = share <= MAX_PRIOR_SHARE or negligible

    draws = {"posterior": with_prior, "log alone": log_alone}
    estimates = {name: Estimate.of_draws(each) for name, each in draws.items()}
    table = estimate_table(estimates, "start value")
    table["prior share"] = [share, untried_share]
    sentence = (
        f"About {share:.0%} of this posterior rests on the prior. It is {estimates['posterior']}, "
        f"and the log alone gives {estimates['log alone']}."
    )
    if untried_share >= MAX_UNTRIED_SHARE:
        sentence += (
            f" Both use the prior for untried actions, which come with chance {untried_share:.2f}."
        )
    if not passed:
        sentence += " It is prior-dominated: collect more data, or be sure of the prior."
    elif share > MAX_PRIOR_SHARE:
        sentence += " The two differ too little to matter."
    data = xr.Dataset({"posterior": ("draw", with_prior), "log_alone": ("draw", log_alone)})
    return Finding("prior share", passed, sentence, table, partial(plot_side_by_side, draws), data)
