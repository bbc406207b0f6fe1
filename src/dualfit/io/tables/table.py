"""`Table`: a file's columns, found by name and read as numbers, dates or text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualfit.io.files import StrPath
from dualfit.io.reading import Reading
from dualfit.io.tables.asides import drop_asides
from dualfit.io.tables.conventions import OPTIONS, Readings, settle
from dualfit.io.tables.dates import LAST_SHORT_YEAR, has_short_year, read_dates
from dualfit.io.tables.grid import TEXT, Grid, listed, quoted
from dualfit.io.tables.header import Names, tidy
from dualfit.io.tables.kinds import Gaps, likely_kind
from dualfit.io.tables.numbers import is_number, read_numbers, unambiguous
from dualfit.io.tables.sources import read_grid

# Numbers mixed with words are categories, such as 1, 2 and "3+", if there are at most this many
# different cells and at least this share are words. Otherwise the words are mistakes.
_FEW_LEVELS, _WORD_SHARE = 20, 0.05

# Shorter labels that differ in letter case are codes, such as the genotypes AA, Aa and aa.
_SHORTEST_WORD = 3


class MissingColumnsError(ValueError):
    """The table was read, but it is not the one that was expected."""


def read_table(path: StrPath, reading: Reading | None = None, wanted: Sequence[str] = ()) -> Table:
    """Open a table. `wanted` are names that its header should have, which helps to find it."""
    reading = reading or Reading()
    grid, gaps = read_grid(Path(path), reading, wanted), Gaps(reading.missing)
    if all(column.dtype.kind == "T" for column in grid.columns):
        drop_asides(grid, gaps)
    if not len(grid.lines):
        raise ValueError(f"{path} holds no rows of data below its header")
    return Table(grid, reading, gaps)


class Table:
    """`notes` says what was skipped or assumed, and `conventions` how decimals and dates looked."""

    def __init__(self, grid: Grid, reading: Reading, gaps: Gaps) -> None:
        self._grid, self._reading, self._gaps = grid, reading, gaps
        self._names = Names(grid.names)
        self._proven: dict[str, set[str]] = {"number": set(), "date": set()}
        self.names, self.notes = grid.names, grid.notes
        self.conventions: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._grid.lines)

    def has(self, name: str) -> bool:
        return bool(self._names.matches(name))

    def find(self, names: Sequence[str]) -> list[int]:
        """Each name's column. No two names share one."""
        found = {name: self._names.matches(name) for name in names}
        for name, columns in found.items():
            if len(columns) > 1:
                raise ValueError(
                    f"{self._grid.source} has {len(columns)} columns named {quoted(name)} (numbers "
                    f"{listed(str(k + 1) for k in columns)}); rename all but one"
                )
        claims: dict[int, set[str]] = defaultdict(set)
        for name, columns in found.items():
            claims[columns[0] if columns else -1].add(name)
        absent = claims.pop(-1, set())
        for k, rivals in claims.items():
            absent |= rivals - {self.names[k]} if len(rivals) > 1 else set()
        if absent:
            raise MissingColumnsError(self._lacks([name for name in found if name in absent]))
        return [found[name][0] for name in names]

    def _lacks(self, absent: list[str]) -> str:
        names = [name for name in self.names if name]
        message = f"{self._grid.source} has no column{'s' * (len(absent) > 1)} "
        message += listed(map(quoted, absent), 30)
        if len(absent) == 1 and (close := get_close_matches(absent[0], names, 1, 0.75)):
            return f"{message}; did you mean {quoted(close[0])}?"
        message += f"; its columns are {listed(map(quoted, names))}"
        if len(names) == 1 or any(map(is_number, names)):
            message += ". If that is not its header, give --header-row or --delimiter, or add one"
        return message

    def cells(self, k: int) -> list[str]:
        """The column as it was written."""
        column = self._grid.columns[k]
        if column.dtype.kind == "f":
            return ["" if np.isnan(value) else unambiguous(value) for value in column]
        if column.dtype.kind == "M":
            return list(pd.Series(column).astype(str).where(~np.isnat(column), ""))
        return list(column.astype(TEXT, copy=False).tolist())

    def read(
        self, kinds: Mapping[int, str | None], remembered: Mapping[str, str] | None = None
    ) -> dict[int, Any]:
        """Each column as floats, dates or a `Categorical`. A kind of `None` is inferred.

        `remembered` conventions apply where the file itself leaves them open.
        """
        columns = {k: self._candidates(k, kind) for k, kind in kinds.items()}
        unsettled = {k: column for k, column in columns.items() if isinstance(column, Readings)}
        for column in unsettled.values():
            self._proven[column.kind].update(filter(None, [column.proven()]))
        for k, column in unsettled.items():
            option, proven = OPTIONS[column.kind], self._proven[column.kind]
            given = getattr(self._reading, option)
            values, chosen = settle(column, given, proven, remembered or {})
            if convention := chosen or (next(iter(proven)) if len(proven) == 1 else None):
                self.conventions[option] = convention
            columns[k] = _blank(column.kind, len(self))
            columns[k][column.rows] = values
        return columns

    def _candidates(self, k: int, declared: str | None) -> Any:
        """The column's values, or its `Readings` if they depend on a convention."""
        column = self._grid.columns[k]
        kind = declared or likely_kind(column, self._gaps)
        typed = column.dtype.kind in {"number": "fiu", "date": "M", "text": ""}[kind]
        if typed and not self._reading.missing and not np.isinf(column).any():
            return column.astype(np.float64) if kind == "number" else column
        cells = self.cells(k)
        if kind == "text":
            return self._categories(k, cells)
        if column.dtype.kind != "T":
            self._grid.columns[k] = np.array(cells, TEXT)
        rows = np.flatnonzero(~self._gaps.mask(cells, kind))
        if not len(rows):
            return _blank(kind, len(self))
        filled = cells if len(rows) == len(cells) else [cells[row] for row in rows.tolist()]
        values, units = read_numbers(filled) if kind == "number" else (read_dates(filled), {})
        readings = Readings(self._grid, k, kind, rows, values)
        wrong = readings.unreadable()
        odd = wrong.mean() >= _WORD_SHARE or len(units) > 1
        if odd and declared is None and kind == "number" and _are_levels(filled):
            self.notes.append(
                f"column {quoted(self.names[k])} mixes numbers and words, so it holds categories"
            )
            return self._categories(k, cells)
        self._require_readable(readings, wrong, declared)
        self._check_spelling(readings, units)
        return readings

    def _require_readable(
        self, column: Readings, wrong: NDArray[Any], declared: str | None
    ) -> None:
        if wrong.any():
            at, name = int(np.argmax(wrong)), self.names[column.column]
            cure = f"correct it, or give --missing {quoted(column.cell(at))} if it marks a gap"
            if column.kind == "date" and is_number(column.cell(at)):
                cure = "if it is a spreadsheet's serial number, format the column as dates"
            if declared is None:
                cure += f", or else --type {quoted(f'{name}=text')} or --ignore {quoted(name)}"
            raise ValueError(f"{column.describe(at)} is not a {column.kind}; {cure}")

    def _check_spelling(self, column: Readings, units: dict[str, int]) -> None:
        # A currency is often shown on some rows only. Any other unit would change the value.
        if len(units) > 1 and (len(units) > 2 or "" not in units or "%" in units):
            first, second = sorted(units.values())[:2]
            raise ValueError(
                f"{column.describe(second)} has another unit than {quoted(column.cell(first))} "
                "above it; write the whole column in one unit"
            )
        for unit, at in units.items():
            if unit:
                meaning = "divided by 100" if unit == "%" else f"read without {quoted(unit)}"
                self.notes.append(f"{column.describe(at)}, and others like it, are {meaning}")
        if column.kind == "date" and has_short_year(column.cell(0)):
            self.notes.append(
                f"{column.describe(0)} has a year of two digits; those are taken to run from "
                f"{LAST_SHORT_YEAR - 99} to {LAST_SHORT_YEAR}"
            )

    def _categories(self, k: int, cells: list[str]) -> Any:
        """Words that differ only in spacing or letter case get their commonest spelling."""
        codes, distinct = pd.factorize(np.array(cells, object))
        labels = [tidy(text) for text in distinct]
        keys = list(map(spelling_key, labels))
        spelling: dict[str, str] = {}
        for _, label, key in sorted(zip((-np.bincount(codes)).tolist(), labels, keys, strict=True)):
            if label not in self._gaps.among_text:
                spelling.setdefault(key, label)
        if merged := [
            (a, spelling[key])
            for a, key in zip(labels, keys, strict=True)
            if spelling.get(key, a) != a
        ]:
            self.notes.append(
                f"column {quoted(self.names[k])}: {quoted(merged[0][0])} is read as "
                f"{quoted(merged[0][1])}, because letter case does not count"
            )
        numbers = {key: number for number, key in enumerate(spelling)}
        recoded = np.array([numbers.get(key, -1) for key in keys])[codes]
        return pd.Categorical.from_codes(recoded, pd.Index(list(spelling.values()), object))


def spelling_key(label: str) -> str:
    """What the spellings of one category have in common."""
    return label.casefold() if len(label) >= _SHORTEST_WORD else label


def _are_levels(cells: list[str]) -> bool:
    """Few different cells, which recur."""
    return len(set(cells)) <= min(_FEW_LEVELS, len(cells) // 3)


def _blank(kind: str, length: int) -> NDArray[Any]:
    return np.full(length, np.nan) if kind == "number" else np.full(length, "NaT", "M8[us]")
