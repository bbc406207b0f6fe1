"""Fitting, applying and scoring a model on data from files."""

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


def fit(model: Any, X: Any, y: NDArray[Any]) -> None:
    """Fit, with a progress bar on a terminal. The bar is not part of the model that is saved."""
    verbose = model.verbose
    model.set_params(verbose=verbose or sys.stderr.isatty()).fit(X, y).set_params(verbose=verbose)


def predictions(model: Any, X: sparse.csr_matrix, source: Path) -> NDArray[Any]:
    """Predict rows of any width: in a LIBSVM file, a column that is never named is zero.

    That holds for the training file too, so columns beyond the model's are zero in its support
    vectors. They still count in distances, as they do in LIBSVM's svm-predict.
    """
    width = model.n_features_in_
    if X.shape[1] > width:
        warnings.warn(
            f"{source} has {X.shape[1]:,} columns, but the model was trained on {width:,}; "
            "the others are taken to be zero in all training rows",
            stacklevel=1,
        )
        model = copy.copy(model)
        model.n_features_in_ = X.shape[1]
        model.support_vectors_ = padded(model.support_vectors_, X.shape[1])
    return np.asarray(model.predict(padded(X, width)))


def padded(X: Any, width: int) -> sparse.csr_matrix:
    """`X` with zero columns appended, if it has fewer than `width`."""
    X = sparse.csr_matrix(X)
    shape = (X.shape[0], max(X.shape[1], width))
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=shape)


def score(model: Any, y: NDArray[Any], predicted: NDArray[Any], source: object) -> dict[str, float]:
    """The metrics, or none if the labels are only placeholders."""
    unknown = ~np.isin(y.astype(object), model.classes_.astype(object))
    if unknown.any():
        warnings.warn(
            f"{unknown.sum():,} of the {len(y):,} labels in {source}, such as {y[unknown][0]:g}, "
            "are not among the model's classes; "
            + ("there is no accuracy to report" if unknown.all() else "they count as errors"),
            stacklevel=1,
        )
    return {} if unknown.all() else {"accuracy": float(np.mean(predicted == y))}


@contextmanager
def using(model_path: Path, data_path: Path) -> Iterator[None]:
    """Name the files when a loaded model fails: its attributes hold whatever its file said."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot use {model_path} on {data_path}: {error}") from error
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"{model_path} holds an inconsistent model: {error}") from error
