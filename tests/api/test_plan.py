import itertools

import numpy as np
import pytest

import induct as ii
from induct.diagnostics.estimate import Estimate
from induct.environments.optimum import true_value
from induct.priors import BetaBernoulli, KnownTransitions, Prior, Structure

CHAIN = ii.fit(ii.simulate("nchain", steps=20_000), "paper")


def test_the_optimal_policy_is_found_valued_and_read_back(tmp_path):
    best = ii.plan(CHAIN, discount=0.9)
    assert best.policy["action"].tolist() == [0] * 5
    assert best.policy["probability_best"].min() > 0.99
    assert best.actions["visits"].sum() == 20_000
    value = Estimate.of_draws(best.posterior.posterior["start_value"])
    truth = true_value(ii.environment("nchain"), np.eye(2)[[0] * 5], 0.9)[0]
    assert abs(value.mean - truth) < 3 * value.sd
    assert (best.posterior.posterior["gain"] > 0).all()
    best.save(tmp_path)
    again = ii.evaluate(CHAIN, tmp_path / "policy.csv", discount=0.9)
    assert again["constant_data"]["policy"].equals(
        ii.load(tmp_path / "posterior.nc")["constant_data"]["policy"]
    )


def test_with_a_horizon_the_policy_depends_on_time():
    policy = ii.plan(CHAIN, discount=1, horizon=8).policy.set_index(["time", "state"])["action"]
    assert (policy[0, 0], policy[7, 0], policy[7, 4]) == (0, 1, 0)


def two_stages(cells):
    """Cells of (state, action, wins, trials). The stages are 0 and 1, and 2 ends."""
    s, a, r = np.transpose([(s, a, i < wins) for s, a, wins, n in cells for i in range(n)])
    prior = Prior(
        KnownTransitions(lambda s, a: {s + 1: 1}), BetaBernoulli(), Structure(terminal=2, start=0)
    )
    return ii.fit(ii.read_log(state=s, action=a, reward=r, next_state=s + 1), prior)


@pytest.mark.parametrize(
    "cells",
    [
        [(0, 0, 120, 200), (0, 1, 3, 3), (1, 0, 100, 200), (1, 1, 0, 200)],
        # Stage 1 alone would shun the rare action. Beside the doubt of stage 0, it adds little risk.
        [(0, 0, 1, 2), (0, 1, 0, 200), (1, 0, 114, 200), (1, 1, 8, 10)],
    ],
)
def test_each_objective_chooses_as_enumeration_does(cells):
    rng = np.random.default_rng(0)
    chance = {(s, a): rng.beta(1 + wins, 1 + n - wins, 100_000) for s, a, wins, n in cells}
    values = {
        (a, b): np.sort(chance[0, a] + chance[1, b]) for a, b in itertools.product((0, 1), repeat=2)
    }
    scores = {
        "mean": np.mean,
        "cvar:0.1": lambda v: v[:10_000].mean(),
        "quantile:0.05": lambda v: v[5000],
    }
    chosen = {}
    for objective, score in scores.items():
        chosen[objective] = tuple(
            ii.plan(two_stages(cells), discount=1, objective=objective).policy["action"]
        )
        assert chosen[objective] == max(values, key=lambda policy: score(values[policy]))
    assert (chosen["mean"] != chosen["cvar:0.1"]) == (cells[1][3] == 3)


def test_a_gain_by_luck_is_not_claimed_and_untried_actions_are_not_taken():
    claimed, flattered = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        state, action = rng.integers(6, size=(2, 400))
        action[action == state] = (state[action == state] + 1) % 6
        log = ii.read_log(
            state=state,
            action=action,
            reward=rng.normal(-1, 1, 400),
            next_state=0 * state + 6,
            terminated=[True] * 400,
        )
        belief = ii.fit(log, "paper")
        best = ii.plan(belief, discount=0.5, seed=seed, draws=200)
        assert (best.policy["state"] != best.policy["action"]).all()
        claimed.append(float((best.posterior.posterior["gain"] > 0).mean()))
        flattered.append(
            float(
                (
                    ii.compare(belief, best.policy, discount=0.5, draws=200).posterior["gain"] > 0
                ).mean()
            )
        )
    assert np.sum(np.array(claimed) > 0.95) <= 2
    assert np.mean(claimed) < 0.75 < 0.95 < np.mean(flattered)


def test_one_row_is_enough_to_plan():
    best = ii.plan(
        ii.fit(ii.read_log(state=["a"], action=["x"], reward=[0], next_state=["a"]), "paper"),
        discount=0.9,
    )
    assert best.policy[["state", "action", "visits"]].values.tolist() == [["a", "x", 1]]


@pytest.mark.parametrize("objective", ["cvar", "cvar:2", "median", "mean:0.1", 0.1])
def test_bad_objectives(objective):
    with pytest.raises(ValueError, match="objective"):
        ii.plan(CHAIN, discount=0.9, objective=objective)


@pytest.mark.slow
def test_iibac_plans_too():
    assert (
        ii.plan(CHAIN, discount=0.9, planner="iibac", folds=2).policy["action"].tolist() == [0] * 5
    )
