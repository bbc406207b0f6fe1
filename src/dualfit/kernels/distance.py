"""Kernels of the form `exp(−gamma·d(x, z))`, where `d` sums a term per column.

With a `gamma` for each column, it multiplies that column's term.
"""

from __future__ import annotations

import math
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
from dualfit.kernels.base import Kernel, require_not_negative
from dualfit.kernels.per_column import PerColumn, checked_scales, require_width

# ‖x‖² + ‖z‖² − 2xᵀz is fast but cancels: it leaves an error of about eps·gamma·‖x‖² in the RBF
# kernel, whatever z is (a much longer z makes the kernel vanish). Rows with gamma·‖x‖² above this
# limit take differences instead.
EXPANSION_LIMIT = 128.0
# Up to this limit the error is like that of any other kernel's value. It holds where differences
# cost little: for so few columns, or so few terms in all.
TIGHT_LIMIT, _FEW_COLUMNS, _FEW_TERMS = 2.0, 16, 2**21

_COLUMNS_AT_ONCE = 1024
# What SciPy sums under these names.
_TERMS = {"sqeuclidean": lambda x, z: (x - z) ** 2, "cityblock": lambda x, z: abs(x - z)}


@dataclass(frozen=True)
class _OfDistance(Kernel):
    gamma: PerColumn = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", checked_scales("gamma", self.gamma, at_least=0))

    @abstractmethod
    def _distances(self, X: Matrix, Z: Matrix) -> Floats: ...

    @property
    def _weights(self) -> Floats | None:
        return np.array(self.gamma) if isinstance(self.gamma, tuple) else None

    def check_rows(self, X: Matrix) -> None:
        require_width("gamma", self.gamma, X)

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        require_width("gamma", self.gamma, X)
        exponent = self._distances(X, Z)
        exponent *= -1.0 if isinstance(self.gamma, tuple) else -float(self.gamma)
        return namespace(X).exp(exponent, **_in_place(exponent))

    def diagonal(self, X: Matrix) -> Floats:
        return filled(X.shape[:1], 1.0, X)


@dataclass(frozen=True)
class RBF(_OfDistance):
    """The Gaussian kernel `exp(−gamma·‖x − z‖²)`, which gives very smooth models.

    Parameters
    ----------
    gamma : float or array-like of shape (n_features,), default=1.0
        How fast likeness falls with distance: a number, or one for each column.

    Examples
    --------
    >>> from dualfit.kernels import RBF
    >>> RBF(gamma=0.5)([[0, 0]], [[1, 1]]).round(3).tolist()
    [[0.368]]
    """

    def _distances(self, X: Matrix, Z: Matrix) -> Floats:
        if isinstance(self.gamma, tuple):
            return summed_over_columns(X, Z, "sqeuclidean", self._weights)
        xp, norms = namespace(X), squared_norms(X)
        squares = inner_products(X, -2 * Z)
        squares += norms[:, None]
        squares += squared_norms(Z)
        far = float(self.gamma) * norms > _limit(X, Z)
        if xp.any(far):
            squares[far] = summed_over_columns(X[far], Z, "sqeuclidean")
        return xp.maximum(squares, 0.0, **_in_place(squares))


@dataclass(frozen=True)
class Laplacian(_OfDistance):
    """The Laplacian kernel `exp(−gamma·‖x − z‖₁)`, which gives models with corners.

    Parameters
    ----------
    gamma : float or array-like of shape (n_features,), default=1.0
        How fast likeness falls with distance: a number, or one for each column.

    Examples
    --------
    >>> from dualfit.kernels import Laplacian
    >>> Laplacian()([[0, 0]], [[1, 1]]).round(3).tolist()
    [[0.135]]
    """

    def _distances(self, X: Matrix, Z: Matrix) -> Floats:
        return summed_over_columns(X, Z, "cityblock", self._weights)


