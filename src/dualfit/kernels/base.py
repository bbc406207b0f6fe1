"""What every kernel offers, and the two kernels whose values come from the user."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Matrix, canonical, dense, spans
from dualfit.core.devices import device_of
from dualfit.core.memory import require_matrices
from dualfit.kernels.user_rows import unwrapped


class Kernel(ABC):
    """The base class of the kernels: symmetric functions that say how alike two rows are.

    Pass a kernel as a model's `kernel`, or call it as `k(X, Z)` for the matrix of its values.
    `k1 + k2`, `k1 * k2` and `2.0 * k` are kernels too.

    Examples
    --------
    >>> from dualfit.kernels import RBF, Linear
    >>> kernel = Linear() + 2.0 * RBF()
    >>> kernel([[0.0], [1.0]]).round(2).tolist()
    [[2.0, 0.74], [0.74, 3.0]]
    """

    __array_ufunc__ = None  # So that a NumPy number times a kernel comes to `__rmul__`.

    @property
    def is_psd(self) -> bool | None:
        """Whether the formula proves it positive semidefinite; `None` where there is no formula."""
        return True

    def __call__(self, X: Any, Z: Any = None) -> Floats:
        """The matrix of `k(xᵢ, zⱼ)`. `Z` defaults to `X`; a flat array is one column."""
        X = as_rows(X)
        Z = X if Z is None else as_rows(Z)
        if X.shape[1] != Z.shape[1]:
            raise ValueError(f"X has {X.shape[1]} columns, but Z has {Z.shape[1]}.")
        cure = "The estimators never store it: give them the kernel itself."
        require_matrices(1, (X.shape[0], Z.shape[0]), "The kernel matrix", cure)
        return self.matrix(X, Z)

    @abstractmethod
    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        """`k(X, Z)` for float64 matrices, dense or CSR, that are known to match.

        The kernels of this package also take two arrays on a GPU, and keep to the Array API.
        """

    def diagonal(self, X: Matrix) -> Floats:
        """`k(x, x)` of each row."""
        return np.concatenate([np.diag(self.matrix(X[s], X[s])) for s in spans(X.shape[0], 128)])

    def check_rows(self, X: Matrix) -> None:  # noqa: B027 - most kernels take any rows
        """Raise `ValueError` for rows outside the kernel's domain."""

    def __add__(self, other: Kernel) -> Kernel:
        from dualfit.kernels.algebra import Sum

        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: Kernel | float) -> Kernel:
        from dualfit.kernels.algebra import Product, Scaled

        if isinstance(other, Kernel):
            return Product(self, other)
        if not isinstance(other, Real):
            return NotImplemented
        return Scaled(float(other), self)

    __rmul__ = __mul__


@dataclass(frozen=True)
class Precomputed(Kernel):
    """Says that the input already holds the kernel's values against the training rows.

    Examples
    --------
    >>> from dualfit import KernelRidge
    >>> from dualfit.kernels import Precomputed
    >>> model = KernelRidge(kernel=Precomputed()).fit([[1, 0], [0, 1]], [2, 4])
    >>> model.predict([[0, 1]]).round(2).tolist()
    [2.0]
    """

    @property
    def is_psd(self) -> None:
        return None

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        raise ValueError("A precomputed kernel has no formula to evaluate.")


@dataclass(frozen=True)
class Custom(Kernel):
    """A kernel from a function of your own.

    Parameters
    ----------
    function : callable
        From two matrices of rows to their kernel matrix.

    Examples
    --------
    >>> from dualfit.kernels import Custom
    >>> Custom(lambda X, Z: (X @ Z.T) ** 2)([[1, 2]], [[3, 4]]).tolist()
    [[121.0]]
    """

    function: Callable[[Any, Any], Any]

    @property
    def is_psd(self) -> None:
        return None

    def matrix(self, X: Matrix, Z: Matrix) -> Floats:
        K = dense(self.function(unwrapped(X), unwrapped(Z))).astype(np.float64, copy=False)
        if K.shape != (X.shape[0], Z.shape[0]):
            raise ValueError(
                f"kernel was given {X.shape[0]} and {Z.shape[0]} rows, so it must return a "
                f"{X.shape[0]} x {Z.shape[0]} matrix; it returned shape {K.shape}."
            )
        if not np.isfinite(K).all():
            raise ValueError("kernel returned NaN or infinity.")
        return K


def require_not_negative(name: str, X: Matrix) -> None:
    if device := device_of(X):
        with device.active() as xp:
            X = device.get(xp.min(X, axis=0, keepdims=True))
    if (X.data if sparse.issparse(X) else X).min(initial=0) < 0:
        raise ValueError(
            f"Negative values in data: the {name} kernel needs input that is not negative, but "
            f"column {(X < 0).nonzero()[1][0]} holds one."
        )


def as_rows(X: Any) -> Matrix:
    if sparse.issparse(X):
        return canonical(sparse.csr_array(X, dtype=np.float64))
    rows = np.asarray(X, dtype=np.float64)
    return rows.reshape(-1, 1) if rows.ndim < 2 else rows
