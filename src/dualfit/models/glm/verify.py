"""The certificate of a logistic, Poisson, Gamma or Tweedie regression, ours or scikit-learn's."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from dualfit.core.arrays import Floats, dense
from dualfit.core.certificate import Certificate, Status
from dualfit.core.devices import to_host
from dualfit.core.parameters import require_number
from dualfit.inputs.rows import checked_rows
from dualfit.models.base.linear.factors import require_column_range
from dualfit.models.elastic_net.parameters import stated_factors, stated_groups
from dualfit.models.glm.duality_gap import best_bounds
from dualfit.models.glm.parameters import GLMData, alpha_of, glm_penalty, logistic_strength
from dualfit.models.glm.problem import GLMProblem, Point
from dualfit.models.glm.separation import separates, separating_direction
from dualfit.models.glm.stored_model import stored_bounds
from dualfit.operators.design.sharded import plain_design
from dualfit.selection.folds import transformed


def certify(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, offset: Any = None
) -> Certificate:
    point = fitted_point(model, X, y, sample_weight, offset)
    stored, stated = _stored(model, point.problem), getattr(model, "separating_direction_", None)
    if stated is None or np.size(stated) != point.theta.size:
        return certified(point, tol, None, stored)
    stated = np.transpose(stated).reshape(point.theta.shape)
    return certified(point, tol, point.problem.theta(stated[:-1], stated[-1]), stored)


def certified(
    point: Point, tol: float, direction: Floats | None = None, stored: Floats | None = None
) -> Certificate:
    """The separating `direction` that a model states is checked before any is sought."""
    problem, bounds = point.problem, best_bounds(point, tol)
    status = Status.UNVERIFIED if problem.loss.convex else Status.NONCONVEX
    if direction is not None and separates(problem, direction):
        status = Status.SEPARATED
    if status is Status.UNVERIFIED and separating_direction(point, bounds) is not None:
        status = Status.SEPARATED
    if status is Status.UNVERIFIED and stored is not None:
        bounds = stored_bounds(point, stored, bounds, tol)
    return bounds.certificate(tol, status)


def certify_search(
    search: Any, X: Any, y: Any, sample_weight: Any, tol: float, offset: Any = None
) -> Certificate:
    """That of its model, at the penalty that it chose and after its preprocessor."""
    model = copy(search)
    model.l1_ratio = np.ravel(search.l1_ratio_)[0]
    if hasattr(search, "C_"):
        model.C = np.ravel(search.C_)[0]
    else:
        model.alpha = search.alpha_
    if (preprocessor := getattr(search, "preprocessor_", None)) is not None:
        X = checked_rows(BaseEstimator(), transformed(preprocessor, X))
        model.__dict__.pop("feature_names_in_", None)
        model.n_features_in_ = X.shape[1]
    return certify(model, X, y, sample_weight, tol, offset)


def fitted_point(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Point:
    """The model in its own problem, on the rows of positive weight and a plain design."""
    if y is None:
        raise ValueError(f"y is None, but verifying a {type(model).__name__} needs its targets.")
    data = GLMData.of(model, X, y, sample_weight, offset, reset=False).without_idle_rows()
    if data.classes is None:
        alpha = require_number("alpha", model.alpha, at_least=0)
        l1_ratio = getattr(model, "l1_ratio", 0.0)
    elif np.array_equal(data.classes.names, model.classes_):
        C, l1_ratio = logistic_strength(model)
        alpha = alpha_of(C, data.weights)
    else:
        raise ValueError(
            f"y has the classes {data.classes.names.tolist()}, but the model was fitted to "
            f"{model.classes_.tolist()}."
        )
    loss, width = data.loss(model), data.X.shape[1]
    penalty = glm_penalty(l1_ratio, stated_factors(model), stated_groups(model), width, loss)
    design = plain_design(to_host(data.X), data.weights, bool(model.fit_intercept))
    require_column_range(design)
    problem = GLMProblem(design, loss, alpha, penalty, data.offset)
    if (theta := model_theta(model, problem)) is None:
        raise ValueError(
            f"coef_ has shape {np.shape(model.coef_)} and intercept_ {np.shape(model.intercept_)}, "
            f"which do not suit y and the {width} columns of X."
        )
    if not np.isfinite(theta).all():
        raise ValueError("coef_ and intercept_ must be finite.")
    if np.any(model.intercept_) and not model.fit_intercept:
        raise ValueError(f"intercept_ is {model.intercept_}, but fit_intercept is False.")
    with np.errstate(all="ignore"):
        return problem.at(theta)


def model_theta(model: Any, problem: GLMProblem, coef: Any = None) -> Floats | None:
    """From `coef_`, or else from `coef`, and `intercept_`, if they have the problem's shape."""
    stored = _stored(model, problem, coef)
    return None if stored is None else problem.theta(stored[:-1], stored[-1])


def _stored(model: Any, problem: GLMProblem, coef: Any = None) -> Floats | None:
    coef = np.atleast_2d(dense(model.coef_ if coef is None else coef)).astype(np.float64)
    intercept, outputs = np.asarray(model.intercept_, np.float64).ravel(), problem.loss.outputs
    if coef.shape != (*(outputs or (1,)), problem.design.shape[1]) or len(intercept) != len(coef):
        return None
    return np.vstack([coef.T, intercept]) if outputs else np.append(coef, intercept)
