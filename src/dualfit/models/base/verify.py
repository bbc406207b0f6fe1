"""Fresh certificates from a model's public attributes, with plain products and no solver code."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dualfit.core.certificate import Certificate
from dualfit.core.devices import to_host
from dualfit.core.parameters import require_number
from dualfit.inputs.weights import sample_weights
from dualfit.selection.folds import Sample, transformed

# For each class, by package and name: the module here whose `certify(model, X, y, sample_weight,
# tol)` checks it, and the `tol` to use if the model's own is not a relative gap (else None).
_CHECKS: dict[str, tuple[str, float | None]] = {
    "dualfit.ElasticNet": ("elastic_net", None),
    "dualfit.ElasticNetCV": ("elastic_net", None),
    "dualfit.KernelRidge": ("kernel_ridge", None),
    "dualfit.LassoCV": ("elastic_net", None),
    "dualfit.LinearRegression": ("least_squares", None),
    "dualfit.LinearSVC": ("piecewise", None),
    "dualfit.LinearSVR": ("piecewise", None),
    "dualfit.NuSVC": ("kernel_svm", None),
    "dualfit.NuSVR": ("kernel_svm", None),
    "dualfit.OneClassSVM": ("kernel_svm", None),
    "dualfit.QuantileRegressor": ("piecewise", None),
    "dualfit.Ridge": ("least_squares", None),
    "dualfit.RidgeCV": ("least_squares", None),
    "dualfit.SVC": ("kernel_svm", None),
    "dualfit.SVR": ("kernel_svm", None),
    "dualfit.SmoothingSpline": ("spline", None),
    "sklearn.ElasticNet": ("elastic_net", 1e-6),
    "sklearn.ElasticNetCV": ("elastic_net", 1e-6),
    "sklearn.KernelRidge": ("kernel_ridge", 1e-6),
    "sklearn.LassoCV": ("elastic_net", 1e-6),
    "sklearn.LinearRegression": ("least_squares", 1e-6),
    "sklearn.NuSVC": ("kernel_svm", 1e-4),
    "sklearn.NuSVR": ("kernel_svm", 1e-4),
    "sklearn.OneClassSVM": ("kernel_svm", 1e-4),
    "sklearn.Ridge": ("least_squares", 1e-6),
    "sklearn.RidgeCV": ("least_squares", 1e-6),
    "sklearn.SVC": ("kernel_svm", 1e-4),
    "sklearn.SVR": ("kernel_svm", 1e-4),
}


def verify(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None, tol: float | None = None
) -> Certificate:
    """Certify a fitted model, also inside a pipeline or a search, against its training data.

    The status is `optimal` if the relative gap is within `tol`, and otherwise `unverified` (or
    `nonconvex`). `tol` defaults to the model's own, and for a scikit-learn model to the default of
    dualfit's class of that name.
    """
    X, y = to_host(X), to_host(y)
    while isinstance(model, Pipeline):
        X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
    if hasattr(model, "best_estimator_"):  # A search is as good as the model that it chose.
        if (preprocessor := getattr(model, "preprocessor_", None)) is not None:
            sample = Sample(X, np.asarray(y), sample_weights(sample_weight, len(y)))
            X, y, sample_weight = sample.take(np.flatnonzero(sample.weights))
            X = transformed(preprocessor, X)
        return verify(model.best_estimator_, X, y, sample_weight, tol)
    names = (f"{kind.__module__.split('.')[0]}.{kind.__name__}" for kind in type(model).__mro__)
    known = next((name for name in names if name in _CHECKS), None)
    if known is None:
        raise ValueError(
            f"model is a {type(model).__name__}, but verify takes only {', '.join(_CHECKS)}."
        )
    check_is_fitted(model)
    module, default = _CHECKS[known]
    tol = require_number("tol", (default or model.tol) if tol is None else tol, at_least=0)
    certify = import_module(f"dualfit.models.{module}.verify").certify
    certificate: Certificate = certify(model, X, y, sample_weight, tol)
    return certificate
