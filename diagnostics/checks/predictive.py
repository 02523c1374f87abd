"""Do logs simulated from the posterior, or from the prior, look like the real one?"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from induct.beliefs.belief import Belief, EncodedBelief, require_log
from induct.data import validation
from induct.diagnostics.findings import NEGLIGIBLE_DIFFERENCE, Finding, format_number
from induct.diagnostics.paths import joint_codes
from induct.diagnostics.replicates import (
    Statistics,
    compare_with_replicates,
    draw_successors,
    one_by_one,
    plot_replicates,
)
from induct.inference.errors import require_no_divergence
from induct.inference.posterior import MDPPosterior
from induct.mdp.rows import Rows
from induct.mdp.space import Space
from induct.mdp.steps import ANY_STATE, CONTINUING_STATE, Steps

# Each replicate draws a dense row for each pair. Pairs are left out at random until their rows hold
# at most this many numbers.
MAX_ROW_ENTRIES = 2**20


def check_predictive(
    belief: Belief, group: str = "posterior", *, replicates: int = 100, seed: int = 0
) -> Finding:
    """Check whether logs simulated from the posterior, or from the prior, look like the real one.

    Each replicate draws one MDP, keeps the log's states and actions, and redraws their next states
    and rewards in it. The statistics are the mean reward, and the shares of steps that take their
    pair's commonest outcome, that stay in their state, and that end the episode. The first is left
    out if the rewards are known, and the last if no state is terminal. See Gelman, Meng and Stern
    (1996) on posterior predictive checks.

    It warns if a statistic of the log is outside all its replicates, and is further from their mean
    than both 3.5 of their sds and 0.02. For the mean reward, the 0.02 is in sds of the logged
    rewards. A large log is checked on a random part, of at most 50,000 steps.

    Args:
        belief: From `fit`.
        group: Where the MDPs are drawn from: "posterior" or "prior".
        replicates: The number of simulated logs, at least 20.
        seed: The same seed gives the same replicates.

    Returns:
        A finding whose table sets each statistic beside its replicates, which are its `data`.

    Raises:
        InferenceError: If a sampler fails.
    """
    encoded, seed = require_log(belief).padded, validation.seed(seed)
    group = validation.one_of("group", group, ("posterior", "prior"))
    replicates = validation.whole("replicates", replicates, 20, 100_000)
    rng = np.random.default_rng(seed)
    with jax.enable_x64(True):
        # The prior is the posterior given none of the steps.
        no_steps = np.zeros(len(encoded.episode), bool)
        chains = encoded.with_only(no_steps) if group == "prior" else encoded
        steps, rows = _choose_steps(encoded, rng)
        replicated = _replicate(
            jax.random.key(seed), rng, chains.chain(seed), steps, rows, replicates
        )
        observed = _statistics(steps, encoded.space)
    return _finding({name: observed[name] for name in replicated}, replicated, steps, group)


def _choose_steps(encoded: EncodedBelief, rng: np.random.Generator) -> tuple[Steps, Rows]:
    """The logged steps to check, which are all of a small log's, and the rows of their pairs."""
    space, steps = encoded.space, encoded.steps
    max_pairs = max(MAX_ROW_ENTRIES // space.n_states, 1)
    pairs = rng.permutation(np.unique(steps.pair))[:max_pairs]
    is_chosen = np.isin(np.arange(space.n_pairs), pairs)
    steps = one_by_one(steps.select(is_chosen[steps.pair]), rng)
    return steps, Rows.where(is_chosen.reshape(space.allowed.shape), encoded.stats)


def _replicate(
    key: PRNGKeyArray,
    rng: np.random.Generator,
    posterior: MDPPosterior,
    steps: Steps,
    rows: Rows,
    replicates: int,
) -> pd.DataFrame:
    """The statistics of each simulated log. `key` draws the MDPs, and `rng` the outcomes in them."""
    # Padding rows point one past the last pair.
    row_of_pair = np.zeros(posterior.space.n_pairs + 1, int)
    row_of_pair[np.asarray(rows.pair)] = np.arange(rows.size)
    row = row_of_pair[steps.pair]
    statistics, rewards_are_random = [], False
    for mdp_key in jax.random.split(key, replicates):
        latent, arrays = _sweep_and_draw(mdp_key, posterior, rows)
        posterior = replace(posterior, latent=latent)
        transition, reward_mean, reward_sd = jax.device_get(arrays)
        reward = reward_mean[row] + reward_sd[row] * rng.standard_normal(len(row))
        next_state = draw_successors(rng, transition, row)
        simulated = steps._replace(
            next_state=_censored_as_logged(rng, next_state, steps, posterior.space), reward=reward
        )
        statistics.append(_statistics(simulated, posterior.space))
        rewards_are_random = rewards_are_random or bool(reward_sd.any())
    require_no_divergence(posterior.latent)
    replicated = pd.DataFrame(statistics)
    # Rewards that are declared as known are no model of the logged ones.
    return replicated if rewards_are_random else replicated.drop(columns="mean reward")


@jax.jit
def _sweep_and_draw(
    key: PRNGKeyArray, posterior: MDPPosterior, rows: Rows
) -> tuple[Any, tuple[Float[Array, "rows states"], Float[Array, "rows"], Float[Array, "rows"]]]:
    """The chain's next latent state, and one MDP given it: transitions, mean rewards and their sds."""
    sweep_key, draw_key = jax.random.split(key)
    posterior = posterior.swept(sweep_key)
    mdp = posterior.draw(draw_key, 1, rows)
    reward_sd = jnp.broadcast_to(mdp.reward_sd, mdp.reward.shape)
    return posterior.latent, (mdp.kernel.dense()[0], mdp.reward[:, 0], reward_sd[:, 0])


def _terminal(space: Space) -> Bool[np.ndarray, "states+1"]:
    """Whether each state is terminal, and then False for an unseen state, -1."""
    return np.append(space.terminal, False)


def _censored_as_logged(
    rng: np.random.Generator, next_state: Int[np.ndarray, "steps"], logged: Steps, space: Space
) -> Int[np.ndarray, "steps"]:
    """Hide next states as the log does. An end is always seen, unless the step showed nothing."""
    if logged.continued is None:
        return next_state
    terminal, extra = _terminal(space), logged.successors(space) - space.n_states
    went_on = (extra != ANY_STATE) & ~terminal[logged.next_state]
    hidden_share = np.bincount(logged.pair, extra == CONTINUING_STATE) / np.bincount(
        logged.pair, went_on
    ).clip(1)
    hidden = (rng.random(len(extra)) < hidden_share[logged.pair]) & ~terminal[next_state]
    return np.where(hidden | (extra == ANY_STATE), -1, next_state)


def _statistics(steps: Steps, space: Space) -> Statistics:
    pair, next_state = steps.pair[steps.seen], steps.next_state[steps.seen]
    outcome = joint_codes(pair, next_state)
    commonest_count = pd.Series(np.bincount(outcome)[outcome]).groupby(pair).max()
    n_seen = max(len(pair), 1)
    statistics = {
        "mean reward": steps.reward.mean(),
        "share of steps that go the usual way": commonest_count.sum() / n_seen,
        "share of steps that stay put": (next_state == pair // space.n_actions).sum() / n_seen,
    }
    if (terminal := _terminal(space)).any():
        statistics["share of steps that end"] = terminal[steps.next_state].mean()
    return statistics


def _finding(observed: Statistics, replicated: pd.DataFrame, steps: Steps, group: str) -> Finding:
    tolerance = dict.fromkeys(observed, NEGLIGIBLE_DIFFERENCE)
    tolerance["mean reward"] = NEGLIGIBLE_DIFFERENCE * steps.reward.std()
    table = compare_with_replicates(observed, replicated, tolerance, one_sided=False)
    misfits = [
        f"the {name} is {format_number(row['log'])} in the log, but "
        f"{format_number(row['replicated 5%'])} to {format_number(row['replicated 95%'])} in replicates"
        for name, row in table[table["misfit"]].iterrows()
    ]
    if misfits:
        sentence = (
            f"Logs simulated from the {group} do not look like this one: {'; '.join(misfits)}."
        )
    else:
        sentence = f"Logs simulated from the {group} look like this one."
    plot = partial(plot_replicates, table, replicated)
    return Finding(f"{group} predictive", not misfits, sentence, table, plot, replicated)
