"""Rows below the header that are not data: units, repeated headers, comments, totals, footnotes."""

from __future__ import annotations

import re

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.io.tables.dates import is_date
from dualfit.io.tables.grid import Grid
from dualfit.io.tables.header import tidy
from dualfit.io.tables.kinds import Gaps, likely_kind
from dualfit.io.tables.numbers import is_number, parse_number, read_numbers

_TOTAL = re.compile(r"(?:.*\s)?(?:sub-?)?totals?(?:\W.*)?|sum\W?|summe\W?|gesamt\w*\W?", re.I)
_STATISTIC = re.compile(r"(?:average|avg|mean|median|count|min|max|std|stdev|sd)\W?", re.I)

# A total's label stands in one of the first columns.
_LABEL_COLUMNS = 3

# Totals are often shown rounded, or are sums of values that are.
_ROUNDING = 1e-3

# The most rows of units below the header, and of totals and footnotes at the end.
_UNIT_ROWS, _FOOTER_ROWS = 2, 30


def drop_non_data_rows(grid: Grid, gaps: Gaps) -> None:
    """Each kind of row that goes leaves a note with its line numbers."""
    non_data_rows = _NonDataRows(grid, gaps)
    grid.drop(non_data_rows.repeated_headers(), "a repeat of the header")
    grid.drop(non_data_rows.comments(), "a comment")
    grid.drop(non_data_rows.units(), "a row of units")
    grid.drop(non_data_rows.footer(), "totals or notes below the data")
    grid.drop(non_data_rows.subtotals(), "a subtotal")


