"""A fitted estimator's predictions, scores and probabilities as a graph."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import dense
from dualfit.inputs import class_pairs
from dualfit.interop.counterparts.estimators import family_of
from dualfit.interop.onnx.graph import INT64, Tensor, no_onnx
from dualfit.interop.onnx.kernels import kernel_matrix
from dualfit.io.registry import ESTIMATORS
from dualfit.kernels import Precomputed
from dualfit.models import SPECS

_LINEAR = ("elastic_net", "glm", "least_squares", "piecewise")


class Output(NamedTuple):
    tensor: Tensor
    row_shape: tuple[int, ...] = ()
    dtype: Any = np.float64


def outputs(
    model: Any,
    X: Tensor,
    offset: Tensor | None = None,
    threshold: tuple[int, float] | None = None,
) -> dict[str, Output]:
    """`threshold` is a class's place, and the probability, or else the score, that it needs."""
    model = getattr(model, "best_estimator_", model)
    spec = SPECS[str(ESTIMATORS.name_of(model))]
    family = family_of(spec)
    values, width = _values(model, X, family)
    values = values if offset is None else values + offset
    if spec.task == "outliers":
        labels = (values.at_least(0) * 2 - 1).cast(INT64)
        return {
            "prediction": Output(labels.reshape(-1), (), np.int64),
            "scores": Output(values, (1,)),
        }
    if spec.task == "regression":
        if family == "glm":
            from dualfit.models.glm.parameters import tweedie_family

            values = values.apply("Exp") if tweedie_family(model)[1] else values
        return {"prediction": Output(values, (width,)) if width > 1 else Output(values.reshape(-1))}
    count = len(model.classes_)
    if count == 1:
        raise no_onnx("a classifier of one class")
    if getattr(model, "multilabel_", False):
        labels = values.apply("Greater", 0.0).cast(INT64)
        return {
            "prediction": Output(labels, (count,), np.int64),
            "scores": Output(values, (count,)),
        }
    found = _by_pairs(model, values) if family == "kernel_svm" else _by_scores(model, values)
    if threshold is not None:
        positive, least = threshold
        sure = found.get("probabilities", found["scores"]).take(positive).at_least(least)
        found["prediction"] = (sure * (2 * positive - 1) + (1 - positive)).cast(INT64)
    chosen = found.pop("prediction").reshape(-1)
    names = _labels(model.classes_)
    prediction = Output(X.graph("Gather", names, chosen, axis=0), (), names.dtype)
    return {"prediction": prediction} | {k: Output(each, (count,)) for k, each in found.items()}


def _values(model: Any, X: Tensor, family: str) -> tuple[Tensor, int]:
    """The linear predictor or the kernel expansion, and the number of its columns."""
    intercept = getattr(model, "intercept_", 0.0)
    if family in _LINEAR or (family == "kernel_svm" and hasattr(model, "coef_")):
        coef = np.atleast_2d(dense(model.coef_))
        return X @ coef.T + intercept, len(coef)
    if family == "kernel_svm":
        kernel, rows, a = model.kernel_, model.support_vectors_, _pair_coefficients(model)
        if isinstance(kernel, Precomputed):
            return X.take(model.support_) @ a + intercept, a.shape[1]
    elif family == "kernel_ridge":
        kernel, rows, a = model.kernel_, model.X_fit_, model.dual_coef_
    elif family == "gaussian_process":
        from dualfit.models.gaussian_process.covariance import covariance

        rows, a, intercept = model.X_train_, model.alpha_ * model.y_std_, model.y_mean_
        kernel = covariance(model.kernel_, np.shape(rows)[-1]).signal
    else:
        raise no_onnx(type(model).__name__)
    a = a[:, None] if a.ndim == 1 else a
    K = X if isinstance(kernel, Precomputed) else kernel_matrix(kernel, X, dense(rows))
    return K @ a + intercept, a.shape[1]


def _pair_coefficients(svm: Any) -> Any:
    """A row for each support vector, and a column for each pair of classes."""
    a, count = dense(svm.dual_coef_).T, len(svm.n_support_)
    if count <= 2:
        return a
    owners = np.repeat(np.arange(count), svm.n_support_)
    return class_pairs.by_pair([a * (owners == k)[:, None] for k in range(count)])


def _labels(classes: Any) -> Any:
    labels = np.array(classes.tolist())
    if labels.dtype.kind not in "biufU":
        raise no_onnx(f"classes such as {classes[0]!r}, only numbers, booleans and text")
    return np.array(classes.tolist(), object) if labels.dtype.kind == "U" else labels


def _by_scores(model: Any, values: Tensor) -> dict[str, Tensor]:
    two = len(model.classes_) == 2
    scores = (-values).beside(values) if two else values
    found = {"prediction": scores.apply("ArgMax", axis=1), "scores": scores}
    if hasattr(model, "predict_proba"):
        found["probabilities"] = (scores / 2 if two else scores).apply("Softmax", axis=1)
    return found


def _by_pairs(svm: Any, values: Tensor) -> dict[str, Tensor]:
    """As `class_pairs.votes`."""
    count = len(svm.classes_)
    if count == 2:
        found = {"prediction": values.at_least(0).cast(INT64), "scores": (-values).beside(values)}
    else:
        first, second = (np.eye(count)[side] for side in class_pairs.pair_arrays(count))
        votes = values.at_least(0) @ (first - second) + second.sum(axis=0)
        sums = values @ (first - second)
        scores = votes + sums / ((sums.apply("Abs") + 1) * 3)
        winners = (scores if svm.break_ties else votes).apply("ArgMax", axis=1)
        found = {"prediction": winners, "scores": scores}
    if hasattr(svm, "predict_proba") and len(svm.probA_):
        found["probabilities"] = _coupled(svm, values, count)
    return found


def _coupled(svm: Any, values: Tensor, count: int) -> Tensor:
    """As `kernel_svm.probability.probabilities`, with Gauss–Jordan steps for its linear system."""
    from dualfit.models.kernel_svm.probability import CLIP

    odds = (values * (-svm.probA_ if count == 2 else svm.probA_) + svm.probB_).apply("Exp")
    r = values.graph("Div", 1.0, odds + 1).apply("Max", CLIP).apply("Min", 1 - CLIP)
    rest = -r + 1
    if count == 2:
        return r.beside(rest)
    (i, j), pairs = class_pairs.pair_arrays(count), len(svm.probA_)
    diagonal = (rest * rest) @ np.eye(count)[i] + (r * r) @ np.eye(count)[j]
    # The rows of `[Q + 1 | 1]`, gathered from Q's diagonal, its pairs and a column of zeros.
    places = np.full((count, count + 1), count + pairs)
    places[range(count), range(count)] = range(count)
    places[i, j] = places[j, i] = count + np.arange(pairs)
    system = (diagonal.beside(-(r * rest), r.take([0]) * 0) + 1).take(places)
    for k, unit in enumerate(np.eye(count)):
        row = system.take([k])
        system -= (system.take([k], axis=2) - unit[:, None]) * (row / row.take([k], axis=2))
    p = system.take(count, axis=2).apply("Max", np.finfo(float).tiny)
    return p / (p @ np.ones((count, 1)))
