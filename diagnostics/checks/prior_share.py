"""How much of the posterior rests on the prior, rather than on the log?"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray

from induct.beliefs.belief import Belief
from induct.data import validation
from induct.diagnostics.distances import MAX_DISTANCE, Draws, barely_differ, kuiper_distance
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots.values import plot_side_by_side
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.summaries import MAX_UNTRIED_SHARE
from induct.inference.chains import map_posterior
from induct.inference.errors import InferenceError
from induct.inference.methods.method1 import policy_values
from induct.inference.query import Query
from induct.mdp.core import MDP, expected_reward
from induct.mdp.kernels import MixtureKernel
from induct.mdp.numerics import variates
from induct.mdp.numerics.segments import Segments
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats

# The weight, in observations, that the log alone leaves to the posterior's row. It decides only
# where the log has nothing, and lets a policy out of a loop.
PRIOR_WEIGHT = 1e-4


def check_prior_share(posterior: Any, belief: Belief, *, draws: int = 400) -> Finding:
    """How much of the value's posterior rests on the prior rather than on the log."""
    context = ResultContext.of(posterior, belief)
    spec = context.spec(validation.whole("draws", draws, 40))
    encoded = spec.encoded
    with jax.enable_x64(True):
        query = context.query(spec, as_known=False)
        arguments = (query, encoded.space, encoded.stats, encoded.prior.known_rewards)
        both = map_posterior(
            spec.seed, encoded, query.rows, spec.draws, _with_and_without_prior, arguments
        )
    if not np.isfinite(both).all():
        raise InferenceError("By the log alone the policy never ends. Give a discount below 1.")
    return _finding(both[0], both[1], float(context.tree.attrs["untried_share"]))


def _with_and_without_prior(
    key: PRNGKeyArray,
    mdp: MDP,
    query: Query,
    space: Space,
    stats: SufficientStats,
    known_rewards: Float[Array, "#states #actions #states"] | None,
) -> tuple[Float[Array, "draws"], Float[Array, "draws"]]:
    """The start value in each posterior MDP, and in a Bayesian bootstrap of the log."""
    mass_key, noise_key, value_key = jax.random.split(key, 3)
    rows, n = mdp.rows, mdp.n_draws
    count, mean, scatter = (column[:, None] for column in rows.rewards(stats))
    mass = variates.gamma(mass_key, count.astype(float), (len(count), n))
    row_mass = rows.outcomes.sum(mass) + PRIOR_WEIGHT
    probability, from_posterior = mass / rows.outcomes.broadcast(row_mass), PRIOR_WEIGHT / row_mass
    no_atoms = jnp.zeros((0, rows.size, n))
    kernel = MixtureKernel(
        outcomes=rows.outcomes,
        successor=rows.of_slots(stats.next_state),
        probability=probability,
        atom=no_atoms.astype(jnp.int32),
        atom_probability=no_atoms,
        share=from_posterior,
        parent_of=Segments(rows.size, width=1),
        parent=mdp.kernel,  # type: ignore[arg-type]
    )
    if known_rewards is None:
        error = jnp.sqrt(scatter) / jnp.maximum(count, 1) * variates.normal(noise_key, mass.shape)
        reward = rows.outcomes.sum(probability * (mean + error)) + from_posterior * mdp.reward
    else:
        reward = expected_reward(known_rewards[None], space, rows, kernel, n)
    bootstrap = replace(mdp, kernel=kernel, reward=reward)
    return (
        policy_values(value_key, mdp, query, with_q=False).start_value,
        policy_values(value_key, bootstrap, query, with_q=False).start_value,
    )


def _finding(posterior: Draws, alone: Draws, untried: float) -> Finding:
    """Where the log is silent all is the prior's; elsewhere, what the log alone would not give."""
    share = 1 - (1 - untried) * (1 - kuiper_distance(posterior, alone))
    close = untried <= MAX_DISTANCE and barely_differ(posterior, alone)
    draws = {"posterior": posterior, "log alone": alone}
    ours, theirs = map(Estimate.of_draws, draws.values())
    table = pd.DataFrame([ours, theirs], pd.Index(list(draws), name="start value"))
    table["prior share"] = [share, untried]
    sentence = (
        f"About {share:.0%} of this posterior rests on the prior. It is {ours}, and the log alone "
        f"gives {theirs}."
    )
    if untried >= MAX_UNTRIED_SHARE:
        sentence += (
            f" Both use the prior for untried actions, which come with chance {untried:.2f}."
        )
    if share > MAX_DISTANCE:
        sentence += (
            " The two differ too little to matter."
            if close
            else " It is prior-dominated: collect more data, or be sure of the prior."
        )
    data = xr.Dataset({name.replace(" ", "_"): ("draw", each) for name, each in draws.items()})
    passed = share <= MAX_DISTANCE or close
    return Finding("prior share", passed, sentence, table, lambda: plot_side_by_side(draws), data)
