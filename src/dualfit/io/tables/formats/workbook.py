"""Excel workbooks: the sheet that holds the table, and its rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from dualfit.io.reading import Reading
from dualfit.io.tables.grid import Grid, Row, listed, memory_limit, quoted
from dualfit.io.tables.header import find_header, tidy, unescaped
from dualfit.io.tables.rows import filled, head_of
from dualfit.io.tables.typed import as_text, blaming

_SHEET_ROWS = 2**20

# The part that says what a package holds, and how it names the content of a Strict workbook.
_RELATIONSHIPS, _STRICT = "_rels/.rels", b"//purl.oclc.org/ooxml/officeDocument/"


def workbook_grid(path: Path, reading: Reading, wanted: Sequence[str]) -> Grid:
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it cannot keep
        with blaming(path, "is damaged, has a password, or is not an xlsx workbook"):
            archive = ZipFile(file)
            size = sum(member.file_size for member in archive.infolist())
            if size > memory_limit():
                raise ValueError(f"{path} unpacks to {size:,} bytes, more than memory can hold")
            if _RELATIONSHIPS in archive.namelist() and _STRICT in archive.read(_RELATIONSHIPS):
                raise ValueError(
                    f"{path} is a Strict Open XML workbook, which is not supported; save it as "
                    "an ordinary Excel Workbook (.xlsx)"
                )
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                sheet = _chosen_sheet(path, book.worksheets, reading.sheet, wanted)
                named = f"{path}, sheet {quoted(sheet.title)}"
                grid = Grid(named if len(book.worksheets) > 1 else str(path), "row", None)
                return filled(grid, _sheet_rows(sheet, grid.durations), reading, wanted)


def _chosen_sheet(path: Path, sheets: list[Any], name: str | None, wanted: Sequence[str]) -> Any:
    """The one that is named, or else the one with the most wanted columns."""
    if name is not None:
        best = [sheet for sheet in sheets if tidy(sheet.title).casefold() == tidy(name).casefold()]
        trouble = f"has no sheet {quoted(name)}"
    else:
        ranks = [_sheet_rank(sheet, wanted) for sheet in sheets]
        best = sheets = [s for s, rank in zip(sheets, ranks, strict=True) if rank == max(ranks)]
        trouble = "has several sheets that could hold the table"
    if len(best) != 1:
        titles = listed(quoted(sheet.title) for sheet in sheets)
        raise ValueError(f"{path} {trouble}; choose one of {titles} with --sheet")
    return best[0]


def _sheet_rank(sheet: Any, wanted: Sequence[str]) -> tuple[int, bool, bool]:
    head = head_of(_sheet_rows(sheet, set()))
    found = find_header(head, wanted)[1] if head else -1
    return found, any(len(row.cells) > 1 for row in head[1:]), sheet.sheet_state == "visible"


def _sheet_rows(sheet: Any, durations: set[int]) -> Iterator[Row]:
    """`durations` gathers the columns that hold one."""
    sheet.reset_dimensions()  # Some writers state them wrongly, which would cut the table short.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _SHEET_ROWS:  # openpyxl would count up to any row number that a file states.
            raise ValueError(f"it has a row beyond the last that a sheet can have, {_SHEET_ROWS:,}")
        durations.update(k for k, value in enumerate(values) if isinstance(value, timedelta))
        yield Row(number, [unescaped(as_text(value)) for value in values])
