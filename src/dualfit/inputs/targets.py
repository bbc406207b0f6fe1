"""Checks of `y`, whose messages name the row."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def require_target(model: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None."
        )


def require_present(y: NDArray[Any], first: int = 0) -> None:
    """Numbers are finite, and no label is missing. A message counts the rows from `first`."""
    if y.dtype == object:
        import pandas as pd  # Only it knows all the marks of a missing label.

        missing = pd.isna(y)
    else:
        missing = ~np.isfinite(y) if y.dtype.kind == "f" else y != y
    if missing.any():
        row = int(np.argwhere(missing)[0, 0])
        raise ValueError(f"y must not contain NaN or infinity, but y[{first + row}] is {y[row]}.")
