"""A fitted linear regressor and its training data, checked against each other."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from dualfit.core.arrays import Floats, dense
from dualfit.core.devices import to_host
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.inputs.rows import RegressionData, regression_data
from dualfit.inputs.sharded_rows import regression_shards
from dualfit.operators.dask import is_lazy
from dualfit.operators.design.protocol import Design
from dualfit.operators.design.sharded import plain_design
from dualfit.selection.folds import transformed


class Target(NamedTuple):
    y: Floats
    coef: Floats
    intercept: float


def training_data(model: Any, X: Any, y: Any, sample_weight: Any) -> RegressionData:
    """The checked rows, through the model's `preprocessor_` if it has one."""
    if y is None:
        raise ValueError(f"y is None, but verifying a {type(model).__name__} needs its targets.")
    preprocessor = getattr(model, "preprocessor_", None)
    if preprocessor is None and is_lazy(X):
        return regression_shards(model, X, y, sample_weight, reset=False, several=True)
    reader = model if preprocessor is None else BaseEstimator()
    return regression_data(reader, transformed(preprocessor, X), y, sample_weight)


def design_and_targets(
    model: Any, data: RegressionData, narrow: bool = False
) -> tuple[Design, list[Target]]:
    """Of the rows of positive weight. `narrow` drops empty columns, if none has a coefficient."""
    X, y, weights = data.without_idle_rows()
    targets = [column.copy() for column in y.reshape(len(y), -1).T]
    coefs: Floats = np.atleast_2d(dense(model.coef_).astype(np.float64))
    intercepts = np.asarray(model.intercept_, np.float64).ravel()
    if coefs.shape != (len(targets), X.shape[1]) or len(intercepts) not in (1, len(targets)):
        raise ValueError(
            f"coef_ has shape {np.shape(model.coef_)} and intercept_ {np.shape(model.intercept_)}, "
            f"but X has {X.shape[1]} columns and y has {len(targets)}."
        )
    if not (np.isfinite(coefs).all() and np.isfinite(intercepts).all()):
        raise ValueError("coef_ and intercept_ must be finite.")
    if intercepts.any() and not model.fit_intercept:
        raise ValueError(f"intercept_ is {model.intercept_}, but fit_intercept is False.")
    if narrow and np.array_equal((used := UsedColumns.of(X)).widened(used.taken(coefs)), coefs):
        X, coefs = used.narrowed(X), used.taken(coefs)
    parts = zip(targets, coefs, np.broadcast_to(intercepts, len(targets)).tolist(), strict=True)
    return plain_design(to_host(X), weights, bool(model.fit_intercept)), [
        Target(*part) for part in parts
    ]
