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
from dualfit.io.labels import booleans, spelling_keys
from dualfit.io.reading import Reading
from dualfit.io.tables.conventions import OPTIONS, Readings, note_decimal_commas, settle
from dualfit.io.tables.dates import LAST_SHORT_YEAR, has_short_year, read_dates
from dualfit.io.tables.grid import TEXT, Grid, listed, quoted
from dualfit.io.tables.header import Names, tidy
from dualfit.io.tables.kinds import NULLS, Gaps, likely_kind
from dualfit.io.tables.non_data_rows import drop_non_data_rows
from dualfit.io.tables.numbers import is_number, parse_duration, read_numbers, unambiguous
from dualfit.io.tables.sources import read_grid
from dualfit.io.tables.typed import as_text

# Numbers mixed with words are categories, such as 1, 2 and "3+", if there are at most this many
# different cells and at least this share are words. Otherwise the words are mistakes.
_FEW_LEVELS, _WORD_SHARE = 20, 0.05


class MissingColumnsError(ValueError):
    """The table was read, but it is not the one that was expected."""


def read_table(path: StrPath, reading: Reading | None = None, wanted: Sequence[str] = ()) -> Table:
    """Open a table. `wanted` are names that its header should have, which helps to find it."""
    reading = reading or Reading()
    grid, gaps = read_grid(Path(path), reading, wanted), Gaps(reading.missing)
    if all(column.dtype.kind == "T" for column in grid.columns):
        drop_non_data_rows(grid, gaps)
    if not len(grid.lines):
        raise ValueError(f"{path} holds no rows of data below its header")
    return Table(grid, reading, gaps)


