"""A file's format, told by its name."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from dualfit.io.files import plain_suffix
from dualfit.io.reading import Reading
from dualfit.io.tables.formats.delimited import delimited_grid
from dualfit.io.tables.formats.parquet import PARQUET, parquet_grid
from dualfit.io.tables.formats.workbook import workbook_grid
from dualfit.io.tables.grid import Grid

_TEXT = (".csv", ".tab", ".tsv")
_WORKBOOKS = (".xlsm", ".xlsx")
_UNSUPPORTED = (".numbers", ".ods", ".xls", ".xlsb")


def is_table(path: Path) -> bool:
    """Whether the file's name says so."""
    return plain_suffix(path) in (*_TEXT, *_WORKBOOKS, *PARQUET, *_UNSUPPORTED)


def read_grid(path: Path, reading: Reading, wanted: Sequence[str]) -> Grid:
    """The header's names and the rows below it. `wanted` are names that the header should have."""
    suffix = plain_suffix(path)
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{path}: {suffix} files are not supported; save it as .xlsx or .csv")
    if suffix in PARQUET:
        return parquet_grid(path)
    return (workbook_grid if suffix in _WORKBOOKS else delimited_grid)(path, reading, wanted)
