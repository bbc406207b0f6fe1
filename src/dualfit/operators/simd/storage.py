"""Users' rows, stored as the fused loop needs them: dense or CSR, centred, and of fixed types."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from dualfit.core.arrays import (
    Floats,
    Indices,
    Matrix,
    UInt32s,
    Working,
    dense,
    squared_norms,
)
from dualfit.kernels.distance import EXPANSION_LIMIT
from dualfit.operators.simd import recipes
from dualfit.operators.simd.int16_encoding import on_grid, whole_norms
from dualfit.operators.simd.jit import compiled
from dualfit.operators.simd.panels import Rows
from dualfit.operators.simd.recipes import Step
from dualfit.operators.simd.vectors import item

# Walking non-zeros costs about three times as much per term as the dense loop.
DENSE_ABOVE = 0.3

NO_INDICES = np.empty(0, np.intp)


def stored_alike(steps: list[Step], X: Matrix, Z: Matrix) -> tuple[list[Step], Matrix, Matrix]:
    """Both dense or both CSR, whichever is faster, with the steps for them.

    Where the kernel allows it, dense rows are centred or become whole numbers.
    """
    parts = [X] if Z is X else [X, Z]
    stored = sum(A.nnz if sparse.issparse(A) else _estimate_nonzeros(A) for A in parts)
    if stored >= DENSE_ABOVE * sum(math.prod(A.shape) for A in parts):
        parts = [dense(A).astype(np.float64, copy=False) for A in parts]
        if grid := on_grid(steps, parts):
            steps, parts = grid
        elif (scale := recipes.shortest_scale(steps)) and all(map(len, parts)):
            offset = np.linalg.norm(parts[-1].mean(axis=0)) / scale
            if offset > math.sqrt(EXPANSION_LIMIT / 16):  # Else it is not worth a copy.
                return steps, *centred(parts, scale, np.float64)
    else:
        parts = [sparse.csr_array(A, dtype=np.float64) for A in parts]
    return steps, parts[0], parts[-1]


def centred(
    parts: list[Floats], scale: float, dtype: DTypeLike, longest: float = math.inf
) -> tuple[Floats, Floats]:
    """Less the columns' means, for a kernel that changes over distances of `scale`.

    `longest` bounds the rows' lengths.
    """
    centre = np.einsum("ij->j", parts[-1]) / len(parts[-1])
    if 2 * longest > EXPANSION_LIMIT * scale:
        # An outlier can drag a mean so far that subtracting it would round the other rows. Within
        # a factor of two of the mean, subtraction is exact.
        reaches = [np.maximum(A.max(axis=0) - centre, centre - A.min(axis=0)) for A in parts]
        centre[np.max(reaches, 0) > np.maximum(np.abs(centre) / 2, EXPANSION_LIMIT * scale)] = 0
    parts = [np.subtract(A, centre, out=np.empty(A.shape, dtype)) for A in parts]
    return parts[0], parts[-1]


def _estimate_nonzeros(A: Floats) -> float:
    sample = A[:: len(A) // 256 + 1]
    return float(np.count_nonzero(sample)) * len(A) / max(len(sample), 1)


def as_rows(A: Matrix, dtype: DTypeLike) -> Rows:
    whole = A.dtype == np.int16
    norms, A = (whole_norms(A), A.view(dtype)) if whole else (squared_norms(A), A)
    if sparse.issparse(A):
        values, features, starts = A.data, A.indices, A.indptr
    else:
        values, features, starts = A, NO_INDICES, NO_INDICES
    return _frozen(Rows(values, features, starts, norms, A.shape[1], whole), dtype)


def gathered(rows: Rows, chosen: Indices) -> Rows:
    """Those rows side by side: every panel reads them all, and memory is fastest in order."""
    values, features, starts, norms, width, whole = rows
    if len(starts):
        starts = np.append(0, np.cumsum(starts[chosen + 1] - starts[chosen]))
        values, features = np.empty(starts[-1], values.dtype), np.empty(starts[-1], np.uint32)
        _copy_entries(rows, np.array(chosen, np.intp), values, features)
    elif not np.array_equal(chosen, np.arange(len(norms))):
        values = values.reshape(-1, width).take(chosen, axis=0)
    return _frozen(Rows(values, features, starts, norms[chosen], width, whole), norms.dtype)


@compiled
def _copy_entries(rows: Rows, chosen: Indices, values: Working, features: UInt32s) -> None:
    count = 0
    for row in chosen:
        for p in range(rows.starts[row], rows.starts[row + 1]):
            values[count], features[count] = item(rows.values, p), item(rows.features, p)
            count += 1


def _frozen(rows: Rows, dtype: DTypeLike) -> Rows:
    """Arrays of fixed types, all read-only, so that Numba compiles one version per precision."""
    kinds = zip(rows[:4], (dtype, np.uint32, np.intp, dtype), strict=True)
    arrays = [np.ascontiguousarray(array, kind).reshape(-1) for array, kind in kinds]
    for array in arrays:
        array.flags.writeable = False  # These are views, so the caller's arrays keep their flags.
    return Rows(arrays[0], arrays[1], arrays[2], arrays[3], rows.width, rows.whole)
