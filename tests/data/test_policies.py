"""Policies given as tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import induct as ii
from induct.data.files import write_table
from induct.data.labels import Labels
from induct.data.policies import read_policy

STATES, ACTIONS = [" ill", "well"], ["go", "stay"]
POLICY = [[0.125, 0.875], [1, 0]]


def read(policy, states=STATES, actions=ACTIONS):
    allowed = np.ones((2, 2), bool)
    labels = Labels("state", states), Labels("action", actions)
    return read_policy(policy, *labels, allowed, allowed[:, 0]).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "state,go,stay\nill,0.125,0.875\nwell,1,\n",
        "Policy\n\nstate;stay;go;never\nill;0,875;0,125;0\nwell;0;1,000;0\n",
        "state;action;probability\nill;go;0.125\nill;stay;0.875\nwell;go;1.000\n",
    ],
)
def test_policy_files(tmp_path, text):
    (tmp_path / "policy.csv").write_text(text)
    assert read(tmp_path / "policy.csv") == [POLICY]


def test_wide_tables(tmp_path):
    frame = pd.DataFrame(POLICY, STATES, ACTIONS)
    named = frame.rename_axis("state").reset_index()
    write_table(named, tmp_path / "policy.csv")
    for policy in (frame, named, pl.from_pandas(named), tmp_path / "policy.csv"):
        assert read(policy) == [POLICY]
    steps = pd.concat([named.assign(time=0), named.assign(time=1, go=0, stay=1)])
    assert read(steps) == [POLICY, [[0, 1], [0, 1]]]
    with pytest.raises(ValueError, match="Unknown action 'stai'"):
        read(named.rename(columns={"stay": "stai"}))


@pytest.mark.parametrize("states", [[0, 1], [(0, 1), (1, 0)]])
def test_a_learners_policy_is_a_policy(states):
    assert read(ii.Learner("psrl", states, 2).policy, states, [0, 1]) == [[[0.5, 0.5]] * 2]


@pytest.mark.parametrize("name", ["prob", "Anteil"])
def test_probabilities_under_another_name_ask(name):
    single = pd.DataFrame({"state": STATES, "action": "go", name: [0.3, 1]})
    mixed = pd.DataFrame({"state": [" ill", " ill"], "action": ACTIONS, name: [0, 1]})
    for policy in (single, mixed):
        with pytest.raises(ValueError, match=f"row 0: '{name}' is 0.*rename.*'probability'"):
            read(policy)


def test_other_columns_are_harmless():
    policy = pd.DataFrame({"state": STATES, "action": "go", "id": [0, 1], "value": [0.5, 7]})
    assert read(policy.assign(note="x")) == [[[1, 0], [1, 0]]]
