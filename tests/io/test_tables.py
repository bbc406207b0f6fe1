import math
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from dualfit.io.reading import Reading
from dualfit.io.tables import grid, read_table
from dualfit.io.tables.dates import parse_date
from dualfit.io.tables.numbers import parse_number
from dualfit.io.tables.roles import why_useless

NAN = math.nan


@pytest.fixture
def read(tmp_path):
    """The columns of a text as lists, by name."""

    def read(text, wanted=("y",), name="t.csv", **options):
        if text is not None:
            (tmp_path / name).write_bytes(text.encode())
        table = read_table(tmp_path / name, Reading(**options), wanted)
        columns = table.read(dict.fromkeys(range(len(table.names))))
        return {table.names[k]: list(column) for k, column in columns.items()}

    return read


@pytest.mark.parametrize(
    ("text", "point", "comma", "unit"),
    [
        ("1,234", 1234, 1.234, ""),
        ("0,234", NAN, 0.234, ""),
        ("1.234,5", NAN, 1234.5, ""),
        ("1'234.5", 1234.5, NAN, ""),
        ("12,34,567", 1234567, NAN, ""),
        ("−1,5E-3", NAN, -0.0015, ""),
        ("($1,200.00)", -1200, NAN, "$"),
        ("12-", -12, -12, ""),
        ("5.1 %", 0.051, NAN, "%"),
        ("3 kg", 3, 3, "kg"),
        ('="007"', 7, 7, ""),
    ],
)
def test_numbers(text, point, comma, unit):
    *values, found = parse_number(text)
    assert_array_equal(values, [point, comma])
    assert found == unit


@pytest.mark.parametrize(
    "text", ["1_2", "1-2", "1 2", "1,2,3", "1.2.3", "--1", "1Fam", "SKU 12", "inf", "1e999", "<5"]
)
def test_what_is_no_number(text):
    assert np.isnan(parse_number(text)[:2]).all()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2024-03-29T01:30:00+02:00", "2024-03-28 23:30"),
        ("2024/3/29 1:05 PM", "2024-03-29 13:05"),
        ("Fri, 29 Mar 2024 12:10 am", "2024-03-29 00:10"),
        ("March 1st, 2024", "2024-03-01"),
        ("29MAR2024", "2024-03-29"),
        ("29-Mar-98", "1998-03-29"),
        ("Sept 2024", "2024-09-01"),
        ("2024-03", "2024-03-01"),
        ("2024 Q3", "2024-07-01"),
        ("1500-01-01", "1500-01-01"),
    ],
)
def test_dates_that_read_one_way(text, moment):
    assert set(parse_date(text)) == {np.datetime64(moment, "us").item()}


