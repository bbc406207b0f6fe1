"""A ridge classifier's targets: a column for each class, with 1 in its rows and −1 in the rest."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from dualfit.core.arrays import Floats, dense
from dualfit.core.devices import to_host
from dualfit.inputs.class_pairs import Classes
from dualfit.inputs.rows import RegressionData, checked_rows, require_room_for_coefficients
from dualfit.inputs.sharded_rows import class_shards
from dualfit.inputs.targets import require_target
from dualfit.inputs.weights import class_weights, sample_weights
from dualfit.operators.dask import is_lazy, rowwise


class Labels(NamedTuple):
    """`y` has each row's class or, if multilabel, a column of 0 and 1 for each label.

    `weights` are the rows' own times those of their classes.
    """

    classes: NDArray[Any]
    y: NDArray[Any]
    weights: Floats

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, sample_weight: Any) -> Labels:
        """Of `X`, only the number of rows is used."""
        require_target(model, y)
        y = dense(validate_data(BaseEstimator(), y=to_host(y), multi_output=True))
        check_consistent_length(X, y)
        check_classification_targets(y)
        weights = sample_weights(sample_weight, len(y))
        if is_multilabel(y):
            y = (y == max(y.max(), 1)).astype(np.int64)
            return cls(np.arange(y.shape[1]), y, _label_weights(model.class_weight, y, weights))
        y = column_or_1d(y, warn=True)
        classes = Classes.of(y, weights, model.class_weight)
        classes.require_room(24 * len(y), len(classes.names))
        return cls(classes.names, y, classes.weights)


def _label_weights(class_weight: Any, y: NDArray[Any], weights: Floats) -> Floats:
    """As in scikit-learn, a row's factor is the product of those that balance each label."""
    if class_weight is None:
        return weights
    if not isinstance(class_weight, str):
        raise ValueError(
            f"With a multilabel y, class_weight must be 'balanced' or None; got {class_weight!r}."
        )
    factors = [class_weights(class_weight, np.arange(2), own, weights)[own] for own in y.T]
    return np.asarray(weights * np.prod(factors, axis=0))


def signs(classes: NDArray[Any], y: NDArray[Any]) -> Floats:
    """Two classes have one column, that of the second."""
    if y.ndim == 1:
        y = y[:, None] == (classes[1:] if len(classes) == 2 else classes)
    return np.where(y, 1.0, -1.0)


def signed_rows(
    model: Any, X: Any, y: Any, sample_weight: Any, reset: bool, reader: Any = None
) -> tuple[RegressionData, Labels]:
    """The rows of a Dask collection stay in their shards. `reader` checks the columns of others."""
    if is_lazy(X):
        X, found = class_shards(model, X, y, sample_weight, reset)
        Y = rowwise(signs, np.arange(len(found.names)), found.labels, kept=True)
        return RegressionData(X, Y, found.weights), Labels(found.names, found.labels, found.weights)
    X = checked_rows(model if reader is None else reader, X, reset)
    labels = Labels.of(model, X, y, sample_weight)
    require_room_for_coefficients(X.shape[1], len(labels.classes))
    return RegressionData(X, signs(labels.classes, labels.y), labels.weights), labels
