"""The certificate of a kernel SVM, dualfit's or scikit-learn's."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices, Matrix, dense
from dualfit.core.certificate import MAX_INFEASIBILITY, Bounds, Certificate, Status
from dualfit.inputs import class_pairs
from dualfit.inputs.class_pairs import Classes
from dualfit.inputs.kernel_rows import class_labels, equal_rows, kernel_rows, real_targets
from dualfit.inputs.weights import sample_weights
from dualfit.kernels import Custom, Kernel, Linear, Precomputed
from dualfit.kernels.by_name import chosen_kernel
from dualfit.models.kernel_svm.centring import Translation
from dualfit.models.kernel_svm.programs import Program, Settings, SVMModel, zero_bounds
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.gram.protocol import Gram, PlainGram, is_convex

_KINDS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
# Another library's multipliers, or ones read from text, may miss their constraints by this much.
# Any more, and the model is not what a solver returned.
_REPAIRABLE = 1e-9


class _Part(NamedTuple):
    """One problem, and the model's coefficients for its rows."""

    rows: Indices
    y: Floats
    weights: Floats
    coefficients: Floats


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    if not model.shape_fit_[0]:
        raise ValueError("A LIBSVM model file does not record the problem, so it has no proof.")
    kind = next(cls.__name__ for cls in type(model).__mro__ if cls.__name__ in _KINDS)
    settings = Settings.of(kind, model.get_params(deep=False))
    X = kernel_rows(model, X)
    weights = sample_weights(sample_weight, X.shape[0])
    kernel = _kernel(model, X)
    support = _support(model, kernel, X, weights)
    gram, certificates = PlainGram(kernel, X), []
    parts = list(_parts(model, kind, support, y, weights))
    if np.shape(model.intercept_) != (len(parts),):
        raise ValueError(f"intercept_ must hold one number for each of {len(parts)} problems.")
    linear, intercepts = type(kernel) is Linear, model.intercept_
    coefs: Any = dense(model.coef_) if linear else [None] * len(parts)
    if linear and np.shape(coefs) != (len(parts), X.shape[1]):
        raise ValueError("coef_ does not match intercept_ and the columns of X.")
    moved = Translation.of(X) if linear and kind in ("NuSVC", "NuSVR") else None
    if moved and all(_is_expansion(c, moved.rows, p) for c, p in zip(coefs, parts, strict=True)):
        X, gram = moved.rows, PlainGram(kernel, moved.rows)
        intercepts = list(map(moved.moved_intercept, coefs, intercepts))
    for part, intercept, coef in zip(parts, intercepts, coefs, strict=True):
        used = np.flatnonzero(part.coefficients)
        with np.errstate(all="ignore"):
            if linear and kind in ("SVC", "SVR"):
                bounds = _linear_bounds(settings, X, part, coef, intercept)
            elif linear and (zero := _as_zero(settings, gram, X, part, coef, intercept)):
                bounds = zero
            else:
                if linear and not _is_expansion(coef, X, part):
                    raise ValueError(
                        "The model was altered: coef_ is not dual_coef_ @ support_vectors_."
                    )
                values = gram.product(part.rows, part.rows[used], part.coefficients[used])
                program = settings.program(gram, part.rows, part.y, part.weights)
                bounds = _bounds(program, SVMModel(part.coefficients, intercept, values, math.inf))
        convex = is_convex(kernel, gram, part.rows, part.rows[used])
        otherwise = Status.UNVERIFIED if convex else Status.NONCONVEX
        certificates.append(bounds.certificate(tol, otherwise))
    return Certificate.combine(certificates)


def _is_ours(model: Any) -> bool:
    return hasattr(model, "certificate_")


def _linear_bounds(settings: Settings, X: Matrix, part: _Part, coef: Floats, b: float) -> Bounds:
    """The primal at `coef_`, which is what predicts."""
    design = PlainDesign(X[part.rows], part.weights)
    if settings.kind == "SVC":
        problem = PiecewiseProblem.classifier(design, part.y, settings.C)
    else:
        problem = PiecewiseProblem.regressor(design, part.y, settings.C, settings.epsilon)
    if not np.isfinite(part.coefficients).all():
        raise ValueError("The model was altered: dual_coef_ holds NaN or infinity.")
    a = problem.feasible(part.coefficients)
    bounds = problem.bounds(coef, b, a)
    moved = float(np.abs(a - part.coefficients).sum() / (np.abs(part.coefficients).sum() or 1.0))
    return bounds if moved <= _REPAIRABLE else replace(bounds, infeasibility=moved)


def _as_zero(
    settings: Settings, gram: Gram, X: Matrix, part: _Part, coef: Floats, b: float
) -> Bounds | None:
    if settings.kind != "OneClassSVM" or coef.any() or b != 0:
        return None
    problem = settings.program(gram, part.rows, part.y, part.weights).problem
    return zero_bounds(problem, X[part.rows], part.coefficients)


