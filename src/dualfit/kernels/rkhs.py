"""A kernel as a space of functions: Aronszajn, "Theory of reproducing kernels" (1950).

⟨Σ aᵢ k(·, xᵢ), Σ bⱼ k(·, zⱼ)⟩ = Σ aᵢ bⱼ k(xᵢ, zⱼ)       f(x) = ⟨f, k(·, x)⟩
"""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Matrix, dense, dot, stacked
from dualfit.core.devices import Device, device_of
from dualfit.core.interruptible import run_interruptibly
from dualfit.core.memory import require_matrices
from dualfit.core.spec import public
from dualfit.core.workers import Workers
from dualfit.inputs.duplicates import Merged
from dualfit.inputs.rows import finite_rows
from dualfit.kernels import Kernel, Linear, Precomputed
from dualfit.kernels.base import as_rows
from dualfit.kernels.by_name import chosen_kernel
from dualfit.kernels.distance import EXPANSION_LIMIT
from dualfit.operators.gram.prediction import FEW_ROWS, prediction_gram

# The relative error that a kernel's values may have. The RBF's is the largest.
_ROUNDING = EXPANSION_LIMIT * EPS


class PSDCheck(NamedTuple):
    """`witness` is a unit vector `a` with `aᵀKa = smallest_eigenvalue < 0`, or `None` if rounding
    explains every negative eigenvalue. A matrix that is not symmetric fails the check too."""

    is_psd: bool
    smallest_eigenvalue: float
    witness: Floats | None

    def __bool__(self) -> bool:
        return self.is_psd


