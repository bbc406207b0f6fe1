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

from dualfit.core.arrays import dense
from dualfit.io.libsvm import widened
from dualfit.io.models import first_step, last_step

# The attributes in which kernel models keep rows of the training data.
_CENTRES = ("support_vectors_", "X_fit_")

# What using a model raises when its attributes do not belong together.
MODEL_FAULTS = (AttributeError, LookupError, TypeError)


def fit(model: Any, X: Any, y: Any) -> None:
    """Fit, with a progress bar on a terminal. The bar is not part of the model that is saved."""
    estimator = last_step(model)
    own = {name: value for name, value in estimator.get_params().items() if name == "verbose"}
    estimator.set_params(**{name: value or sys.stderr.isatty() for name, value in own.items()})
    model.fit(stored_for(model, X), y)
    estimator.set_params(**own)
    getattr(estimator, "best_estimator_", estimator).set_params(**own)


def predictions(model: Any, X: Any, source: Path) -> NDArray[Any]:
    """Predict a table, or a LIBSVM file of any width, where a column that is never named is zero.

    That holds for the training file too, so columns beyond the model's have no coefficient, and
    are zero in its centres. They still count in distances, as they do in LIBSVM's svm-predict.
    """
    if sparse.issparse(X) and X.shape[1] > (width := first_step(model).n_features_in_):
        warnings.warn(
            f"{source} has {X.shape[1]:,} columns, but the model was trained on {width:,}; "
            "the others are taken to be zero in all training rows",
            stacklevel=1,
        )
        if getattr(model, "preprocessor_", None) is None:
            model = getattr(model, "best_estimator_", model)
        centres = next((name for name in _CENTRES if hasattr(model, name)), None)
        if centres is None or hasattr(model, "coef_"):
            X = X[:, :width]
        else:
            model = copy.copy(model)
            model.n_features_in_ = X.shape[1]
            setattr(model, centres, widened(getattr(model, centres), X.shape[1]))
    return np.asarray(model.predict(as_input(model, X)))


def as_input(model: Any, X: Any) -> Any:
    """A file's rows as the fitted model takes them."""
    first = first_step(model)
    if sparse.issparse(X):
        return stored_for(model, widened(X, first.n_features_in_))
    return X if hasattr(first, "feature_names_in_") else np.asarray(X)


def stored_for(model: Any, X: Any) -> Any:
    """`X`, made dense for a model that takes nothing else."""
    return dense(X) if sparse.issparse(X) and not get_tags(model).input_tags.sparse else X


@contextmanager
def using(
    model_path: Path, data_path: Path | None = None, *, alone: bool = False
) -> Iterator[None]:
    """Name the files when a loaded model fails: its attributes hold whatever its file said.

    Without `data_path`, a `ValueError` is about the data, and names it already; but
    with `alone` there is no data.
    """
    try:
        yield
    except ValueError as error:
        if alone:
            raise ValueError(f"{model_path} holds an inconsistent model: {error}") from error
        if data_path is None:
            raise
        raise ValueError(f"cannot use {model_path} on {data_path}: {error}") from error
    except MODEL_FAULTS as error:
        raise ValueError(f"{model_path} holds an inconsistent model: {error}") from error
