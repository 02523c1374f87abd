import numpy as np
import pandas as pd
import pytest
from oracles.errand import DISCOUNT, ERRAND, OPTIMAL_ACTIONS
from oracles.layouts import simulate

import induct as ii


def mean(result, name="start_value"):
    return result.posterior[name].mean(("chain", "draw")).values


@pytest.fixture(scope="module")
def steps():
    return simulate(np.random.default_rng(3)).drop(columns=["episode", "time", "truncated"])


def test_counts_give_the_draws_of_the_rows_that_they_stand_for(steps):
    whole, counted = (
        ii.evaluate(ii.fit(table), discount=0.9, start=0, draws=32).posterior["value"]
        for table in (steps, steps.value_counts().reset_index())
    )
    np.testing.assert_allclose(counted, whole, rtol=1e-6)


@pytest.mark.slow
def test_a_billion_counted_steps_are_planned_on_and_checked():
    table = pd.DataFrame(ERRAND).rename(columns={"probability": "count"})
    belief = ii.fit(table.assign(count=(table["count"] * 2e8).astype(int)))
    best = ii.plan(belief, discount=DISCOUNT, start="door", draws=64)
    assert dict(zip(best.policy["state"], best.policy["action"], strict=True)) == OPTIMAL_ACTIONS
    assert mean(best.posterior) == pytest.approx(0.9 * 0.9 * 3 / (1 - 0.09), rel=1e-3)
    verdict = ii.diagnose(ii.evaluate(belief, discount=DISCOUNT, start="door", draws=400), belief)
    assert verdict["posterior predictive"].passed
    assert verdict["Markov"].passed is None


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(6) / 2, (6, 3)), rng.normal(size=(6, 3))


@pytest.mark.parametrize("horizon", [None, 4])
def test_arrays_are_planned_exactly(arrays, horizon):
    transition, reward = arrays
    optimal = np.zeros(6)
    for _ in range(horizon or 3000):
        optimal = (reward + 0.99 * transition @ optimal).max(1)
    model = ii.environment(transition=transition, reward=reward)
    best = ii.plan(model, discount=0.99, horizon=horizon)
    np.testing.assert_allclose(mean(best.posterior, "value"), optimal, rtol=1e-7)
    again = ii.evaluate(model, best.policy, discount=0.99, horizon=horizon)
    np.testing.assert_allclose(again.posterior["start_value"], optimal[0], rtol=1e-7)
    assert f"Start value: {optimal[0]:.6g} (exact)" in repr(best)


def test_a_table_is_a_known_model_also_after_saving(tmp_path):
    ii.fit(ERRAND).save(tmp_path / "model.nc")
    for model in (ERRAND, ii.environment(ERRAND), ii.load(tmp_path / "model.nc")):
        best = ii.plan(model, discount=1)
        assert (
            dict(zip(best.policy["state"], best.policy["action"], strict=True)) == OPTIMAL_ACTIONS
        )
        assert mean(best.posterior) == pytest.approx(3)
    ii.report(best, tmp_path / "plan.html")
    assert "Start value: 3 (exact)" in (tmp_path / "plan.html").read_text()


def test_a_gymnasium_task_has_its_optimal_value():
    """FrozenLake's is 14/17 at discount 1, where many actions tie with loops that never end."""
    assert mean(ii.plan(ii.environment("FrozenLake-v1"), discount=1).posterior) == pytest.approx(
        14 / 17
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ii.evaluate(ERRAND, discount=0.9), "no logged policy"),
        (lambda: ii.evaluate(ERRAND, {"door": "bribe", "hall": "leave"}, discount=0.9), "bribe"),
        (lambda: ii.evaluate(ERRAND, "uniform", discount=0.9, method="2b"), "known model has none"),
        (lambda: ii.evaluate(ERRAND, {"door": "wait", "hall": "wait"}, discount=1), "never ends"),
        (lambda: ii.fit(ERRAND, "paper"), "takes no prior"),
        (lambda: ii.fit(ERRAND).update(ERRAND), "no data to add to"),
        (lambda: ii.fit(ERRAND | {"probability": [1, 0.9, 0.15, 1, 1, 1]}), "probabilit"),
        (
            lambda: ii.environment(transition=np.ones((2, 3, 3)) / 3, reward=np.ones((3, 2))),
            "transpose",
        ),
    ],
)
def test_what_a_known_model_cannot_do_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
