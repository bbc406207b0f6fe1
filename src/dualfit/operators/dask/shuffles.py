"""Keeps `X`, `y` and the weights in step when they come out of a shuffle.

After `set_index`, `merge` or `sort_values`, Dask may give a partition's rows in another order each
time it is computed. Computed one by one, the rows of `X` would then get other rows' targets.
"""

from __future__ import annotations

import sys
import warnings
from typing import Any

import numpy as np

from dualfit.operators.dask.collections import is_lazy

# Dask's names for a task that each shuffle has once: on disk, and between workers. Its third
# method, "tasks", keeps one order.
_SHUFFLES = ("zpartd", "shuffle-barrier")


def in_step(X: Any, *per_row: Any) -> tuple[Any, ...]:
    """The same arguments. If `X` needs a shuffle, they are persisted from one run of it."""
    if not (shuffles := _shuffles(X)):
        return X, *per_row
    others = [values for values in per_row if is_lazy(values) or np.ndim(values)]
    # Data frames are planned together, but an array's plan was fixed when it was made.
    frames = all(is_lazy(values) and not hasattr(values, "chunks") for values in (X, *others))
    if not frames and any(_shuffles(values) != shuffles for values in others):
        warnings.warn(
            "X comes out of a shuffle that y or sample_weight does not share, so their rows may "
            "not match. Persist the data frame before you take X and y from it.",
            stacklevel=2,
        )
    return tuple(sys.modules["dask"].persist(X, *per_row, traverse=False))


def _shuffles(values: Any) -> set[Any]:
    if not is_lazy(values):
        return set()
    names = (key[0] if isinstance(key, tuple) else key for key in values.__dask_graph__())
    return {name for name in names if str(name).startswith(_SHUFFLES)}
