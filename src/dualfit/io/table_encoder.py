"""`TableEncoder`: a data frame of numbers, dates and text as a matrix of floats."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from dualfit.core.arrays import DAY, Floats, Indices, Matrix
from dualfit.core.parameters import require_flag
from dualfit.core.spec import public
from dualfit.io.labels import booleans, places
from dualfit.models.base.docstrings import documented

# Each category is a column, and solvers keep matrices of columns by columns.
MAX_CATEGORIES = 10_000

# A result of more cells than this is sparse, if at most a tenth of them can be non-zero.
_DENSE_CELLS = 1 << 24


_KINDS = {
    "boolean": "number",
    "date": "date",
    "datetime": "date",
    "datetime64": "date",
    "decimal": "number",
    "empty": "number",
    "floating": "number",
    "integer": "number",
    "mixed-integer-float": "number",
    "timedelta": "number",
    "timedelta64": "number",
}


class _Output(NamedTuple):
    source: str
    name: str
    kind: str
    offset: float = 0.0
    scale: float = 1.0


@public()
@documented()
class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns a table with text, dates and gaps into the numbers that a model needs.

    Text becomes indicators and dates become days. Gaps are filled and flagged, and numbers are
    standardised. Put it before a model in a pipeline.

    `X` is a pandas or polars frame, a pyarrow table or an array. A column's dtype decides its kind,
    and durations count in seconds. `transform` finds columns by name and ignores others. A category
    that `fit` did not see has no indicator, unless only its letter case differs, or it is another
    spelling of a boolean.

    Parameters
    ----------
    scale : bool
        Whether numbers and dates get mean 0 and variance 1. Indicators are always 0 or 1.
    drop_reference : bool
        Whether each text column's commonest category goes without an indicator, so that its
        indicators do not add up to the intercept.
    drop_redundant : bool
        Whether to leave out each output that an intercept and the outputs before it determine, such
        as a total beside its parts. An unpenalised model then has one solution.
    references : dict
        With `drop_reference`, for some text columns, the category that goes without an indicator. A
        column that lacks that category drops its commonest.

    Attributes
    ----------
    feature_names_in_ : ndarray of shape (n_features,)
        Each input column's name.
    kinds_ : list of str
        Each input column's kind: "number", "date" or "text".
    categories_ : dict
        By text column, its categories. With `drop_reference` the first has no indicator.
    medians_ : dict
        By column of numbers or dates, the value that fills its gaps.
    output_names_, output_sources_ : ndarray of str
        Each output column's name, and its input column's.
    output_kinds_ : ndarray of str
        For each output column, "number", "date", "category" or "missing".
    offset_, scale_ : ndarray of shape (n_outputs,)
        An output is `(raw - offset_) / scale_`. A raw date is days since 1970.
    redundant_ : ndarray of str
        With `drop_redundant`, the names of the outputs that were left out.
    sparse_output_ : bool
        Whether the result is a CSR matrix, as it is when huge and mostly indicators.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.pipeline import make_pipeline
    >>> from dualfit import Ridge, TableEncoder
    >>> flats = pd.DataFrame({"rooms": [1, 2, 3, None], "town": ["Ely", "Ely", "York", "York"]})
    >>> model = make_pipeline(TableEncoder(), Ridge()).fit(flats, [100, 150, 300, 250])
    >>> model[0].output_kinds_.tolist()
    ['number', 'missing', 'category', 'category']
    """

    # For pickles older than these parameters.
    drop_redundant = False
    references: dict[str, str] | None = None

    redundant_: NDArray[Any]

    def __init__(
        self,
        scale: bool = True,
        drop_reference: bool = False,
        drop_redundant: bool = False,
        references: dict[str, str] | None = None,
    ) -> None:
        self.scale = scale
        self.drop_reference = drop_reference
        self.drop_redundant = drop_redundant
        self.references = references

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, categories, median and scale.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            Columns of numbers, dates or text.
        y : None
            Ignored.
        """
        require_flag("scale", self.scale)
        require_flag("drop_reference", self.drop_reference)
        require_flag("drop_redundant", self.drop_redundant)
        if not isinstance(self.references, dict | None):
            raise ValueError(f"references must be a dict or None; got {self.references!r}.")
        frame = _frame(X)
        if 0 in frame.shape:
            raise ValueError(f"X must have rows and columns, but its shape is {frame.shape}.")
        columns = _by_name(frame, list(frame.columns))
        self.feature_names_in_ = np.array(list(columns), object)
        self.n_features_in_ = len(columns)
        self.kinds_ = [_kind(column) for column in columns.values()]
        self.categories_: dict[str, list[str]] = {}
        self.medians_: dict[str, float] = {}
        outputs: list[_Output] = []
        for (name, column), kind in zip(columns.items(), self.kinds_, strict=True):
            outputs += self._fit_column(name, column, kind)
        if not outputs:
            raise ValueError("X has nothing to encode: each column holds a single category.")
        self._set_outputs(outputs, len(frame))
        if hasattr(self, "redundant_"):
            del self.redundant_
        if self.drop_redundant:
            dropped = _redundant(self._encoded(frame))
            if len(dropped) == len(outputs):
                raise ValueError("X has nothing to encode: each column is constant.")
            self.redundant_ = self.output_names_[dropped]
            kept = np.delete(np.arange(len(outputs)), dropped)
            self._set_outputs([outputs[j] for j in kept], len(frame))
        return self

    def _set_outputs(self, outputs: list[_Output], rows: int) -> None:
        sources, names, kinds, offsets, scales = zip(*outputs, strict=True)
        self.output_sources_, self.output_names_, self.output_kinds_ = (
            np.array(values, object) for values in (sources, names, kinds)
        )
        self.offset_, self.scale_ = np.array(offsets), np.array(scales)
        width = len(outputs)
        # scikit-learn keeps there what `set_output` was given, and makes no frame of sparse rows.
        kind = getattr(self, "_sklearn_output_config", {}).get("transform", "default")
        huge = rows * width > _DENSE_CELLS and width > 10 * self.n_features_in_
        self.sparse_output_ = huge and kind == "default"

    def _fit_column(self, name: str, column: Any, kind: str) -> Iterator[_Output]:
        if kind == "text":
            codes, labels = _labels(column)
            gaps = codes < 0
            self.categories_[name] = self._categories(name, codes[~gaps], labels)
            for label in self.categories_[name][self.drop_reference :]:
                yield _Output(name, f"{name}={label}", "category")
        else:
            values = _floats(name, column, kind)
            gaps = np.isnan(values)
            self.medians_[name] = 0.0 if gaps.all() else float(np.median(values[~gaps]))
            filled = np.where(gaps, self.medians_[name], values)
            yield _Output(name, name, kind, *(_standard(filled) if self.scale else (0.0, 1.0)))
        if gaps.any():
            yield _Output(name, f"{name} is missing", "missing")

    def _categories(self, name: str, codes: Indices, labels: list[str]) -> list[str]:
        if len(labels) > MAX_CATEGORIES:
            raise ValueError(
                f"column {name!r} has {len(labels):,} categories, above the limit of "
                f"{MAX_CATEGORIES:,}; group them, or leave the column out."
            )
        ordered = sorted(set(labels))
        if self.drop_reference and labels:
            _, commonest = min(zip(-np.bincount(codes), labels, strict=True))
            asked = str((self.references or {}).get(name, commonest))
            reference = asked if asked in labels else commonest
            ordered.sort(key=lambda label: label != reference)
        return ordered

    def transform(self, X: Any) -> Matrix:
        """Encode the rows as floats.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            A table with the columns that `fit` saw.

        Returns
        -------
        encoded : ndarray or sparse matrix of shape (n_samples, n_outputs)
            A column for each of `output_names_`.
        """
        check_is_fitted(self)
        return self._encoded(self._as_fitted(X))

    def _encoded(self, frame: Any) -> Matrix:
        shape, rows = (len(frame), len(self.offset_)), np.arange(len(frame))
        if self.sparse_output_:
            pieces = [np.broadcast_arrays(rows[i], j, v) for i, j, v in self._entries(frame)]
            i, j, values = map(np.concatenate, zip(*pieces, strict=True))
            return sparse.csr_matrix((values, (i, j)), shape=shape)
        result = np.zeros(shape)
        for i, j, values in self._entries(frame):
            result[i, j] = values
        return result

    def _entries(self, frame: Any) -> Iterator[tuple[Any, Any, Any]]:
        """Rows, columns and values of the result, a few pieces for each input column."""
        outputs = zip(self.output_sources_, self.output_names_, strict=True)
        place = {output: at for at, output in enumerate(outputs)}.get
        columns = _by_name(frame, list(self.feature_names_in_))
        for (name, column), kind in zip(columns.items(), self.kinds_, strict=True):
            if kind == "text":
                (codes, labels), known = _labels(column), self.categories_[name]
                gaps = codes < 0
                own = np.array([*(place((name, f"{name}={label}"), -1) for label in known), -1])
                found = own[[*places(labels, known), -1]][codes]
                rows = np.flatnonzero(found >= 0)
                yield rows, found[rows], 1.0
            else:
                values = _floats(name, column, kind)
                gaps = np.isnan(values)
                if (at := place((name, name))) is not None:
                    filled = np.where(gaps, self.medians_[name], values)
                    yield slice(None), at, (filled - self.offset_[at]) / self.scale_[at]
            if (at := place((name, f"{name} is missing"))) is not None:
                yield np.flatnonzero(gaps), at, 1.0

    def _as_fitted(self, X: Any) -> Any:
        """`X` as a frame. Columns go by position only if `X`, or what `fit` saw, has no names."""
        frame, names = _frame(X), list(self.feature_names_in_)
        positions = list(map(str, range(len(names))))
        if isinstance(X, pd.DataFrame) or set(names) <= set(frame):
            return frame
        if list(frame) == positions:
            warnings.warn("X has no column names, so its columns go by position.", stacklevel=2)
            return frame.set_axis(names, axis=1)
        return _frame(pd.DataFrame(X)) if names == positions else frame

    def unseen(self, X: Any) -> dict[str, list[str]]:
        """Find the categories that `fit` did not see.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            A table with the columns that `fit` saw.

        Returns
        -------
        categories : dict
            The new categories, by column.
        """
        check_is_fitted(self)
        found = {}
        for name, column in _by_name(self._as_fitted(X), list(self.categories_)).items():
            labels = _labels(column)[1]
            pairs = zip(labels, places(labels, self.categories_[name]), strict=True)
            if new := [label for label, place in pairs if place < 0]:
                found[name] = new
        return found

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str
            The input columns' names, as scikit-learn's pipelines pass them.

        Returns
        -------
        names : ndarray of shape (n_outputs,)
            A name for each output column.
        """
        check_is_fitted(self)
        return self.output_names_.copy()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "sparse_output_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _redundant(X: Matrix) -> Indices:
    from dualfit.models.least_squares.aliased_columns import redundant_columns  # Seldom needed.

    return redundant_columns(X)