class Table:
    """`notes` says what was skipped or assumed, and `conventions` how decimals and dates looked."""

    def __init__(self, grid: Grid, reading: Reading, gaps: Gaps) -> None:
        self._grid, self._reading, self._gaps = grid, reading, gaps
        self._names = Names(grid.names)
        self._proven: dict[str, set[str]] = {"number": set(), "date": set()}
        self._nulls: dict[str, list[str]] = defaultdict(list)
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
        if column.dtype.kind == "O":
            return list(map(as_text, column))
        return list(column.astype(TEXT, copy=False).tolist())

    def describe(self, k: int, row: int) -> str:
        """A cell and its place, for a message."""
        place, cell = self._grid.place(self._grid.lines[row]), self.cells(k)[row]
        return f"{place}: {quoted(cell) if cell else 'nothing'} in column {quoted(self.names[k])}"

    def read(
        self,
        kinds: Mapping[int, str | None],
        remembered: Mapping[str, str] | None = None,
        categories: Mapping[int, Sequence[str]] | None = None,
    ) -> dict[int, Any]:
        """Each column as floats, dates or a `Categorical`. A kind of `None` is inferred.

        `remembered` conventions apply where the file itself leaves them open. A model's
        `categories` decide whether NA is one, so that each file reads as its training file did.
        """
        known = categories or {}
        columns = {k: self._candidates(k, kind, known.get(k)) for k, kind in kinds.items()}
        self._note_nulls()
        unsettled = {k: column for k, column in columns.items() if isinstance(column, Readings)}
        for column in unsettled.values():
            self._proven[column.kind].update(filter(None, [column.proven()]))
        if self._reading.decimal != ",":
            inferred = [column for k, column in unsettled.items() if kinds[k] is None]
            note_decimal_commas(inferred, self._proven["number"])
        for k, column in unsettled.items():
            option, proven = OPTIONS[column.kind], self._proven[column.kind]
            given = getattr(self._reading, option)
            values, chosen = settle(column, given, proven, remembered or {})
            if convention := chosen or (next(iter(proven)) if len(proven) == 1 else None):
                self.conventions[option] = convention
            columns[k] = _blank(column.kind, len(self))
            columns[k][column.rows] = values
        return columns

    def _candidates(self, k: int, declared: str | None, known: Sequence[str] | None) -> Any:
        """The column's values, or its `Readings` if they depend on a convention."""
        column = self._grid.columns[k]
        declared = declared or ("number" if k in self._grid.durations else None)
        kind = declared or likely_kind(column, self._gaps)
        if column.dtype.kind in {"number": "fiuO", "date": "M", "text": ""}[kind]:
            typed = column.astype(np.float64 if kind == "number" else column.dtype)
            if self._reading.missing:
                typed[self._gaps.mask(self.cells(k))] = None
            if not np.isinf(typed).any():
                return typed
        cells = self.cells(k)
        if kind == "text":
            return self._categories(k, cells, known)
        if column.dtype.kind != "T":
            self._grid.columns[k] = np.array(cells, TEXT)
        rows = np.flatnonzero(~self._gaps.mask(cells))
        if not len(rows):
            return _blank(kind, len(self))
        filled = cells if len(rows) == len(cells) else [cells[row] for row in rows.tolist()]
        values, units = read_numbers(filled) if kind == "number" else (read_dates(filled), {})
        readings = Readings(self._grid, k, kind, rows, values)
        if kind == "number":
            self._read_other_numbers(readings, filled)
        wrong = readings.unreadable()
        odd = wrong.mean() >= _WORD_SHARE or len(units) > 1
        if odd and declared is None and kind == "number" and _are_levels(filled):
            self.notes.append(
                f"column {quoted(self.names[k])} mixes numbers and words, so it holds categories"
            )
            return self._categories(k, cells, known)
        self._require_readable(readings, wrong, declared)
        self._check_spelling(readings, units)
        return readings

    def _read_other_numbers(self, column: Readings, cells: list[str]) -> None:
        """Booleans or durations, if more of the cells are those than plain numbers."""
        if (wrong := column.unreadable()).any():
            truths = booleans(cells)
            values = np.array(truths or list(map(parse_duration, cells)))
            if np.isnan(values).sum() < wrong.sum():
                column.values = dict.fromkeys(".,", values)
                at = int(np.argmax(wrong & ~np.isnan(values)))
                meaning = "1 or 0" if truths else "seconds"
                self.notes.append(f"{column.describe(at)}, and others like it, count as {meaning}")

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

    def _categories(self, k: int, cells: list[str], known: Sequence[str] | None) -> Any:
        """The spellings of one word, or of one boolean, become the commonest of them."""
        codes, distinct = pd.factorize(np.array(cells, object))
        own = {tidy(label): label for label in sorted(known or (), key=lambda a: a == tidy(a))}
        labels = [own.get(label, label) for label in map(tidy, distinct)]
        gaps = self._gaps.always | self._null_words(k, labels, known)
        filled = [label for label in labels if label not in gaps]
        keys = dict(zip(filled, spelling_keys(filled), strict=True))
        spelling: dict[str, str] = {}
        for _, label in sorted(zip((-np.bincount(codes)).tolist(), labels, strict=True)):
            if label in keys:
                spelling.setdefault(keys[label], label)
        if merged := [(a, spelling[key]) for a, key in keys.items() if spelling[key] != a]:
            reason = "they are one boolean" if booleans(filled) else "letter case does not count"
            self.notes.append(
                f"column {quoted(self.names[k])}: {quoted(merged[0][0])} is read as "
                f"{quoted(merged[0][1])}, because {reason}"
            )
        numbers = {key: number for number, key in enumerate(spelling)}
        recoded = np.array([numbers[keys[a]] if a in keys else -1 for a in labels])[codes]
        return pd.Categorical.from_codes(recoded, pd.Index(list(spelling.values()), object))

    def _null_words(self, k: int, labels: list[str], known: Sequence[str] | None) -> set[str]:
        """The labels such as NA that are gaps. A format with typed cells has nulls of its own."""
        words = set(NULLS.intersection(labels)) - self._gaps.always - {*self._reading.not_missing}
        if known is not None:
            kept = {label.casefold() for label in known}
            return {word for word in words if word.casefold() not in kept}
        for word in sorted(words):
            self._nulls[word].append(self.names[k])
        return words if self._grid.delimiter else set()

    def _note_nulls(self) -> None:
        meaning = "missing; --not-missing" if self._grid.delimiter else "a category; --missing"
        for word, names in self._nulls.items():
            where = listed(map(quoted, names), 3)
            self.notes.append(f"{word!r} in {where} counts as {meaning} {word!r} changes that")
        self._nulls.clear()


def _are_levels(cells: list[str]) -> bool:
    """Few different cells, which recur."""
    return len(set(cells)) <= min(_FEW_LEVELS, len(cells) // 3)


def _blank(kind: str, length: int) -> NDArray[Any]:
    return np.full(length, np.nan) if kind == "number" else np.full(length, "NaT", "M8[us]")
