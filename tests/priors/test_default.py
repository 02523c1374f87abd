from dataclasses import replace

import numpy as np
import pytest
from oracles import tasks
from statistics_checks import assert_same_moments

import induct as ii
from induct.diagnostics.estimate import Estimate
from induct.environments.optimum import true_value

ENV = ii.environments.random_mdp(6, 2, 2, seed=1)


def noisy_log(seed, steps=150):
    log = ii.simulate(ENV, steps=steps, seed=seed)
    return replace(log, reward=log.reward + np.random.default_rng(seed).normal(size=steps))


def start_values(log, **options):
    return ii.evaluate(ii.fit(log), discount=0.9, **options).posterior["start_value"].values.ravel()


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (0.001, 0), (1, -500)])
def test_the_posterior_follows_the_rewards_unit_and_origin(scale, shift):
    log = noisy_log(0)
    moved = start_values(replace(log, reward=scale * log.reward + shift))
    np.testing.assert_allclose((moved - shift / 0.1) / scale, start_values(log), atol=1e-3)


def test_names_and_the_order_of_episodes_do_not_matter():
    frame = (
        noisy_log(0)
        .to_frame()
        .astype({"state": int, "next_state": int})
        .assign(episode=np.arange(150) // 10)
    )
    other = frame.sort_values("episode", ascending=False, kind="stable")
    other[["state", "next_state"]] = other[["state", "next_state"]].map("zyxwvu".__getitem__)
    assert_same_moments(start_values(frame, draws=4000), start_values(other, draws=4000))


def test_intervals_cover():
    truth = true_value(ENV, ENV.allowed / 2, 0.9)[0]
    estimates = [Estimate.of_draws(start_values(noisy_log(seed), seed=seed)) for seed in range(60)]
    # 43 or fewer of 60 has a chance of 1 in 20,000 at 90%.
    assert sum(e.low <= truth <= e.high for e in estimates) > 43
    assert 0.6 < np.std([(e.mean - truth) / e.sd for e in estimates]) < 1.4


@pytest.mark.slow
def test_rewards_that_follow_from_the_next_state_carry_over_to_unseen_outcomes():
    rng = np.random.default_rng(0)
    after = rng.choice(["won", "lost"], 400, p=[0.8, 0.2])
    log = ii.read_log(
        state=np.zeros(400, int),
        action=rng.integers(200, size=400),
        next_state=after,
        reward=after == "won",
        terminated=[True] * 400,
    )
    posterior = ii.evaluate(ii.fit(log), discount=1).posterior
    value, plain = Estimate.of_draws(posterior["start_value"]), Estimate.of_mean(log.reward)
    assert abs(value.mean - plain.mean) < plain.sd
    assert 0.75 < value.sd / plain.sd < 1.4
    assert np.quantile(posterior["q"].sel(state="0"), 0.99) < 1.15


@pytest.mark.slow
def test_rare_large_rewards_are_not_discounted_as_outliers():
    rng = np.random.default_rng(0)
    wins = rng.random(600) < 0.05
    log = ii.read_log(
        state=np.zeros(600, int),
        action=rng.integers(200, size=600),
        next_state=["end"] * 600,
        reward=50 * wins - 1,
        terminated=[True] * 600,
    )
    value, plain = Estimate.of_draws(start_values(log)), Estimate.of_mean(log.reward)
    assert abs(value.mean - plain.mean) < 0.4 * plain.sd
    assert 0.75 < value.sd / plain.sd < 1.4


@pytest.mark.parametrize("debias", [False, True])
def test_each_action_keeps_its_own_noise(debias):
    rng, n = np.random.default_rng(0), 200
    action = np.arange(2 * n) % 2
    reward = rng.normal(200 * action, np.where(action, 100, 0.1))
    log = ii.read_log(state=0 * action, action=action, next_state=0 * action, reward=reward)
    posterior = ii.evaluate(ii.fit(log), discount=1e-9, draws=4000, debias=debias).posterior
    # The sd of 4,000 draws is known to 1.1%, and the pooling may add as much.
    standard_error = reward.reshape(n, 2).std(0, ddof=1) / np.sqrt(n)
    np.testing.assert_allclose(posterior["q"].values.reshape(-1, 2).std(0), standard_error, 0.06)


def test_groups_that_never_mix_do_not_leak_into_each_other():
    task = tasks.two_groups()
    belief = ii.fit(task.simulate(np.random.default_rng(0), 20))
    for debias in (False, True):
        posterior = ii.evaluate(belief, "uniform", discount=0.99, start=0, debias=debias).posterior
        value = Estimate.of_draws(posterior["start_value"])
        assert value.sd < 0.5 and abs(value.mean - task.value(task.logging)[0]) < 4 * value.sd


@pytest.mark.parametrize("penalty", [-1e4, pytest.param(-1e6, marks=pytest.mark.slow)])
def test_a_huge_penalty_does_not_blur_the_other_actions(penalty):
    task = tasks.unequal_actions((1, 2, penalty), 0.1)
    belief = ii.fit(task.simulate(np.random.default_rng(0), 1, 900))
    for debias in (False, True):
        gain = ii.compare(belief, [1] * 3, [0] * 3, discount=0.9, debias=debias).posterior["gain"]
        # The standard error is 10 × 0.1 × sqrt(2 / 300).
        assert 0.06 < gain.std() < 0.12 and abs(gain.mean() - 10) < 0.33
    if penalty == -1e6:
        assert ii.plan(belief, discount=0.9, objective="mean").policy["action"].tolist() == [1] * 3


@pytest.mark.slow
def test_a_reward_at_the_end_is_not_pooled_with_the_steps_before():
    """Episodes that end in one state, and are paid 1 or 0 there, on hundreds of sparse states."""
    env = ii.environment("icu-sepsis")
    task = tasks.of_environment(env, ii.environments.clinicians(), 1)
    log = task.simulate(np.random.default_rng(0), 1000)
    draws = ii.evaluate(ii.fit(log), discount=1, debias=False, draws=128).posterior["start_value"]
    plain = Estimate.of_mean(log.groupby("episode").reward.sum())
    assert abs(draws.mean() - plain.mean) < 3 * plain.sd
