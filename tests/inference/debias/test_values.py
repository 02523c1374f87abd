"""Debiased draws, against the count model's closed forms and the true values of simulated tasks."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import tasks
from oracles.count_model import count_model_values
from scipy import stats
from statistics_checks import LEVEL, assert_mean

import induct as ii
from induct.diagnostics.results import is_debiased


def flat(result, name):
    values = result.posterior[name].values
    return values.reshape(-1, *values.shape[2:])


@pytest.mark.parametrize("horizon", [None, 7])
def test_the_draws_have_the_count_models_mean_and_the_delta_methods_variance(horizon):
    env = ii.environments.random_mdp(5, 2, 3, seed=2)
    task = tasks.of_environment(env, tasks.evenly(5, 2), 0.8, noise=tasks.normal_noise([0.2, 2]))
    log, policy = task.simulate(np.random.default_rng(0), 100, 200), np.tile([0.3, 0.7], (5, 1))
    result = ii.evaluate(ii.fit(log), policy, discount=0.8, horizon=horizon, draws=4000)

    def values(weight):
        return count_model_values(
            log, weight, weight * log[["reward"]].values, policy, 0.8, horizon
        )

    centre = values(np.ones((len(log), 1)))[0]
    resampled = values(np.random.default_rng(1).exponential(size=(len(log), 400)))
    assert_mean(flat(result, "value"), centre)
    # The sd of 400 resamples is known to 3.5%.
    np.testing.assert_allclose(flat(result, "value").std(0), resampled.std(0), 0.14)
    np.testing.assert_allclose((policy * flat(result, "q")).sum(-1), flat(result, "value"))


def test_it_is_on_by_default_only_for_the_default_prior_and_an_exact_method():
    log = ii.simulate("nchain", steps=300)
    for prior, expected in ((None, True), ("paper", False)):
        result = ii.evaluate(ii.fit(log, prior), discount=0.9, draws=32)
        assert is_debiased(result) == expected
    with pytest.raises(ValueError, match="cannot be debiased"):
        ii.evaluate(ii.fit(log), discount=0.9, method="2b", debias=True)


@given(st.integers(0, 100), st.sampled_from([1, -1, 250]))
def test_a_chance_of_success_stays_between_0_and_1_and_keeps_its_doubt(wins, prize):
    log = tasks.nearly_sure().simulate(np.random.default_rng(0), 100)
    log["reward"] = prize * (log.terminated & (log.episode < wins))
    draws = flat(ii.evaluate(ii.fit(log), discount=1), "start_value") / (prize if wins else 1)
    assert draws.min() >= 0 and draws.max() <= 1
    # Each end is within a success and a half of that of Jeffreys' interval.
    jeffreys = stats.beta.ppf([0.05, 0.95], wins + 0.5, 100.5 - wins)
    np.testing.assert_allclose(np.quantile(draws, [0.05, 0.95]), jeffreys, atol=0.015)
    assert np.ptp(np.quantile(draws, [0.05, 0.95])) > 0.01


def random_task(seed):
    task = tasks.of_environment(ii.environments.random_mdp(seed=seed), None, 0.99)
    return replace(task, logging=tasks.evenly(30, 3), noise=tasks.normal_noise(1))


# The task, the episodes and their length, the variable, and the greatest mean width.
COVERED = {
    "field": (tasks.field(), 1500, None, "value", 0.9),
    "trial": (tasks.trial(), 600, None, "gain", 0.75),
    "quiet action": (tasks.unequal_actions((1, 0), (0.1, 3)), 1, 120, "start_value", 0.6),
    "rare noisy action": (
        tasks.unequal_actions((1, 0), (0.1, 100), (0.99, 0.01)),
        1,
        3000,
        "gain",
        750,
    ),
    "nearly sure": (tasks.nearly_sure(), 100, None, "start_value", 0.06),
    "optimal policy": (random_task(0), 1, 1000, "start_value", 40),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", COVERED)
def test_intervals_cover_on_logs_with_local_structure_or_uneven_rewards(name):
    task, episodes, length, variable, max_width = COVERED[name]
    good, bad = task.value(task.good), task.value(task.bad)
    covered, widths = [], []
    for seed in range(60):
        log = task.simulate(np.random.default_rng(seed), episodes, length)
        belief = ii.fit(log)
        policies = (lambda s, p=p: dict(enumerate(p[s])) for p in (task.good, task.bad))
        start = int(task.start.argmax())
        result = ii.compare(
            belief, *policies, discount=task.discount, start=start, draws=256, seed=seed
        )
        draws, truth = result.posterior[variable], good[start] - (variable == "gain") * bad[start]
        if variable == "value":
            states = np.flatnonzero(np.bincount(log.state) >= 30)
            draws, truth = draws.sel(state=states), good[states]
        low, high = draws.quantile([0.05, 0.95], ["chain", "draw"]).values
        covered.append(np.mean((low <= truth) & (truth <= high)))
        widths.append(np.mean(high - low))
    assert np.sum(covered) >= stats.binom.ppf(LEVEL, 60, 0.9)
    assert np.mean(widths) < max_width


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's unit")
@pytest.mark.parametrize("options", ["", "debias=False, draws=64"])
def test_memory_stays_bounded_on_a_long_cycle(options):
    program = f"""
import re, numpy as np, induct as ii
state = np.arange(1500 * 30) % 1500
belief = ii.fit(dict(state=state, reward=1.0 * (state == 0), next_state=(state + 1) % 1500))
value = ii.evaluate(belief, discount=0.999, {options}).posterior["start_value"]
print(float(value.median()), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    # With XLA's usual flags, as users have them.
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"XLA_FLAGS": ""}
    )
    value, kilobytes = map(float, printed.split())
    assert kilobytes < 1e6 and value == pytest.approx(1 / (1 - 0.999**1500), rel=0.1)
