"""The certificate of a linear SVM, a `QuantileRegressor` or a `HuberRegressor`."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Certificate, Status
from dualfit.core.parameters import require_number
from dualfit.inputs.rows import RegressionData
from dualfit.models.base.linear.verify import design_and_targets, training_data
from dualfit.models.piecewise.huber_problem import HuberPoint, HuberProblem
from dualfit.models.piecewise.parameters import (
    AgainstRest,
    quantile_builder,
    svc_builder,
    svr_builder,
)
from dualfit.operators.dask import beside, gathered, in_step, is_lazy


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    if is_classifier(model):
        build = svc_builder(model)
        data = AgainstRest.of(model, X, y, sample_weight, reset=False)
        if not np.array_equal(data.classes.names, model.classes_):
            raise ValueError(
                f"y has the classes {data.classes.names.tolist()}, but the model was fitted to "
                f"{model.classes_.tolist()}."
            )
        signs, weights = data.signs(), data.classes.weights
        rows = RegressionData(data.X, np.column_stack(signs), weights)
        multipliers = _per_row(model, "multipliers_", len(signs), weights)
        points: list[Floats] = [y * values for y, values in zip(signs, multipliers, strict=True)]
    else:
        build = quantile_builder(model) if hasattr(model, "quantile") else svr_builder(model)
        rows = training_data(model, X, y, sample_weight)
        points = _per_row(model, "dual_point_", 1, rows.weights)
    design, targets = design_and_targets(model, rows)
    kept = np.flatnonzero(rows.weights)
    parts = []
    for k, (target, a) in enumerate(zip(targets, points, strict=True)):
        # A model without `class_weight_` gave each row its class's weight in every problem.
        if hasattr(model, "class_weight_") and (own := data.own_weights(k)) is not None:
            design = design_and_targets(model, rows._replace(weights=own))[0]
        problem = build(design, target.y)
        with np.errstate(all="ignore"):
            bounds = problem.bounds(target.coef, target.intercept, problem.feasible(a[kept]))
        parts.append(bounds.certificate(tol, Status.UNVERIFIED))
    return Certificate.combine(parts)


def certify_huber(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    rows = training_data(model, *map(gathered, in_step(X, y, sample_weight)))
    design, (target,) = design_and_targets(model, rows)
    (u,) = _per_row(model, "dual_point_", 1, rows.weights)
    scale = require_number("scale_", model.scale_, at_least=0)
    point = HuberPoint(target.coef, target.intercept, scale, u[rows.weights > 0])
    return (
        HuberProblem.of(model, design, target.y)
        .bounds(point, tol)
        .certificate(tol, Status.UNVERIFIED)
    )


def _per_row(model: Any, name: str, count: int, weights: Floats) -> list[Floats]:
    """That attribute's vector for each problem, lying where the rows do."""
    given = getattr(model, name)
    if np.shape(given)[-1:] == (0,):
        raise ValueError(
            f"verify needs {name}, which dualfit.compact removed: verify the original model."
        )
    values = given if is_lazy(given) else np.asarray(given, np.float64)
    values = values[None] if values.ndim == 1 else values
    if values.shape != (count, len(weights)):
        raise ValueError(
            f"The model was fitted to other data: {name} has shape {np.shape(given)}, but X has "
            f"{len(weights)} rows."
        )
    return [beside(weights, vector, name) for vector in values]
