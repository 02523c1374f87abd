"""Tables in each format that is read or written."""

import bz2
import gzip
import io
import json
import lzma
import stat
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import induct as ii
from induct.data.escaping import protect, unprotect
from induct.data.files import atomic_write, require_no_overwrite, require_suffix, write_table
from induct.data.labels import Labels
from induct.data.tables import read_table

TEXT = "state,reward,done\ncafé,1.5,False\nill,-2,True\n"
ROWS = [["state", "reward", "done"], ["café", 1.5, False], ["ill", -2, True]]
COLUMNS = {name: cells for name, *cells in zip(*ROWS, strict=True)}
HUGE = [2**53 + 1, None, 2**53 + 2]


def labels_of(table, column="state"):
    codes, labels = table.texts(column, may_miss=True)
    return [labels[code] if code >= 0 else None for code in codes]


def assert_clean(table):
    assert list(table.frame) == ROWS[0]
    assert labels_of(table) == COLUMNS["state"]
    assert table.numbers("reward").tolist() == COLUMNS["reward"]
    assert table.flags("done").tolist() == COLUMNS["done"]


def zipped(members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def workbook(**sheets):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return output.getvalue()


def saved(write):
    write(output := io.BytesIO())
    return output.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, "the log", **options)

    return read


FILES = {
    "utf16.txt": TEXT.replace(",", "\t").encode("utf-16"),
    "windows.csv": TEXT.encode("cp1252"),
    "mac.csv": TEXT.replace("\n", "\r"),
    "spaces.txt": TEXT.replace(",", "  "),
    "title.csv": "Ward 3\n\n" + TEXT,
    "padded-title.csv": "Ward 3,,\n" + TEXT,
    "title-with-commas.csv": "Ward 3, May, 2024\n\n" + TEXT,
    "details.csv": "Exported,2024-01-31\nState,Texas\n" + TEXT,
    "groups.csv": "Where,,Outcome\n" + TEXT,
    "comment.csv": "# a, b, c, d\n" + TEXT,
    "german.csv": "Bericht, Mai\nStand, heute\n" + TEXT.replace(",", ";").replace(".", ","),
    "bars.txt": "Ward 3\n" + TEXT.replace(",", "|"),
    "log.csv.gz": gzip.compress(TEXT.encode("cp1252")),
    "log.csv.bz2": bz2.compress(TEXT.encode()),
    "LOG.CSV.XZ": lzma.compress(TEXT.encode()),
    "log.zip": zipped({"log.csv": TEXT, "__MACOSX/._log.csv": "x"}),
    "book.zip": zipped({"log.xlsx": workbook(log=ROWS)}),
    "log.xlsx": workbook(notes=[["Read me"], ["Ward 3"]], log=[["Ward 3"], [], *ROWS], empty=[]),
    "spaces.xlsx": workbook(log=[ROWS[0], [" cafe\u0301 ", "1.5", "no"], [], ROWS[2]]),
    "log.jsonl": pd.DataFrame(COLUMNS).to_json(orient="records", lines=True),
    "lines.json": pd.DataFrame(COLUMNS).to_json(orient="records", lines=True),
    "array.json": pd.DataFrame(COLUMNS).to_json(orient="records", indent=2),
    "pandas.json": pd.DataFrame(COLUMNS).to_json(),
    "columns.json": json.dumps(COLUMNS | {"state": ["cafe\u0301", "ill"]}),
    "log.feather": saved(pl.DataFrame(COLUMNS, strict=False).write_ipc),
    "log.npz": saved(lambda file: np.savez(file, **COLUMNS, seed=3)),
}


@pytest.mark.parametrize("name", FILES)
def test_a_table_reads_the_same_in_every_format(read, tmp_path, name):
    assert_clean(table := read(FILES[name], name))
    assert table.files == (tmp_path / name,)


def test_tables_in_memory():
    polars = pl.DataFrame(COLUMNS, strict=False)
    categorical = polars.with_columns(pl.col("state").cast(pl.Categorical))
    narrow = {name: np.array(cells)[:, None] for name, cells in COLUMNS.items()}
    nested = {name: [[cell] for cell in cells] for name, cells in COLUMNS.items()}
    for source in (polars, categorical, polars.to_dict(), pa.table(COLUMNS), narrow, nested):
        assert_clean(read_table(source, "the log"))


def test_a_wide_array_is_a_column_of_tuples():
    table = read_table({"state": np.array([[0.1, 2], [np.nan, 3]], np.float32)}, "the log")
    assert labels_of(table) == [(0.1, 2), None]


