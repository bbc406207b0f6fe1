"""The kernel of the functions with `f(0) = 0` and `‖f‖² = ∫ f′²`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dualfit.arrays import Floats, Matrix
from dualfit.kernels.base import Kernel, require_not_negative
from dualfit.kernels.distance import dense_columns


@dataclass(frozen=True)
class Min(Kernel):
    """`min(x, z)`, for input that is not negative. Several columns add: `Σ min(xₖ, zₖ)`."""

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        self.check_rows(X)
        self.check_rows(Z)
        total = np.zeros((X.shape[0], Z.shape[0]))
        for left, right in dense_columns(X, Z):
            for x, z in zip(left.T, right.T, strict=True):
                total += np.minimum.outer(x, z)
        return total

    def diagonal(self, X: Matrix) -> Floats:
        self.check_rows(X)
        return np.asarray(X @ np.ones(X.shape[1]))

    def check_rows(self, X: Matrix) -> None:
        require_not_negative("min", X)