@pytest.mark.parametrize("text", ["2023-02-29", "1.2.10", "12:30", "May", "Room 2024", "1-2"])
def test_what_is_no_date(text):
    assert not any(parse_date(text))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("y;x\n3.750;0,5\n900;1\n", {}, [3750, 900]),
        ("y;x\n3.750;0.5\n900;1\n", {}, [3.75, 900]),
        ("y,x\n3.750,1\n900,1\n", {}, [3.75, 900]),
        ("y;x\n3.750;1\n900;1\n", {"decimal": ","}, [3750, 900]),
        ("y;x\n3,750;1\n900;1\n", {"decimal": ","}, [3.75, 900]),
        ("y;x\n1,5;1\n2.5;1\n", {}, [1.5, 2.5]),
        ("y\n1,5\n2,5\n", {}, [1.5, 2.5]),
        ("y,x\n1_1,1\n1_2,1\n", {}, ["1_1", "1_2"]),
        ("y,x\nNone,1\nNA,1\n-,1\nBrick,1\n", {}, ["None", NAN, "-", "Brick"]),
        ("y,x\nNone,1\nNA,1\n-,1\n2,1\n", {}, [NAN, NAN, NAN, 2]),
        ("y,x\nAA,1\nAa,1\nmale,1\nMale,1\nmale,1\n", {}, ["AA", "Aa", "male", "male", "male"]),
        ("y,x\n" + "1,0\n2,0\n3+,0\n" * 3, {}, ["1", "2", "3+"] * 3),
        ("y,x\nGood,1\nPoor,7\nAverage,2\n", {}, ["Good", "Poor", "Average"]),
        ("y,x\nTotal,1\nPart,7\nTotal,2\n", {}, ["Total", "Part", "Total"]),
        ("y,x\nShell,1\nEni,7\nTotal SA,2\n", {}, ["Shell", "Eni", "Total SA"]),
        ("y,x\n1,1\n2,2\n3,3\n", {}, [1, 2, 3]),
        ("y,x\n1,1\n3,3\nAverage,2\n", {}, [1, 3]),
        (",y\n0,y\n1,n\n", {}, ["y", "n"]),
        ("y,x\na,b\ny,z\n1,2\n", {"header_row": 3}, [1]),
        ("y,x\nNA,NA\nEU,1\nNULL,2\n", {"not_missing": ("NA",)}, ["NA", "EU", NAN]),
        ("y,x\nNA,1\n2,1\n", {"not_missing": ("NA",)}, [NAN, 2]),
        ("y,x\nTrue,1\nno,1\nTrue,1\n1,1\n", {}, ["True", "no", "True", "True"]),
        ("y,x\n1,1\n0,1\n1,1\nFalse,1\n", {}, [1, 0, 1, 0]),
        ('y\tx\n"a\t1\nb"\t2\n', {"quotechar": "none"}, ['"a', 'b"']),
        ("y,x\n'a,b',1\nc,2\n", {"quotechar": "'"}, ["a,b", "c"]),
        ("y\tx\nMazda\t5\t1\nFiat\t6\t2\n", {}, [5, 6]),
        ('"y","x"\n"1",5,1\n"2",6,2\n', {}, [5, 6]),
        ("y\tx\n1\t5\t\n2\t6\t\n", {}, [1, 2]),
    ],
)
def test_a_column_reads_as_meant(read, text, options, expected):
    assert read(text, **options)["y"] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y;x\n3.750;1\n", {}, "line 2: '3.750' in column 'y' could be 3.75 (--decimal .) or 3750"),
        ('y,x\n"3,750",1\n', {}, "could be 3750 (--decimal .) or 3.75 (--decimal ,)"),
        ("y;x\n1,5;0,5\n2.5;1\n3,750;1\n", {}, "line 4: '3,750'"),
        ("y,x\n13/01/2024,1\n01/13/2024,1\n", {}, "day and month in different orders"),
        ("y,x\n13/01/2024,1\n", {"dates": "mdy"}, "not a date in the order of --dates mdy"),
        ("y,x\n24-03-29,1\n", {}, "(--dates dmy) or 2024-03-29 (--dates ymd)"),
        ("y,x\n2024-01-01,1\n2024-01-02,1\n2024-02-30,1\n", {}, "line 4: '2024-02-30'"),
        ("y,x\n5%,1\n7,1\n", {}, "line 3: '7' in column 'y' has another unit than '5%'"),
        ("y,x\n5 kg,1\n7 g,1\n", {}, "another unit"),
        ("y,x\n1,2\n1,5,2\n", {}, "line 3 has 3 cells, but the header has 2"),
        ("y,x\n1,2,5\n2,3,5\n", {}, "line 2 has 3 cells, but the header has 2"),
        ("y\tx\n1\t2\t5\n1\t3\t5\n", {}, "line 2 has 3 cells, but the header has 2"),
        ('y\tx\n"a" b\t1\n', {}, "--quotechar none"),
        ("y,x\n1,2\n", {"quotechar": "no"}, "--quotechar takes"),
        ('y,x\n1,"a\n2,b\n3,c\n', {}, "line 2: unexpected end of data"),
        ('y,x\n1,"a\nb"\n2,c\n3,c\ninf,d\n', {}, "line 6: 'inf'"),
        ("y,x\n", {}, "no rows of data below its header"),
        ("\n", {}, "no rows of data"),
        ("y,x\n1,2\n", {"encoding": "klingon"}, "--encoding klingon"),
        ("y,x\n1,2\n", {"name": "t.csv.xz"}, "cut off or damaged"),
        ("y,x\n1,2\n", {"name": "t.xlsx"}, "not an xlsx workbook"),
        ("y,x\n1,2\n", {"name": "t.parquet"}, "not a Parquet file"),
        ("y,x\n1,2\n", {"name": "t.xls"}, "save it as .xlsx or .csv"),
    ],
)
def test_doubt_is_a_message(read, text, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(text, **options)


def test_decimal_commas_in_every_row_are_not_taken_for_the_delimiter(read):
    text = "y;x;z\n" + "1,5;2,5;3,5\n" * 5
    assert read(text, wanted=()) == {"y": [1.5] * 5, "x": [2.5] * 5, "z": [3.5] * 5}


def test_a_workbooks_own_numbers_ignore_the_decimal_mark_of_its_text(read, tmp_path):
    frame = pd.DataFrame({"y": [1.234, "2,5", "1,234"], "x": [1.234, 0.5, 3]})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(ValueError, match="--decimal"):
        read(None, name="t.xlsx")
    assert read(None, name="t.xlsx", decimal=",") == {
        "y": [1.234, 2.5, 1.234],
        "x": [1.234, 0.5, 3],
    }


def test_names_match_loosely_but_never_share_a_column(tmp_path):
    (tmp_path / "t.csv").write_text("x,X,Lot Area,x11,b,b\n1,2,3,4,5,6\n")
    table = read_table(tmp_path / "t.csv")
    assert table.find(["X", "x", "lot_area"]) == [1, 0, 2]
    for names in (["x1.1"], ["Lot Area", "lot area"]):
        with pytest.raises(ValueError, match=f"has no column '{names[-1]}'"):
            table.find(names)
    with pytest.raises(ValueError, match="2 columns named 'b'"):
        table.find(["b"])


def test_skipped_and_short_rows_are_noted(tmp_path):
    (tmp_path / "t.csv").write_text("Title\nx,y,z\nm,s,g\n1,2,3\n4,5\n6,7,8\nTotal,14,11\n")
    assert [note.partition("t.csv, ")[2] for note in read_table(tmp_path / "t.csv").notes] == [
        "line 1: skipped what stands above the header",
        "line 5: fewer cells than the header; the last columns count as empty",
        "line 3: skipped a row of units",
        "line 7: skipped totals or notes below the data",
    ]


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        (
            'y\tx\n1\t"a\n2\tb\n3\t27"\n',
            {},
            "line 2: quotation marks take 2 more lines into a cell",
        ),
        ('y,x\n1,3\n"1,2",4\n', {}, "line 3: '1,2' in column 'y' is taken as 1.2; if the commas"),
        ("y\tx\n1,2\t0.5\n", {}, "'1,2' in column 'y' is taken as 1.2"),
        ("y;x\n2.5;1\n1,2;1\n", {}, "'1,2' in column 'y' is taken as 1.2"),
        ('y,x\n"1,2",4\n', {"decimal": ","}, None),
        ("y;x\n1,2;0,5\n", {}, None),
        ('y,x\n"1,234.5",0.5\n', {}, None),
        ("y,x\nNA,1\nEU,2\n", {}, "'NA' in 'y' counts as missing; --not-missing 'NA'"),
        ("y,x\nNA,1\nEU,2\n", {"missing": ("NA",)}, None),
        ("y\tx\na\t5\t1\n", {}, "line 1: the header is one cell short"),
    ],
)
def test_what_could_be_meant_otherwise_is_noted(tmp_path, text, options, note):
    (tmp_path / "t.csv").write_text(text)
    table = read_table(tmp_path / "t.csv", Reading(**options), ["y"])
    table.read(dict.fromkeys(range(len(table.names))))
    assert [note in found for found in table.notes] == ([True] if note else [])