@public()
class KernelFunction:
    """A weighted sum of kernels, `f = Σ coefficients[i]·kernel(·, centres[i])`.

    A fitted kernel model's `function_` is one, and `RKHS.function` builds one. `f(X)` gives the
    values, and `f + g`, `f - g` and `2.0 * f` are functions of the same space.

    Parameters
    ----------
    kernel : Kernel
        An object from `dualfit.kernels`, other than `Precomputed`.
    centres : array-like or sparse matrix of shape (n_centres, n_features)
        The point of each term.
    coefficients : array-like of shape (n_centres,)
        The weight of each term.

    Examples
    --------
    >>> from dualfit import KernelFunction
    >>> from dualfit.kernels import RBF
    >>> f = KernelFunction(RBF(), [[0.0]], [2.0])
    >>> f([0.0, 1.0]).round(3).tolist(), f.norm()
    ([2.0, 0.736], 2.0)
    """

    __array_ufunc__ = None  # So that a NumPy number times a function comes to `__rmul__`.

    def __init__(self, kernel: Kernel, centres: Any, coefficients: Any) -> None:
        if isinstance(kernel, Precomputed):
            raise ValueError("A precomputed kernel has no formula, so it has no functions.")
        self.kernel, self.centres = kernel, _rows(kernel, centres).copy()
        self.coefficients: Floats = np.array(coefficients, np.float64, ndmin=1)
        if self.coefficients.shape != self.centres.shape[:1]:
            raise ValueError(
                f"a must have one number for each of the {self.centres.shape[0]} rows of X; "
                f"it has shape {self.coefficients.shape}."
            )
        if not np.isfinite(self.coefficients).all():
            raise ValueError("a must be finite, but it holds NaN or infinity.")

    @classmethod
    def of_model(cls, kernel: Kernel, centres: Matrix, coefficients: Matrix) -> KernelFunction:
        """For a `function_` property. `coefficients` has one row for each of the model's outputs.

        Where there is no one function, the `AttributeError` makes `hasattr` false.
        """
        outputs = np.atleast_2d(dense(coefficients))
        if isinstance(kernel, Precomputed):
            raise AttributeError("function_ needs a kernel with a formula, not a precomputed one.")
        if len(outputs) != 1:
            raise AttributeError("function_ needs a model with one output: two classes, or one y.")
        return cls(kernel, centres, outputs[0])

    def __call__(self, X: Any) -> Floats:
        """One value for each row. A flat `X` is one row, unless the rows have a single column."""
        X = _rows(self.kernel, X, flat_is_row=self.centres.shape[1] > 1)
        self._require_width(X)
        return expansion(self.kernel, self.centres, self.coefficients, X)

    def inner(self, other: KernelFunction) -> float:
        """`⟨f, g⟩`"""
        self._require_same_space(other)
        return dot(self.coefficients, other(self.centres))

    def norm(self) -> float:
        """`‖f‖`"""
        square = self.inner(self)
        if square < 0 and not self.kernel.is_psd:
            lengths = np.sqrt(np.abs(self.kernel.diagonal(self.centres)))
            if square < -_ROUNDING * dot(np.abs(self.coefficients), lengths) ** 2:
                raise ValueError(
                    f"There is no norm: ⟨f, f⟩ is {square:.3g}, so the kernel is not positive "
                    "semidefinite."
                )
        return math.sqrt(max(square, 0.0))

    def distance(self, other: KernelFunction) -> float:
        """`‖f − g‖`"""
        return (self - other).norm()

    def __add__(self, other: KernelFunction) -> KernelFunction:
        if not isinstance(other, KernelFunction):
            return NotImplemented
        self._require_same_space(other)
        X = stacked([self.centres, other.centres])
        a = np.concatenate([self.coefficients, other.coefficients])
        # Shared centres cancel here, exactly, and not later in the norm of a small difference.
        merged = Merged.find(X, np.zeros(len(a)), np.arange(len(a)))
        order = np.argsort(merged.leaders)
        totals = merged.add(a[merged.rows])
        return KernelFunction(self.kernel, X[merged.leaders[order]], totals[order])

    def __sub__(self, other: KernelFunction) -> KernelFunction:
        return self + -other if isinstance(other, KernelFunction) else NotImplemented

    def __mul__(self, factor: float) -> KernelFunction:
        if not isinstance(factor, Real):
            return NotImplemented
        return KernelFunction(self.kernel, self.centres, float(factor) * self.coefficients)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> KernelFunction:
        return self * (1 / divisor)

    def __neg__(self) -> KernelFunction:
        return self * -1.0

    def __repr__(self) -> str:
        return f"KernelFunction({self.kernel!r}, {len(self.coefficients)} centres)"

    def _require_same_space(self, other: KernelFunction) -> None:
        if not isinstance(other, KernelFunction):
            raise TypeError(f"other must be a KernelFunction; got a {type(other).__name__}.")
        if other.kernel != self.kernel:
            raise ValueError(
                f"The functions lie in different spaces: of {self.kernel} and of {other.kernel}."
            )
        self._require_width(other.centres)

    def _require_width(self, X: Matrix) -> None:
        if X.shape[1] != self.centres.shape[1]:
            raise ValueError(
                f"The function takes rows of {self.centres.shape[1]} columns, not {X.shape[1]}."
            )


