import numpy as np
import pytest
from oracles import tasks

import induct as ii

SAMPLING, ROBUST = "weighted importance sampling", "doubly robust"


def checked(log, policy, reference="logged", **question):
    belief = ii.fit(log)
    return ii.check_model_free(ii.compare(belief, policy, reference, draws=64, **question), belief)


def test_in_a_trial_it_is_the_mean_of_each_arm(trial):
    found = checked(trial, lambda _: 1, lambda _: 0, discount=1)
    arms = trial.groupby(["action", "episode"]).reward.sum().groupby("action")
    gain = found.table.loc["gain"]
    assert found.passed and found.plot().axes
    assert found.table.loc[("start value", SAMPLING), "mean"] == pytest.approx(arms.mean()[1])
    assert gain.loc[SAMPLING, "mean"] == pytest.approx(arms.mean().diff()[1])
    # The sd of 400 resamples is known to 3.5%.
    assert gain.loc[SAMPLING, "sd"] == pytest.approx(np.hypot(*arms.sem()), rel=0.14)
    # Nobody changed arm, so nothing shows what a change would do.
    assert not checked(trial, lambda state: int(state > 9), discount=1).was_run


@pytest.mark.slow
def test_both_estimates_find_the_truth_when_episodes_are_cut_off():
    task, rng = tasks.tutoring(), np.random.default_rng(0)
    log = task.simulate(rng, 20_000)
    log = log[log.groupby("episode").cumcount() < rng.integers(2, 9, 20_000)[log.episode]]
    policy, value = np.tile([0.25, 0.75], (30, 1)), np.zeros(30)
    for _ in range(5):
        value = (policy * task.q(value)).sum(1)
    found = checked(log, lambda _: {0: 0.25, 1: 0.75}, discount=1, horizon=5)
    table = found.table.loc["start value"]
    assert found.passed and (abs(table["mean"] - task.start @ value) < 4 * table["sd"]).all()
    assert table.loc[ROBUST, "sd"] < table.loc[SAMPLING, "sd"]


def test_it_disagrees_where_the_state_forgets_an_action():
    """The first action decides the last reward, and the state between them does not show it."""
    action = np.random.default_rng(0).integers(2, size=(400, 2))
    log = {
        "episode": np.repeat(np.arange(400), 2),
        "state": np.tile([0, 1], 400),
        "action": action.ravel(),
        "reward": np.column_stack([0 * action[:, 0], action[:, 0]]).ravel(),
        "next_state": np.tile([1, 2], 400),
        "terminated": np.tile([False, True], 400),
    }
    found = checked(log, lambda _: 1, discount=1)
    table = found.table.loc["start value"]
    assert found.passed is False and table.loc["posterior", "mean"] < 0.65
    np.testing.assert_allclose(table.loc[[SAMPLING, ROBUST], "mean"], 1, atol=0.05)
