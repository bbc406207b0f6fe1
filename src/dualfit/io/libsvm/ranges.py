"""`svm-scale`'s linear maps, and the range file that keeps them.

y                   this section only if the labels are scaled
lower upper
least greatest
x
lower upper
index least greatest      a line for each column that is not constant
"""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.io.files import StrPath, open_plain, replacing
from dualfit.io.libsvm import MAX_COLUMNS, number_or_nan, warn_if_cut


class Stretch(NamedTuple):
    """Takes `least` to `lower` and `greatest` to `upper`. The first two may be arrays."""

    least: Any
    greatest: Any
    lower: float
    upper: float

    def __call__(self, values: Floats) -> Floats:
        """In LIBSVM's order of operations, because rounding decides which values become 0."""
        least, greatest, lower, upper = self
        with np.errstate(all="ignore"):
            between = lower + (upper - lower) * (values - least) / (greatest - least)
        return np.where(values == least, lower, np.where(values == greatest, upper, between))

    def at(self, places: Indices) -> Stretch:
        return self._replace(least=self.least[places], greatest=self.greatest[places])


@dataclass(frozen=True)
class Ranges:
    """`x` has an entry for each of `columns`, which ascend and count from 0."""

    columns: Indices
    x: Stretch
    y: Stretch | None


def write_ranges(ranges: Ranges, path: StrPath) -> None:
    x, y, pair = ranges.x, ranges.y, "{:.17g} {:.17g}".format
    lines = [] if y is None else ["y", pair(y.lower, y.upper), pair(y.least, y.greatest)]
    lines += ["x", pair(x.lower, x.upper)]
    lines += map("{} {}".format, ranges.columns + 1, map(pair, x.least, x.greatest))
    with replacing(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


def read_ranges(path: StrPath) -> Ranges:
    """Bad content raises a `ValueError` that names the file and line."""
    with open_plain(path) as file:
        text = file.readlines()
    lines = [(at, words) for at, line in enumerate(text, 1) if (words := line.split())]
    y = None
    if len(lines) > 3 and lines[0][1] == ["y"]:
        (lower, upper), (least, greatest) = _intervals(lines[1:3], "two numbers", 2, path)
        y, lines = Stretch(least, greatest, lower, upper), lines[3:]
    if len(lines) < 2 or lines[0][1] != ["x"]:
        raise ValueError(f"{path} is not a range file: it lacks the line x and the limits after it")
    ((lower, upper),) = _intervals(lines[1:2], "two numbers", 2, path)
    columns: dict[int, list[float]] = {}
    entries = _intervals(lines[2:], "an index and two numbers", 3, path)
    for (at, _), (index, *ends) in zip(lines[2:], entries, strict=True):
        if not (index.is_integer() and 1 <= index <= MAX_COLUMNS) or index - 1 in columns:
            raise ValueError(f"{path}, line {at}: the index {index:g} is repeated or impossible")
        columns[int(index) - 1] = ends
    warn_if_cut(text, path)
    varying = sorted(column for column, (low, high) in columns.items() if low < high)
    lows, highs = np.reshape([columns[column] for column in varying], (-1, 2)).T
    return Ranges(np.array(varying, np.intp), Stretch(lows, highs, lower, upper), y)


def _intervals(
    lines: list[tuple[int, list[str]]], expected: str, count: int, path: StrPath
) -> Iterator[list[float]]:
    """Each line's `count` numbers, of which the last two are the ends of an interval."""
    for at, words in lines:
        numbers = [number_or_nan(word) for word in words]
        if len(numbers) != count or not np.isfinite(numbers).all() or numbers[-2] > numbers[-1]:
            found = reprlib.repr(" ".join(words))
            raise ValueError(
                f"{path}, line {at}: expected {expected}, low then high; found {found}"
            )
        yield numbers