@pytest.mark.parametrize("part", ["1.5 2.5, ", "a b"])
def test_a_cell_may_be_very_long(read, part):
    cell = f"({part * 45_000})"
    assert read(f'y,x\n"{cell}",1\nb,2\n"{cell}",3\n')["y"] == [cell, "b", cell]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_table_too_large_for_memory_is_refused(read, tmp_path, monkeypatch, name):
    frame = pd.DataFrame({"x": np.arange(300), "y": 0})
    frame.to_csv(tmp_path / "t.csv")
    frame.to_excel(tmp_path / "t.xlsx")
    frame.to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(grid, "memory_budget", lambda _: 2500)
    with pytest.raises(ValueError, match="memory"):
        read(None, name=name)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("PassengerId", 7.0 * np.arange(60), "an identifier"),
        ("n", 1.0 + np.arange(60), "an identifier"),
        ("Player", [f"P{k}" for k in range(60)], "an identifier"),
        ("population", 7.0 * np.arange(60), None),
        ("paid", 7.0 * np.arange(60), None),
        ("week", 1.0 + np.arange(60), None),
        ("shop id", np.arange(60.0) % 5, None),
        ("x", [1.0] * 60, "the same in every row"),
        ("x", [1.0, NAN] * 30, None),
        ("x", [NAN] * 60, "empty"),
    ],
)
def test_columns_to_leave_out(name, values, reason):
    assert why_useless(name, pd.Series(values), alone=False) == reason
