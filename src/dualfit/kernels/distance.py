"""Kernels of the form `exp(−gamma·d(x, z))`, where `d` sums a term per column."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dualfit.arrays import Floats, Matrix, dense, inner_products, spans, squared_norms
from dualfit.kernels.base import Kernel, require_not_negative
from dualfit.parameters import require_number

# ‖x‖² + ‖z‖² − 2xᵀz is fast but cancels: it leaves an error of about eps·gamma·‖x‖² in the RBF
# kernel, whatever z is (a much longer z makes the kernel vanish). Rows with gamma·‖x‖² above this
# limit take differences instead.
EXPANSION_LIMIT = 128.0

_COLUMNS_AT_ONCE = 1024


@dataclass(frozen=True)
class _OfDistance(Kernel):
    gamma: float = 1.0

    def __post_init__(self) -> None:
        require_number("gamma", self.gamma, at_least=0)

    @abstractmethod
    def _distances(self, X: Matrix, Z: Matrix) -> Floats: ...

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        exponent = self._distances(X, Z)
        exponent *= -self.gamma
        return np.exp(exponent, out=exponent)

    def diagonal(self, X: Matrix) -> Floats:
        return np.ones(X.shape[0])


@dataclass(frozen=True)
class RBF(_OfDistance):
    """`exp(−gamma·‖x − z‖²)`"""

    def _distances(self, X: Matrix, Z: Matrix) -> Floats:
        norms = squared_norms(X)
        squares = inner_products(X, -2 * Z)
        squares += norms[:, None]
        squares += squared_norms(Z)
        far = np.flatnonzero(self.gamma * norms > EXPANSION_LIMIT)
        if far.size:
            squares[far] = summed_over_columns(X[far], Z, "sqeuclidean")
        return np.maximum(squares, 0.0, out=squares)


@dataclass(frozen=True)
class Laplacian(_OfDistance):
    """`exp(−gamma·‖x − z‖₁)`"""

    def _distances(self, X: Matrix, Z: Matrix) -> Floats:
        return summed_over_columns(X, Z, "cityblock")


@dataclass(frozen=True)
class Chi2(_OfDistance):
    """`exp(−gamma·Σ (xₖ − zₖ)² / (xₖ + zₖ))`, for input that is not negative."""

    def check_rows(self, X: Matrix) -> None:
        require_not_negative("chi2", X)

    def _distances(self, X: Matrix, Z: Matrix) -> Floats:
        self.check_rows(X)
        self.check_rows(Z)
        total = np.zeros((X.shape[0], Z.shape[0]))
        for left, right in dense_columns(X, Z):
            for x, z in zip(left.T, right.T, strict=True):
                sums = np.add.outer(x, z)
                total += np.subtract.outer(x, z) ** 2 / np.where(sums > 0, sums, 1.0)
        return total


def summed_over_columns(X: Matrix, Z: Matrix, metric: str) -> Floats:
    from scipy.spatial.distance import cdist  # slow to import, and seldom needed

    total = np.zeros((X.shape[0], Z.shape[0]))
    for left, right in dense_columns(X, Z):
        total += cdist(left, right, metric)
    return total


def dense_columns(X: Matrix, Z: Matrix) -> Iterator[tuple[Floats, Floats]]:
    """Matching dense slices of both, less the columns that neither stores."""
    if sparse.issparse(X) and sparse.issparse(Z):
        stored = np.union1d(X.indices, Z.indices)
        X, Z = X[:, stored], Z[:, stored]
    for columns in spans(X.shape[1], _COLUMNS_AT_ONCE):
        yield dense(X[:, columns]), dense(Z[:, columns])
