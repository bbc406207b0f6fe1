"""The user's `X`, a column at a time, and the choice of a term for each."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from dualfit.core.arrays import DAY, Floats, dense
from dualfit.core.devices import to_host
from dualfit.core.memory import require_matrices
from dualfit.core.parameters import require_integer, require_number
from dualfit.models.additive.terms import Term, Text, fitted_terms
from dualfit.operators.dask import gathered

# By default, a column of numbers with more distinct values than this gets a curve.
_FEW_VALUES = 10
# Beyond this range or its reciprocal, the products of a curve's basis functions overflow.
_WIDEST = 1e60


class Columns:
    """Of a data frame or an array. With `reset`, `model` records their number and names."""

    def __init__(self, model: Any, X: Any, reset: bool = False) -> None:
        X = gathered(to_host(X))
        if hasattr(X, "column_names") and hasattr(X, "to_pandas"):  # pyarrow
            X = X.to_pandas()
        if hasattr(X, "iloc") and X.ndim == 2 and 0 not in X.shape:
            self._columns = [column for _, column in X.items()]
        elif hasattr(X, "get_columns") and 0 not in X.shape:  # polars
            self._columns = [column.to_numpy() for column in X.get_columns()]
        else:
            mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
            given = np.array(X, object) if mixed else X
            A = check_array(given, "csc", dtype=None, ensure_all_finite=False, estimator=model)
            self._columns = list((dense(A) if sparse.issparse(A) else A).T)
            X = X if hasattr(X, "columns") else A
        validate_data(model, X, reset=reset, skip_check_array=True)
        self.names, self.count = column_names(model), len(self._columns[0])
        # The rows that are read. The others may hold anything.
        self.rows: Any = slice(None)

    def holds_text(self, number: int) -> bool:
        column = self._columns[number]
        if str(column.dtype) == "category" or column.dtype.kind in "US":
            return True
        return column.dtype.kind == "O" and any(isinstance(cell, str | bytes) for cell in column)

    def read(self, number: int, factor: bool) -> Any:
        return read_column(self._columns[number], self.names[number], factor, self.rows)


def coded_rows(model: Any, X: Any) -> Floats:
    """`X` as numbers. A category is its place in `categories_`, or the next if it is unseen."""
    columns, coded = Columns(model, X), []
    for number, term in enumerate(fitted_terms(model)):
        column = columns.read(number, term.kind == "factor")
        coded.append(term.locate(column).cells if term.kind == "factor" else column)
    return np.column_stack(coded).astype(np.float64)


def column_names(model: Any) -> list[Any]:
    return list(getattr(model, "feature_names_in_", range(model.n_features_in_)))


def read_column(column: Any, name: Any, factor: bool, rows: Any = slice(None)) -> Any:
    """As `Text` for a factor, and otherwise as finite numbers. Dates count in days from 1970."""
    if factor:
        import pandas as pd  # It is slow to import.

        codes, values = pd.factorize(getattr(column, "iloc", column)[rows])
        _require_none(codes < 0, name, rows, lambda _: "missing")
        labels = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values.tolist()]
        return Text(codes, [str(label) for label in labels])
    try:
        numbers = _floats(column)[rows]
    except ValueError as error:
        raise ValueError(f"Column {name!r} of X must hold numbers: {error}") from error
    if not math.isfinite(numbers.min() + numbers.max() * 0):
        _require_none(~np.isfinite(numbers), name, rows, lambda i: str(numbers[i]))
    return numbers


def _floats(column: Any) -> Floats:
    if column.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if column.dtype.kind in "Mm":
        zoned = getattr(column.dtype, "tz", None) is not None
        times = np.asarray(column.dt.tz_convert(None) if zoned else column)  # In UTC.
        return np.asarray((times - np.zeros((), times.dtype)) / DAY)
    if hasattr(column, "iloc"):
        column = column.to_numpy(np.float64, na_value=np.nan)
    return np.ascontiguousarray(column, np.float64)


def _require_none(bad: Any, name: Any, rows: Any, spelt: Any) -> None:
    if bad.any():
        place = int(bad.argmax())
        row = place if isinstance(rows, slice) else rows[place]
        raise ValueError(
            f"X must be finite and complete, but column {name!r} is "
            f"{spelt(place).replace('nan', 'NaN')} in row {row}. Impute or drop it."
        )


def column_number(names: list[Any], column: Any, parameter: str) -> int:
    """From its name or its position."""
    if isinstance(column, str) and column in names:
        return names.index(column)
    position = isinstance(column, Integral) and not isinstance(column, bool)
    if position and -len(names) <= column < len(names):
        return int(column) % len(names)
    known = ", ".join(map(repr, names[:20])) + ", …" * (len(names) > 20)
    raise ValueError(f"{parameter} names {column!r}, but the columns of X are {known}.")


def _chosen(names: list[Any], columns: Any, parameter: str) -> set[int]:
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [] if columns is None else [columns]
    return {column_number(names, column, parameter) for column in columns}


def _by_column(names: list[Any], value: Any, parameter: str, default: Any) -> list[Any]:
    """From one value for all columns, one for each, or a dict for some."""
    if hasattr(value, "keys"):
        given = {column_number(names, key, parameter): each for key, each in value.items()}
        return [given.get(number, default) for number in range(len(names))]
    if not np.ndim(value):
        return [value] * len(names)
    if len(value) != len(names):
        raise ValueError(f"{parameter} has {len(value)} values, but X has {len(names)} columns.")
    return list(value)


def stated_alphas(model: Any, terms: Sequence[Term]) -> Floats:
    """For each column, `alpha` as it counts, or NaN where it is to be chosen."""
    given = [
        math.nan if value is None else require_number("alpha", value, at_least=0, infinite=True)
        for value in _by_column(column_names(model), model.alpha, "alpha", None)
    ]
    fixed = {"linear": math.inf, "factor": 0.0}
    return np.array([fixed.get(term.kind, alpha) for term, alpha in zip(terms, given, strict=True)])


def chosen_terms(model: Any, columns: Columns) -> Iterable[tuple[Term, Any]]:
    """Each column's term, and the column as that reads it."""
    names, width = columns.names, 0
    smooth, factors = (_chosen(names, getattr(model, key), key) for key in ("smooth", "factors"))
    for number, size in enumerate(_by_column(names, model.basis_size, "basis_size", 10)):
        size = require_integer("basis_size", size, at_least=3)
        factor = number in factors or columns.holds_text(number)
        if factor and number in smooth:
            raise ValueError(f"smooth names {names[number]!r}, but that column holds categories.")
        column = columns.read(number, factor)
        if factor:
            term = Term(categories=np.array(sorted(set(column.labels)), object))
            _require_room(width := width + term.width)
        else:
            distinct = np.unique(column)
            _require_range(float(distinct[-1]) - float(distinct[0]), names[number])
            curved = len(distinct) > _FEW_VALUES if model.smooth is None else number in smooth
            size = min(size, len(distinct)) if curved else 2
            _require_room(width := width + size - 1)
            term = Term.of_numbers(column, distinct, size)
            if term.width < size - 1:
                warnings.warn(
                    f"Column {names[number]!r} spans so many orders of magnitude that its curve "
                    "cannot follow the values that lie closest together. Take its logarithm, or "
                    "drop its outliers.",
                    stacklevel=5,
                )
        yield term, column


def _require_range(spread: float, name: Any) -> None:
    if spread and not 1 / _WIDEST < spread < _WIDEST:
        size = "large" if spread > 1 else "small"
        raise ValueError(
            f"Column {name!r} of X spans {spread:g}, which is too {size} for float64 to measure a "
            "curve's roughness. Scale it."
        )


def _require_room(width: int) -> None:
    require_matrices(
        8,
        (width, width),
        "The covariance of the model's basis functions",
        "Drop identifiers and merge rare categories, or use fewer columns or a smaller basis_size.",
    )
