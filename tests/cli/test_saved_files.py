"""A file as a person saves it gives the clean file's predictions, or a message with the cure."""

import csv
import gzip
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow

TRAIN = "--target price --model ridge --folds 0 -o"


def clean_frame(rows=40):
    random = np.random.default_rng(0)
    area = random.uniform(30, 2000, rows).round(2)
    area[5] = np.nan
    return pd.DataFrame(
        {
            "id": [f"A{k:03}" for k in range(rows)],
            "sold on": pd.Timestamp("2023-01-03") + pd.to_timedelta(9 * np.arange(rows), "D"),
            "region": random.choice(["North", "São Paulo", "None", "East, far"], rows),
            "area": area,
            "change": random.normal(0, 0.3, rows).round(3),
            "price": random.integers(900, 2_500_000, rows),
        }
    )


FRAME = clean_frame()
HEADER, *BODY = csv.reader(io.StringIO(FRAME.to_csv(index=False)))
SUMS = [f"{FRAME[name].sum():.3f}" for name in ("area", "change", "price")]
UNITS = ["", "", "", "m²", "%", "EUR"]


def text(rows=(HEADER, *BODY), **options):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | options).writerows(rows)
    return file.getvalue()


def edited(columns, edit, **options):
    body = [[edit(c) if k in columns else c for k, c in enumerate(row)] for row in BODY]
    return text([HEADER, *body], **options)


def dated(spelling):
    return edited([1], lambda cell: pd.Timestamp(cell).strftime(spelling))


def grouped(marks):
    return lambda cell: cell and f"{float(cell):,}".translate(str.maketrans(",.", marks))


VARIATIONS = {
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "sep line": "sep=|\n" + text(delimiter="|"),
    "decimal commas": edited([3, 4], lambda cell: cell.replace(".", ","), delimiter=";"),
    "quoted decimal commas": edited([3, 4], lambda cell: cell.replace(".", ",")),
    "thousands commas": edited([3, 5], grouped(",.")),
    "thousands points": edited([3, 4, 5], grouped(".,"), delimiter=";"),
    "thousands spaces": edited([3, 4, 5], grouped("\u202f,"), delimiter=";"),
    "currency": edited([5], lambda cell: f"${int(cell):,}"),
    "percent": edited([4], lambda cell: f"{float(cell):.1%}"),
    "brackets for minus": edited([4], lambda cell: re.sub("-(.*)", r"(\1)", cell)),
    "byte-order mark": "\ufeff" + text(),
    "crlf": text(lineterminator="\r\n"),
    "title": "Sales, by region\n\n" + text(),
    "padded title": text([["price", "", "", "", "", ""], ["Source:", "us"], HEADER, *BODY]),
    "units row": text([HEADER, UNITS, *BODY]),
    "empty rows": text([[], HEADER, [""] * 6, *BODY[:9], [], [" "], *BODY[9:], [""] * 6]),
    "total row": text([HEADER, *BODY, ["Total", "", "", *SUMS]]),
    "total in another language": text([HEADER, *BODY, ["Yhteensä", "", "", *SUMS]]),
    "total without a label": text([HEADER, *BODY, ["", "", "", "", "", SUMS[2]]]),
    "subtotal": text(
        [HEADER, *BODY[:9], ["Q1 total", "", "", "", "", FRAME.price[:9].sum()], *BODY[9:]]
    ),
    "footnote": text() + "\nSource: the land registry\n",
    "repeated header": text([HEADER, *BODY[:9], HEADER, *BODY[9:]]),
    "spaces in headers": text([[f" {name.replace(' ', '  ')}\u00a0" for name in HEADER], *BODY]),
    "case in headers": text([[name.upper() for name in HEADER], *BODY]),
    "spaces in cells": edited(range(6), lambda cell: f" {cell} "),
    "case in cells": edited([2], str.upper),
    "trailing delimiter": text([[*row, ""] for row in (HEADER, *BODY)]),
    "index column": FRAME.to_csv(),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y"),
    "dots": dated("%d.%m.%Y"),
    "month name": dated("%B %d, %Y"),
    "short year": dated("%d-%b-%y"),
    "compact": dated("%Y%m%d"),
    "with midnight": dated("%m/%d/%Y 12:00 AM"),
    "#DIV/0!": edited([3], lambda cell: cell or "#DIV/0!"),
    "n/a": edited([3], lambda cell: cell or "n/a"),
}


@pytest.fixture
def expected(run):
    Path("clean.csv").write_text(text(), "utf-8")
    assert run(f"train clean.csv {TRAIN} clean.model").code == 0
    return predicted(run, "clean.model clean.csv")


def predicted(run, arguments):
    result = run(f"predict {arguments}")
    assert result.code == 0, result.err
    return pytest.approx([float(line) for line in result.out.split()[1:]], rel=1e-9)


def assert_like_clean(run, expected, name, options=""):
    assert run(f"train {name} {options} {TRAIN} other.model").code == 0
    assert predicted(run, "other.model clean.csv").expected == expected
    assert predicted(run, f"clean.model {name} {options}").expected == expected
    assert run(f"verify clean.model {name} {options}").code == 0


