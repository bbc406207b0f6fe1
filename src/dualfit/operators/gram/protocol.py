"""How problems and solvers see a kernel matrix, and its plain NumPy implementation."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Protocol

import numpy as np

from dualfit.core.arrays import SINGLE_EPS, Floats, Indices, Matrix, dense, spans, squared_norms
from dualfit.core.devices import HOST, Device
from dualfit.core.spec import public
from dualfit.kernels import Kernel, Precomputed
from dualfit.kernels.distance import EXPANSION_LIMIT, error_growth

# Blocks of this side hold 2 MB, so NumPy's passes over them stay in the processor's cache.
_BLOCK_SIDE = 512
# Rows whose block is tested for negative curvature; its Cholesky factor takes about 10 ms.
_CURVATURE_ROWS = 1000
# Sums of products of the kernel's values must stay far below float64's limit, 1e308.
_LARGEST_VALUE = 1e150


@public("dualfit.problems")
class Gram(Protocol):
    """How a kernel model's problem sees `K[i, j] = k(xᵢ, zⱼ)`, a matrix never stored whole.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.kernels import Linear
    >>> from dualfit.problems import Gram, PlainGram
    >>> gram: Gram = PlainGram(Linear(), np.array([[1.0], [3.0]]))
    >>> gram.diagonal.tolist()
    [1.0, 9.0]
    """

    @property
    def diagonal(self) -> Floats:
        """`k(xᵢ, xᵢ)` for every row."""

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """`K[rows, columns]`"""

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        """`K[rows, columns] @ a` in float64, for a vector or a matrix `a`."""


class GramCapabilities:
    """What a solver may ask of a `Gram`, with the answers for one that offers nothing more."""

    # Of one value, in multiply-adds. This is for NumPy's formulas, or a gather from a matrix.
    cost: float = 500
    # Whether products are so slow that storing the whole matrix pays.
    worth_storing = False
    # Whether `block` takes `memory` of the Gram's `dtype` to write to, as a third argument.
    fills_in_place = False
    # Whether `loop` gives compiled code a way to compute values.
    has_loop = False
    # Where a solver may keep its vectors: `block` and `product` also take indices and weights that
    # lie there, and then leave their result there.
    device: Device = HOST
    # How many times larger than usual the rounding errors of the values are, where terms cancel.
    error_growth = 1.0

    @property
    def max_rank(self) -> float:
        """A bound on the rank. Where it is finite, a product takes time linear in the rows."""
        return math.inf

    @property
    def value_errors(self) -> Floats | None:
        """Proven bounds `e`: a product's error in row `i` is below `Σ (e[i] + e[j])·|a[j]|`."""
        return None

    @property
    def rounding_bound(self) -> float:
        """How far a value may be off, in units of `eps·√(k(x, x)·k(z, z))`."""
        return 4 * EXPANSION_LIMIT

    def in_float32(self) -> Gram | None:
        """A faster and less accurate version."""
        return None

    def as_symmetric(self) -> Gram | None:
        """A faster version that may read `K[j, i]` for `K[i, j]`, so no certificate can use it."""
        return None


def capabilities(gram: Gram | None) -> GramCapabilities:
    return gram if isinstance(gram, GramCapabilities) else GramCapabilities()


