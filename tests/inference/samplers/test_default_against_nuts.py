"""With `debias=False`, the default prior's draws are the posterior of `belief.model`."""

import jax
import numpy as np
import pytest
from numpyro.infer import MCMC, NUTS
from oracles import tasks
from statistics_checks import mean_and_error

import induct as ii

# Drawing a row's unseen successors as a few atoms is the one approximation. It may move a mean or
# an sd by this share of the sd, beyond four Monte Carlo errors.
APPROXIMATION = 0.03


@pytest.mark.slow
@pytest.mark.parametrize("ends", [False, True])
def test_values_agree_with_nuts(x64, ends):
    rng = np.random.default_rng(0)
    successors = [0, 1, tasks.END if ends else 2]
    outcomes = [
        (state, action, chance, after, action + rng.normal() + 2 * (after == tasks.END))
        for state in range(3 - ends)
        for action in range(2)
        for after, chance in zip(successors, rng.dirichlet([8] * 3), strict=True)
    ]
    size = 3 - ends
    noise = tasks.normal_noise([0.5, 2])
    task = tasks.Task(outcomes, tasks.starting_in(size), tasks.evenly(size, 2), 0.8, noise=noise)
    belief = ii.fit(task.simulate(rng, *((25, None) if ends else (1, 100))))
    result = ii.evaluate(belief, "uniform", discount=0.8, debias=False, draws=40_000)
    ours = result.posterior["q"].values.reshape(-1, 3, 2)[:, :size]

    mcmc = MCMC(
        NUTS(belief.model, target_accept_prob=0.9),
        num_warmup=1000,
        num_samples=12_000,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    samples = jax.device_get(mcmc.get_samples())
    transition = samples["transition"][:, :size]
    reward = (transition * samples["reward_mean"][:, :size]).sum(-1)
    moves = 0.8 * transition[..., :size]
    value = np.linalg.solve(np.eye(size) - moves.mean(2), reward.mean(2)[..., None])
    theirs = reward + (moves @ value[:, None])[..., 0]

    centre, sd = theirs.mean(0), theirs.std(0)
    for power in (1, 2):
        (a, a_error), (b, b_error) = (
            mean_and_error(((q - centre) / sd) ** power) for q in (ours, theirs)
        )
        assert np.all(abs(a - b) <= power * APPROXIMATION + 4 * np.hypot(a_error, b_error)), (a, b)
        assert np.all(b_error < 0.04)
