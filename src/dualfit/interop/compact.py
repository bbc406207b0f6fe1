"""`compact`: a model without the values that it keeps for each training row."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.interop.nested import Replacer

# Their last axis runs over the training rows, and no prediction reads them.
PER_ROW = ("dual_point_", "multipliers_", "outliers_", "slack_")


def compact(model: Any) -> Any:
    """A copy for serving, whose size does not grow with the rows that a linear model has seen.

    `LinearSVC`, `LinearSVR`, `QuantileRegressor` and `HuberRegressor` keep a few numbers for each
    training row, which `verify` needs. In the copy those attributes are empty. It predicts the
    same and keeps its `certificate_`. A kernel model still holds the rows that it predicts with.

    Parameters
    ----------
    model : estimator
        A fitted estimator, or a pipeline, search or meta-estimator that holds some.

    Returns
    -------
    estimator
        A copy that shares its other arrays with `model`, for `save` or `pickle`.

    Examples
    --------
    >>> import dualfit
    >>> model = dualfit.LinearSVC().fit([[0], [1], [4], [5]], [0, 0, 1, 1])
    >>> model.multipliers_.shape, dualfit.compact(model).multipliers_.shape
    ((4,), (0,))
    """
    return Replacer(_emptied)(model)


def _emptied(model: Any, replace: Replacer) -> Any:
    model = replace.within(model)
    state = getattr(model, "__dict__", {})
    if "knots_" in state or not (names := state.keys() & PER_ROW):
        return model
    emptied = object.__new__(type(model))  # `copy` would first fetch the values from a cluster.
    vars(emptied).update(state)
    for name in names:
        setattr(emptied, name, np.empty((*state[name].shape[:-1], 0), state[name].dtype))
    return emptied
