"""The certificate of a `SmoothingSpline`, at its `alpha_`."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.certificate import Certificate, Status
from dualfit.core.parameters import require_number
from dualfit.models.spline.curve import SplineCurve
from dualfit.models.spline.inputs import positions, spline_problem


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    alpha = model.alpha_ if model.alpha is None else model.alpha
    alpha = require_number("alpha", alpha, at_least=0)
    problem = spline_problem(model, positions(model, X), y, sample_weight, alpha)
    if not np.array_equal(problem.knots, model.knots_):
        raise ValueError(
            "The model was fitted to other data: its knots are not the distinct values of x that "
            "have a positive sample_weight."
        )
    shape = (problem.order + 1, len(problem.knots))
    if np.shape(model.derivatives_) != shape or np.shape(model.dual_point_) != shape[1:]:
        raise ValueError("derivatives_ and dual_point_ do not fit the model's order and knots_.")
    with np.errstate(all="ignore"):
        bounds = problem.bounds(SplineCurve(problem.knots, model.derivatives_), model.dual_point_)
    return bounds.certificate(tol, Status.UNVERIFIED)
