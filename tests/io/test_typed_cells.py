"""Parquet files and workbooks say what type each cell has, and it stays so."""

from datetime import timedelta
from decimal import Decimal
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from openpyxl import Workbook

from dualfit.io.reading import Reading
from dualfit.io.tables import read_table
from dualfit.io.tables.formats.folder import pieces_of


@pytest.fixture
def table_of(tmp_path):
    """The table whose first column holds these values."""

    def table_of(form, values, **options):
        reading, other = Reading(**options), list(range(len(values)))
        if form == "xlsx":
            book = Workbook()
            for row in [("y_x000D_\n", "x"), *zip(values, other, strict=True)]:
                book.active.append(row)
            book.save(tmp_path / "t.xlsx")
            return read_table(tmp_path / "t.xlsx", reading)
        pq.write_table(pa.table({"y": values, "x": other}), tmp_path / "t.parquet")
        if form == "folder":
            return pieces_of(tmp_path)[0].table(reading)
        return read_table(tmp_path / "t.parquet", reading)

    return table_of


@pytest.mark.parametrize("form", ["parquet", "folder"])
@pytest.mark.parametrize("missing", [(), ("-999",)])
@pytest.mark.parametrize(
    "value", [2**63 - 1, -(2**53) - 1, 20240329, Decimal("1.250"), Decimal(10**30 + 1), 1.234]
)
def test_a_number_beside_a_null_is_exact(table_of, form, value, missing):
    table = table_of(form, [value, None], decimal=",", missing=missing)
    assert_array_equal(table.read({0: None})[0], [float(value), nan])
    assert Decimal(table.cells(0)[0]) == Decimal(str(value))


def test_a_typed_number_may_be_named_as_missing(table_of):
    assert_array_equal(table_of("parquet", [-9, 2], missing=("-9",)).read({0: None})[0], [nan, 2])


@pytest.mark.parametrize("form", ["parquet", "folder", "xlsx"])
class TestEveryFormat:
    def test_durations_are_seconds(self, table_of, form):
        seconds = [0, 90.5, 26 * 3600, 3 * 86400, -60]
        table = table_of(form, [*(timedelta(seconds=s) for s in seconds), None])
        assert_array_equal(table.read({0: None})[0], [*seconds, nan])

    def test_booleans_are_categories_or_numbers_as_the_model_needs(self, table_of, form):
        table = table_of(form, [True, None, False])
        assert list(table.read({0: None})[0]) == ["TRUE", nan, "FALSE"]
        assert_array_equal(table.read({0: "number"})[0], [1, nan, 0])

    def test_the_string_na_is_no_null(self, table_of, form):
        values = ["NA", None, "EU", "null"]
        assert list(table_of(form, values).read({0: None})[0]) == ["NA", nan, "EU", "null"]
        assert table_of(form, values, missing=("NA",)).read({0: None})[0].isna().sum() == 2


def test_a_workbooks_escapes_are_decoded(table_of):
    table = table_of("xlsx", ["a_x000D_\nb", "a b", "pos_x1234_"])
    assert (table.names[0], table.cells(0)[0]) == ("y", "a\r\nb")
    assert list(table.read({0: None})[0]) == ["a b", "a b", "pos_x1234_"]
    assert table.find(["y_x000D_"]) == [0]
    assert table.read({0: "text"}, {}, {0: ["a_x000D_ b"]})[0][0] == "a_x000D_ b"


def test_a_strict_workbook_is_refused_by_name(tmp_path):
    kind = "http://purl.oclc.org/ooxml/officeDocument/relationships/officeDocument"
    with ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("_rels/.rels", f'<Relationships><Relationship Type="{kind}"/>')
    with pytest.raises(ValueError, match=r"t\.xlsx is a Strict Open XML workbook"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize("folder", ["", "table", "table/year=2024"])
@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_that_keeps_deleted_rows_is_refused_by_name(tmp_path, folder, log, name):
    for path in (tmp_path / "table" / log, tmp_path / "table/year=2024/a.parquet"):
        path.parent.mkdir(parents=True)
        pd.DataFrame({"y": [1]}).to_parquet(path)
    with pytest.raises(ValueError, match=name):
        pieces_of(tmp_path / folder)
