"""The certificate of a least squares or ridge model, dualfit's or scikit-learn's."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import Certificate, Status
from dualfit.models.base.linear.factors import Factors
from dualfit.models.base.linear.verify import design_and_targets, training_data
from dualfit.models.least_squares import problem as least_squares
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.models.least_squares.parameters import alpha_for_each


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    design, targets = design_and_targets(model, training_data(model, X, y, sample_weight))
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