def _frame(X: Any) -> Any:
    if sparse.issparse(X):
        raise ValueError("X is sparse, but TableEncoder takes a data frame or a dense array.")
    if hasattr(X, "get_columns"):  # polars, whose own to_pandas needs pyarrow
        X = {column.name: column.to_numpy() for column in X.get_columns()}
    elif hasattr(X, "column_names") and hasattr(X, "to_pandas"):  # pyarrow
        X = X.to_pandas()
    return pd.DataFrame(X).rename(columns=str)


def _by_name(frame: Any, names: list[str]) -> dict[str, Any]:
    if absent := [name for name in names if name not in frame.columns]:
        raise ValueError(f"X lacks the columns {', '.join(map(repr, absent))}.")
    if twice := set(frame.columns[frame.columns.duplicated()]).intersection(names):
        raise ValueError(f"X has more than one column named {min(twice)!r}.")
    return {name: frame[name] for name in names}


def _kind(column: Any) -> str:
    return _KINDS.get(pd.api.types.infer_dtype(column), "text")


def _labels(column: Any) -> tuple[Indices, list[str]]:
    """The distinct values as text, and each row's index among them, which is -1 at a gap."""
    codes, values = pd.factorize(column)
    # One gap turns a column of whole numbers into floats, which must not rename its categories.
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values.tolist())
    return codes, [str(value) for value in whole]


