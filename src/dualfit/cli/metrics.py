"""How well predictions match the targets, in the terms that suit the model."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor


def score(model: Any, y: Any, predicted: NDArray[Any], source: object) -> dict[str, float]:
    """Nothing, if the model needs targets and `y` is `None`."""
    if is_classifier(model):
        return {} if y is None else _accuracy(model.classes_, y, predicted, source)
    if is_regressor(model):
        return {} if y is None or predicted.size != len(y) else _errors(y, predicted.ravel())
    return {"outliers": float(np.mean(predicted < 0))}


def pooled_scores(
    parts: list[dict[str, float]], sizes: list[int], deviation: float
) -> dict[str, float]:
    """The `score` of all rows from those of their parts. `deviation` is that of all targets."""
    metrics = {}
    for name in dict.fromkeys(name for part in parts for name in part if name != "r2"):
        values, shares = (
            np.array([part.get(name, 0.0) for part in parts]),
            np.divide(sizes, sum(sizes)),
        )
        root = name == "rmse"
        metrics[name] = math.hypot(*values * shares**0.5) if root else float(values @ shares)
    if "rmse" in metrics and deviation:
        ratio = metrics["rmse"] / deviation
        metrics["r2"] = 1 - ratio * ratio
    return metrics


def _accuracy(
    classes: NDArray[Any], y: NDArray[Any], predicted: NDArray[Any], source: object
) -> dict[str, float]:
    """Nothing, if the labels are only placeholders."""
    unknown = ~np.isin(y.astype(object), classes.astype(object))
    if unknown.any():
        example = f"{y[unknown][0]:g}" if y.dtype.kind == "f" else repr(str(y[unknown][0]))
        warnings.warn(
            f"{unknown.sum():,} of the {len(y):,} labels in {source}, such as {example}, "
            "are not among the model's classes; "
            + ("there is no accuracy to report" if unknown.all() else "they count as errors"),
            stacklevel=1,
        )
    return {} if unknown.all() else {"accuracy": float(np.mean(predicted == y))}


def _errors(y: NDArray[Any], predicted: NDArray[Any]) -> dict[str, float]:
    """R² is left out where the targets are all the same."""
    metrics = {"rmse": _size(y - predicted), "mae": float(np.mean(np.abs(y - predicted)))}
    if np.ptp(y):
        ratio = metrics["rmse"] / _size(y - y.mean())
        metrics["r2"] = 1 - ratio * ratio
    return metrics


def _size(values: NDArray[Any]) -> float:
    """The root mean square, without squares that overflow or vanish."""
    unit = float(np.abs(values).max())
    return unit * float(np.mean((values / unit) ** 2)) ** 0.5 if unit else 0.0
