"""Fitting and applying a model on data from files."""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import get_tags

from dualfit.arrays import dense

# The attributes in which kernel models keep rows of the training data.
_CENTRES = ("support_vectors_", "X_fit_")


def fit(model: Any, X: Any, y: NDArray[Any]) -> None:
    """Fit, with a progress bar on a terminal. The bar is not part of the model that is saved."""
    own = {name: value for name, value in model.get_params().items() if name == "verbose"}
    shown = {name: value or sys.stderr.isatty() for name, value in own.items()}
    model.set_params(**shown).fit(stored_for(model, X), y).set_params(**own)


def predictions(model: Any, X: sparse.csr_matrix, source: Path) -> NDArray[Any]:
    """Predict rows of any width: in a LIBSVM file, a column that is never named is zero.

    That holds for the training file too, so columns beyond the model's have no coefficient, and
    are zero in its centres. They still count in distances, as they do in LIBSVM's svm-predict.
    """
    width = model.n_features_in_
    if X.shape[1] > width:
        warnings.warn(
            f"{source} has {X.shape[1]:,} columns, but the model was trained on {width:,}; "
            "the others are taken to be zero in all training rows",
            stacklevel=1,
        )
        centres = next((name for name in _CENTRES if hasattr(model, name)), None)
        if centres is None or hasattr(model, "coef_"):
            X = X[:, :width]
        else:
            model = copy.copy(model)
            model.n_features_in_ = X.shape[1]
            setattr(model, centres, padded(getattr(model, centres), X.shape[1]))
    return np.asarray(model.predict(stored_for(model, padded(X, width))))


def stored_for(model: Any, X: Any) -> Any:
    """`X`, made dense for a model that takes nothing else."""
    return X if get_tags(model).input_tags.sparse else dense(X)


def padded(X: Any, width: int) -> sparse.csr_matrix:
    """`X` with zero columns appended, if it has fewer than `width`."""
    X = sparse.csr_matrix(X)
    shape = (X.shape[0], max(X.shape[1], width))
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=shape)


@contextmanager
def using(model_path: Path, data_path: Path) -> Iterator[None]:
    """Name the files when a loaded model fails: its attributes hold whatever its file said."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot use {model_path} on {data_path}: {error}") from error
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"{model_path} holds an inconsistent model: {error}") from error
