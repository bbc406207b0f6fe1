"""A file's rows for training: which column is the target, and which are worth learning from."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualfit.cli.data import Data
from dualfit.io.libsvm import read_libsvm
from dualfit.io.reading import KINDS, Reading
from dualfit.io.table_encoder import MAX_CATEGORIES
from dualfit.io.tables import Table, is_table, read_table
from dualfit.io.tables.grid import listed, quoted
from dualfit.io.tables.roles import why_useless


@dataclass(frozen=True)
class Columns:
    """The options `--target`, `--use`, `--ignore` and `--type`."""

    target: str | None
    use: list[str]
    ignore: list[str]
    types: list[str]

    def kinds(self) -> dict[str, str]:
        pairs = {setting: setting.rpartition("=") for setting in self.types}
        for setting, (name, _, kind) in pairs.items():
            if not name or kind not in KINDS:
                raise ValueError(
                    f"--type {setting}: expected COLUMN=KIND, with one of {', '.join(KINDS)}"
                )
        return {name: kind for name, _, kind in pairs.values()}


def read_training(path: Path, reading: Reading, asked: Columns, supervised: bool) -> Data:
    """Rows without a target are still there."""
    if not is_table(path) and asked == Columns(None, [], [], []):
        return Data(path, *read_libsvm(path))
    named = asked.kinds()
    wanted = [*filter(None, [asked.target]), *asked.use, *asked.ignore, *named]
    table = read_table(path, reading, wanted)
    if supervised and asked.target is None:
        names = listed(map(quoted, filter(None, table.names)), 100)
        raise ValueError(f"say which column of {path} to predict, with --target: {names}")
    target = table.find([asked.target] if asked.target else [])
    declared = dict(zip(table.find(list(named)), named.values(), strict=True))
    columns, left_out = _candidates(table, asked, target)
    values = table.read({k: declared.get(k) for k in [*columns, *target]})

    features = {}
    for k in columns:
        name, column = table.names[k], pd.Series(values[k], copy=False)
        chosen = k in declared or asked.use
        if reason := None if chosen else why_useless(name, column, len(columns) == 1):
            left_out[name] = reason
        else:
            _require_few_categories(path, name, column)
            features[name] = column
    if not features:
        reasons = "".join(f"; {note}" for note in _left_out_notes(left_out))
        raise ValueError(f"{path} has no columns to learn from{reasons}")
    data = Data(path, pd.DataFrame(features, copy=False), None)
    data.notes = table.notes + _left_out_notes(left_out)
    data.left_out, data.conventions = left_out, table.conventions
    if target:
        data.target = table.names[target[0]]
        data.y = _target_values(path, data.target, values[target[0]]) if supervised else None
    return data


def _candidates(
    table: Table, asked: Columns, target: list[int]
) -> tuple[list[int], dict[str, str]]:
    """The columns that the options leave, and why the others that hold something go."""
    ignored = table.find(asked.ignore)
    if set(ignored) & set(target):
        raise ValueError(f"--ignore names the target, {quoted(asked.target)}")
    left_out = {table.names[k]: "ignored as asked" for k in ignored}
    if asked.use:
        columns = table.find(asked.use)
        if set(columns) & set(target):
            raise ValueError(f"--use names the target, {quoted(asked.target)}")
    else:
        columns = [k for k, name in enumerate(table.names) if name]
        for k, name in enumerate(table.names):
            if not name and any(table.cells(k)):
                left_out[f"column {k + 1}"] = "without a name"
    columns = [k for k in dict.fromkeys(columns) if k not in ignored and k not in target]
    table.find([table.names[k] for k in columns])  # Refuses a name that is there twice.
    return columns, left_out


def _left_out_notes(left_out: dict[str, str]) -> list[str]:
    notes = []
    for reason in dict.fromkeys(left_out.values()):
        names = listed(quoted(name) for name, why in left_out.items() if why == reason)
        cure = " (--type COLUMN=number or =text keeps one)" if reason == "an identifier" else ""
        notes.append(f"left out {names}: {reason}{cure}")
    return notes


def _require_few_categories(path: Path, name: str, column: Any) -> None:
    if column.dtype == "category" and (count := len(column.cat.categories)) > MAX_CATEGORIES:
        raise ValueError(
            f"{path}: column {quoted(name)} has {count:,} categories, above the limit of "
            f"{MAX_CATEGORIES:,}; group them, or give --ignore {quoted(name)}"
        )


def _target_values(path: Path, name: str, values: Any) -> NDArray[Any]:
    if isinstance(values, pd.Categorical):
        return np.asarray(np.array([*values.categories, None], object)[values.codes])
    if values.dtype.kind == "M":
        raise ValueError(
            f"{path}: the target {quoted(name)} holds dates, but must hold numbers or classes; "
            "--type can say which"
        )
    return np.asarray(values)