def test_a_parquet_folder_is_read_in_the_order_of_its_parts(tmp_path):
    (folder := tmp_path / "ward=3").mkdir()
    parts = [folder / f"part-{number}.parquet" for number in (1, 2, 10)]
    for part, state in zip(parts, [None, 2, 10], strict=True):
        pq.write_table(pa.table({"state": [state]}), part)
    (tmp_path / "_SUCCESS").touch()
    table = read_table(tmp_path, "the log")
    assert (labels_of(table), labels_of(table, "ward")) == ([None, "2", "10"], ["3"] * 3)
    assert table.files == tuple(parts)


def test_the_home_folder_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    write_table(pd.DataFrame(COLUMNS), "~/log.csv")
    assert read_table("~/log.csv", "the log").files == (tmp_path / "log.csv",)
    with pytest.raises(ValueError, match="is an input"):
        require_no_overwrite(["~/log.csv"], [tmp_path / "log.csv"])


def test_several_sheets_ask_for_one(read):
    book = workbook(jan=ROWS[:2], feb=ROWS)
    with pytest.raises(ValueError, match=r"'jan', 'feb'.*sheet='jan' \(--sheet"):
        read(book, "log.xlsx")
    assert_clean(read(book, "log.xlsx", sheet="feb"))
    with pytest.raises(ValueError, match="Unknown sheet 'mar'"):
        read(book, "log.xlsx", sheet="mar")


