"""A table's cells before they have a meaning, and the words with which messages point at them."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualfit.core.arrays import Indices
from dualfit.core.workers import memory_budget

# A third of the memory of Python strings, and no padding to the longest cell.
TEXT = np.dtypes.StringDType()

# What a cell costs from reading to fitting: its text, its value, and the encoded copies.
_BYTES_PER_CELL = 48

_QUOTER = reprlib.Repr()
_QUOTER.maxstring = 60


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Grid:
    """`columns` hold text. Parquet's may also hold dates or numbers, exact ones as objects.

    `delimiter` is `None` for a format that has typed cells, and `durations` are the columns with
    cells of that type. `noun` is what `lines` count.
    """

    source: str
    noun: str
    delimiter: str | None
    names: list[str] = field(default_factory=list)
    columns: list[NDArray[Any]] = field(default_factory=list)
    lines: Indices = field(default_factory=lambda: np.empty(0, int))
    notes: list[str] = field(default_factory=list)
    durations: set[int] = field(default_factory=set)

    def place(self, line: int) -> str:
        return f"{self.source}, {self.noun} {line}"

    def note(self, lines: Sequence[int] | Indices, text: str) -> None:
        if len(lines):
            where = f"{self.noun}{'s' * (len(lines) > 1)} {listed(map(str, lines), 3)}"
            self.notes.append(f"{self.source}, {where}: {text}")

    def drop(self, rows: Sequence[int] | Indices, reason: str) -> None:
        if len(rows):
            self.note(self.lines[rows], f"skipped {reason}")
            self.columns = [np.delete(column, rows) for column in self.columns]
            self.lines = np.delete(self.lines, rows)


def memory_limit() -> int:
    """The bytes that one table may take: at least half of the memory available."""
    return 4 * memory_budget(None)


def require_room(source: str, cells: int, limit: int, text: int = 0) -> None:
    if cells * _BYTES_PER_CELL + text > limit:
        raise ValueError(
            f"{source} is too large for the {limit / 2**30:.1f} GiB of memory available: it has "
            f"at least {cells:,} cells; use fewer rows or columns"
        )


def quoted(text: object) -> str:
    return _QUOTER.repr(str(text))


def listed(items: Iterable[str], most: int = 12) -> str:
    every = list(items)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