@public()
class RKHS:
    """The space of functions that a kernel spans: its reproducing kernel Hilbert space.

    Use it to build and measure functions, or to check a kernel of your own. In its methods an `x`
    is one point. An `X` has a point in each row, and if flat, it is one column.

    Parameters
    ----------
    kernel : str, Kernel or callable
        An object from `dualfit.kernels`, its name (with its class's defaults), or a function from
        two matrices of rows to their kernel matrix.

    Examples
    --------
    >>> from dualfit import RKHS
    >>> space = RKHS("rbf")
    >>> f = space.function([0.0, 1.0], [1.0, -1.0])
    >>> print(round(f.norm(), 3), space.check_psd([0.0, 1.0, 2.0]).is_psd)
    1.124 True
    """

    def __init__(self, kernel: Any) -> None:
        coef0 = 0.0 if kernel == "sigmoid" else 1.0
        gamma = 0.5 if kernel == "matern" else 1.0
        self.kernel = chosen_kernel(kernel, gamma, 3, coef0, np.ones((1, 1)), np.ones(1))

    def section(self, x: Any) -> KernelFunction:
        """`k(·, x)`, whose inner product with any `f` is `f(x)`."""
        point = _rows(self.kernel, x, flat_is_row=True)
        if point.shape[0] != 1:
            raise ValueError(f"x must be one point, but it has {point.shape[0]} rows.")
        return self.function(point, [1.0])

    def function(self, X: Any, a: Any) -> KernelFunction:
        """`Σ aᵢ k(·, xᵢ)`"""
        return KernelFunction(self.kernel, X, a)

    def evaluation_bound(self, x: Any) -> Any:
        """`√k(x, x)`, the least `c` with `|f(x)| ≤ c‖f‖` for all `f`. A matrix gives one a row."""
        squares = self.kernel.diagonal(_rows(self.kernel, x, flat_is_row=True))
        if (squares < 0).any():
            raise ValueError("k(x, x) is negative, so the kernel is not positive semidefinite.")
        return np.sqrt(squares) if np.ndim(x) == 2 else math.sqrt(squares[0])

    def feature_map(self, X: Any) -> Floats:
        """Rows whose dot products are `k(X, X)`, with as many columns as that matrix has rank.

        They are the sections of `X` in an orthonormal basis of their span, so the rows from two
        calls cannot be mixed.
        """
        values, vectors, check = self._spectrum(X)
        if not check.is_psd:
            raise ValueError(
                "There is no feature map, because the kernel is not symmetric and positive "
                "semidefinite on X. See check_psd(X)."
            )
        kept = np.flatnonzero(values > len(values) * EPS * values[-1])[::-1]
        return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))

    def check_psd(self, X: Any) -> PSDCheck:
        """Whether `k(X, X)` is positive semidefinite, to rounding. A failure is a proof that the
        kernel is not; a pass speaks only for these points."""
        return self._spectrum(X)[2]

    def __repr__(self) -> str:
        return f"RKHS({self.kernel!r})"

    def _spectrum(self, X: Any) -> tuple[Floats, Floats, PSDCheck]:
        X = _rows(self.kernel, X)
        require_matrices(5, (X.shape[0],) * 2, "The spectrum of k(X, X)", "Use fewer rows.")
        K = dense(X) if isinstance(self.kernel, Precomputed) else self.kernel.matrix(X, X)
        if not (K.size and K.shape[0] == K.shape[1] and np.isfinite(K).all()):
            raise ValueError("X must give a kernel matrix that is square, finite and not empty.")
        values, vectors = run_interruptibly(np.linalg.eigh, (K + K.T) / 2)
        rounding = (_ROUNDING + len(K) * EPS) * np.abs(values).max()
        witness = vectors[:, 0] if values[0] < -rounding else None
        is_psd = witness is None and bool(np.abs(K - K.T).max() <= rounding)
        return values, vectors, PSDCheck(is_psd, float(values[0]), witness)


def expansion(
    kernel: Kernel,
    centres: Matrix,
    a: Floats,
    X: Matrix,
    n_jobs: int | None = None,
    device: Device | None = None,
) -> Floats:
    """`k(X, centres) @ a` in bounded memory, for float64 rows that are dense or CSR.

    By default it is computed where `X` lies.
    """
    used = np.flatnonzero(a if a.ndim == 1 else a.any(axis=1))
    if not (len(used) and X.shape[0]):
        return np.zeros((X.shape[0], *a.shape[1:]))
    device = device or device_of(X)
    if type(kernel) is Linear and not device and X.shape[0] > FEW_ROWS:
        return np.asarray(X @ (centres.T @ a))
    with Workers(n_jobs, device) as workers:
        gram = prediction_gram(kernel, X, centres, workers)
        return gram.product(np.arange(X.shape[0]), used, a if len(used) == len(a) else a[used])


def _rows(kernel: Kernel, X: Any, flat_is_row: bool = False) -> Matrix:
    if flat_is_row and np.ndim(X) < 2:
        X = np.reshape(X, (1, -1))
    X = as_rows(X)
    if X.ndim != 2 or X.shape[1] == 0:
        raise ValueError(f"X must have a point in each row, but its shape is {X.shape}.")
    X = finite_rows(X)
    kernel.check_rows(X)
    return X