def _is_expansion(coef: Floats, X: Matrix, part: _Part) -> bool:
    used = np.flatnonzero(part.coefficients)
    vectors, a = X[part.rows[used]], part.coefficients[used]
    terms = abs(vectors).T @ np.abs(a)
    return bool(np.all(np.abs(coef - vectors.T @ a) <= MAX_INFEASIBILITY * terms))


def _bounds(program: Program, model: SVMModel) -> Bounds:
    """The primal at the model as it is, and the dual at its multipliers made feasible."""
    point = program.point(model)
    bounds = point.bounds()
    if bounds.infeasibility <= MAX_INFEASIBILITY:
        return bounds
    problem, a = point.problem, point.problem.feasible(point.a)
    primal = problem.primal(point.a, point.gradient, point.b)
    dual = problem.dual(a, problem.gradient(a))
    left = problem.infeasibility(a) if bounds.infeasibility <= _REPAIRABLE else bounds.infeasibility
    return replace(bounds, primal=primal, dual=dual, gap=primal - dual, infeasibility=left)


def _kernel(model: Any, X: Matrix) -> Kernel:
    if _is_ours(model):
        kernel: Kernel = model.kernel_
        return kernel
    # scikit-learn's gamma="scale" takes no notice of weights.
    return chosen_kernel(
        model.kernel, model.gamma, model.degree, model.coef0, X, np.ones(X.shape[0])
    )


def _support(model: Any, kernel: Kernel, X: Matrix, weights: Floats) -> Indices:
    """Where the support vectors are among the rows of `X`."""
    if model.shape_fit_[0] != X.shape[0]:
        raise ValueError(
            f"The model was fitted to other data: {model.shape_fit_[0]} rows, where X has "
            f"{X.shape[0]}."
        )
    # scikit-learn counts only the rows of positive weight.
    rows = np.arange(len(weights)) if _is_ours(model) else np.flatnonzero(weights)
    positions: Indices = np.asarray(model.support_)
    if not np.isin(positions, np.arange(len(rows))).all() or len(set(positions)) != len(positions):
        raise ValueError("support_ does not name distinct rows of X.")
    stored, support = model.support_vectors_, rows[positions]
    if isinstance(kernel, Precomputed) or (isinstance(kernel, Custom) and not stored.shape[0]):
        return support
    if not equal_rows(stored, X[support]):
        raise ValueError(
            "The model was altered or fitted to other data: support_vectors_ are not the rows "
            "of X that support_ names."
        )
    return support


def _parts(model: Any, kind: str, support: Indices, y: Any, weights: Floats) -> Iterator[_Part]:
    count = len(weights)
    lines = len(model.classes_) - 1 if kind.endswith("SVC") else 1
    table = np.zeros((lines, count))
    if len(support):
        if model.dual_coef_.shape != (lines, len(support)):
            raise ValueError("dual_coef_ does not have a column for each row in support_.")
        table[:, support] = dense(model.dual_coef_)
    if not kind.endswith("SVC"):
        y = np.zeros(count) if kind == "OneClassSVM" else real_targets(model, y, count)
        rows = _rows_with_weight(weights, support)
        yield _Part(rows, y[rows], weights[rows], table[0, rows])
        return
    classes = Classes.of(class_labels(model, y, count), weights, _class_weight(model, kind))
    _rows_with_weight(classes.weights, support)
    stated = np.repeat(np.arange(len(model.n_support_)), model.n_support_)
    if not (
        np.array_equal(classes.names, model.classes_)
        and np.array_equal(classes.labels[support], stated)
    ):
        raise ValueError(
            "The model was altered or fitted to other data: its classes_ and n_support_ do not "
            "match the labels in y."
        )
    for pair in class_pairs.pairs(lines + 1):
        rows = np.flatnonzero(np.isin(classes.labels, pair) & (classes.weights > 0))
        labels = classes.labels[rows]
        coefficients = table[class_pairs.line(labels, pair), rows]
        yield _Part(
            rows, np.where(labels == pair[0], 1.0, -1.0), classes.weights[rows], coefficients
        )


def _class_weight(model: Any, kind: str) -> Any:
    if _is_ours(model):
        return model.class_weight
    # scikit-learn's "balanced" takes no notice of weights, and its NuSVC none of class weights.
    stated = dict(zip(model.classes_.tolist(), model.class_weight_, strict=True))
    return stated if kind == "SVC" else None


def _rows_with_weight(weights: Floats, support: Indices) -> Indices:
    if not weights[support].all():
        raise ValueError("The model was fitted to other data: a support vector has no weight.")
    return np.flatnonzero(weights)