def _floats(name: str, column: Any, kind: str) -> Floats:
    """NaN at each gap. Dates with a time zone count in UTC."""
    found = _kind(column)
    if found != kind and column.isna().all():
        return np.full(len(column), np.nan)
    if pd.api.types.infer_dtype(column).startswith("timedelta"):
        column = pd.to_timedelta(column).dt.total_seconds()
    elif (kind, found) == ("number", "text"):
        codes, labels = _labels(column)
        if truths := booleans(labels):
            return np.asarray(np.array([*truths, np.nan])[codes])
    try:
        if found not in (kind, "text"):
            raise TypeError(f"it holds {found}s")
        if kind == "date":
            dates = pd.to_datetime(column, utc=True, format="ISO8601").dt.tz_localize(None)
            return np.asarray((dates.to_numpy("M8[us]") - np.datetime64(0, "D")) / DAY)
        values: Floats = column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {name!r} must hold {kind}s: {error}") from error
    if np.isinf(values).any():
        raise ValueError(f"column {name!r} is infinite in row {np.argmax(np.isinf(values))}.")
    return values


def _standard(values: Floats) -> tuple[float, float]:
    """The mean and standard deviation. A constant becomes exactly 0, not magnified rounding."""
    if values.min() == values.max():
        return float(values[0]), 1.0
    unit = 2.0 ** (np.frexp(np.abs(values).max())[1] - 1)  # Squares must not overflow.
    return float(np.mean(values / unit) * unit), float(np.std(values / unit) * unit)
