"""Columns as numbers, flags, times and labels."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from induct.data.tables import read_table


@pytest.fixture
def column(tmp_path):
    def column(cells, separator=";", **options):
        lines = [f'{row}{separator}"{cell}"' for row, cell in enumerate(["x", *cells])]
        (tmp_path / "log.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_table(tmp_path / "log.csv", "the log", **options)

    return column


def in_memory(cells):
    return read_table({"x": cells}, "the log")


@pytest.mark.parametrize(
    ("cells", "separator", "decimal", "numbers"),
    [
        (["1.500", "250", "12.000"], ";", ",", [1500, 250, 12000]),
        (["1.500", "250", "12.000"], ";", ".", [1.5, 250, 12]),
        (["1.500", "250", "12.000"], ",", None, [1.5, 250, 12]),
        (["1.500", "2.250"], "\t", None, [1.5, 2.25]),
        (["1,500"], ",", ".", [1500]),
        (["1,500"], ",", ",", [1.5]),
        (["1.500", "2.25"], ";", None, [1.5, 2.25]),
        (["1,500", "−2,5"], ";", None, [1.5, -2.5]),
        (["1.234,5", "2.000", "1\u00a0000"], ";", None, [1234.5, 2000, 1000]),
        (["1,234.5", "2,000", " +.5", "5.", "1e-3"], ",", None, [1234.5, 2000, 0.5, 5, 0.001]),
        (["0.30000000000000004", "5e-324"], ",", None, [0.1 + 0.2, 5e-324]),
    ],
)
def test_numbers(column, cells, separator, decimal, numbers):
    assert column(cells, separator, decimal=decimal).numbers("x").tolist() == numbers


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        *[(["250", "1.500", "12.000"], separator) for separator in ";\t"],
        *[(["250", "1,500"], separator) for separator in ",;\t"],
        (["0.25", "1,500"], ","),
        (["0.25", "1,5", "2.5"], ";"),
    ],
)
def test_a_mark_in_doubt_asks(column, cells, separator):
    table = column(cells, separator)
    with pytest.raises(ValueError, match=f"line 3: 'x' is '{cells[1]}'.*--decimal"):
        table.numbers("x")
    assert np.isnan(table.numbers("x", strict=False)[1])


def test_a_declared_mark_is_kept_to(column):
    with pytest.raises(ValueError, match=r"line 2: 'x' is '1\.5'"):
        column(["1.5"], decimal=",").numbers("x")
    mixed = read_table({"x": [1.125, "1.125"]}, "the log", decimal=",")
    assert mixed.numbers("x").tolist() == [1.125, 1125]


def test_only_blank_numbers_may_be_missing(column):
    np.testing.assert_equal(column(["1", " "]).numbers("x", may_miss=True), [1, np.nan])
    with pytest.raises(ValueError, match="line 3: 'x' is 'n/a'"):
        column(["1", "n/a"]).numbers("x", may_miss=True)


@pytest.mark.parametrize(
    "cells", [["WAHR", "FALSCH"], ["VRAI", "FAUX"], ["ИСТИНА", "ЛОЖЬ"], ["1,0", "0.00"], ["1", ""]]
)
def test_flags(column, cells):
    assert column(cells).flags("x").tolist() == [True, False]


def test_flags_that_need_an_answer(column):
    with pytest.raises(ValueError, match="line 4: 'x' is missing"):
        column(["1", "0", ""]).flags("x")
    table = column(["Dead", "alive", "", "2.0"])
    with pytest.raises(ValueError, match=r'line 2.*"x=WORD,WORD" \(--column ROLE=x=WORD,WORD\)'):
        table.flags("x")
    assert table.flags("x", true=["dead", "2"]).tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        (["1700000000000000001", " 3"], np.array([1700000000000000001, 3])),
        (["0,5", "2"], np.array([0.5, 2])),
        (["2024-01-31T12:00+02:00"], np.array(["2024-01-31T10:00"], "M8")),
        (["31/12/99", "01/02/00"], np.array(["1999-12-31", "2000-02-01"], "M8")),
        (["03/01/2024", "03/02/2024"], np.array(["2024-03-01", "2024-03-02"], "M8")),
        (["12/01/2023", "02/01/2024"], np.array(["2023-12-01", "2024-02-01"], "M8")),
    ],
)
def test_times_in_text(column, cells, times):
    found = column(cells).times("x")
    assert found.dtype.kind == times.dtype.kind and (found == times).all()


def test_times_of_a_type():
    noon = pd.to_datetime(["2024-01-31 13:00"]).tz_localize("Europe/Paris")
    backed = pd.array(noon, pd.ArrowDtype(pa.timestamp("us", "Europe/Paris")))
    for cells in (noon, backed, pd.Categorical(noon)):
        assert in_memory(cells).times("x") == np.datetime64("2024-01-31T12:00")
    for cells in ([datetime.date(2024, 1, 1)], pd.period_range("2024-01", periods=1, freq="M")):
        assert in_memory(cells).times("x") == np.datetime64("2024-01-01")
    assert in_memory([datetime.timedelta(hours=2)]).times("x") == np.timedelta64(2, "h")
    for cells in (np.array([3], np.uint8), pd.array([3], "Int64"), pd.Categorical([3])):
        assert in_memory(cells).times("x").dtype == np.int64


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["31/01/69", "31/01/67"], "line 3.*two digits.*'31/01/69'"),
        (["2024-01-31", "today"], "line 3: 'x' is 'today'"),
        (["now", "31/01/2024"], "line 2: 'x' is 'now'"),
        (["01/02/2024", "03/04/2024"], "day first or month first"),
        (["1.500", "2.000"], "--decimal"),
        (["1", "2", ""], "line 4: 'x' is missing"),
    ],
)
def test_times_in_doubt(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column(cells).times("x")


def test_labels_as_written(column):
    codes, texts = column(["0", "0.0", "-0.0", "007", "1.10", "1.1"]).texts("x")
    assert [texts[code] for code in codes] == ["0", "0", "0", "007", "1.10", "1.1"]
    narrow = np.array([0.1, 2], np.float32)
    for cells in (narrow, pd.Categorical(narrow), pd.array(narrow, "Float32"), list(narrow)):
        assert in_memory(cells).texts("x")[1] == ["0.1", "2"]
