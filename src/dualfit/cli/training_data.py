"""A file's rows for training: which column is the target, and which are worth learning from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualfit.cli.data import Data
from dualfit.cli.roles import FITTED, read_roles
from dualfit.io.labels import places
from dualfit.io.libsvm import read_libsvm
from dualfit.io.reading import KINDS, Reading
from dualfit.io.table_encoder import MAX_CATEGORIES
from dualfit.io.tables import Table, is_table, read_table
from dualfit.io.tables.grid import listed, quoted
from dualfit.io.tables.header import Names
from dualfit.io.tables.roles import why_useless


@dataclass(frozen=True)
class Columns:
    """The options `--target`, `--use`, `--ignore`, `--type` and `--reference`.

    `roles` are those of `--weight`, `--offset`, `--exposure`, `--group` and `--time`.
    """

    target: str | None
    use: list[str]
    ignore: list[str]
    types: list[str]
    references: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)

    def kinds(self) -> dict[str, str]:
        pairs = {setting: setting.rpartition("=") for setting in self.types}
        for setting, (name, _, kind) in pairs.items():
            if not name or kind not in KINDS:
                raise ValueError(
                    f"--type {setting}: expected COLUMN=KIND, with one of {', '.join(KINDS)}"
                )
        categories = dict.fromkeys(self._references(), "text")
        return categories | {name: kind for name, _, kind in pairs.values()}

    def reference_categories(self, X: Any) -> dict[str, str]:
        """Columns and categories as the table spells them."""
        found, columns = {}, Names(list(X.columns)) if self.references else None
        for name, category in self._references().items():
            column = X.iloc[:, at[0]] if columns and (at := columns.matches(name)) else None
            if column is None or column.dtype != "category":
                raise ValueError(f"--reference: {quoted(name)} is no text column to learn from")
            known = list(column.dropna().unique())
            if (place := places([category], known)[0]) < 0:
                raise ValueError(
                    f"--reference: column {quoted(name)} has no category {quoted(category)}; it "
                    f"has {listed(map(quoted, sorted(known)))}"
                )
            found[column.name] = known[place]
        return found

    def _references(self) -> dict[str, str]:
        pairs = {setting: setting.partition("=") for setting in self.references}
        for setting, (name, _, category) in pairs.items():
            if not (name and category):
                raise ValueError(f"--reference {setting}: expected COLUMN=CATEGORY")
        return {name: category.strip() for name, _, category in pairs.values()}


def read_training(path: Path, reading: Reading, asked: Columns, supervised: bool) -> Data:
    """Rows without a target are still there."""
    if not is_table(path) and asked == Columns(None, [], [], []):
        return Data(path, *read_libsvm(path))
    if asked.roles and supervised and asked.target is None and not is_table(path):
        raise ValueError(
            f"--{next(iter(asked.roles))} names a column of a table, but without --target "
            f"{path} is read as a LIBSVM file"
        )
    wanted = [*filter(None, [asked.target]), *asked.use, *asked.ignore, *asked.kinds()]
    table = read_table(path, reading, [*wanted, *asked.roles.values()])
    candidates, (target, y), chosen, left_out = read_asked(path, table, asked, supervised)

    features = {}
    for name, column in candidates.items():
        if reason := None if name in chosen else why_useless(name, column, len(candidates) == 1):
            left_out[name] = reason
        else:
            if column.dtype == "category":
                require_few_categories(path, name, len(column.cat.categories))
            features[name] = column
    require_features(path, features, left_out)
    data = Data(path, pd.DataFrame(features, copy=False), None, target)
    data.y = target_values(path, target, y) if supervised else None
    data = replace(data, **read_roles(table, asked.roles, data.labelled | (not supervised)))
    data.notes = table.notes + left_out_notes(left_out)
    data.left_out, data.conventions = left_out, table.conventions
    return data


class Asked(NamedTuple):
    """A `Series` for each candidate, and the target's name and values, which may be `None`.

    The `chosen` candidates were named in an option, so they stay whatever they hold.
    """

    candidates: dict[str, Any]
    target: tuple[Any, Any]
    chosen: set[str]
    left_out: dict[str, str]


def read_asked(path: Path, table: Table, asked: Columns, supervised: bool) -> Asked:
    if supervised and asked.target is None:
        names = listed(map(quoted, filter(None, table.names)), 100)
        raise ValueError(f"say which column of {path} to predict, with --target: {names}")
    named, target = asked.kinds(), table.find([asked.target] if asked.target else [])
    declared = dict(zip(table.find(list(named)), named.values(), strict=True))
    columns, left_out = _candidates(table, asked, target)
    values = table.read({k: declared.get(k) for k in [*columns, *target]})
    return Asked(
        {table.names[k]: pd.Series(values[k], copy=False) for k in columns},
        (table.names[target[0]], values[target[0]]) if target else (None, None),
        {table.names[k] for k in columns if k in declared or asked.use},
        left_out,
    )


def require_features(path: Path, features: dict[str, Any], left_out: dict[str, str]) -> None:
    if not features:
        reasons = "".join(f"; {note}" for note in left_out_notes(left_out))
        raise ValueError(f"{path} has no columns to learn from{reasons}")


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
    others = [*ignored, *target, *_not_features(table, asked, target)]
    columns = [k for k in dict.fromkeys(columns) if k not in others]
    table.find([table.names[k] for k in columns])  # Refuses a name that is there twice.
    return columns, left_out


def _not_features(table: Table, asked: Columns, target: list[int]) -> list[int]:
    """A time is a feature like any other, and a group is one if `--use` names it."""
    columns, used = {k: table.find([name])[0] for k, name in asked.roles.items()}, asked.use
    for role, k in columns.items():
        if k in target:
            raise ValueError(f"--{role} names the target, {quoted(asked.target)}")
        if role in FITTED and k in table.find(used):
            raise ValueError(
                f"--use and --{role} both name {quoted(table.names[k])}; the column of --{role} "
                "is never learnt from"
            )
    return [k for role, k in columns.items() if role in FITTED or (role == "group" and not used)]


def left_out_notes(left_out: dict[str, str]) -> list[str]:
    notes = []
    for reason in dict.fromkeys(left_out.values()):
        names = listed(quoted(name) for name, why in left_out.items() if why == reason)
        cure = " (--type COLUMN=number or =text keeps one)" if reason == "an identifier" else ""
        notes.append(f"left out {names}: {reason}{cure}")
    return notes


def require_few_categories(path: Path, name: str, count: int) -> None:
    if count > MAX_CATEGORIES:
        raise ValueError(
            f"{path}: column {quoted(name)} has {count:,} categories, above the limit of "
            f"{MAX_CATEGORIES:,}; group them, or give --ignore {quoted(name)}"
        )


def target_values(path: Path, name: str, values: Any) -> NDArray[Any]:
    if isinstance(values, pd.Categorical):
        return np.asarray(np.array([*values.categories, None], object)[values.codes])
    if values.dtype.kind == "M":
        raise ValueError(
            f"{path}: the target {quoted(name)} holds dates, but must hold numbers or classes; "
            "--type can say which"
        )
    return np.asarray(values)
