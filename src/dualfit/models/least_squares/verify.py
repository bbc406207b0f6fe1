"""The certificate of a least squares or ridge model, dualfit's or scikit-learn's."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import Certificate, Status
from dualfit.inputs.rows import RegressionData
from dualfit.models.base.linear.factors import Factors
from dualfit.models.base.linear.verify import design_and_targets, training_data
from dualfit.models.least_squares import problem as least_squares
from dualfit.models.least_squares.class_targets import signed_rows
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.models.least_squares.parameters import alpha_for_each
from dualfit.selection.folds import transformed


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    read = _signed_data if is_classifier(model) else training_data
    design, targets = design_and_targets(model, read(model, X, y, sample_weight), narrow=True)
    alphas = alpha_for_each(getattr(model, "alpha_", getattr(model, "alpha", 0.0)), len(targets))
    ys, coefs, levels = zip(*targets, strict=True)
    Y, B, intercepts = np.column_stack(ys), np.column_stack(coefs), np.array(levels)
    factors = Factors(design, unlimited=getattr(model, "solver", None) == "qr")
    positive = bool(getattr(model, "positive", False))
    table = np.empty((len(BoundsTable._fields), len(alphas)))
    for alpha in np.unique(alphas).tolist():
        some = np.flatnonzero(alphas == alpha)
        loss = SquaredLoss(factors, Y[:, some], alpha)
        table[:, some] = least_squares.certify(loss, B[:, some], intercepts[some], tol, positive)
    return BoundsTable(*table).certificate(tol, [Status.UNVERIFIED] * len(alphas))


def _signed_data(model: Any, X: Any, y: Any, sample_weight: Any) -> RegressionData:
    preprocessor = getattr(model, "preprocessor_", None)
    reader = model if preprocessor is None else BaseEstimator()
    data, labels = signed_rows(model, transformed(preprocessor, X), y, sample_weight, False, reader)
    if not np.array_equal(labels.classes, model.classes_):
        raise ValueError(
            f"y has the classes {labels.classes.tolist()}, but the model was fitted to "
            f"{model.classes_.tolist()}."
        )
    return data
