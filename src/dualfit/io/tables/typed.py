"""What the formats with typed cells share, which other libraries parse for us."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dualfit.io.files import CONTENT_ERRORS
from dualfit.io.tables.numbers import unambiguous


def as_text(value: Any) -> str:
    """A typed cell, in a spelling that every convention reads alike."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case float():
            return unambiguous(value)
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


@contextmanager
def blaming(path: Path, fault: str, *others: type[Exception]) -> Iterator[None]:
    """Name the file in whatever a library raises about it. Our own messages start with it."""
    caught: tuple[type[Exception], ...] = (*CONTENT_ERRORS, *others)
    try:
        yield
    except caught as error:
        if isinstance(error, ValueError) and str(error).startswith(str(path)):
            raise
        raise ValueError(f"{path} {fault}: {error}") from error