class _NonDataRows:
    def __init__(self, grid: Grid, gaps: Gaps) -> None:
        self._grid, self._gaps = grid, gaps
        self._kinds: dict[int, str] = {}

    def _kind(self, k: int) -> str:
        if k not in self._kinds:
            self._kinds[k] = likely_kind(self._grid.columns[k], self._gaps)
        return self._kinds[k]

    def _filled(self, row: int) -> dict[int, str]:
        cells = (column[row] for column in self._grid.columns)
        return {k: cell for k, cell in enumerate(cells) if cell not in self._gaps.among_values}

    def _misfit(self, k: int, cell: str) -> bool:
        """Whether this is a word among numbers or dates."""
        return not (is_number(cell) or is_date(cell)) and self._kind(k) != "text"

    def repeated_headers(self) -> list[int]:
        names = self._grid.names
        k = max(range(len(names)), key=lambda k: (k > 0 and bool(names[k]), -k))
        rows = np.flatnonzero(self._grid.columns[k] == names[k]).tolist() if k else []
        return [row for row in rows if [tidy(c[row]) for c in self._grid.columns] == names]

    def comments(self) -> list[int]:
        rows = np.flatnonzero(np.strings.startswith(self._grid.columns[0], "# ")).tolist()
        return [row for row in rows if len(self._filled(row)) == 1]

    def units(self) -> list[int]:
        """Leading rows with words, and no values, in the columns of numbers and dates."""
        rows: list[int] = []
        for row in range(min(_UNIT_ROWS, len(self._grid.lines) - 1)):
            cells = self._filled(row).items()
            if any((is_number(c) or is_date(c)) and self._kind(k) != "text" for k, c in cells):
                break
            if not any(self._misfit(k, cell) for k, cell in cells):
                break
            rows.append(row)
        return rows

    def footer(self) -> list[int]:
        """From the first of the last rows on which each is a footnote or a summary."""
        count = len(self._grid.lines)
        first = max(count - _FOOTER_ROWS, 1)
        end = count
        while end > first:
            row = end - 1
            if not (self._is_footnote(row) or self._is_summary(row) or self._adds_up(row, 0)):
                break
            end = row
        return list(range(end, count))

    def _is_footnote(self, row: int) -> bool:
        """Words that stand alone at the left, where they are unlike the cells above."""
        cells, columns = self._filled(row), self._grid.columns
        if len(columns) < 2 or not cells or any(self._grid.names[: min(cells)]):
            return False
        k, text = next(iter(cells.items()))
        if (columns[k][:row] == text).any() or is_number(text) or is_date(text):
            return False
        if text.endswith(":") and len(cells) == 2:
            return not np.strings.endswith(columns[k][: row // 2 + 1], ":").any()
        if any(columns[j][row] for j in range(k + 1, len(columns))):
            # An unquoted sentence falls apart at its commas.
            return self._misfit(k, text) and " " in text and not any(map(is_number, cells.values()))
        spaces = np.strings.count(columns[k][: row // 2 + 1], " ").max()
        wordless = not any(map(str.isalnum, text))
        return self._misfit(k, text) or wordless or ":" in text or text.count(" ") > spaces

    def _label(self, row: int) -> tuple[int, str]:
        """The row's first cell, if it is in a column where a label may stand."""
        cells = ((k, column[row]) for k, column in enumerate(self._grid.columns[:_LABEL_COLUMNS]))
        return next(((k, cell) for k, cell in cells if cell), (0, ""))

    def _is_summary(self, row: int) -> bool:
        """Labelled as one. "Average" and "Total" can be categories, so that is not enough."""
        k, label = self._label(row)
        if not (_TOTAL.fullmatch(label) or _STATISTIC.fullmatch(label)):
            return False
        if self._kind(k) != "text":
            return True
        if (self._grid.columns[k][:row] == label).any():
            return False
        others = [j for j, name in enumerate(self._grid.names) if name and j != k]
        words = [self._grid.columns[j][row] for j in others if self._kind(j) != "number"]
        if words:
            return not any(word not in self._gaps.among_values for word in words)
        return self._adds_up(row, 0, labelled=True) or label.casefold() in ("total", "grand total")

    def subtotals(self) -> list[int]:
        """Rows labelled as totals, which sum the rows since the last one or since the first row."""
        marked: set[int] = set()
        for column in self._grid.columns[:_LABEL_COLUMNS]:
            for word in ("otal", "OTAL"):
                marked.update(np.flatnonzero(np.strings.find(column, word) >= 0).tolist())
        rows: list[int] = []
        failures = 0
        for row in sorted(marked):
            k, label = self._label(row)
            if row and _TOTAL.fullmatch(label):
                start = rows[-1] + 1 if rows else 0
                if self._kind(k) != "text" or self._adds_up(row, start, labelled=True):
                    rows.append(row)
                elif (failures := failures + 1) > _FOOTER_ROWS:  # It is a category.
                    break
        return rows

    def _adds_up(self, row: int, start: int, labelled: bool = False) -> bool:
        """Whether each number in the row is the sum or the mean of its column from `start`.

        Without a label, one must be a sum that no single row comes near.
        """
        convincing = False
        for k, cell in self._filled(row).items():
            if not is_number(cell) or self._kind(k) != "number":
                continue
            shown = np.array(parse_number(cell)[:2])
            matched = False
            for values in self._above(k, start, row):
                total = values.sum()
                if np.isclose(shown, total, _ROUNDING, 0).any():
                    matched = True
                    convincing |= labelled or abs(total) > 3 * np.abs(values).max()
                elif np.isclose(shown, values.mean(), 10 * _ROUNDING, 0).any():
                    matched = True
                    convincing |= labelled and bool(_STATISTIC.fullmatch(self._label(row)[1]))
            if not matched:
                return False
        return convincing

    def _above(self, k: int, start: int, row: int) -> list[Floats]:
        """The column's numbers, as each decimal mark reads them."""
        cells = self._grid.columns[k][start:row].tolist()
        cells = [cell for cell in cells if cell not in self._gaps.among_values]
        readings = read_numbers(cells)[0].values() if cells else []
        return [values[~np.isnan(values)] for values in readings if not np.isnan(values).all()]
