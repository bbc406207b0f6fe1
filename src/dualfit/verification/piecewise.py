"""The certificate of a `LinearSVC`, a `LinearSVR` or a `QuantileRegressor`."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from dualfit.arrays import Floats
from dualfit.certificate import Certificate, Status
from dualfit.formulation.piecewise import AgainstRest, quantile_builder, svc_builder, svr_builder
from dualfit.formulation.weights import sample_weights
from dualfit.verification.linear_model import design_and_targets


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    if is_classifier(model):
        build = svc_builder(model)
        data = AgainstRest.of(model, X, y, sample_weight, reset=False)
        if not np.array_equal(data.classes.names, model.classes_):
            raise ValueError(
                f"y has the classes {data.classes.names.tolist()}, but the model was fitted to "
                f"{model.classes_.tolist()}."
            )
        signs = data.signs()
        design, targets = design_and_targets(
            copy(model).densify(), X, signs.T, data.classes.weights
        )
        points: Floats = (signs * _per_row(model, "multipliers_", signs.shape))[:, data.kept]
    else:
        build = quantile_builder(model) if hasattr(model, "quantile") else svr_builder(model)
        design, targets = design_and_targets(model, X, y, sample_weight)
        used = sample_weights(sample_weight, len(np.asarray(y))) > 0
        points = _per_row(model, "dual_point_", (1, len(used)))[:, used]
    parts = []
    for target, a in zip(targets, points, strict=True):
        problem = build(design, target.y)
        with np.errstate(all="ignore"):
            bounds = problem.bounds(target.coef, target.intercept, problem.feasible(a))
        parts.append(bounds.certificate(tol, Status.UNVERIFIED))
    return Certificate.combine(parts)


def _per_row(model: Any, name: str, shape: tuple[int, ...]) -> Floats:
    values = np.atleast_2d(np.asarray(getattr(model, name), np.float64))
    if values.shape != shape:
        raise ValueError(
            f"The model was fitted to other data: {name} has shape {np.shape(getattr(model, name))}"
            f", but X has {shape[1]} rows."
        )
    return values
