import pandas as pd
import pytest

import induct as ii


def test_a_log_that_hides_part_of_the_state_is_not_markov(belief):
    assert ii.check_markov(belief).passed
    merged = belief.log.to_frame().astype({"state": int, "next_state": int})
    merged[["state", "next_state"]] = merged[["state", "next_state"]].clip(upper=1)
    found = ii.check_markov(merged)
    assert found.passed is False and found.table.loc["reward from the step before", "misfit"]


def test_a_log_whose_environment_changes_drifts():
    logs = [ii.simulate(ii.environments.nchain(slip=slip), steps=1500) for slip in (0.1, 0.3)]
    frame = pd.concat(log.to_frame().assign(episode=i) for i, log in enumerate(logs))
    assert ii.check_markov(frame).table.loc["next state from the place in the log", "misfit"]


@pytest.mark.slow
def test_a_sparse_log_with_self_loops_is_markov(sepsis):
    assert ii.check_markov(sepsis).passed


def test_a_trial_needs_the_time_in_its_state(trial):
    assert ii.check_markov(trial).passed
    timeless = trial.assign(state=trial.state % 2, next_state=trial.next_state % 2)
    assert ii.check_markov(timeless).table.loc["next state from the time in the episode", "misfit"]
