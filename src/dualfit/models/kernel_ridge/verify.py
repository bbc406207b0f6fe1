"""The certificate of a `KernelRidge`, dualfit's or scikit-learn's."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import Certificate, Status
from dualfit.inputs.kernel_rows import equal_rows
from dualfit.inputs.rows import RegressionData
from dualfit.kernels import Kernel, Linear
from dualfit.kernels.by_name import ridge_kernel
from dualfit.models.kernel_ridge.pooled_rows import Pooled, ridge_data, target_alphas
from dualfit.operators.gram.protocol import LinearGram, PlainGram, is_convex


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    data = ridge_data(model, X, y, sample_weight)
    if not equal_rows(model.X_fit_, data.X):
        raise ValueError("The model was altered or fitted to other data: X_fit_ is not X.")
    alphas = target_alphas(model.alpha, data.y[0].size)
    dual_coef = np.asarray(model.dual_coef_, np.float64)
    intercepts = np.ravel(getattr(model, "intercept_", np.zeros(len(alphas))))
    if dual_coef.shape[:1] != data.y.shape[:1] or not (
        dual_coef[0].size == len(intercepts) == len(alphas)
    ):
        raise ValueError(
            f"dual_coef_ has shape {dual_coef.shape} and there are {len(intercepts)} intercepts, "
            f"but y has shape {data.y.shape}."
        )
    if not (np.isfinite(dual_coef).all() and np.isfinite(intercepts).all()):
        raise ValueError("dual_coef_ and intercept_ must be finite.")
    if intercepts.any() and not getattr(model, "fit_intercept", False):
        raise ValueError(f"intercept_ is {model.intercept_}, but fit_intercept is False.")
    if dual_coef[data.weights == 0].any():
        raise ValueError("The model was fitted to other data: it uses a row that has no weight.")
    kernel = getattr(model, "kernel_", None) or ridge_kernel(model, data.X, data.weights)
    return certify_coefficients(model, kernel, data, alphas, dual_coef, intercepts, tol)


def certify_coefficients(
    model: Any,
    kernel: Kernel,
    data: RegressionData,
    alphas: list[float],
    dual_coef: Floats,
    intercepts: Floats,
    tol: float,
) -> Certificate:
    """For arrays that are known to be finite, and to match the data."""
    fit_intercept = bool(getattr(model, "fit_intercept", False))
    gram = (LinearGram if type(kernel) is Linear else PlainGram)(kernel, data.X)
    pooled = Pooled(data)
    convex = is_convex(kernel, gram, pooled.rows, pooled.rows[:0], everywhere=True)
    if hasattr(model, "certificate_") and model.certificate_.status is Status.NONCONVEX:
        convex = False  # The solver met negative curvature, which the sample above can miss.
    otherwise = Status.UNVERIFIED if convex else Status.NONCONVEX
    groups, a = pooled.groups(gram, alphas, fit_intercept, tol), pooled.gather(dual_coef)
    table = np.empty((len(BoundsTable._fields), len(alphas)))
    with np.errstate(all="ignore"):
        values, b = groups[0][1].values(a), intercepts / pooled.units
        for own, problems in groups:
            table[:, own] = problems.evaluated(a[:, own], values[:, own], b[own]).bounds
    return BoundsTable(*table).certificate(tol, [otherwise] * len(alphas), pooled.units)
