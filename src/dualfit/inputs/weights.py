"""Sample and class weights, such that a weight of 2 always equals the row twice."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualfit.core.arrays import Floats, Indices
from dualfit.core.devices import to_host
from dualfit.core.parameters import require_number


def sample_weights(sample_weight: Any, rows: int) -> Floats:
    """A new array of one weight per row: finite, not negative, and not all 0."""
    if sample_weight is None:
        return np.ones(rows)
    sample_weight = to_host(sample_weight)
    try:
        weights = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from error
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    require_weights(weights)
    require_some_weight(weights)
    return weights


def require_weights(weights: Floats, first: int = 0) -> None:
    """A message counts the rows from `first`."""
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if bad.size:
        raise ValueError(
            f"sample_weight must be finite and not negative, but sample_weight[{first + bad[0]}] "
            f"is {weights[bad[0]]:g}."
        )


def require_some_weight(weights: Floats) -> None:
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight; all are zero.")


def class_weights(
    class_weight: Any, classes: NDArray[Any], labels: Indices, weights: Floats
) -> Floats:
    """One factor per class, where row `i` is of class `classes[labels[i]]`."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels, weights, len(classes))
        present = totals > 0
        return np.where(present, totals.sum() / present.sum() / np.where(present, totals, 1.0), 0.0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    names = classes.tolist()
    # A fold may lack a class, so a spare key is a mistake only beside a class without a key.
    spare = [key for key in class_weight if key not in names]
    if spare and any(name not in class_weight for name in names):
        raise ValueError(f"class_weight names {spare}, but the classes in y are {names}.")
    return np.array(
        [require_number(f"class_weight[{c!r}]", class_weight.get(c, 1), at_least=0) for c in names]
    )
