"""Choosing among a column's readings: 1,234 by decimal mark, and 01/02/2024 by date order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualfit.core.arrays import Indices
from dualfit.io.tables.grid import Grid, listed, quoted

OPTIONS = {"number": "decimal", "date": "dates"}


@dataclass
class Readings:
    """The values of a column's filled cells under each convention, NaN or NaT where it fails."""

    grid: Grid
    column: int
    kind: str
    rows: Indices
    values: dict[str, NDArray[Any]]

    def cell(self, at: int) -> str:
        return str(self.grid.columns[self.column][self.rows[at]])

    def describe(self, at: int) -> str:
        place, name = self.grid.place(self.grid.lines[self.rows[at]]), self.grid.names[self.column]
        return f"{place}: {quoted(self.cell(at))} in column {quoted(name)}"

    def unreadable(self) -> NDArray[np.bool_]:
        return np.asarray(np.all([np.isnan(values) for values in self.values.values()], axis=0))

    def possible(self) -> list[str]:
        """The conventions that read every cell."""
        return [name for name, values in self.values.items() if not np.isnan(values).any()]

    def proven(self) -> str | None:
        possible = self.possible()
        if self.grid.delimiter is None and possible == ["."]:
            # A workbook's own numbers say nothing about those that were typed in as text.
            cells = self.grid.columns[self.column]
            return "." if (np.strings.find(cells, ",") >= 0).any() else None
        return possible[0] if len(possible) == 1 else None

    def decimal_comma(self) -> int | None:
        """The first cell that is a number only if its comma is a decimal mark, such as 1,2."""
        if self.kind != "number" or "." in self.possible():
            return None
        commas = np.strings.find(self.grid.columns[self.column][self.rows], ",") >= 0
        commas &= np.isnan(self.values.get(".", np.nan))
        return int(np.argmax(commas)) if commas.any() else None


def note_decimal_commas(columns: list[Readings], proven: set[str]) -> None:
    """Where points are the rule, 1,2 may well be two answers to one question."""
    doubtful = [
        (column, at)
        for column in columns
        if column.grid.delimiter in (",", None) or "." in proven or not column.possible()
        if (at := column.decimal_comma()) is not None
    ]
    if doubtful:
        (first, at), grid = doubtful[0], doubtful[0][0].grid
        names = listed(quoted(grid.names[column.column]) for column, _ in doubtful)
        grid.notes.append(
            f"{first.describe(at)} is taken as {_shown(first.values[','][at])}; if the commas in "
            f"{names} are not decimal marks, give --type COLUMN=text"
        )


def settle(
    column: Readings, given: str | None, proven: set[str], remembered: Mapping[str, str]
) -> tuple[NDArray[Any], str | None]:
    """The values, and the convention if it had to be chosen.

    The column itself decides, or else the option, the file's other columns (`proven`), or the
    model's training file (`remembered`).
    """
    possible, option = column.possible(), OPTIONS[column.kind]
    if column.kind == "date":
        _require_one_order(column, given, possible)
    elif column.grid.delimiter is None and column.proven() is None:
        possible = []
    names = possible or list(column.values)
    merged = column.values[names[0]]
    open_cells = np.zeros(len(merged), bool)
    for name in names[1:]:
        other = column.values[name]
        open_cells |= ~np.isnan(merged) & ~np.isnan(other) & (merged != other)
        merged = np.where(np.isnan(merged), other, merged)
    if not open_cells.any():
        return merged, None

    at = int(np.argmax(open_cells))
    mixed, doubtful = not column.possible(), False
    choice = given or (next(iter(proven)) if len(proven) == 1 and not mixed else None)
    if choice not in names:
        choice = None if mixed else _customary(column, at, open_cells, remembered.get(option))
        if choice not in names:
            meanings = [f"{_shown(column.values[n][at])} (--{option} {n})" for n in names]
            raise ValueError(f"{column.describe(at)} could be {' or '.join(meanings)}; say which")
        # Between commas, a point is a decimal point as a matter of course.
        doubtful = column.grid.delimiter != "," or column.kind == "date"
    if not given and (doubtful or (column.kind == "number" and choice not in column.cell(at))):
        column.grid.notes.append(
            f"{column.describe(at)} is taken as {_shown(column.values[choice][at])}; "
            f"if that is wrong, give --{option}"
        )
    return np.where(open_cells, column.values[choice], merged), choice


def _customary(
    column: Readings, at: int, open_cells: NDArray[np.bool_], remembered: str | None
) -> str | None:
    if column.kind == "date":
        return remembered or ("dmy" if column.cell(at).count(".") >= 2 else None)
    cells = column.grid.columns[column.column][column.rows[open_cells]]
    points_only = not (np.strings.find(cells, ",") >= 0).any()
    if points_only and column.grid.delimiter == ",":
        return "."
    return remembered or ("." if points_only and column.grid.delimiter != ";" else None)


def _require_one_order(column: Readings, given: str | None, possible: list[str]) -> None:
    if given and given not in possible:
        at = int(np.argmax(np.isnan(column.values[given])))
        raise ValueError(f"{column.describe(at)} is not a date in the order of --dates {given}")
    if not possible:
        first, second = sorted(int(np.argmax(np.isnan(column.values[o]))) for o in ("dmy", "mdy"))
        raise ValueError(
            f"{column.describe(second)} and {quoted(column.cell(first))} above it put day and "
            "month in different orders; write all dates one way, such as 2024-03-29"
        )


def _shown(value: Any) -> str:
    return str(value.astype("M8[D]")) if isinstance(value, np.datetime64) else f"{value:.15g}"
