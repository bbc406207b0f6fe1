"""The certificate of a `GaussianProcessRegressor`'s mean, dualfit's or scikit-learn's."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dualfit.core.certificate import Certificate
from dualfit.inputs.kernel_rows import equal_rows
from dualfit.models.gaussian_process.problem import Observations, process_data, target_units
from dualfit.models.kernel_ridge.verify import certify_coefficients


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    check_is_fitted(model, "alpha_")
    data = process_data(model, X, y, sample_weight, reset=False)
    if not equal_rows(np.asarray(model.X_train_), data.X):
        raise ValueError("The model was altered or fitted to other data: X_train_ is not X.")
    a = np.asarray(model.alpha_, np.float64)
    if (len(a), a.size) != (len(data.y), data.y.size) or not np.isfinite(a).all():
        raise ValueError(f"alpha_ must be finite, and have the shape {data.y.shape} of y.")
    if a[data.weights == 0].any():
        raise ValueError("The model was fitted to other data: it uses a row that has no weight.")
    means, deviations = target_units(data, model.normalize_y)
    own_means, own_deviations = model._y_train_mean, model._y_train_std
    slack = 1e-9 * deviations + 1e-12 * np.abs(means)
    if not (abs(own_means - means) + abs(own_deviations - deviations) <= slack).all():
        raise ValueError(
            "The model was altered or fitted to other data: y has another mean or deviation."
        )
    targets = (data.y - own_means) / own_deviations
    seen = Observations.of(data.X, targets, data.weights, model.alpha)
    term, a, count = seen.covariance(model.kernel_), a.reshape(len(a), -1)[seen.used], len(means)
    ridge = seen.as_ridge(term)[0]
    return certify_coefficients(model, term.signal, ridge, [1.0] * count, a, np.zeros(count), tol)
