"""The data of a linear model in Dask collections, checked by the workers that hold them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, validate_data

from dualfit.core.arrays import Floats, Matrix, canonical
from dualfit.inputs.class_pairs import Classes
from dualfit.inputs.rows import STORAGE, RegressionData, finite_rows
from dualfit.inputs.targets import require_present, require_target
from dualfit.inputs.weights import require_some_weight, require_weights, sample_weights
from dualfit.operators.dask import VECTOR, ShardedArray, beside, in_step, reduced, rowwise
from dualfit.operators.dask.collections import first_rows, mapped_rows, shard_rows, whole_rows
from dualfit.operators.dask.partition import Chunks
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS


def regression_shards(
    model: Any, X: Any, y: Any, sample_weight: Any, reset: bool, several: bool
) -> RegressionData:
    X, y, sample_weight = in_step(X, y, sample_weight)
    X = _checked_rows(model, X, y, reset)
    y = beside(X, y, "y", partial(np.asarray, dtype=np.float64))
    if y.ndim > 2 or (y.ndim == 2 and not several and y.shape[1] != 1):
        raise ValueError(f"y must have one target for each row; got the shape {y.shape}.")
    X.partition.gather(require_present, (y, first_rows(X)), X.empty)
    return RegressionData(X, y if several or y.ndim == 1 else y[:, 0], _weights(X, sample_weight))


def class_shards(
    model: Any, X: Any, y: Any, sample_weight: Any, reset: bool
) -> tuple[Matrix, Classes]:
    X, y, sample_weight = in_step(X, y, sample_weight)
    X = _checked_rows(model, X, y, reset)
    y, weights = beside(X, y, "y"), _weights(X, sample_weight)
    if y.shape[1:] not in ((), (1,)):
        raise ValueError(f"y must have one class for each row; got the shape {y.shape}.")
    # One row for each class, with its whole weight, has the same class weights.
    names, totals = reduced(_merged_totals, _class_totals, y, weights, first_rows(X))
    summary = Classes.of(names, totals, model.class_weight)
    labels = rowwise(_looked_up, y, names, summary.labels, like=summary.labels[:0], kept=True)
    factors = rowwise(np.take, np.append(summary.factors, 0.0), labels)
    return X, Classes(summary.names, labels, summary.factors, weights * factors)


def lazily(model: Any, X: Any, function: Callable[[Matrix], NDArray[Any]]) -> Any:
    """`function` of the checked rows of `X`, as a Dask array that nothing has computed yet."""
    width = _checked_width(model, X, reset=False)
    return mapped_rows(partial(_applied, function), X, function(np.empty((0, width))))


def _applied(function: Callable[[Matrix], NDArray[Any]], chunk: Any) -> NDArray[Any]:
    X = _stored(chunk)
    return function(finite_rows(X) if X.shape[0] else np.empty(X.shape))


def _checked_width(model: Any, X: Any, reset: bool) -> int:
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions; got {X.ndim}.")
    no_rows = X._meta if hasattr(X, "columns") else np.empty((0, whole_rows(X).shape[1]))
    validate_data(model, no_rows, reset=reset, ensure_min_samples=0, **STORAGE)
    return int(no_rows.shape[1])


def _checked_rows(model: Any, X: Any, y: Any, reset: bool) -> ShardedArray:
    require_target(model, y)
    if (width := _checked_width(model, X, reset)) > MAX_FACTORED_COLUMNS:
        raise ValueError(
            f"X has {width:,} columns, but a Dask collection may have {MAX_FACTORED_COLUMNS:,}: "
            "each shard sends a matrix of columns by columns. Pass X.compute() to fit it in memory."
        )
    rows = shard_rows(X, _stored, np.empty((0, width)), finite_rows)
    if not len(rows):
        raise ValueError("X has no rows.")
    return rows


def _stored(chunk: Any) -> Matrix:
    try:
        return canonical(check_array(chunk, ensure_min_samples=0, input_name="X", **STORAGE))
    except ValueError as error:
        if not hasattr(chunk, "columns"):
            raise
        names = list(chunk.select_dtypes(exclude=["number", "bool"]).columns)
        raise ValueError(
            f"X must hold numbers, but its columns {names} do not: {error}. "
            "Encode text first, for example with dualfit.TableEncoder."
        ) from None


def _weights(X: ShardedArray, sample_weight: Any) -> Any:
    if np.ndim(sample_weight) == 0:
        sizes = Chunks(X.sizes)
        weight = sample_weights(sample_weight, 1)[0]
        return ShardedArray(X.partition, np.full, (sizes, weight), VECTOR, X.sizes)
    weights = beside(X, sample_weight, "sample_weight", partial(np.asarray, dtype=np.float64))
    if weights.ndim != 1:
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {len(X)} rows.")
    X.partition.gather(require_weights, (weights, first_rows(X)), X.empty)
    require_some_weight(weights)
    return weights


def _class_totals(y: NDArray[Any], weights: Floats, first: int) -> tuple[NDArray[Any], Floats]:
    require_present(y, first)
    names, totals = _totals(y.ravel(), weights)
    # Twice each, or scikit-learn would warn that nearly every row has a class of its own.
    check_classification_targets(np.repeat(names, 2))
    return names, totals


def _totals(y: NDArray[Any], weights: Floats) -> tuple[NDArray[Any], Floats]:
    names, labels = np.unique(y, return_inverse=True)
    return names, np.bincount(labels, weights).astype(np.float64)


def _merged_totals(
    left: tuple[NDArray[Any], Floats], right: tuple[NDArray[Any], Floats]
) -> tuple[NDArray[Any], Floats]:
    return _totals(*map(np.concatenate, zip(left, right, strict=True)))


def _looked_up(y: NDArray[Any], names: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    return labels[np.searchsorted(names, y.ravel())].astype(np.int32)
