"""Labels keep their identity, from a log to a policy, a start and a saved result."""

import json

import numpy as np
import pytest

import induct as ii
from induct.data.labels import Labels


@pytest.mark.parametrize(
    ("given", "labels", "array"),
    [
        (["10", np.int64(2), 2.0], [2, 10], [2, 10]),
        ([str(2**70), 1], [1, 2**70], ["1", str(2**70)]),
        (["10", np.float32(0.1), "2.5"], [0.1, 2.5, 10.0], [0.1, 2.5, 10.0]),
        (["1.10", "1.1", "007"], ["007", "1.1", "1.10"], ["007", "1.1", "1.10"]),
        (["0.0", "0", "0.5"], [0.0, 0.5], [0.0, 0.5]),
        (["2|a", (np.int8(2), "a"), (12, "b")], [(12, "b"), (2, "a")], ["12|b", "2|a"]),
        (["end", (1, (0.5, True))], [(1, (0.5, True)), "end"], ["1|0.5|True", "end"]),
        (["1|2"], ["1|2"], ["1|2"]),
    ],
)
def test_types_order_and_storage(given, labels, array):
    found = Labels.sorted("state", given)
    restored = Labels.from_json("state", json.loads(json.dumps(found.to_json())))
    assert repr(list(found)) == repr(list(restored)) == repr(labels)
    assert np.array(found).tolist() == array
    assert list(found.categorical(np.arange(len(found)))) == labels


def test_a_list_of_texts_keeps_the_types_of_format_1():
    assert Labels.from_json("state", ["2", "1"]) == [2, 1]
    assert Labels.from_json("state", ["0.5", "1"]) == ["0.5", "1"]


def test_find():
    for labels in (Labels("state", [2, 0.1]), Labels("state", ["2.00", "0.10"])):
        for label in (0.1, np.float32(0.1), float(np.float32(0.1)), "0.1", " 0.10"):
            assert labels.find(label) == 1
        assert labels.find(np.int64(2)) == 0
    assert [*map(Labels("state", ["1.10", "1.1"]).find, ["1.10", 1.1, "1.100"])] == [0, 1, -1]
    assert [*map(Labels("state", [7, 2**53]).find, ["007", 2**53 + 1])] == [-1, -1]
    for label in ((1, 2), "1|2", np.array([1, 2]), (np.int8(1), 2.0)):
        assert Labels("state", [(0, 0), (1, 2)]).find(label) == 1


def test_tuples_of_one_text_are_not_merged():
    with pytest.raises(ValueError, match="both written"):
        Labels.sorted("state", [("a|b", "c"), ("a", "b|c")])


@pytest.mark.slow
@pytest.mark.parametrize("states", [(0.1, 2.0), ((12, 3), (4, 5)), (2**70, 2**70 + 1)])
def test_evaluate_takes_the_users_own_labels(tmp_path, states):
    first, second = states
    steps = [(first, "go", 1, second), (second, "go", 2, second), (second, "back", 0, first)]
    columns = zip(*steps * 200, strict=True)
    belief = ii.fit(
        ii.read_log(dict(zip(["state", "action", "reward", "next_state"], columns, strict=True)))
    )
    mapping = {first: "go", second: "go"}
    for policy in (mapping, lambda state: mapping[state]):
        result = ii.evaluate(belief, policy, discount=0.5, start=first, draws=50, progress=False)
        assert float(result.posterior["start_value"].mean()) == pytest.approx(3, abs=0.1)
    ii.save(ii.evaluate(belief, mapping, discount=0.5, draws=50), tmp_path / "result.nc")
    saved = ii.load(tmp_path / "result.nc").posterior["state"].values.tolist()
    assert [belief.states[belief.states.find(state)] for state in saved] == list(states)
