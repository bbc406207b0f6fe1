"""A file's rows, in the form that a fitted model takes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from dualfit.cli.roles import FITTED, OFFSETS, read_roles, require_columns
from dualfit.io.fingerprint import fingerprint, same_rows
from dualfit.io.labels import places
from dualfit.io.libsvm.estimators import read_rows_for
from dualfit.io.models import first_step, last_step, training_of
from dualfit.io.reading import Reading
from dualfit.io.registry import ESTIMATORS
from dualfit.io.table_encoder import TableEncoder
from dualfit.io.tables import Table, is_table, read_table
from dualfit.io.tables.grid import counted, listed, quoted
from dualfit.models import SPECS


@dataclass
class Data:
    """`X` is a data frame, or a LIBSVM file's CSR matrix. A missing target is NaN or `None`."""

    path: Path
    X: Any
    y: NDArray[Any] | None
    target: str | None = None
    notes: list[str] = field(default_factory=list)
    # Columns to copy to the output, as they were written.
    kept: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    conventions: dict[str, str] = field(default_factory=dict)
    # The columns that `--weight` and the like name, and what they give for each row.
    roles: dict[str, str] = field(default_factory=dict)
    weights: Any = None
    offset: Any = None
    groups: Any = None
    times: Any = None

    @property
    def is_table(self) -> bool:
        return not sparse.issparse(self.X)

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """Which rows have a target, and no weight of 0."""
        if self.y is None:
            return np.zeros(self.X.shape[0], bool)
        return np.asarray(~pd.isna(self.y) & (self.weights is None or self.weights > 0))

    @property
    def fit_options(self) -> dict[str, Any]:
        """The keywords of `fit` and `verify` beyond `X` and `y`."""
        given = {"sample_weight": self.weights, "offset": self.offset}
        return {name: values for name, values in given.items() if values is not None}

    def take(self, rows: NDArray[Any]) -> Data:
        X = self.X.iloc[rows] if isinstance(self.X, pd.DataFrame) else self.X[rows]
        held = {name: getattr(self, name) for name in ("y", "weights", "offset", "groups", "times")}
        return replace(self, X=X, **{k: v[rows] for k, v in held.items() if v is not None})

    def having(self, present: NDArray[np.bool_], column: str | None, also: str = "") -> Data:
        """The rows that have a value in a column, with a note about the others."""
        if present.all():
            return self
        if not present.any():
            raise ValueError(f"{self.path} has no values in the column {quoted(column)}{also}")
        others = counted(int((~present).sum()), "row")
        self.notes.append(f"{self.path}: left out {others} with no {quoted(column)}{also}")
        return self.take(np.flatnonzero(present))


def weighing(roles: Mapping[str, str]) -> str:
    """What a message about rows without a target must add."""
    return " of a weight above 0" * ("weight" in roles)


def read_for(
    model: Any,
    path: Path,
    reading: Reading,
    *,
    target: str | None = None,
    keep: list[str] | None = None,
    every_row: bool = False,
) -> Data:
    """The model's columns, and the target if the file has it.

    Unless `every_row` is set, the rows that training would leave out are left out.
    """
    first, training = first_step(model), training_of(model)
    if not (is_table(path) or target or keep or isinstance(first, TableEncoder)):
        return Data(path, *read_rows_for(first, path))
    own_target = training.target if training else None
    remembered = training.conventions if training else {}
    wanted, roles = target or own_target, training.roles if training else {}
    table = read_table(path, reading, [*_column_names(first), *filter(None, [wanted])])
    data = read_columns(model, path, table, wanted, keep or [], remembered, roles, every_row)
    if target and data.y is None:
        raise ValueError(f"{path} has no column {quoted(target)} with values to compare with")
    return data if every_row else usable_rows(data, last_step(model))


def read_columns(
    model: Any,
    path: Path,
    table: Table,
    target: str | None,
    keep: list[str],
    remembered: Mapping[str, str],
    roles: Mapping[str, str],
    every_row: bool,
) -> Data:
    first = first_step(model)
    names = _column_names(first)
    target = target if target and table.has(target) else None
    kept, others = table.find(keep), table.find([target] if target else [])
    columns = table.find(names) if names else _unnamed(table, first, path, [*kept, *others])
    kinds = getattr(first, "kinds_", ["number"] * len(columns))
    categories = getattr(first, "categories_", {})
    if hasattr(first, "terms_"):  # An additive model may read categories without an encoder.
        kinds = ["number" if each is None else "text" for each in categories]
        pairs = zip(names, categories, strict=False)
        categories = {name: list(each) for name, each in pairs if each is not None}
    known = {k: categories.get(name, ()) for name, k in zip(names, columns, strict=False)}
    values = table.read(dict(zip(columns, kinds, strict=True)), remembered, known)
    X = pd.DataFrame({name: values[k] for name, k in zip(names or columns, columns, strict=True)})
    data = Data(path, X, None, target, table.notes)
    data.kept = {table.names[k]: table.cells(k) for k in kept}
    if others:
        try:
            data.y = _targets(table, others[0], last_step(model), remembered)
        except ValueError as error:  # The rows can be predicted all the same.
            data.notes.append(f"the column {quoted(target)} is not used: {error}")
    if isinstance(first, TableEncoder):
        data.notes += _surprises(first, X)
    return _with_roles(data, table, roles, remembered, every_row, last_step(model))


