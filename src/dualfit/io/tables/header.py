"""Which row names the columns, and which column a name means."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from dualfit.io.tables.grid import Row

# The header is sought among this many rows that are not empty.
HEAD_ROWS = 100

# Beside a letter. "x1.1" is not "x11", and "CD4-" is not "CD4".
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[ _.-]+(?=[^\W_])|(?<=\d)[ _.-]+(?=[^\W\d_])")

# How a workbook writes a control character, such as _x000D_ for a carriage return.
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    visible = unescaped(text).replace("\ufeff", "").replace("\u200b", "").replace("\0", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def _letters(name: str) -> str:
    return _WORD_BREAK.sub("", tidy(name).casefold())


class Names:
    """Finds a name as it is, or else in another letter case, or else with other word breaks."""

    def __init__(self, names: Sequence[str]) -> None:
        self._levels: list[tuple[Callable[[str], str], dict[str, list[int]]]] = []
        spellings: list[Callable[[str], str]] = [tidy, lambda n: tidy(n).casefold(), _letters]
        for spell in spellings:
            places = defaultdict(list)
            for k, name in enumerate(names):
                if spelt := spell(name):
                    places[spelt].append(k)
            self._levels.append((spell, places))

    def matches(self, name: str) -> list[int]:
        return next(filter(None, (places.get(spell(name)) for spell, places in self._levels)), [])


def find_header(head: Sequence[Row], wanted: Sequence[str]) -> tuple[int, int]:
    """The header's index in `head`, and how many of the wanted names it has.

    It is the first row with the most of them. A title, or a pair such as "Source:, NOAA", fills too
    few cells to count.
    """
    filled = [sum(1 for cell in row.cells if cell.strip()) for row in head]
    usual = sorted(filled)[len(filled) * 3 // 4]
    names = {_letters(name) for name in wanted}
    best, most = None, 0
    for k, (row, count) in enumerate(zip(head, filled, strict=True)):
        if 2 * (count + (not row.cells[0].strip())) > usual and not _is_label(row, count):
            found = len(names.intersection(map(_letters, row.cells)))
            if best is None or found > most:
                best, most = k, found
            if most == len(names):
                break
    return best or 0, most


def _is_label(row: Row, filled: int) -> bool:
    first, *others = (cell.strip() for cell in row.cells)
    return filled == 2 and first.endswith(":") and not any(c.endswith(":") for c in others)
