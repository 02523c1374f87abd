"""The datasets of Minari, d3rlpy and D4RL."""

from types import SimpleNamespace

import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from induct.data.rl_datasets import rl_dataset_columns

ARRAYS = {
    "observations": np.array([[0], [1], [0], [2]], np.float32),
    "actions": np.array([[1], [0], [0], [1]]),
    "rewards": np.array([[0], [1], [0], [0.5]], np.float32),
    "terminals": np.array([0, 1, 0, 0], np.float32),
    "timeouts": np.array([0, 0, 0, 1], np.float32),
}
COLUMNS = {
    "state": [0, 1, 0, 2],
    "action": [1, 0, 0, 1],
    "reward": [0, 1, 0, 0.5],
    "terminated": [False, True, False, False],
    "truncated": [False, False, False, True],
}
FOUR = spaces.Discrete(4)


def columns_of(source):
    return {role: list(cells) for role, cells in rl_dataset_columns(source).items()}


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
@pytest.mark.parametrize(
    ("space", "observe", "label"),
    [
        (FOUR, list, lambda s: s),
        (spaces.Tuple([FOUR, FOUR]), lambda path: (path, [3] * 3), lambda s: (s, 3)),
        (spaces.Dict(b=FOUR, a=FOUR), lambda path: {"b": [3] * 3, "a": path}, lambda s: (s, 3)),
    ],
)
def test_minari(tmp_path, monkeypatch, space, observe, label):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    buffers = [
        EpisodeBuffer(
            observations=observe(path),
            **{
                name: COLUMNS[role][steps]
                for name, role in [
                    ("actions", "action"),
                    ("rewards", "reward"),
                    ("terminations", "terminated"),
                    ("truncations", "truncated"),
                ]
            },
        )
        for path, steps in [([0, 1, 3], slice(2)), ([0, 2, 1], slice(2, 4))]
    ]
    dataset = minari.create_dataset_from_buffers(
        "walk-v0", buffers, observation_space=space, action_space=spaces.Discrete(2)
    )
    expected = COLUMNS | {
        "state": list(map(label, COLUMNS["state"])),
        "next_state": list(map(label, [1, 3, 2, 1])),
        "episode": [0, 0, 1, 1],
    }
    assert columns_of(dataset) == columns_of(list(dataset)) == expected


def test_d3rlpy_episodes():
    episodes = [
        SimpleNamespace(
            **{name: ARRAYS[name][steps] for name in ("observations", "actions", "rewards")},
            terminated=terminated,
        )
        for steps, terminated in [(slice(2), True), (slice(2, 4), False)]
    ]
    for source in (episodes, SimpleNamespace(episodes=episodes)):
        assert columns_of(source) == COLUMNS | {"episode": [0, 0, 1, 1]}
    episodes[0].observations = [episodes[0].observations, np.array([[5], [6]])]
    assert columns_of(episodes[0])["state"] == [(0, 5), (1, 6)]


def test_arrays(tmp_path):
    np.savez(tmp_path / "log.npz", **ARRAYS, qpos=np.zeros((4, 3)), worker=np.arange(4))
    assert columns_of(ARRAYS) == COLUMNS
    assert columns_of(tmp_path / "log.npz") == COLUMNS | {"worker": [0, 1, 2, 3]}
    assert columns_of(ARRAYS | {"next_observations": [1, 3, 2, 1]})["next_state"] == [1, 3, 2, 1]


def test_one_more_observation_than_actions():
    longer = ARRAYS | {"observations": np.array([0, 1, 0, 2, 1])}
    assert columns_of(longer) == COLUMNS | {"next_state": [1, None, 2, 1]}


@pytest.mark.parametrize("source", [None, "log.csv", [], COLUMNS, pd.DataFrame(COLUMNS)])
def test_other_sources_are_passed_over(source):
    assert rl_dataset_columns(source) is None