def test_an_error_in_a_workbook_is_not_a_blank(read):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output) as book:
        sheet = book.add_worksheet("log")
        sheet.write_column(0, 0, ["done", True])
        sheet.write_formula(2, 0, "=NA()", None, "#N/A")
    with pytest.raises(ValueError, match="sheet 'log', row 3: 'done' is '#N/A'"):
        read(output.getvalue(), "log.xlsx").flags("done")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *[(f"log.{suffix}", TEXT, f"log.{suffix}") for suffix in ("xlsx", "parquet", "feather")],
        *[(f"log.{suffix}", TEXT, f"log.{suffix}") for suffix in ("npz", "gz", "xz", "zip", "nc")],
        ("log.gz", gzip.compress(TEXT.encode())[:-9], "damaged"),
        ("log.zip", zipped({"a.csv": TEXT, "b.csv": TEXT}), "a.csv, b.csv"),
        ("log.csv", workbook(log=ROWS), "is not text"),
        ("log.csv", "\ufeff", "empty"),
        ("log.xlsx", workbook(log=ROWS[:1]), "no rows"),
        ("log.jsonl", '{"state": 1}\n\n{"state": }', "line 3: this is not JSON"),
        ("log.jsonl", '{"state": 1}\n7', "line 2: 7 is not an object"),
        ("log.npz", saved(lambda file: np.savez(file, state=[None])), "numbers or text"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_file_that_is_no_table_says_so(read, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


def test_large_integers_beside_nulls_stay_exact(read):
    arrow = pa.table({"state": HUGE})
    tables = [
        read(saved(lambda file: pq.write_table(arrow, file)), "log.parquet"),
        read("\n".join(json.dumps({"state": state}) for state in HUGE), "log.jsonl"),
        *(read_table(s, "the log") for s in (arrow, pl.from_arrow(arrow), {"state": HUGE})),
        read_table({"state": arrow["state"]}, "the log"),
    ]
    for table in tables:
        assert labels_of(table) == [str(HUGE[0]), None, str(HUGE[2])]


def test_integers_that_were_rounded_are_no_labels(read):
    rounded = read_table(pd.DataFrame({"state": HUGE}), "the log")
    for table in (rounded, read("state\n9007199254740992.0\n"), read("state\n9.0072E+15\n")):
        with pytest.raises(ValueError, match=r"too large to keep all its digits.*Int64"):
            labels_of(table)


def test_a_null_in_a_list_column_is_a_missing_cell():
    arrow = pa.table({"state": [[HUGE[0], 2], None, [3, None]]})
    backed = arrow.to_pandas(types_mapper=pd.ArrowDtype)
    for source in (arrow, pl.from_arrow(arrow), backed, pd.DataFrame(arrow.to_pydict())):
        table = read_table(source, "the log")
        assert labels_of(table) == [(HUGE[0], 2), None, None]
        with pytest.raises(ValueError, match="row 1: 'state' is missing"):
            table.texts("state")


def with_notes(notes, separator=","):
    rows = [("state", "note", "reward"), *((str(i), note, "1") for i, note in enumerate(notes))]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(
    "later", [["c", "d"], ["c", '"d'], ["c", 'd"'], ['c"', "d"], ['"c"', "d"], ["c"] * 30_000]
)
def test_a_stray_quote_names_its_line(read, separator, later):
    with pytest.raises(ValueError, match=r"line 4: a quotation mark in '1.+\"b"):
        read(with_notes(['"two\nlines"', '"b', *later], separator))


def test_a_cell_of_several_lines_does_not_shift_line_numbers(read):
    text = "Title\n" + with_notes(['"one, ""two""\n\nthree"', '5" nail', "c"])
    table = read(text)
    assert labels_of(table, "note") == ['one, "two"\n\nthree', '5" nail', "c"]
    assert table.frame.index.tolist() == [3, 6, 7]
    with pytest.raises(ValueError, match="line 8: '3,d,1,9' has 4 cells"):
        read(text + "3,d,1,9\n")


@pytest.mark.parametrize("header", ["state", "board"])
def test_one_column_of_joined_labels_has_no_title(read, header):
    assert labels_of(read(f"{header}\na|b\nc|d\n"), header) == ["a|b", "c|d"]


SUFFIXES = "csv tsv csv.gz tsv.bz2 csv.xz csv.zip zip parquet feather jsonl json xlsx dat".split()
AWKWARD = [" a", "a ", "a", "=1+1", "{=A1}", "<r>&</r>", "http://a.test", "007", "'007", 'é,"\n']


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "states", [AWKWARD, [0.1, 2.0], [2**53 + 1, 2**53 + 2], [2**70, 1], [(1, "a"), (2, "b")]]
)
def test_what_is_written_is_read_back(tmp_path, suffix, states):
    labels, path = Labels("state", states), tmp_path / f"log.{suffix}"
    codes = np.array([*range(len(labels)), -1])
    frame = pd.DataFrame({"state": labels.categorical(codes), "=r": codes / 8, "done": codes > 0})
    write_table(frame, path)
    table = read_table(path, "the log")
    assert labels_of(table) == [*labels.texts, None]
    assert table.numbers("=r").tolist() == frame["=r"].tolist()
    assert table.flags("done").tolist() == frame["done"].tolist()


def test_other_programs_find_the_format_that_the_name_says(tmp_path):
    readers = {
        "csv.gz": pd.read_csv,
        "csv.zip": pd.read_csv,
        "tsv": pd.read_table,
        "parquet": pd.read_parquet,
        "feather": lambda path: pl.read_ipc(path).to_pandas(),
        "json": pd.read_json,
        "xlsx": lambda path: pd.read_excel(path, engine="calamine"),
    }
    for suffix, reader in readers.items():
        write_table(pd.DataFrame(COLUMNS), path := tmp_path / f"log.{suffix}")
        assert reader(path).to_dict("list") == COLUMNS


def test_a_workbook_holds_no_formulas_or_links(tmp_path):
    write_table(pd.DataFrame({"state": AWKWARD}), tmp_path / "log.xlsx")
    with zipfile.ZipFile(tmp_path / "log.xlsx") as archive:
        sheet = archive.read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet and "hyperlink" not in sheet


@given(st.text(" '=a0\t", max_size=6))
def test_protection_is_undone_whatever_the_label(text):
    assert unprotect(protect(text).strip()) == text


def test_spaces_around_labels_survive_in_a_log(tmp_path):
    log = ii.read_log(state=[" a", "bb ", "c"], next_state=["bb ", "c", "c"])
    write_table(log.to_frame(), tmp_path / "log.csv")
    assert ii.read_log(tmp_path / "log.csv").states == [" a", "bb ", "c"]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "private").touch()
    path.chmod(mode)
    with atomic_write(path) as scratch:
        scratch.write_text("new")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (mode, "new")


def test_a_name_that_says_another_format_is_refused(tmp_path):
    for name, allowed in [("x.nc", ".nc"), ("x.result", ".nc"), ("x", ".nc"), ("x.HTM", ".html")]:
        require_suffix(name, allowed)
    for name, allowed in [("x.csv", ".nc"), ("x.pdf", ".html"), ("x.nc.gz", ".nc")]:
        with pytest.raises(ValueError, match=f"End the name with {allowed}"):
            require_suffix(name, allowed)
    with pytest.raises(ValueError, match="says netCDF"):
        write_table(pd.DataFrame(COLUMNS), tmp_path / "x.nc")
    assert not list(tmp_path.iterdir())
