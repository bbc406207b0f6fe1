"""Which cells are gaps, and whether a column holds numbers, dates or text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualfit.io.tables.dates import is_date
from dualfit.io.tables.numbers import is_number, parse_number

_ERRORS = "#CALC! #DIV/0! #N/A #NA #NAME? #NULL! #NUM! #REF! #SPILL! #VALUE! #ERROR! #NV #WERT!"
# How programs write a null into text. Among categories these can be values too: NA is Namibia.
NULLS = frozenset(["NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", r"\N"])
# Among numbers or dates these can only be gaps. Among categories they are values.
_AMONG_VALUES = "- -- – — . .. ? $- na n.a. nan -nan null none nil missing"

# The cells that decide a column's kind, spread evenly over it. All are checked afterwards.
_SAMPLE = 64


class Gaps:
    """The spellings of a missing value, with the user's own."""

    def __init__(self, own: Iterable[str] = ()) -> None:
        self.always = frozenset(["", *_ERRORS.split(), *map(str.strip, own)])
        words = _AMONG_VALUES.split()
        self.among_values = self.always.union(
            NULLS, words, map(str.upper, words), map(str.title, words)
        )

    def mask(self, cells: list[str]) -> NDArray[np.bool_]:
        """The gaps among numbers or dates."""
        return np.fromiter(map(self.among_values.__contains__, cells), bool, len(cells))


def likely_kind(column: NDArray[Any], gaps: Gaps) -> str:
    """What most of the cells are, or most of the distinct ones. An empty column is text."""
    if column.dtype.kind != "T":
        return "date" if column.dtype.kind == "M" else "number"
    cells = _spread(column, gaps)
    if len(cells) < _SAMPLE // 4:
        cells = _spread(column[~gaps.mask(column.tolist())], gaps)
    counts = Counter(cells)
    if counts and all(map(is_date, counts)):  # First, because 20240329 is a number too.
        return "date"
    if counts and all(cell.removeprefix("-").replace(".", "", 1).isdecimal() for cell in counts):
        return "number"
    numbers = list(filter(is_number, counts))
    words = {unit for cell in numbers if (unit := parse_number(cell)[2]).isalpha()}
    if len(words) > 2:  # "12 Elm" and "3 Oak" are no measurements.
        return "text"
    for kind, fitting in (("number", numbers), ("date", list(filter(is_date, counts)))):
        if 2 * len(fitting) > len(counts) or 2 * sum(map(counts.__getitem__, fitting)) > len(cells):
            return kind
    return "text"


def _spread(column: NDArray[Any], gaps: Gaps) -> list[str]:
    step = max(len(column) // _SAMPLE, 1)
    return [cell for cell in column[::step].tolist() if cell not in gaps.among_values]
