"""CSV and TSV files: their encoding, their delimiter and their records."""

from __future__ import annotations

import codecs
import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from dualfit.io.files import STREAM_ERRORS, open_text
from dualfit.io.reading import Reading
from dualfit.io.tables.grid import Grid, Row, counted
from dualfit.io.tables.header import HEAD_ROWS, find_header
from dualfit.io.tables.rows import filled, head_of

_DELIMITERS = ",;\t|"

# The most that csv allows on every platform. A map's polygon can exceed its default of 131,072.
_LONGEST_CELL = 2**31 - 1

# How the formats that are not text begin.
_SIGNATURES = {b"PK\x03\x04": ("a workbook", ".xlsx"), b"PAR1": ("a Parquet file", ".parquet")}


def delimited_grid(path: Path, reading: Reading, wanted: Sequence[str]) -> Grid:
    csv.field_size_limit(_LONGEST_CELL)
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
    quotes: dict[str, Any] = {"quotechar": reading.quotechar or '"'}
    if reading.quotechar == "none":
        quotes = {"quoting": csv.QUOTE_NONE}
    delimiter = delimiter or max(_DELIMITERS, key=lambda mark: _fitness(head, mark, quotes, wanted))
    grid = Grid(str(path), "line", delimiter)
    # Between commas, one cell too many is more often a decimal comma, unless it is quoted as by R.
    row_names = delimiter != "," or all(line.startswith('"') for line in head if line.strip())
    return filled(grid, _records(grid, chain(head, file), quotes), reading, wanted, row_names)


def _fitness(
    lines: list[str], delimiter: str, quotes: dict[str, Any], wanted: Sequence[str]
) -> tuple[float, ...]:
    """The right delimiter reveals the wanted names, and gives each row the header's length.

    Decimal commas can split all rows alike, but not the header, which then passes for a title.
    """
    try:
        head = head_of(Row(0, cells) for cells in csv.reader(lines, delimiter=delimiter, **quotes))
    except csv.Error:
        head = []
    if not head:
        return (-1,)
    at, found = find_header(head, wanted)
    width = len(head[at].cells)
    agreement = float(np.mean([len(row.cells) == width for row in head[at:]]))
    return (found, width, agreement) if found else (0, agreement * (width > 1), -at * (width > 1))


def _records(grid: Grid, lines: Iterable[str], quotes: dict[str, Any]) -> Iterator[Row]:
    reader = csv.reader(
        lines, delimiter=str(grid.delimiter), skipinitialspace=True, strict=True, **quotes
    )
    line, joined = 1, {}
    try:
        for cells in reader:
            yield Row(line, cells)
            if reader.line_num > line:
                joined[line] = reader.line_num - line
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{grid.place(line)}: {error}; a cell that opens with a quotation mark must end with "
            "one, and double those inside it; or else give --quotechar none"
        ) from None
    grid.note(
        sorted(joined, key=lambda line: -joined[line]),
        f"quotation marks take {counted(sum(joined.values()), 'more line')} into a cell; if those "
        "are rows, give --quotechar none",
    )
