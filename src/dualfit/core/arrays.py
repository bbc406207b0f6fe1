"""Names for the array types that every layer passes around, and a few helpers on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dualfit.core.memory import require_memory

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# Compiled loops are built for the arrays that their annotations name, in `simd/native/versions.py`.
Floats2D: TypeAlias = Annotated[Floats, "2d"]
# In the working precision, which is float32 or float64.
Working: TypeAlias = Annotated[Floats, "working"]
Working2D: TypeAlias = Annotated[Working, "2d"]
Int32s: TypeAlias = Annotated[Indices, "int32"]
UInt32s: TypeAlias = Annotated[Indices, "uint32"]
# A two-dimensional NumPy array or a SciPy sparse matrix. The two share no static type.
Matrix: TypeAlias = Any

EPS = float(np.finfo(np.float64).eps)
SINGLE_EPS = float(np.finfo(np.float32).eps)
# Stored entries that 16 bits can number, from 1.
_FEW_ENTRIES = 2**16 - 1
# The unit in which every model counts dates.
DAY = np.timedelta64(1, "D")


def dense(X: Matrix) -> Floats:
    if not sparse.issparse(X):
        return np.asarray(X)
    size = X.dtype.itemsize * math.prod(map(int, X.shape))
    require_memory(size, "A dense copy of a sparse matrix", "Use fewer rows or columns.")
    return np.asarray(X.toarray())


def namespace(X: Matrix) -> Any:
    """NumPy, or the Array API functions for an `X` that lies on a GPU."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return np
    from array_api_compat import array_namespace  # It comes with the gpu extra.

    return array_namespace(X)


def filled(shape: tuple[int, ...], value: float, beside: Matrix) -> Any:
    """A float64 array in the place where `beside` lies."""
    xp = namespace(beside)
    return xp.full(shape, value, dtype=xp.float64, device=getattr(beside, "device", None))


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """The rows of all parts, in CSR if any part is sparse."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
    return np.concatenate(parts)


def dot(u: Floats, v: Floats | Mask) -> float:
    """`uᵀv` without BLAS, whose rounding depends on its thread count."""
    return float((u * v).sum())


def quick_dot(u: Floats, v: Floats) -> float:
    """`dot` for a solver's inner loop. BLAS gives vectors this short to one thread."""
    return float(u.dot(v)) if type(u) is np.ndarray and len(u) <= 1024 else dot(u, v)


def column_norms(A: Floats) -> Floats:
    """`np.linalg.norm(A, axis=0)`, whose checks take longer than this does for a small `A`."""
    return np.asarray(np.sqrt(np.add.reduce(A * A)))


def canonical(X: Matrix) -> Matrix:
    """Without repeated entries."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def squared_norms(X: Matrix) -> Floats:
    """`‖x‖²` of each row. A sparse `X` must be `canonical`, as for `inner_products`."""
    if sparse.issparse(X):
        X = X.tocsr()
        sums, filled = np.zeros(X.shape[0]), np.flatnonzero(X.indptr[1:] > X.indptr[:-1])
        sums[filled] = np.add.reduceat(np.square(X.data, dtype=np.float64), X.indptr[filled])
        return sums
    if (xp := namespace(X)) is not np:
        norms: Floats = xp.sum(X * X, axis=1)
        return norms
    return np.asarray(np.einsum("ij,ij->i", X, X, dtype=np.float64))


def inner_products(X: Matrix, Z: Matrix) -> Floats:
    """`XZᵀ`, dense."""
    if sparse.issparse(Z) and Z.shape[1] <= X.shape[0]:
        Z = Z.toarray()  # No larger than the result, and several times faster to multiply by.
    elif sparse.issparse(Z) and sparse.issparse(X) and Z.nnz * Z.shape[0] <= _FEW_ENTRIES:
        # SciPy would transpose `Z`, at a cost for every column. Keep those that it stores.
        X, Z = X.tocsr(), Z.tocsr()
        places, stored = np.zeros(Z.shape[1], np.uint16), np.zeros((Z.nnz + 1, Z.shape[0]))
        places[Z.indices] = np.arange(1, Z.nnz + 1)
        stored[places[Z.indices], np.repeat(np.arange(Z.shape[0]), np.diff(Z.indptr))] = Z.data
        columns = places.take(X.indices).astype(X.indptr.dtype)
        X, Z = sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], len(stored))), stored.T
    products: Floats = X @ Z.T
    return dense(products) if namespace(X) is np else products


def sums_by(places: Indices, values: Floats, length: int = 0) -> Floats:
    """The sum of the values at each place, for at least `length` places."""
    return np.asarray(np.bincount(places, values, length), np.float64)


def runs(starts: Indices, lengths: Indices) -> Indices:
    """The ranges of those `starts` and `lengths`, one after another."""
    shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return np.asarray(shifts + np.arange(len(shifts)))


def run_sums(values: Floats, lengths: Indices) -> Floats:
    """Along the last axis, the sums of consecutive runs of those `lengths`, which may be 0."""
    starts, filled = np.cumsum(lengths) - lengths, lengths > 0
    if filled.all():
        return np.add.reduceat(values, starts, axis=-1)
    sums = np.zeros((*values.shape[:-1], len(lengths)))
    sums[..., filled] = np.add.reduceat(values, starts[filled], axis=-1)
    return sums


def spans(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices of at most `step` that cover `range(length)`."""
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))
