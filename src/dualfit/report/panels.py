"""The pieces of a page. Their text is plain, and the template escapes it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Picture:
    """`draw` takes Matplotlib's axes. `height` is in inches, and a `wide` one has its own row."""

    title: str
    caption: str
    draw: Callable[[Any], None]
    height: float = 3.2
    wide: bool = False


@dataclass(frozen=True)
class Table:
    """The first cell names its row. `bars`, from −1 to 1, fill one more column than the cells.

    `remarks` stand in small print under the rows' names.
    """

    title: str
    caption: str
    headers: list[str]
    rows: list[list[str]]
    bars: list[float] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


Panel: TypeAlias = Picture | Table
