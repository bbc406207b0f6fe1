"""The data of a kernel SVM, checked and stored as a `Gram` needs them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.devices import on_device, to_host
from dualfit.core.memory import require_memory
from dualfit.inputs.rows import checked_rows
from dualfit.inputs.targets import require_present, require_target
from dualfit.kernels import Kernel
from dualfit.kernels.user_rows import UserRows


def kernel_rows(model: Any, X: Any, reset: bool = False) -> Matrix:
    """`X` in float64, dense or CSR. Rows to predict stay on a GPU, but a fit needs a host copy.

    The user's own function of two matrices gets `X` as it is, whatever it holds.
    """
    own = callable(model.kernel) and not isinstance(model.kernel, Kernel)
    if own and not hasattr(model, "kernel_params") and not on_device(X):
        return _unchanged(model, X, reset)
    X = checked_rows(model, to_host(X) if reset else X, reset)
    if on_device(X):
        return X
    if sparse.issparse(X):
        what = f"A kernel of {X.shape[1]:,} columns"
        require_memory(16 * X.shape[1], what, "Drop the columns that are always 0.")
        return sparse.csr_array(X, dtype=np.float64)
    return np.require(X, np.float64, ("C", "A", "E"))


def equal_rows(A: Matrix, B: Matrix) -> bool:
    if object in (A.dtype, B.dtype):
        return bool(A.shape[0] == B.shape[0])  # The user's objects need not compare.
    if A.shape != B.shape:
        return False
    if sparse.issparse(A) or sparse.issparse(B):
        return bool((sparse.csr_array(A) != sparse.csr_array(B)).nnz == 0)
    return np.array_equal(A, B, equal_nan=A.dtype.kind == "f")


def class_labels(model: Any, y: Any, rows: int) -> NDArray[Any]:
    labels = _one_per_row(model, y, rows, None)
    check_classification_targets(labels)
    return labels


def real_targets(model: Any, y: Any, rows: int) -> Floats:
    return _one_per_row(model, y, rows, np.float64)


def _one_per_row(model: Any, y: Any, rows: int, dtype: type | None) -> NDArray[Any]:
    require_target(model, y)
    y = to_host(y)
    y = check_array(y, dtype=dtype, ensure_2d=False, ensure_all_finite=False, input_name="y")
    several = y.ndim == 2 and get_tags(model).target_tags.multi_output
    values: NDArray[Any] = y if several else column_or_1d(y, warn=True)
    if len(values) != rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {rows} rows, and y {len(values)}."
        )
    require_present(values)
    return values


def _unchanged(model: Any, X: Any, reset: bool) -> Matrix:
    if isinstance(X, list | tuple):
        with suppress(ValueError, TypeError):  # Rows of different lengths.
            if (table := np.asarray(X)).ndim == 2 and table.dtype.kind in "biuf":
                X = table.astype(np.float64)
    if len(getattr(X, "shape", ())) == 2:
        validate_data(model, X, reset=reset, skip_check_array=True)
    if sparse.issparse(X):
        X = X if X.format == "csc" else X.tocsr()
    elif not isinstance(X, np.ndarray | UserRows):
        X = UserRows(X)
    if not X.shape[0]:
        raise ValueError("X has 0 samples, but at least 1 is required.")
    return X
