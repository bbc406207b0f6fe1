"""The data of a linear classifier, checked and stored as a `Design` needs them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, validate_data

from dualfit.core.arrays import Matrix
from dualfit.core.devices import to_host
from dualfit.inputs.class_pairs import Classes
from dualfit.inputs.rows import checked_rows, require_room_for_coefficients
from dualfit.inputs.sharded_rows import class_shards
from dualfit.inputs.weights import sample_weights
from dualfit.operators.dask import is_lazy


def class_rows(
    model: Any, X: Any, y: Any, sample_weight: Any, reset: bool
) -> tuple[Matrix, Classes]:
    """With `model.class_weight`. The rows of a Dask collection stay in their shards."""
    if is_lazy(X):
        return class_shards(model, X, y, sample_weight, reset)
    X = checked_rows(model, X, reset)
    if not (type(y) is np.ndarray and y.shape == X.shape[:1] and _are_whole(y)):
        y = validate_data(type(model)(), y=to_host(y))
        check_consistent_length(X, y)
        check_classification_targets(y)
    classes = Classes.of(y, sample_weights(sample_weight, len(y)), model.class_weight)
    classes.require_room(24 * X.shape[0], count := len(classes.names))
    require_room_for_coefficients(X.shape[1], count)
    return X, classes


def _are_whole(y: NDArray[Any]) -> bool:
    if y.dtype.kind != "f":
        return y.dtype.kind in "biu"
    return bool(max(y.max(), -y.min()) < 2**15 and (y == y.round()).all())