@public("dualfit.problems")
class PlainGram(GramCapabilities):
    """A `Gram` from the kernel's own formula, a block at a time.

    Parameters
    ----------
    kernel : Kernel
        An object from `dualfit.kernels`.
    X : ndarray or sparse matrix of shape (n_samples, n_features)
        The points of the matrix's rows. For a `Precomputed` kernel, the matrix itself.
    Z : ndarray or sparse matrix of shape (n_columns, n_features), optional
        The points of its columns. By default, `X`.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.kernels import Linear
    >>> from dualfit.problems import PlainGram
    >>> PlainGram(Linear(), np.array([[1.0], [3.0]])).block(np.arange(2), np.arange(2)).tolist()
    [[1.0, 3.0], [3.0, 9.0]]
    """

    worth_storing = True

    def __init__(self, kernel: Kernel, X: Matrix, Z: Matrix = None) -> None:
        self._kernel, self._X, self._Z = kernel, X, X if Z is None else Z

    @cached_property
    def error_growth(self) -> float:  # type: ignore[override]
        X = self._X
        return error_growth(self._kernel, X, lambda: float(squared_norms(X).max(initial=0)))

    @cached_property
    def diagonal(self) -> Floats:
        if isinstance(self._kernel, Precomputed):
            return np.asarray(self._X.diagonal())
        return self._kernel.diagonal(self._X)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        K = np.empty((len(rows), len(columns)), order="F")
        for j in spans(len(columns), _BLOCK_SIDE):
            for i in spans(len(rows), _BLOCK_SIDE):
                K[i, j] = self._small_block(rows[i], columns[j])
        return K

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        result = np.zeros((len(rows), *a.shape[1:]))
        for i in spans(len(rows), _BLOCK_SIDE):
            for j in spans(len(columns), _BLOCK_SIDE):
                # einsum, because the rounding of BLAS depends on its thread count.
                block = self._small_block(rows[i], columns[j])
                result[i] += np.einsum("ij,j...->i...", block, a[j])
        return result

    def _small_block(self, rows: Indices, columns: Indices) -> Floats:
        if isinstance(self._kernel, Precomputed):
            return dense(self._X[np.ix_(rows, columns)])
        return self._kernel.matrix(self._X[rows], self._Z[columns])


class LinearGram(PlainGram):
    """`K = XZᵀ`, whose product `X(Zᵀa)` takes time linear in the rows."""

    worth_storing = False

    @property
    def max_rank(self) -> int:
        return int(self._X.shape[1])

    @property
    def rounding_bound(self) -> float:
        return 2 + math.sqrt(self.max_rank)

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        coefficients = np.zeros((self._Z.shape[0], *a.shape[1:]))
        np.add.at(coefficients, columns, a)
        return np.asarray(self._X @ (self._Z.T @ coefficients))[rows]


def require_in_range(gram: Gram) -> None:
    if not (sizes := np.abs(gram.diagonal)).max() < _LARGEST_VALUE:
        raise ValueError(
            f"The kernel overflows at row {np.argmax(sizes)} of X, where it is "
            f"{sizes.max():.3g}. Scale X, or lower gamma or degree."
        )


def is_convex(
    kernel: Kernel, gram: Gram, rows: Indices, support: Indices, everywhere: bool = False
) -> bool:
    """Whether `aᵀKa` may be taken as convex over `rows`: where `Σa` is constant, or `everywhere`.

    A kernel without a formula is believed until it shows asymmetry or negative curvature, on an
    even sample of the support rows and of the others.
    """
    if kernel.is_psd is not None:
        return kernel.is_psd
    if len(rows) > _CURVATURE_ROWS:
        rows = np.union1d(*(r[:: 2 * len(r) // _CURVATURE_ROWS + 1] for r in (rows, support)))
    from dualfit.linalg.lapack import cholesky  # LIBSVM's tools start faster without it.

    K = gram.block(rows, rows)
    # Users often compute their matrices in float32, which moves eigenvalues by up to this much.
    rounding = 4 * SINGLE_EPS * math.sqrt(np.einsum("ij,ij", K, K)) + np.finfo(float).tiny
    if not is_symmetric(K, rounding):
        return False
    if not everywhere:
        K -= K.mean(axis=0)
        K -= K.mean(axis=1, keepdims=True)
    K[np.diag_indices(len(K))] += rounding
    return cholesky(K if K.flags.f_contiguous else np.asfortranarray(K.T)) is not None


def is_symmetric(K: Floats, rounding: float) -> bool:
    strips = spans(len(K), 32)  # They stay in the processor's cache.
    return not any(np.abs(K[s.start :, s] - K[s, s.start :].T).max() > rounding for s in strips)