@pytest.mark.parametrize("name", VARIATIONS)
def test_a_variation_gives_the_clean_predictions(run, expected, name):
    Path("other.csv").write_bytes(VARIATIONS[name].encode())
    assert_like_clean(run, expected, "other.csv")


def test_compressed_text_and_parquet(run, expected):
    Path("other.tsv.gz").write_bytes(gzip.compress(text(delimiter="\t").encode()))
    FRAME.set_index("id").to_parquet("other.parquet")
    assert_like_clean(run, expected, "other.tsv.gz")
    assert_like_clean(run, expected, "other.parquet")


def test_a_workbook_with_a_cover_a_title_an_error_and_a_total(run, expected):
    with pd.ExcelWriter("other.xlsx") as book:
        pd.DataFrame({"Read me": ["See the next sheet"]}).to_excel(book, sheet_name="Cover")
        FRAME.to_excel(book, sheet_name="Sales", index=False, startrow=2, startcol=1)
        sheet = book.sheets["Sales"]
        sheet["B1"], sheet["E9"] = "Sales in 2023", "#DIV/0!"
        sheet["B45"], sheet["G45"] = "Total", FRAME.price.sum()
    assert_like_clean(run, expected, "other.xlsx")


def test_two_sheets_that_fit_need_a_choice(run, expected):
    with pd.ExcelWriter("other.xlsx") as book:
        FRAME[:9].to_excel(book, sheet_name="Old", index=False)
        FRAME.to_excel(book, sheet_name="New", index=False)
    assert "one of 'Old', 'New' with --sheet" in run(f"train other.xlsx {TRAIN} m").err
    assert_like_clean(run, expected, "other.xlsx", "--sheet new")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_its_name(run, expected, encoding):
    Path("other.csv").write_bytes(text().encode(encoding))
    result = run(f"train other.csv {TRAIN} m")
    assert result.code == 2
    assert re.fullmatch("error: other.csv is not UTF-8 .*--encoding.*\n", result.err)
    assert_like_clean(run, expected, "other.csv", f"--encoding {encoding}")


def test_an_unknown_word_for_a_gap_needs_naming(run, expected):
    Path("other.csv").write_text(edited([3], lambda cell: cell or "tbd"), "utf-8")
    result = run(f"train other.csv {TRAIN} m")
    assert result.code == 2
    assert re.search("line 7: 'tbd' in column 'area' is not a number.*--missing 'tbd'", result.err)
    assert_like_clean(run, expected, "other.csv", "--missing tbd")


def test_an_ambiguous_date_needs_an_order_unless_the_model_knows_it(run, expected):
    Path("one.csv").write_text("".join(dated("%d/%m/%Y").splitlines(True)[:3]), "utf-8")
    result = run("predict clean.model one.csv")
    assert result.code == 2
    assert "'03/01/2023' in column 'sold on' could be 2023-01-03 (--dates dmy) or" in result.err
    first_two = pytest.approx(expected.expected[:2])
    assert predicted(run, "clean.model one.csv --dates dmy").expected == first_two

    Path("other.csv").write_text(dated("%d/%m/%Y"), "utf-8")
    run(f"train other.csv {TRAIN} other.model")
    assert predicted(run, "other.model one.csv").expected == first_two
    assert "is taken as 2023-01-03" in run("predict other.model one.csv").err


@pytest.mark.parametrize("seen", [("True", "False"), ("1", "0")])
def test_booleans_match_across_spellings_in_columns_and_targets(run, seen):
    def write(name, true, false):
        Path(name).write_text("flag,y\n" + f"{true},{false}\n{false},{true}\n" * 10)

    write("t.csv", *seen)
    assert run("train t.csv --target y --model linear-svc --folds 0 -o m").code == 0
    for new in [("TRUE", "FALSE"), ("1", "0"), ("1.0", "0.0"), ("Yes", "No")]:
        write("new.csv", *new)
        assert run("predict m new.csv").out.split()[1:3] == [seen[1], seen[0]]
        assert run("predict m new.csv --json").json["metrics"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("source", "kept"),
    [
        ("t.parquet", True),
        ("t.csv --not-missing NA", True),
        ("t.csv", False),
        ("t.parquet --missing NA", False),
    ],
)
def test_the_model_remembers_whether_na_is_a_category(run, source, kept):
    frame = pd.DataFrame({"from": ["NA", "EU", "AS"] * 10, "y": ["EU", "AS", "NA"] * 10})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    result = run(f"train {source} --target y --model linear-svc --folds 0 -o m --json")
    assert result.json["rows"] == (30 if kept else 20)
    for name in ("t.csv", "t.parquet"):
        assert run(f"predict m {name}").out.split()[1:3] == ["EU", "AS"]
        assert run(f"predict m {name} --json").json["metrics"]["accuracy"] == 1
        assert run(f"verify m {name}").code == 0


def test_predictions_sent_to_stdout_by_name_leave_the_summary_to_stderr(run, expected):
    result = run("predict clean.model clean.csv -o /dev/stdout")
    assert (result.code, result.out) == (0, "")  # They go to the descriptor, past `sys.stdout`.
    assert "RMSE" in result.err
