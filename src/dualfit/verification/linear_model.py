"""A fitted linear regressor and its training data, checked against each other."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from dualfit.arrays import Floats
from dualfit.formulation.linear import regression_data
from dualfit.problems.design import PlainDesign
from dualfit.tuning.folds import transformed


class Target(NamedTuple):
    y: Floats
    coef: Floats
    intercept: float


def design_and_targets(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[PlainDesign, list[Target]]:
    """The rows of positive weight, through the model's `preprocessor_` if it has one."""
    if y is None:
        raise ValueError(f"y is None, but verifying a {type(model).__name__} needs its targets.")
    preprocessor = getattr(model, "preprocessor_", None)
    reader = model if preprocessor is None else BaseEstimator()
    data = regression_data(reader, transformed(preprocessor, X), y, sample_weight)
    X, y, weights = data.without_idle_rows()
    targets = np.ascontiguousarray(y.reshape(len(y), -1).T)
    coefs = np.atleast_2d(np.asarray(model.coef_, np.float64))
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
    parts = zip(targets, coefs, np.broadcast_to(intercepts, len(targets)).tolist(), strict=True)
    return PlainDesign(X, weights, bool(model.fit_intercept)), [Target(*part) for part in parts]
