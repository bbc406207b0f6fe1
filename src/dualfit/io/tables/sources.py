"""Each file format as a `Grid`.

Text and workbooks are read row by row, because a row's length and its line number are evidence that
a data frame no longer holds, and because the size must be checked before the memory is spent.
"""

from __future__ import annotations

import codecs
import csv
import datetime
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualfit.extras import optional
from dualfit.io.files import CONTENT_ERRORS, STREAM_ERRORS, open_text, plain_suffix
from dualfit.io.reading import Reading
from dualfit.io.tables.grid import TEXT, Grid, Row, listed, memory_limit, quoted, require_room
from dualfit.io.tables.header import HEAD_ROWS, find_header, tidy
from dualfit.io.tables.numbers import unambiguous

_TEXT = (".csv", ".tab", ".tsv")
_WORKBOOKS = (".xlsm", ".xlsx")
PARQUET = (".parquet", ".pq")
_UNSUPPORTED = (".numbers", ".ods", ".xls", ".xlsb")

_DELIMITERS = ",;\t|"

# How the formats that are not text begin.
_SIGNATURES = {b"PK\x03\x04": ("a workbook", ".xlsx"), b"PAR1": ("a Parquet file", ".parquet")}

_SHEET_ROWS = 2**20

# Cells held as Python strings at a time.
_BLOCK_CELLS = 1 << 16


def is_table(path: Path) -> bool:
    """Whether the file's name says so."""
    return plain_suffix(path) in (*_TEXT, *_WORKBOOKS, *PARQUET, *_UNSUPPORTED)


def read_grid(path: Path, reading: Reading, wanted: Sequence[str]) -> Grid:
    """The header's names and the rows below it. `wanted` are names that the header should have."""
    suffix = plain_suffix(path)
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{path}: {suffix} files are not supported; save it as .xlsx or .csv")
    if suffix in PARQUET:
        return _parquet(path)
    return (_workbook if suffix in _WORKBOOKS else _text)(path, reading, wanted)


def _text(path: Path, reading: Reading, wanted: Sequence[str]) -> Grid:
    try:
        encoding = codecs.lookup(reading.encoding or "utf-8").name
        with open_text(path, encoding, errors="strict", newline="") as file:
            try:
                return _delimited(path, file, reading, wanted)
            except STREAM_ERRORS as error:
                raise ValueError(f"{path} is cut off or damaged: {error}") from error
    except LookupError as error:
        raise ValueError(f"--encoding {reading.encoding}: {error}") from None
    except UnicodeError as error:
        _refuse_misnamed(path)
        raise ValueError(
            f"{path} is not {reading.encoding or 'UTF-8'} text ({error}); name its encoding, such "
            "as --encoding cp1252 for Excel's CSV on Windows, or --encoding utf-16"
        ) from None


def _refuse_misnamed(path: Path) -> None:
    if path.is_file():  # A pipe cannot be read again.
        with path.open("rb") as file:
            kind, suffix = _SIGNATURES.get(file.read(4), ("", ""))
        if kind:
            name = path.with_suffix(suffix).name
            raise ValueError(f"{path} is not text, and looks like {kind}; rename it to {name}")


def _delimited(path: Path, file: Iterator[str], reading: Reading, wanted: Sequence[str]) -> Grid:
    head = list(islice(file, HEAD_ROWS + (reading.header_row or 0)))
    if head and "\0" in head[0]:
        raise UnicodeError("it holds zero bytes")
    delimiter = reading.delimiter
    if head:
        head[0] = head[0].removeprefix("\ufeff")
        if len(first := head[0].rstrip("\r\n")) == 5 and first.startswith("sep="):  # Excel's hint
            delimiter, head[0] = delimiter or first[-1], "\n"
    delimiter = delimiter or max(_DELIMITERS, key=lambda mark: _fitness(head, mark, wanted))
    grid = Grid(str(path), "line", delimiter)
    return _filled(grid, _records(grid, chain(head, file)), reading, wanted)


def _fitness(lines: list[str], delimiter: str, wanted: Sequence[str]) -> tuple[float, ...]:
    """The right delimiter reveals the wanted names, and gives each row the header's length."""
    try:
        head = _head(Row(0, cells) for cells in csv.reader(lines, delimiter=delimiter))
    except csv.Error:
        head = []
    if not head:
        return (-1,)
    at, found = find_header(head, wanted)
    width = len(head[at].cells)
    agreement = float(np.mean([len(row.cells) == width for row in head[at:]]))
    return (found, width, agreement) if found else (0, agreement * (width > 1))


def _records(grid: Grid, lines: Iterable[str]) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=str(grid.delimiter), skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{grid.place(line)}: {error}; a cell that opens with a quotation mark must end with "
            "one, and double those inside it"
        ) from None


def _workbook(path: Path, reading: Reading, wanted: Sequence[str]) -> Grid:
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it cannot keep
        with _blaming(path, "is damaged, has a password, or is not an xlsx workbook"):
            size = sum(member.file_size for member in ZipFile(file).infolist())
            if size > memory_limit():
                raise ValueError(f"{path} unpacks to {size:,} bytes, more than memory can hold")
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                sheet = _chosen_sheet(path, book.worksheets, reading.sheet, wanted)
                named = f"{path}, sheet {quoted(sheet.title)}"
                grid = Grid(named if len(book.worksheets) > 1 else str(path), "row", None)
                return _filled(grid, _sheet_rows(sheet), reading, wanted)


