"""The usual alternative to a posterior: solve the model of the log's counts, and bootstrap the log."""

import numpy as np
import pandas as pd
from scipy import sparse

# A log with fewer episodes than this is resampled by steps.
MIN_EPISODES = 20


def resampled_counts(log, rng, resamples):
    """The log's distinct outcomes, and the count and the total reward of each in each resample."""
    outcome = log.groupby(["state", "action", "next_state"]).ngroup().to_numpy()
    unit = pd.factorize(log.episode)[0]
    if unit.max() + 1 < MIN_EPISODES:
        unit = np.arange(len(log))
    n_units = unit.max() + 1
    times = rng.multinomial(n_units, np.full(n_units, 1 / n_units), resamples).T
    count, reward = (
        sparse.csr_array((x, (outcome, unit))) @ times for x in (np.ones(len(log)), log.reward)
    )
    return log.iloc[np.unique(outcome, return_index=True)[1]], count, reward


def count_model_values(outcomes, count, reward, policy, discount, horizon, pool_untried=False):
    """The policy's value of each state in each resample, as (resamples, states).

    An untried pair has no outcomes, and so is worth 0. With `pool_untried` it takes the outcomes of
    all its state's actions instead.
    """
    (n_states, n_actions), n = policy.shape, count.shape[1]
    state, action, after = outcomes[["state", "action", "next_state"]].to_numpy().T
    pair, index = state * n_actions + action, np.arange(len(state))
    visits = sparse.csr_array((index * 0 + 1, (pair, index)), (policy.size, len(pair))) @ count
    weight = policy.ravel()[pair, None] / visits[pair].clip(1)
    if pool_untried:
        visits = visits.reshape(n_states, n_actions, n)
        weight += ((policy[..., None] * (visits == 0)).sum(1) / visits.sum(1).clip(1))[state]
    paid = (
        sparse.csr_array((index * 0 + 1, (state, index)), (n_states, len(pair))) @ (weight * reward)
    ).T

    # All the resamples' chains, as the blocks of one matrix.
    outcome, block = np.nonzero(weight * count * ~outcomes.terminated.to_numpy()[:, None])
    moves = discount * (weight * count)[outcome, block]
    if horizon is None and discount < 1:
        system = np.tile(np.eye(n_states), (n, 1, 1))
        np.subtract.at(system, (block, state[outcome], after[outcome]), moves)
        return np.linalg.solve(system, paid[..., None])[..., 0]
    at = (block * n_states + state[outcome], block * n_states + after[outcome])
    chain, value = sparse.csr_array((moves, at), (paid.size, paid.size)), np.zeros(paid.size)
    for _ in range(horizon or 1000):
        value, previous = paid.ravel() + chain @ value, value
        if abs(value - previous).max() < 1e-4 * abs(value).max():
            break
    return value.reshape(paid.shape)
