"""Fitting and applying a model on data from files."""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from dualfit.cli.data import Data
from dualfit.core.arrays import dense
from dualfit.io.libsvm import widened
from dualfit.io.models import first_step, last_step, split_model, training_of
from dualfit.io.registry import ESTIMATORS
from dualfit.io.table_encoder import TableEncoder
from dualfit.models import SPECS
from dualfit.report.predictions import MOST_RANKED_CLASSES, Predictions

# The attributes in which kernel models keep rows of the training data.
_CENTRES = ("support_vectors_", "X_fit_")

# Parameters with a value for each encoded column, and the value of a column that a dict leaves out.
_BY_COLUMN = {"feature_groups": None, "penalty_factor": 1.0}

# What using a model raises when its attributes do not belong together.
MODEL_FAULTS = (AttributeError, LookupError, TypeError)


def fit(model: Any, X: Any, y: Any, *, in_fold: bool = False, **options: Any) -> None:
    """Fit, with a progress bar on a terminal. The bar is not part of the model that is saved.

    `options` go to the estimator at the end of a pipeline.
    """
    estimator = last_step(model)
    named = any(isinstance(getattr(estimator, name, None), dict) for name in _BY_COLUMN)
    if named and isinstance(model, Pipeline):
        by_position(estimator, clone(model[0]).fit(X, y), strict=not in_fold)
    own = {name: value for name, value in estimator.get_params().items() if name == "verbose"}
    estimator.set_params(**{name: value or sys.stderr.isatty() for name, value in own.items()})
    step = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
    with warnings.catch_warnings():
        # An estimator sees no names, so the command says which columns separate the rows.
        warnings.filterwarnings("ignore", ".*status 'separated'", ConvergenceWarning)
        model.fit(stored_for(model, X), y, **{step + k: value for k, value in options.items()})
    estimator.set_params(**own)
    getattr(estimator, "best_estimator_", estimator).set_params(**own)


def by_position(estimator: Any, encoder: Any, strict: bool = True) -> None:
    """Turn parameters that name a fitted encoder's columns into lists, as a matrix has no names."""
    for name, default in _BY_COLUMN.items():
        if isinstance(values := getattr(estimator, name, None), dict):
            from dualfit.models.elastic_net.parameters import by_column  # Seldom needed.

            listed = by_column(values, encoder, len(encoder.output_names_), strict, name, default)
            estimator.set_params(**{name: listed})


def joined(encoder: Any, estimator: Any) -> Any:
    """A pipeline for a table, and the bare estimator for a LIBSVM file."""
    return estimator if encoder is None else Pipeline([("encoder", encoder), ("model", estimator)])


def unfitted_like(model: Any) -> Any:
    """A fitted model's settings. A search gives way to the model that it chose."""
    encoder, estimator = split_model(model)
    if tuned := SPECS[str(ESTIMATORS.name_of(estimator))].tunes:
        plain = ESTIMATORS.class_of(tuned.key)()
        shared = getattr(estimator, "best_estimator_", estimator).get_params(deep=False)
        shared |= estimator.best_params_
        estimator = plain.set_params(**{k: shared[k] for k in plain.get_params() if k in shared})
    estimator = clone(estimator)
    for name in _BY_COLUMN if isinstance(encoder, TableEncoder) else ():
        if isinstance(
            values := getattr(estimator, name, None), list | tuple
        ):  # A fold may lack some.
            estimator.set_params(**{name: dict(zip(encoder.output_names_, values, strict=True))})
    return clone(joined(encoder, estimator))


def predictions(
    model: Any, data: Data, ranked: bool | None = None, coverage: float | None = None
) -> Predictions:
    """Of every row, at the model's threshold, and beside the rows' targets and weights.

    `ranked` asks for each class's scores. By default they are there if the metrics can use them.
    """
    training = training_of(model)
    threshold = training.threshold if training else None
    if ranked is None:
        classes = len(getattr(last_step(model), "classes_", ()))
        ranked = data.y is not None and classes <= MOST_RANKED_CLASSES
    model, X = _of_one_width(model, data.X, data.path)
    rows = Predictions.of(model, as_input(model, X), data.offset, ranked or threshold is not None)
    if coverage is not None:
        rows = rows.with_interval(model, as_input(model, X), coverage)
    if training and threshold is not None:
        rows = rows.at_threshold(training.positive, threshold)
    values = rows.values.ravel() if rows.values.size == len(rows) else rows.values
    known = {"y": data.y, "weights": data.weights, "groups": data.groups}
    return replace(rows, values=values, rows=np.arange(len(rows)), **known)


def _of_one_width(model: Any, X: Any, source: Path) -> tuple[Any, Any]:
    """For a LIBSVM file of any width, where a column that is never named is zero.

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
    return model, X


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