@contextmanager
def _blaming(path: Path, fault: str, *others: type[Exception]) -> Iterator[None]:
    """Name the file in whatever a library raises about it. Our own messages start with it."""
    caught: tuple[type[Exception], ...] = (*CONTENT_ERRORS, *others)
    try:
        yield
    except caught as error:
        if isinstance(error, ValueError) and str(error).startswith(str(path)):
            raise
        raise ValueError(f"{path} {fault}: {error}") from error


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
    head = _head(_sheet_rows(sheet))
    found = find_header(head, wanted)[1] if head else -1
    return found, any(len(row.cells) > 1 for row in head[1:]), sheet.sheet_state == "visible"


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some writers state them wrongly, which would cut the table short.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _SHEET_ROWS:  # openpyxl would count up to any row number that a file states.
            raise ValueError(f"it has a row beyond the last that a sheet can have, {_SHEET_ROWS:,}")
        yield Row(number, [_as_text(value) for value in values])


def _as_text(value: Any) -> str:
    """A typed cell, in a spelling that every convention reads alike."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case float():
            return unambiguous(value)
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def _head(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if any(map(str.strip, row.cells))), HEAD_ROWS))


def _filled(grid: Grid, rows: Iterator[Row], reading: Reading, wanted: Sequence[str]) -> Grid:
    head = _head(row for row in rows if row.line >= (reading.header_row or 0))
    if not head:
        start = f" from --header-row {reading.header_row} on" if reading.header_row else ""
        raise ValueError(f"{grid.source} holds no rows of data{start}")
    at = 0 if reading.header_row else find_header(head, wanted)[0]
    grid.note([row.line for row in head[:at]], "skipped what stands above the header")
    grid.names = [tidy(cell) for cell in head[at].cells]
    if grid.delimiter is None:  # A sheet's rows end at their last cell, the header too.
        grid.names += [""] * (max(len(row.cells) for row in head[at:]) - len(grid.names))
    blocks = list(_blocks(grid, chain(head[at + 1 :], rows)))
    if not any(len(lines) for lines, _ in blocks):
        raise ValueError(f"{grid.source} holds no rows of data below its header")
    grid.lines = np.concatenate([lines for lines, _ in blocks])
    grid.columns = list(np.concatenate([cells for _, cells in blocks], axis=1))
    return grid


def _blocks(grid: Grid, rows: Iterator[Row]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """The line numbers, and the cells by column, of the rows that are not empty."""
    width, limit = len(grid.names), memory_limit()
    cells = characters = 0
    short: list[int] = []
    while block := list(islice(rows, _BLOCK_CELLS // width + 1)):
        even = [r.cells if len(r.cells) == width else _evened(grid, r, short) for r in block]
        text = np.strings.strip(np.array(even, TEXT))
        lengths = np.strings.str_len(text).sum(axis=1)
        kept = lengths > 0
        cells, characters = cells + width * int(kept.sum()), characters + int(lengths.sum())
        require_room(grid.source, cells, limit, characters)
        yield np.array([row.line for row in block])[kept], text[kept].T
    grid.note(short, "fewer cells than the header; the last columns count as empty")


def _evened(grid: Grid, row: Row, short: list[int]) -> list[str]:
    """The row at the header's length. `short` gathers the lines of data that end early."""
    width = len(grid.names)
    if grid.delimiter is not None:
        if any(map(str.strip, row.cells[width:])):
            raise ValueError(
                f"{grid.place(row.line)} has {len(row.cells)} cells, but the header has {width}; "
                f"put quotation marks around a cell that contains {grid.delimiter!r}, or give "
                "--delimiter or --header-row"
            )
        if any(grid.names[len(row.cells) :]) and any(map(str.strip, row.cells[1:])):
            short.append(row.line)
    return row.cells[:width] + [""] * (width - len(row.cells))


def _parquet(path: Path) -> Grid:
    parquet = optional("pyarrow.parquet", "parquet", f"Reading {path}")
    with path.open("rb") as file, blaming_parquet(path):
        size = parquet.read_metadata(file)
        require_room(str(path), size.num_rows * size.num_columns, memory_limit())
        frame = pd.read_parquet(file)
        if any(frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        return frame_grid(path, frame)


def blaming_parquet(path: Path) -> AbstractContextManager[None]:
    from pyarrow import ArrowException

    return _blaming(path, "is damaged or is not a Parquet file", ArrowException)


def frame_grid(path: Path, frame: Any, rows_above: int = 0) -> Grid:
    """Rows of a Parquet file. Their text is decoded only now, which can show it to be damaged."""
    if frame.empty:
        raise ValueError(f"{path} holds no rows of data")
    names = [tidy(str(name)) for name in frame.columns]
    columns = [_typed(column) for _, column in frame.items()]
    return Grid(str(path), "row", None, names, columns, rows_above + np.arange(1, len(frame) + 1))


def _typed(column: Any) -> NDArray[Any]:
    if column.dtype.kind == "M":
        return np.asarray(pd.to_datetime(column, utc=True).dt.tz_localize(None), "M8[us]")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return np.asarray(column)
    values = column.astype(object).where(column.notna(), None)
    return np.strings.strip(np.array([_as_text(value) for value in values], TEXT))
