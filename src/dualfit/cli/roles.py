"""Columns that say how rows count, not what to learn from: weights, offsets, groups and times."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dualfit.core.arrays import Mask
from dualfit.io.tables import Table
from dualfit.io.tables.grid import quoted

# A fit needs these, and a prediction needs the offsets.
OFFSETS = ("offset", "exposure")
FITTED = ("weight", *OFFSETS)


def read_roles(
    table: Table,
    roles: Mapping[str, str],
    used: Mask,
    remembered: Mapping[str, str] | None = None,
    every_row: bool = False,
) -> dict[str, Any]:
    """Fields of `Data`. Only `used` rows need values, but with `every_row` all need an offset."""
    columns = {role: table.find([name])[0] for role, name in roles.items()}
    found: dict[str, Any] = {"roles": dict(roles)}

    def read(role: str, kind: str | None, needed: Mask) -> Any:
        values = table.read({columns[role]: kind}, remembered)[columns[role]]
        require(role, needed & pd.isna(values), "a value in every row")
        return values

    def require(role: str, wrong: Mask, what: str) -> None:
        if wrong.any():
            others = f" ({wrong.sum():,} rows are like this)" * (int(wrong.sum()) > 1)
            cell = table.describe(columns[role], int(wrong.argmax()))
            raise ValueError(f"{cell}: --{role} needs {what}{others}")

    if "weight" in roles:
        weights = read("weight", "number", used)
        require("weight", used & (weights < 0), "numbers that are not negative")
        found["weights"] = np.where(used, weights, 0.0)
        used = used & (weights > 0)
    needed = used | every_row
    if "offset" in roles:
        found["offset"] = np.where(needed, read("offset", "number", needed), 0.0)
    if "exposure" in roles:
        exposure = read("exposure", "number", needed)
        require("exposure", needed & (exposure <= 0), "numbers above 0")
        found["offset"] = found.get("offset", 0.0) + np.log(np.where(needed, exposure, 1.0))
    if "group" in roles:
        found["groups"] = pd.factorize(read("group", "text", used))[0]
    if "time" in roles:
        found["times"] = read("time", None, used)
        if isinstance(found["times"], pd.Categorical):
            require("time", used, "dates or numbers")
    table.notes[:] = dict.fromkeys(table.notes)  # A time or a group may have been read before.
    return found


def require_columns(table: Table, roles: Mapping[str, str]) -> None:
    """For a saved model, whose user may not know what it was trained with."""
    for role, name in roles.items():
        try:
            table.find([name])
        except ValueError as error:
            unit = {"exposure": "; a column of 1s gives rates"}.get(role, "")
            cause = f"the model was trained with --{role} {quoted(name)}{unit}"
            raise type(error)(f"{error} ({cause})") from None
