"""The default objective, on small logs whose right answer is plain, and on the field's benchmarks."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import safe_baselines as peers
from oracles import tasks

import induct as ii


def bandit(*rewards):
    """One-step episodes from one state. Each argument holds one action's rewards."""
    action = np.repeat(np.arange(len(rewards)), list(map(len, rewards)))
    columns = {"state": 0 * action, "next_state": 1 + 0 * action, "terminated": action >= 0}
    return ii.fit(columns | {"action": action, "reward": np.concatenate(rewards)})


def chances(belief, **options):
    return ii.plan(belief, discount=0.9, draws=64, **options).actions["probability"].to_numpy()


USUAL = np.random.default_rng(0).normal(size=100)


@pytest.mark.parametrize(
    "usual", [USUAL, np.ones(100), 1.0 * (USUAL > 0.5)], ids=["normal", "equal", "binary"]
)
def test_one_lucky_outcome_does_not_overturn_practice(usual):
    lucky = [usual.max() if usual.std() else 10]
    assert chances(bandit(usual, lucky))[1] < 0.03
    assert chances(bandit(usual, np.repeat(lucky, 30)))[1] == 1


def test_more_evidence_or_less_caution_moves_the_plan_further():
    by_visits = [
        chances(bandit(USUAL, 0.5 + (USUAL - USUAL[:n].mean())[:n]))[1] for n in (4, 12, 100)
    ]
    assert by_visits[0] < 0.2 and by_visits == sorted(by_visits) and by_visits[2] == 1
    belief = bandit(USUAL, 0.8 + (USUAL - USUAL[:12].mean())[:12])
    cautious, usual, bold = (
        chances(belief, objective=ii.Safe(level))[1] for level in (0.001, 0.1, 0.4)
    )
    assert cautious < 0.15 < usual <= bold
    assert set(chances(belief, deterministic=True)) == {0, 1}


@settings(max_examples=8)
@given(st.floats(1e-6, 1e6), st.floats(-100, 100), st.integers(0, 1000))
def test_the_plan_is_free_of_the_rewards_unit_and_origin(scale, shift, seed):
    first, second = np.random.default_rng(seed).normal([[0], [0.3]], 1, (2, 25))
    moved = bandit(scale * (first + shift), scale * (second + shift))
    np.testing.assert_allclose(chances(moved), chances(bandit(first, second)), atol=1e-4)


def test_the_only_action_tried_claims_nothing_and_changes_nothing():
    log = {"state": [0, 0, 1] * 9, "action": [0, 1, 0] * 9, "reward": [0, 1, 2] * 9}
    best = ii.plan(
        ii.fit(log | {"next_state": [2] * 27, "terminated": [True] * 27}), discount=0.9, draws=64
    )
    assert best.policy[["state", "action"]].values.tolist() == [[0, 1], [1, 0]]
    assert best.policy["probability_best"].isna().tolist() == [False, True]
    (change,) = best.changes.to_dict("records")
    assert (change["state"], change["instead_of"], change["action"], change["visits"]) == (
        0,
        0,
        1,
        9,
    )
    # Two thirds of the episodes begin there, and half of those gain 1.
    assert (
        change["expected_gain"] == pytest.approx(1 / 3, abs=0.05)
        and change["probability_gain"] > 0.99
    )


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [None, 8])
def test_with_ample_data_it_finds_the_optimal_policy_and_its_value(horizon):
    env = ii.environment("nchain")
    belief, question = (
        ii.fit(ii.simulate(env, steps=200_000)),
        {"discount": 0.95, "horizon": horizon},
    )
    best, optimal = ii.plan(belief, **question), ii.plan(env, **question)
    value = float(optimal.posterior["posterior"]["start_value"].mean())
    assert ii.evaluate(env, best.policy, **question).posterior["start_value"].mean() > 0.995 * value
    draws = best.posterior["posterior"]["start_value"]
    assert abs(draws.mean() - value) < 4 * draws.std()
    assert (
        draws.std()
        < 1.4 * ii.evaluate(belief, best.policy, **question).posterior["start_value"].std()
    )


@pytest.mark.slow
def test_on_wet_chicken_it_is_better_than_the_logging_policy_and_the_peers():
    scores, others = [], []
    for seed in range(30):
        task, log = peers.case("chicken", 1000, seed)
        table, policy = (
            ii.plan(ii.fit(log), discount=0.95, draws=32, folds=2).actions,
            task.logging.copy(),
        )
        policy[table["state"]] = 0
        policy[table["state"], table["action"]] = table["probability"]
        scores.append(task.score(policy))
        others.append(
            [
                task.score(peers.ramdp(task, log, 2)),
                task.score(peers.lower_soft_spibb(task, log, 0.5)),
            ]
        )
    assert min(scores) > 0 and np.mean(scores) > np.mean(others, 0).max()


@pytest.mark.slow
def test_a_plan_that_changes_arm_in_a_trial_is_warned_of():
    """The arm that is better at first is worse later on, but nobody changed arm."""
    log = tasks.trial(8).simulate(np.random.default_rng(0), 400)
    log["reward"] += 0.2 * (log.action == (log.state >= 8))
    belief = ii.fit(log)
    best = ii.plan(belief, discount=1, draws=64)
    assert "sequence of actions that no logged episode took" in repr(best)
    assert "coverage" in ii.diagnose(best).failed
    # The policy changes arm in the fifth period, if the patient lives that long.
    alive = (log.groupby("episode").size() > 4).mean()
    assert best.posterior.attrs["new_sequence_share"] == pytest.approx(alive, abs=0.05)
    assert (
        ii.evaluate(belief, lambda state: 1, discount=1, draws=64).attrs["new_sequence_share"] == 0
    )


@pytest.mark.slow
def test_a_model_that_knows_about_untried_actions_may_recommend_them():
    def one_slip(n_states):
        slip = numpyro.sample("slip", dist.Beta(2, 2))
        ahead = jnp.eye(n_states)[jnp.minimum(jnp.arange(n_states) + 1, n_states - 1)]
        moves = jnp.stack([ahead, jnp.eye(n_states)[jnp.zeros(n_states, int)]], 1)
        numpyro.deterministic("transition", (1 - slip) * moves + slip * moves[:, ::-1])

    rewards = ii.priors.KnownRewards(
        lambda state, action, after: 2 if after == 0 else 10 * (state == 4)
    )
    prior = ii.priors.Prior(one_slip, rewards, ii.priors.Structure(states=5, actions=2))
    best = ii.plan(ii.fit(ii.simulate("nchain", [1] * 5, steps=500), prior), discount=0.95, folds=2)
    assert best.policy[["action", "visits"]].values.tolist() == [[0, 0]] * 5
