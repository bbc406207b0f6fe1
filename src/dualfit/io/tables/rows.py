"""The rows of a text file or a sheet, gathered into a `Grid` below their header.

They are read one by one, because a row's length and its line number are evidence that a data frame
no longer holds, and because the size must be checked before the memory is spent.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualfit.io.reading import Reading
from dualfit.io.tables.grid import TEXT, Grid, Row, memory_limit, require_room
from dualfit.io.tables.header import HEAD_ROWS, find_header, tidy

# Cells held as Python strings at a time.
_BLOCK_CELLS = 1 << 16


def head_of(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if any(map(str.strip, row.cells))), HEAD_ROWS))


def filled(
    grid: Grid,
    rows: Iterator[Row],
    reading: Reading,
    wanted: Sequence[str],
    row_names: bool = False,
) -> Grid:
    """`row_names` is whether the header may lack its first cell, as R's `write.table` has it."""
    head = head_of(row for row in rows if row.line >= (reading.header_row or 0))
    if not head:
        start = f" from --header-row {reading.header_row} on" if reading.header_row else ""
        raise ValueError(f"{grid.source} holds no rows of data{start}")
    at = 0 if reading.header_row else find_header(head, wanted)[0]
    grid.note([row.line for row in head[:at]], "skipped what stands above the header")
    grid.names = [tidy(cell) for cell in head[at].cells]
    if grid.delimiter is None:  # A sheet's rows end at their last cell, the header too.
        grid.names += [""] * (max(len(row.cells) for row in head[at:]) - len(grid.names))
    elif row_names and _start_with_names(head[at + 1 :], len(grid.names)):
        grid.names.insert(0, "")
        grid.note([head[at].line], "the header is one cell short, so rows start with a row name")
    blocks = list(_blocks(grid, chain(head[at + 1 :], rows)))
    if not any(len(lines) for lines, _ in blocks):
        raise ValueError(f"{grid.source} holds no rows of data below its header")
    grid.lines = np.concatenate([lines for lines, _ in blocks])
    grid.columns = list(np.concatenate([cells for _, cells in blocks], axis=1))
    return grid


def _start_with_names(rows: list[Row], width: int) -> bool:
    """Whether each has a first cell of its own and `width` more, not just a trailing delimiter."""
    names = {row.cells[0] for row in rows if len(row.cells) == width + 1}
    return len(names) == len(rows) and any(row.cells[-1].strip() for row in rows)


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
                f"put quotation marks around a cell that contains {grid.delimiter!r}, name "
                "every column, or give --delimiter or --header-row"
            )
        if any(grid.names[len(row.cells) :]) and any(map(str.strip, row.cells[1:])):
            short.append(row.line)
    return row.cells[:width] + [""] * (width - len(row.cells))
