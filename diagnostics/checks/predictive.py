"""Do logs simulated from the posterior, or from the prior, look like the real one?"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, PRNGKeyArray

from induct.beliefs.belief import Belief, require_belief
from induct.data import validation
from induct.diagnostics.findings import NEGLIGIBLE_DIFFERENCE, Finding, format_number
from induct.diagnostics.replicates import (
    Statistics,
    draw_successors,
    joint_codes,
    judge_statistics,
    plot_replicates,
    subsample,
)
from induct.inference.errors import require_no_divergence
from induct.inference.posterior import MDPPosterior
from induct.mdp.rows import Rows
from induct.mdp.stats import Steps, SufficientStats

# A large log is checked on a random choice of its pairs, whose dense rows hold this many numbers.
MAX_ROW_ENTRIES = 2**20


def check_predictive(
    belief: Belief, group: str = "posterior", *, replicates: int = 100, seed: int = 0
) -> Finding:
    """Whether logs simulated from the "posterior", or from the "prior", look like the real one."""
    encoded, seed = require_belief(belief).padded, validation.seed(seed)
    group = validation.one_of("group", group, ("posterior", "prior"))
    n, steps = validation.whole("replicates", replicates, 20, 100_000), encoded.log.steps()
    with jax.enable_x64(True):
        chains = encoded.with_only(np.zeros(len(steps.pair), bool)) if group == "prior" else encoded
        return _finding(chains.chain(seed), encoded.stats, steps, group, n, seed)


@jax.jit
def _next_mdp(key: PRNGKeyArray, posterior: MDPPosterior, rows: Rows) -> tuple[Any, list[Array]]:
    sweep_key, draw_key = jax.random.split(key)
    posterior = posterior.swept(sweep_key)
    mdp = posterior.draw(draw_key, 1, rows)
    noise = jax.numpy.broadcast_to(mdp.reward_sd, mdp.reward.shape)
    return posterior.latent, [mdp.kernel.dense()[0], mdp.reward[:, 0], noise[:, 0]]


def _describe(steps: Steps, n_actions: int, terminal: Bool[np.ndarray, "states"]) -> Statistics:
    outcome = joint_codes(steps.pair, steps.next_state)
    usual = pd.Series(np.bincount(outcome)[outcome]).groupby(steps.pair).max()
    statistics = {
        "mean reward": steps.reward.mean(),
        "share of steps that go the usual way": usual.sum() / len(outcome),
        "share of steps that stay put": (steps.next_state == steps.pair // n_actions).mean(),
    }
    if terminal.any():
        statistics["share of steps that end"] = terminal[steps.next_state].mean()
    return statistics


def _finding(
    posterior: MDPPosterior, stats: SufficientStats, steps: Steps, group: str, n: int, seed: int
) -> Finding:
    """Each replicate keeps the log's states and actions, and redraws their outcomes in one MDP."""
    space, rng = posterior.space, np.random.default_rng(seed)
    tried = rng.permutation(np.unique(steps.pair))[: max(MAX_ROW_ENTRIES // space.n_states, 1)]
    used = np.isin(np.arange(space.n_pairs), tried)
    steps = steps.select(used[steps.pair])
    steps = steps.select(subsample(len(steps.pair), rng))
    rows = Rows.where(used.reshape(space.allowed.shape), stats)
    row_of = np.zeros(space.n_pairs + 1, int)
    row_of[np.asarray(rows.pair)] = np.arange(rows.size)
    row, terminal = row_of[steps.pair], np.asarray(space.exists & ~space.allowed.any(1))
    copies, noisy = [], False
    for key in jax.random.split(jax.random.key(seed), n):
        latent, drawn = _next_mdp(key, posterior, rows)
        posterior, (transition, mean, noise) = (
            replace(posterior, latent=latent),
            jax.device_get(drawn),
        )
        reward = mean[row] + noise[row] * rng.standard_normal(len(row))
        copy = Steps(steps.pair, draw_successors(rng, transition, row), reward)
        copies.append(_describe(copy, space.n_actions, terminal))
        noisy = noisy or bool(noise.any())
    require_no_divergence(posterior.latent)
    observed = _describe(steps, space.n_actions, terminal)
    slack = dict.fromkeys(observed, NEGLIGIBLE_DIFFERENCE) | {
        "mean reward": NEGLIGIBLE_DIFFERENCE * steps.reward.std()
    }
    if not noisy:  # Known rewards are no model of the logged ones.
        del observed["mean reward"]
    replicated = pd.DataFrame(copies)[list(observed)]
    table = judge_statistics(observed, replicated, slack, one_sided=False)
    faults = [
        f"the {name} is {format_number(seen)} in the log, but {format_number(low)} to "
        f"{format_number(high)} in replicates"
        for name, seen, low, high, *_ in table[table["misfit"]].itertuples()
    ]
    sentence = f"Logs simulated from the {group} " + (
        f"do not look like this one: {'; '.join(faults)}." if faults else "look like this one."
    )
    plot = partial(plot_replicates, table, replicated)
    return Finding(f"{group} predictive", not faults, sentence, table, plot, replicated)
