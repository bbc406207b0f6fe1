"""A kernel's `gamma` or `length_scale`, which is one number or one for each column."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from dualfit.core.arrays import Matrix
from dualfit.core.parameters import require_number

PerColumn: TypeAlias = float | tuple[float, ...]


def checked_scales(name: str, value: Any, **limits: Any) -> PerColumn:
    """A number as it is, and a sequence as a tuple, which can be compared and hashed."""
    values = np.asarray(value, object)
    if values.ndim != 1 or not len(values):
        require_number(name, value, **limits)
        return value
    return tuple(require_number(f"each {name}", each, **limits) for each in values.tolist())


def require_width(name: str, value: PerColumn, X: Matrix) -> None:
    if isinstance(value, tuple) and len(value) != X.shape[1]:
        raise ValueError(f"{name} has {len(value)} values, but X has {X.shape[1]} column(s).")
