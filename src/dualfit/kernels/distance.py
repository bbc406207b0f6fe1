"""Kernels of the form `exp(−gamma·d(x, z))`, where `d` sums a term per column."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dualfit.core.arrays import (
    Floats,
    Matrix,
    dense,
    filled,
    inner_products,
    namespace,
    spans,
    squared_norms,
)
from dualfit.core.parameters import require_number
from dualfit.kernels.base import Kernel, require_not_negative

# ‖x‖² + ‖z‖² − 2xᵀz is fast but cancels: it leaves an error of about eps·gamma·‖x‖² in the RBF
# kernel, whatever z is (a much longer z makes the kernel vanish). Rows with gamma·‖x‖² above this
# limit take differences instead.
EXPANSION_LIMIT = 128.0

_COLUMNS_AT_ONCE = 1024
# What SciPy sums under these names.
_TERMS = {"sqeuclidean": lambda x, z: (x - z) ** 2, "cityblock": lambda x, z: abs(x - z)}


@dataclass(frozen=True)
class _OfDistance(Kernel):
    gamma: float = 1.0

    def __post_init__(self) -> None:
        require_number("gamma", self.gamma, at_least=0)

    @abstractmethod
    def _distances(self, X: Matrix, Z: Matrix) -> Floats: ...

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        exponent = self._distances(X, Z)
        exponent *= -float(self.gamma)
        return namespace(X).exp(exponent, **_in_place(exponent))

    def diagonal(self, X: Matrix) -> Floats:
        return filled(X.shape[:1], 1.0, X)


@dataclass(frozen=True)
class RBF(_OfDistance):
    """`exp(−gamma·‖x − z‖²)`"""

    def _distances(self, X: Matrix, Z: Matrix) -> Floats:
        xp, norms = namespace(X), squared_norms(X)
        squares = inner_products(X, -2 * Z)
        squares += norms[:, None]
        squares += squared_norms(Z)
        far = float(self.gamma) * norms > EXPANSION_LIMIT
        if xp.any(far):
            squares[far] = summed_over_columns(X[far], Z, "sqeuclidean")
        return xp.maximum(squares, 0.0, **_in_place(squares))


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
        where = namespace(X).where
        return summed_terms(X, Z, lambda x, z: (x - z) ** 2 / where(x + z > 0, x + z, 1.0))


def _in_place(values: Floats) -> dict[str, Floats]:
    """New blocks would slow NumPy's RBF kernel by half, but the Array API has no `out`."""
    return {"out": values} if isinstance(values, np.ndarray) else {}


def summed_over_columns(X: Matrix, Z: Matrix, metric: str) -> Floats:
    if namespace(X) is not np:
        return summed_terms(X, Z, _TERMS[metric])
    from scipy.spatial.distance import cdist  # slow to import, and seldom needed

    total = np.zeros((X.shape[0], Z.shape[0]))
    for left, right in _dense_columns(X, Z):
        total += cdist(left, right, metric)
    return total


def summed_terms(X: Matrix, Z: Matrix, term: Callable[[Any, Any], Any]) -> Floats:
    """`Σₖ term(xₖ, zₖ)`. `term` gets a column of `X` standing, and that of `Z` lying."""
    total: Floats = filled((X.shape[0], Z.shape[0]), 0.0, X)
    for left, right in _dense_columns(X, Z) if namespace(X) is np else [(X, Z)]:
        for k in range(left.shape[1]):
            total += term(left[:, k, None], right[None, :, k])
    return total


def _dense_columns(X: Matrix, Z: Matrix) -> Iterator[tuple[Floats, Floats]]:
    """Matching dense slices of both, less the columns that neither stores."""
    if sparse.issparse(X) and sparse.issparse(Z):
        stored = np.union1d(X.indices, Z.indices)
        X, Z = X[:, stored], Z[:, stored]
    for columns in spans(X.shape[1], _COLUMNS_AT_ONCE):
        yield dense(X[:, columns]), dense(Z[:, columns])
