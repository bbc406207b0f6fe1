"""Columns that a model cannot learn from."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

# An identifier may repeat now and then, as when a row was entered twice.
DISTINCT_SHARE = 0.9

# Numbers identify rows only if the name says so: all populations may differ too.
_IDENTIFIER = re.compile(
    r"(.* )?(id|pid|uid|key|no|nr|code)|id .*|#|index|idx|order|obs|row ?(names?)?|unnamed \d+"
    r"|(account|case|customer|invoice|order|phone|record|row|serial) (number|num)"
)
# A long count from 0 or 1 is the row number, unless it is named as a position or a time.
_LONG_COUNT = 50
_POSITION = re.compile(
    r"[txz]\d*|.*\b(time|day|week|month|quarter|year|hour|period|step|age)s?\b.*"
)


def why_useless(name: str, column: Any, alone: bool) -> str | None:
    """The reason to leave out a `Series`, if any. `alone` is whether it is the only candidate."""
    filled = column.dropna()
    distinct = filled.nunique()
    if not distinct:
        return "empty"
    if distinct == 1 and len(filled) == len(column):
        return "the same in every row"
    if distinct < DISTINCT_SHARE * len(filled) or distinct < 3 or column.dtype.kind == "M":
        return None
    if column.dtype.kind != "f":
        return "an identifier"
    values = filled.to_numpy()
    if alone or np.any(values % 1):
        return None
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|#", name)).lower()
    counts = (
        distinct >= _LONG_COUNT and values.min() in (0, 1) and np.ptp(values) == len(column) - 1
    )
    counts = counts and not _POSITION.fullmatch(words) and not _POSITION.fullmatch(name.lower())
    return "an identifier" if counts or _IDENTIFIER.fullmatch(words) else None
