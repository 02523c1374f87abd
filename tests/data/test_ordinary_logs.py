"""Logs in ordinary layouts, each of which once gave a wrong value. The files in `faults/` are simulated."""

import pickle
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import induct as ii
from induct.cli import main

FAULTS = Path(__file__).parent / "faults"
NAMES = "--column state=obs --column action=actions --column reward=rewards"


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    """Runs the command, and gives the draws of the start value or else the question."""
    monkeypatch.chdir(FAULTS)

    def evaluate(options):
        if main(["evaluate", *shlex.split(options), "--out", str(tmp_path / "value.nc")]):
            return capsys.readouterr().err
        return ii.load(tmp_path / "value.nc").posterior["start_value"].values.ravel()

    return evaluate


@pytest.mark.parametrize(
    ("command", "answers", "right", "max_sd"),
    [
        ("time-limit.csv --discount 1", [], 10, 0.7),
        ("final-reward.csv --discount 0.95", ["--ends terminated"], 0.327, 0.03),
        ("counts.csv --discount 1 --horizon 5", [], 0.049, 0.006),
        ("model-table.csv --discount 1 --policy model-table-policy.csv", [], 0.1, 1e-12),
        (
            "patients.csv --discount 0.97",
            ["--column episode=patient", "--terminal never-left"],
            4.46,
            0.35,
        ),
        (
            "patients.csv --discount 0.97 --column episode=patient --ends cut",
            ["--terminal never-left"],
            4.46,
            0.35,
        ),
        ("interleaved.csv --discount 1", ["--column episode=env"], 4, 0.05),
        (
            f"plural-names.csv --discount 0.99 {NAMES}",
            ["--column terminated=terminateds"],
            2.97,
            0.05,
        ),
        pytest.param(
            "missing-states.csv --discount 0.9 --start ill",
            ["--missing NA", "--ends cut"],
            7.63,
            0.25,
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "missed-visits.csv --discount 0.9 --start ill",
            ["--gaps missed", "--ends cut"],
            7.63,
            0.27,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_it_asks_for_each_option_and_is_right_once_told(evaluate, command, answers, right, max_sd):
    for answer in answers:
        assert answer in evaluate(command)
        command += f" {answer}"
    draws = evaluate(command)
    assert draws.std() < max_sd
    assert abs(draws.mean() - right) < 1.645 * draws.std() + 1e-12


@pytest.mark.parametrize("name", ["ended", "is_done", "finished", "fertig", "终止"])
def test_a_flag_is_noticed_by_what_it_holds(name):
    table = pd.read_csv(FAULTS / "plural-names.csv").set_axis(
        ["state", "action", "reward", name], axis=1
    )
    with pytest.raises(ValueError, match=f"terminated='{name}'"):
        ii.read_log(table)
    assert ii.read_log(table, terminated=name).n_episodes == 100
    assert ii.read_log(table, unused=[name]).n_episodes == 1


def test_json_lines_are_read():
    roles = {"state": "obs", "action": "actions", "reward": "rewards"}
    with pytest.raises(ValueError, match="terminated='terminateds'"):
        ii.read_log(FAULTS / "lines.jsonl", **roles)
    log = ii.read_log(FAULTS / "lines.jsonl", **roles, terminated="terminateds")
    assert log.returns(0.99) == pytest.approx([2.9701, 2.9701])


def test_a_status_column_names_the_words_that_end_an_episode():
    table = pd.read_csv(FAULTS / "plural-names.csv").set_axis(
        ["state", "action", "reward", "status"], axis=1
    )
    table["status"] = np.where(table["status"], np.resize(["won", "lost"], len(table)), "open")
    with pytest.raises(ValueError, match=r"terminated='status=(won,lost|lost,won)'"):
        ii.read_log(table)
    assert ii.read_log(table, terminated="status=won,lost").n_episodes == 100


def test_a_command_says_what_it_read_and_what_it_left(evaluate, capsys):
    evaluate("patients.csv --discount 0.97 --column episode=patient --terminal dead")
    said = capsys.readouterr().out
    assert "Read state, reward, episode from 'patient'. Left unused: nothing." in said
    assert "Episodes begin in 'alive'. Ended: 155. Cut off: 45. Terminal states: 'dead'." in said


def test_shuffled_rows_ask_for_a_start():
    ordered = (
        ii.simulate("FrozenLake-v1", episodes=200).to_frame().drop(columns=["episode", "truncated"])
    )
    belief = ii.fit(ordered.sample(frac=1, random_state=0), "paper")
    with pytest.raises(ValueError, match=r"does not show where episodes begin.*--start"):
        ii.evaluate(belief, discount=0.9)
    told, whole = (
        ii.evaluate(b, discount=0.9, start=0, draws=16) for b in (belief, ii.fit(ordered, "paper"))
    )
    np.testing.assert_allclose(told.posterior["start_value"], whole.posterior["start_value"])


def test_several_columns_of_fractions_are_called_features():
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(5000, 4)).round(2), columns=list("abcd")
    )
    with pytest.raises(ValueError, match="looks continuous: features"):
        ii.read_log(table, state=list("abcd"))


def test_one_row_for_each_subject_gets_a_hint_to_reshape():
    with pytest.raises(ValueError, match="reshape"):
        ii.read_log({"id": [1, 2], "week 1": ["ill", "well"], "week 2": ["well", "well"]})


def test_a_transition_matrix_is_not_taken_for_a_log():
    with pytest.raises(ValueError, match=r"transition matrix.*reshape"):
        ii.read_log(
            {"state": ["ill", "well"], "ill": [0.3, 0.5], "well": [0.7, 0.5], "reward": [0, 1]}
        )


def test_a_part_of_a_table_of_counts_is_not_taken_for_a_sequence():
    table = {"state": list("abcab"), "nach": list("bcaca"), "reward": 1, "anzahl": [9, 4, 7, 2, 30]}
    with pytest.raises(ValueError, match="next_state='nach'"):
        ii.read_log(table)
    with pytest.raises(ValueError, match="count='anzahl'"):
        ii.read_log(table, next_state="nach")
    assert ii.read_log(table, next_state="nach", count="anzahl").summary()["transitions"] == 52


def test_arrays_as_libraries_keep_them():
    log = ii.read_log(state=np.array([0, 1, 2, 0]), action=np.zeros(3, int), reward=np.ones((3, 1)))
    assert (log.next_state.tolist(), log.reward.tolist()) == ([1, 2, 0], [1, 1, 1])


@pytest.mark.parametrize("last_row", ["a,y,,,", "a,y,go,2,"], ids=["no action", "no next state"])
def test_an_episodes_last_row_may_have_blanks(tmp_path, last_row):
    (tmp_path / "log.csv").write_text(
        f"episode,state,action,reward,next_state\na,x,go,1,y\n{last_row}\nb,x,go,1,x\n"
    )
    log = ii.fit(tmp_path / "log.csv", terminal="none").ends.log
    assert log.next_state[~log.censored].tolist() == [1, 0]
    assert log.reward[log.censored].tolist() == ([2] if "go" in last_row else [])


def test_a_function_policy_gets_tuple_states_also_after_saving(tmp_path):
    states = [(12, 3), (12, 4), (12, 3)]
    ii.fit({"state": states, "action": ["x", "y", "y"], "reward": [1, 2, 3]}, "paper").save(
        tmp_path / "b.nc"
    )
    given = []
    result = ii.evaluate(
        ii.load(tmp_path / "b.nc"), lambda s: given.append(s) or "y", discount=0.5, draws=8
    )
    assert given == [(12, 3), (12, 4)]
    assert result.constant_data["policy"].values.tolist() == [[0, 1], [0, 1]]


def test_a_pickled_belief_gives_the_same_draws():
    belief = ii.fit(FAULTS / "counts.csv", "paper")
    before = ii.evaluate(belief, discount=0.9, draws=16).posterior
    assert ii.evaluate(pickle.loads(pickle.dumps(belief)), discount=0.9, draws=16).posterior.equals(
        before
    )


def test_a_learners_policy_is_a_policy():
    learner = ii.Learner("psrl", 5, 2, prior="paper")
    exact = ii.evaluate(ii.environment("nchain"), learner.policy, discount=0.9)
    np.testing.assert_allclose(exact.constant_data["policy"], learner.policy, atol=1e-6)


def test_a_reward_table_may_leave_out_impossible_outcomes():
    rows = {"state": ["a", "a", "b"], "action": ["x"] * 3, "next_state": ["a", "b", "a"]}
    moves, pay = (
        pd.DataFrame(rows | {"probability": [0.5, 0.5, 1]}),
        pd.DataFrame(rows | {"reward": [0, 4, 1]}),
    )
    prior = ii.priors.Prior(ii.priors.KnownTransitions(moves), ii.priors.KnownRewards(pay))
    result = ii.evaluate(ii.fit(rows, prior), discount=1, horizon=1, draws=8)
    np.testing.assert_allclose(result.posterior["value"].mean(("chain", "draw")), [2, 1])
    with pytest.raises(ValueError, match="gives no finite reward"):
        ii.fit(rows, prior.replace(rewards=ii.priors.KnownRewards(pay[:2])))


@pytest.mark.parametrize("name", ["log.parquet", "log.csv.gz", "log.xlsx"])
def test_simulate_writes_what_the_name_says(tmp_path, name):
    assert main(["simulate", "nchain", "--steps", "50", "--out", str(tmp_path / name)]) == 0
    assert (tmp_path / name).read_bytes()[:2] == {
        "parquet": b"PA",
        "gz": b"\x1f\x8b",
        "xlsx": b"PK",
    }[name.split(".")[-1]]
    pd.testing.assert_frame_equal(
        ii.read_log(tmp_path / name).to_frame(), ii.simulate("nchain", steps=50).to_frame()
    )
