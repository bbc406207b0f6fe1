"""The data of a linear model, checked and stored as a `Design` needs them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from dualfit.core.arrays import Floats, Matrix, canonical
from dualfit.core.devices import device_of, rows_at, to_host
from dualfit.core.memory import require_memory
from dualfit.inputs.device_rows import device_rows, not_finite, stand_in
from dualfit.inputs.text_columns import naming_text_columns
from dualfit.inputs.weights import sample_weights

# Finiteness is checked apart, in one pass, by a message that names the place.
STORAGE: dict[str, Any] = {
    "accept_sparse": ("csr", "csc"),
    "dtype": (np.float64, np.float32),
    "ensure_all_finite": False,
}
_PLAIN_TYPES = (np.ndarray, sparse.csr_matrix, sparse.csr_array)


class RegressionData(NamedTuple):
    """`y` is float64, and a vector or a matrix as the user gave it."""

    X: Matrix
    y: Floats
    weights: Floats

    def without_idle_rows(self) -> RegressionData:
        """The rows of positive weight. Only if there are others is anything copied."""
        if self.weights.min() > 0:
            return self
        kept = np.flatnonzero(self.weights)
        return RegressionData(rows_at(self.X, kept), self.y[kept], self.weights[kept])


def checked_rows(model: Any, X: Any, reset: bool = False) -> Matrix:
    """`X` as finite floats: dense, or CSR or CSC without repeated entries.

    With `reset`, `model` records the number and names of the columns; otherwise they must match.
    """
    if device := device_of(X):
        validate_data(model, stand_in(device, X), reset=reset, **STORAGE)
        return device_rows(device, X)
    if _is_plain(X):
        own = vars(model)
        if reset:
            own["n_features_in_"] = X.shape[1]
            own.pop("feature_names_in_", None)
        if own.get("n_features_in_") == X.shape[1] and "feature_names_in_" not in own:
            return finite_rows(X)
    with naming_text_columns(X):
        X = validate_data(model, X, reset=reset, **STORAGE)
    return finite_rows(X)


def regression_data(
    model: Any, X: Any, y: Any, sample_weight: Any, reset: bool = False, several: bool = True
) -> RegressionData:
    """As `checked_rows`, with one target for each row or, if `several`, possibly a matrix."""
    plain = reset and _is_plain(X) and type(y) is np.ndarray and y.ndim <= 1 + several
    plain = plain and y.dtype in STORAGE["dtype"] and y.size and y.shape[:1] == X.shape[:1]
    if plain and np.isfinite(y).all():
        X, y = checked_rows(model, X, reset), np.asarray(y, np.float64)
    else:
        device = device_of(X)
        rows, y = stand_in(device, X) if device else X, to_host(y)
        with naming_text_columns(rows):
            rows, y = validate_data(model, rows, y, reset=reset, multi_output=several, **STORAGE)
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        X = device_rows(device, X) if device else finite_rows(rows)
    if reset:
        require_room_for_coefficients(X.shape[1], y[0].size)
    return RegressionData(X, y, sample_weights(sample_weight, len(y)))


def _is_plain(X: Any) -> bool:
    """Then scikit-learn's checks would change nothing, and take longer than a small fit does."""
    known = type(X) in _PLAIN_TYPES and X.dtype in STORAGE["dtype"]
    return known and X.ndim == 2 and 0 not in X.shape


def require_room_for_coefficients(width: int, outputs: int) -> None:
    """However sparse the data, the leanest solver keeps twelve numbers for each column."""
    require_memory(
        8 * width * (11 + outputs),
        f"A linear model of {outputs:,} x {width:,} coefficients",
        "Drop the columns that are always 0, or fit fewer targets or classes at a time.",
    )


def finite_rows(X: Matrix, first: int = 0) -> Matrix:
    """A message counts the rows from `first`."""
    X = canonical(X)
    with np.errstate(all="ignore"):
        sums = X.data if sparse.issparse(X) else X @ np.ones(X.shape[1], X.dtype)
        if np.isfinite(sums.sum()):
            return X
    if sparse.issparse(X):
        entries = X.tocoo()
        places = np.column_stack([entries.row, entries.col])[~np.isfinite(entries.data)]
    else:
        places = np.argwhere(~np.isfinite(X))
    if len(places):
        i, j = places[0]
        raise not_finite(first + i, j, X[i, j])
    return X
