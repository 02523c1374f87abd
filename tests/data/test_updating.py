import numpy as np
import pandas as pd
import pytest
from oracles.layouts import simulate

import induct as ii

CLEAN = simulate(np.random.default_rng(1), episodes=60)


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours.log.to_frame(), theirs.log.to_frame())


@pytest.mark.parametrize(
    "dropped",
    [
        [],
        ["next_state"],
        ["next_state", "time"],
        ["episode", "time"],
        ["episode", "next_state"],
        ["episode", "time", "next_state"],
    ],
    ids=str,
)
@pytest.mark.parametrize("at", [37, 38, 39, 90])
def test_a_log_split_anywhere_updates_to_the_whole(dropped, at):
    table = CLEAN.drop(columns=dropped)
    assert_same(ii.fit(table[:at], "paper").update(table[at:]), ii.fit(table, "paper"))


def test_later_rows_join_their_episodes_with_the_roles_of_a_saved_belief(tmp_path):
    table = CLEAN.drop(columns=["next_state", "truncated"]).rename(
        columns={"action": "treatment", "terminated": "closed"}
    )
    table["time"] = pd.Timestamp("2024-01-31") + pd.to_timedelta(table["time"], "D")
    january = table["time"].dt.month == 1
    table[~january].to_csv(tmp_path / "feb.csv", index=False)
    roles = {"action": "treatment", "terminated": "closed"}
    ii.fit(ii.read_log(table[january], **roles), "paper").save(tmp_path / "jan.nc")
    updated = ii.load(tmp_path / "jan.nc").update(tmp_path / "feb.csv")
    assert updated.log.n_episodes == 60
    assert_same(updated, ii.fit(table, "paper", **roles))


@pytest.mark.parametrize("dropped", [[], ["time"], ["time", "next_state"]], ids=str)
def test_ids_that_start_afresh_are_new_episodes(dropped):
    table = CLEAN.drop(columns=dropped)
    assert ii.fit(table, "paper").update(table).log.n_episodes == 120


def test_counts_add_up_and_new_labels_are_taken_in():
    first = {"state": ["a", "a"], "next_state": ["a", "b"], "reward": [0, 1], "count": [7, 3]}
    more = {
        "state": ["b", "a", "c"],
        "next_state": ["c", "a", "a"],
        "reward": [0, 0, 0],
        "count": [2, 5, 2],
    }
    belief = ii.fit(first, "paper", terminal="none").update(more)
    assert belief.states == ["a", "b", "c"]
    assert belief.unpadded.visits.ravel().tolist() == [15, 2, 2]