def _with_roles(
    data: Data,
    table: Table,
    roles: Mapping[str, str],
    remembered: Mapping[str, str],
    every_row: bool,
    estimator: Any,
) -> Data:
    """Rows to predict need only their offsets, and no later file needs its groups or times."""
    supervised = is_classifier(estimator) or is_regressor(estimator)
    used = data.labelled if supervised else np.ones(len(table), bool)
    needed = {k: name for k, name in roles.items() if k in (OFFSETS if every_row else FITTED)}
    require_columns(table, needed)
    data = replace(data, **read_roles(table, needed, used, remembered, every_row))
    if every_row and "weight" in roles and used.any():
        try:
            data.weights = read_roles(table, {"weight": roles["weight"]}, used)["weights"]
        except ValueError as error:  # The rows can be predicted all the same.
            data.notes.append(f"every row counts once in the metrics: {error}")
    elif not every_row and (folding := {k: v for k, v in roles.items() if k not in FITTED}):
        with suppress(ValueError):
            found = read_roles(table, folding, data.labelled | (not supervised), remembered)
            data = replace(replace(data, **found), roles=dict(roles))
    return data


def usable_rows(data: Data, estimator: Any) -> Data:
    """Those with a target. A curve has no use for a row without its one `x` either."""
    if data.y is not None:
        data = data.having(data.labelled, data.target, weighing(data.roles))
    key = ESTIMATORS.name_of(estimator)
    if key and SPECS[key].traits.one_column and data.is_table:
        data = data.having(data.X.notna().all(axis=1).to_numpy(), data.X.columns[0])
    return data


def gaps_note(X: Any) -> list[str]:
    return filled_note(X.isna().sum())


def filled_note(counts: Any) -> list[str]:
    """From a `Series` of each column's gaps."""
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    columns = listed((f"{quoted(name)} ({count:,})" for name, count in counts.items()), 6)
    return [f"filled in missing values in {columns}"] if columns else []


def fingerprint_of(data: Data, model: Any) -> str:
    supervised = is_classifier(model) or is_regressor(model)
    X = data.X
    if data.fit_options:  # In float32, because a logarithm's last bit differs between machines.
        with np.errstate(over="ignore"):
            X = pd.concat([X, pd.DataFrame(data.fit_options, X.index, dtype=np.float32)], axis=1)
    return fingerprint(X, data.y if supervised else None)


def is_training_data(model: Any, data: Data, *, any_order: bool = False) -> bool | None:
    """`None` for a model that holds no fingerprint."""
    if (training := training_of(model)) is None or not training.fingerprint:
        return None
    found = fingerprint_of(data, model)
    return same_rows(found, training.fingerprint) if any_order else found == training.fingerprint


def _column_names(first: Any) -> list[str]:
    return [str(name) for name in getattr(first, "feature_names_in_", [])]


def _unnamed(table: Table, first: Any, path: Path, others: list[int]) -> list[int]:
    """The columns for a model that was fitted to a bare matrix: all of them, in their order."""
    columns = [k for k, name in enumerate(table.names) if name and k not in others]
    if len(columns) != first.n_features_in_:
        raise ValueError(
            f"the model has no column names, so {path} must have exactly its "
            f"{first.n_features_in_:,} columns, apart from --target and --keep; "
            f"it has {len(columns):,}"
        )
    return columns


def _targets(table: Table, k: int, estimator: Any, remembered: Mapping[str, str]) -> Any:
    """Labels are spelt as the model spells them. `None` if the column is empty."""
    classes = np.asarray(getattr(estimator, "classes_", []))
    kind = "number" if classes.dtype.kind in "fiu" else "text"
    own, known = classes.tolist(), list(map(str, classes))
    values = table.read({k: kind}, remembered, {k: known})[k]
    if kind == "text":
        found = zip(values.categories, places(values.categories, known), strict=True)
        labels = [text if place < 0 else own[place] for text, place in found]
        values = np.array([*labels, None], object)[values.codes]
    return None if pd.isna(values).all() else values


def _surprises(encoder: TableEncoder, X: Any) -> list[str]:
    meaning = "the commonest category" if encoder.drop_reference else "none of the known ones"
    unseen = [
        f"column {quoted(name)} has categories that training did not "
        f"({listed(map(quoted, labels), 3)}); they count as {meaning}"
        for name, labels in encoder.unseen(X).items()
    ]
    return unseen + gaps_note(X)
