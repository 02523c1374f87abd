import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import induct as ii
from induct.data.files import write_table

CLEAN = """episode,time,state,action,reward,next_state,terminated
a,1,007,go,1.5,x,False
a,2,x,stay,-2,-1,True
b,1,007,go,0.25,7,False
b,2,7,go,0,x,False
"""
ROWS = [
    (0, "007", "go", 1.5, "x", False, False),
    (0, "x", "stay", -2, "-1", True, False),
    (1, "007", "go", 0.25, "7", False, False),
    (1, "7", "go", 0, "x", False, True),
]


def rows(log):
    return list(log.to_frame().itertuples(index=False, name=None))


@pytest.fixture
def read(tmp_path):
    def read(text, **columns):
        (tmp_path / "log.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return ii.read_log(tmp_path / "log.csv", **columns)

    return read


def with_times(first, second):
    return CLEAN.replace(",1,", f",{first},").replace(",2,", f",{second},")


def reversed_within_episodes(text):
    lines = text.splitlines()
    return "\n".join(lines[i] for i in (0, 2, 4, 1, 3))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.25,7", "0.25,"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        "\n" + CLEAN.replace("\nb,1", "\n\n,,,,,,\nb,1") + "\n\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("next_state", "NextState").replace("reward", " REWARD"),
        CLEAN.replace("False", "no").replace("True", "Y"),
        CLEAN.replace("reward", "cost")
        .replace("1.5", "-1.5")
        .replace("-2", "2")
        .replace("0.25", "-.25"),
        reversed_within_episodes(with_times(9, 10)),
        reversed_within_episodes(with_times("2024-01-31", "2024-02-01 09:00")),
        reversed_within_episodes(with_times("31/01/2024", "01/02/2024")),
        reversed_within_episodes(with_times(1700000000000000001, 1700000000000000002)),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(read, text):
    assert rows(read(text)) == ROWS


def test_frames_parquet_and_arrays(read, tmp_path):
    frame = read(CLEAN).to_frame()
    frame.to_parquet(tmp_path / "log.parquet")
    arrays = {name: frame[name].to_numpy() for name in frame}
    for log in (ii.read_log(frame), ii.read_log(tmp_path / "log.parquet"), ii.read_log(**arrays)):
        assert rows(log) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",state", ",stage"), "no column 'state'.*'stage'"),
        (CLEAN.replace("0.25", ""), "line 4: 'reward' is missing"),
        (CLEAN.replace("0.25", "inf"), "line 4: 'reward' is 'inf'"),
        (CLEAN.replace(",", ";").replace("1.5", "1,500").replace("0.25", "0"), "line 2.*'1,500'"),
        ("\n" + CLEAN.replace("b,2,7", "\n,2,7"), "line 7: 'episode' is missing"),
        (CLEAN.replace("007,go,0.25", "007,,0.25"), "line 4: 'action' is missing"),
        (CLEAN.replace("True", "maybe"), "line 3.*true or false"),
        (CLEAN.replace("b,2", "b,1"), "line 5: the time repeats.*line 4"),
        (with_times("01/02/2024", "02/01/2024"), "day first or month first"),
        (CLEAN.replace("True", "True,extra"), "line 3"),
        (CLEAN.replace("terminated", "done"), "--column terminated=done"),
        (CLEAN.replace("time", "state"), "several columns"),
        (CLEAN.replace(",x,", ",NA,"), "line 3: 'state' is 'NA'.*--missing NA.*--missing none"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "empty"),
    ],
)
def test_mistakes_name_their_line(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_next_states_are_derived_and_last_rows_censored(read):
    log = read(CLEAN, next_state=None)
    assert [log.states[s] if s >= 0 else None for s in log.next_state] == ["x", None, "7", None]
    assert log.censored.tolist() == [False, False, False, True]
    counts = log.summary()
    assert counts[["rows", "transitions", "censored rows", "untried pairs"]].tolist() == [
        4,
        3,
        1,
        4,
    ]


def test_episodes_are_found_from_breaks_and_states_can_have_parts():
    frame = pd.DataFrame(
        {"x": [0, 1, 0], "y": ["a", "a", "a"], "x2": [1, 2, 1], "y2": ["a", "b", "a"]}
    )
    log = ii.read_log(frame, state=["x", "y"], next_state=["x2", "y2"])
    assert (log.states, log.actions, log.episode.tolist()) == (
        ["0|a", "1|a", "2|b"],
        ["step"],
        [0, 0, 1],
    )


def test_boards_keep_their_spaces(read):
    assert read("state,next_state\nX  ,X O\n  X,X O\n").states == ["  X", "X  ", "X O"]


def test_limits_are_refused_at_once():
    with pytest.raises(ValueError, match="looks continuous"):
        ii.read_log(state=np.random.default_rng(0).random(5000))
    with pytest.raises(ValueError, match="dense: 20,000 states"):
        ii.fit(ii.read_log(state=np.arange(20_000), reward=np.zeros(20_000)), "paper")


AWKWARD = st.sampled_from(
    ["=1+1", "'=x", "'a", "@a", "+1", "-1", "007", "1e5", "1/2", "TRUE", 'a,"b"', "é", "MAR1"]
)


@given(
    st.lists(
        AWKWARD | st.text("=-'0a.", min_size=1, max_size=4),
        min_size=2,
        max_size=6,
        unique_by=lambda label: label.removesuffix(".0"),
    )
)
def test_written_labels_are_inert_and_come_back_unchanged(tmp_path_factory, labels):
    path = tmp_path_factory.mktemp("written") / "log.csv"
    write_table(pd.DataFrame({"state": labels, "reward": -1.0}), path)
    cells = pd.read_csv(path, dtype=str, keep_default_na=False)["state"]
    assert all(cell.lstrip("-").isdigit() or cell[0] not in "=+-@" for cell in cells)
    assert not {"007", "1e5", "1/2", "TRUE"} & set(cells)
    log = ii.read_log(path, missing="none")
    assert [str(log.states[s]) for s in log.state] == labels


def test_an_accent_is_the_same_however_it_is_encoded(read):
    assert read("state,next_state\ncaf\u00e9,cafe\u0301\n").states == ["caf\u00e9"]


def test_a_word_for_a_missing_value_is_a_label_or_a_gap_as_the_user_says(read):
    text = CLEAN.replace(",x,", ",NA,")
    assert read(text, missing="none").states == ["-1", "007", "7", "NA"]
    log = read(text, missing=["NA"])
    assert (log.states, log.state.tolist()) == (["-1", "007", "7"], [1, -1, 1, 2])
