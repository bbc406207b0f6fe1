"""Rows moved near the origin, for the ν-SVMs with the linear kernel.

Where `Σa = 0`, moving every row by `o` changes only the intercept. But the rounding errors of `xᵀz`
grow with `‖o‖²`, and at an offset of a few million they drown the differences between the rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Matrix, dense
from dualfit.linalg.double_double import DoubleDouble


class Translation(NamedTuple):
    """`rows = X − 1·originᵀ` without rounding, and no less sparse than `X`."""

    rows: Matrix
    origin: Floats

    @classmethod
    def of(cls, X: Matrix) -> Translation:
        # Numbers within a factor of two of each other have an exact difference.
        low, high = (dense(end(axis=0)).ravel() for end in (X.min, X.max))
        origin = np.where((high <= 2 * low) | (low >= 2 * high), (low + high) / 2, 0.0)
        if not origin.any():
            return cls(X, origin)
        if not sparse.issparse(X):
            return cls(X - origin, origin)
        return cls(type(X)((X.data - origin[X.indices], X.indices, X.indptr), X.shape), origin)

    def moved_intercept(self, coef: Floats, intercept: float) -> float:
        """`intercept + originᵀcoef`, rounded once: that of the same model on the moved rows."""
        used = np.flatnonzero(self.origin)
        if not len(used):
            return intercept
        terms = DoubleDouble.of(self.origin[used]).times(coef[used])
        return float(terms.total().plus(np.array(intercept)).high)