@dataclass(frozen=True)
class Chi2(_OfDistance):
    """The χ² kernel, for histograms and other input that is not negative.

    It is `exp(−gamma·Σ (xₖ − zₖ)² / (xₖ + zₖ))`.

    Parameters
    ----------
    gamma : float or array-like of shape (n_features,), default=1.0
        How fast likeness falls with distance: a number, or one for each column.

    Examples
    --------
    >>> from dualfit.kernels import Chi2
    >>> Chi2()([[1, 2]], [[3, 2]]).round(3).tolist()
    [[0.368]]
    """

    def check_rows(self, X: Matrix) -> None:
        super().check_rows(X)
        require_not_negative("chi2", X)

    def _distances(self, X: Matrix, Z: Matrix) -> Floats:
        self.check_rows(X)
        self.check_rows(Z)
        where = namespace(X).where
        return summed_terms(
            X, Z, lambda x, z: (x - z) ** 2 / where(x + z > 0, x + z, 1.0), self._weights
        )


def _limit(X: Matrix, Z: Matrix) -> float:
    cheap = X.shape[1] <= _FEW_COLUMNS or math.prod(X.shape) * Z.shape[0] <= _FEW_TERMS
    return TIGHT_LIMIT if cheap else EXPANSION_LIMIT


def error_growth(kernel: Kernel, X: Matrix, largest_norm: Callable[[], float]) -> float:
    """The factor by which a power, or expanding `‖x − z‖²`, enlarges the errors of `kernel(X)`."""
    if isinstance(kernel, RBF) and not isinstance(kernel.gamma, tuple) and kernel.gamma:
        return max(min(kernel.gamma * largest_norm(), _limit(X, X)) / TIGHT_LIMIT, 1.0)
    parts = (part for part in vars(kernel).values() if isinstance(part, Kernel))
    return float(
        max(1, getattr(kernel, "degree", 1), *(error_growth(p, X, largest_norm) for p in parts))
    )


def _in_place(values: Floats) -> dict[str, Floats]:
    """New blocks would slow NumPy's RBF kernel by half, but the Array API has no `out`."""
    return {"out": values} if isinstance(values, np.ndarray) else {}


def summed_over_columns(X: Matrix, Z: Matrix, metric: str, weights: Floats | None = None) -> Floats:
    """`weights` multiply each column's term."""
    if namespace(X) is not np:
        return summed_terms(X, Z, _TERMS[metric], weights)
    from scipy.spatial.distance import cdist  # slow to import, and seldom needed

    total = np.zeros((X.shape[0], Z.shape[0]))
    for left, right, own in _dense_columns(X, Z, weights):
        total += cdist(left, right, metric, **({} if own is None else {"w": own}))
    return total


def summed_terms(
    X: Matrix, Z: Matrix, term: Callable[[Any, Any], Any], weights: Floats | None = None
) -> Floats:
    """`Σₖ term(xₖ, zₖ)`. `term` gets a column of `X` standing, and that of `Z` lying."""
    total: Floats = filled((X.shape[0], Z.shape[0]), 0.0, X)
    parts = _dense_columns(X, Z, weights) if namespace(X) is np else [(X, Z, weights)]
    for left, right, own in parts:
        for k in range(left.shape[1]):
            terms = term(left[:, k, None], right[None, :, k])
            total += terms if own is None else float(own[k]) * terms
    return total


def _dense_columns(
    X: Matrix, Z: Matrix, weights: Floats | None
) -> Iterator[tuple[Floats, Floats, Floats | None]]:
    """Matching dense slices of all three, less the columns that neither stores."""
    if sparse.issparse(X) and sparse.issparse(Z):
        stored = np.union1d(X.indices, Z.indices)
        X, Z = X[:, stored], Z[:, stored]
        weights = None if weights is None else weights[stored]
    for columns in spans(X.shape[1], _COLUMNS_AT_ONCE):
        own = None if weights is None else weights[columns]
        yield dense(X[:, columns]), dense(Z[:, columns]), own
