"""The fastest `Design` for each kind of storage."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from dualfit.arrays import Floats, Indices, Mask, Matrix, spans
from dualfit.compute.jit import compiled
from dualfit.compute.workers import Workers
from dualfit.problems import design
from dualfit.problems.design import Design, PlainDesign

# A sparse product is cut into this many parts whatever the threads, so that its rounding is fixed.
_PARTS = 4
# Fewer terms than this take about as long as waking a thread.
_SHARED_TERMS = 2**19
# Terms of a sparse Gram matrix between two returns to Python.
_GRAM_TERMS = 2**26
# BLAS multiplies about this many pairs in the time that a compiled loop takes for a sparse one.
_BLAS_ADVANTAGE = 40


def fast_design(X: Matrix, weights: Floats | None, centred: bool, workers: Workers) -> Design:
    """`X` is dense (float32 or float64, either order), or CSR or CSC without repeated entries."""
    if sparse.issparse(X):
        return _SparseDesign(X, weights, centred, workers)
    return _DenseDesign(X, weights, centred)


class _DenseDesign(PlainDesign):
    """Hands `X` to BLAS where it lies, unless a column is far from 0 or is not float64."""

    def __init__(self, X: Floats, weights: Floats | None, centred: bool) -> None:
        super().__init__(X, weights, centred)
        if not self._in_place and X.size <= design.BLOCK_VALUES:  # One block is worth keeping.
            self._X, self._offsets = X - self._offsets, np.zeros(X.shape[1])

    def _far_columns(self, means: Floats) -> Mask:
        small = self.stored_values <= design.CACHED_VALUES
        return np.full(len(means), small or self._exceeds_spread(means).any())


class _SparseDesign(PlainDesign):
    """Shares products among threads, and adds up a Gram matrix without a sparse intermediate."""

    def __init__(self, X: Matrix, weights: Floats | None, centred: bool, workers: Workers) -> None:
        self._workers = workers
        self._parts: list[tuple[slice, Matrix]] = []
        super().__init__(X, weights, centred)
        if self.stored_values >= _SHARED_TERMS:
            self._parts = _cut(self._X)

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        if columns is not None or not self._parts:
            return super().product(beta, columns)
        result = self._times(beta, transposed=False)
        result -= np.einsum("j,j...", self._shifts, beta)
        return result

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        if columns is not None or not self._parts:
            return super().adjoint(u, columns)
        result = self._times(u, transposed=True)
        if self.centred:
            result -= np.multiply.outer(self._shifts, u.sum(axis=0))
        return result

    def _times(self, operand: Floats, transposed: bool) -> Floats:
        """`S @ operand` or `S.T @ operand`. The parts hold rows of CSR, or columns of CSC."""
        operand = np.ascontiguousarray(operand)
        if transposed == (self._X.format == "csc"):
            return np.concatenate(self._workers.map(lambda part: part[1] @ operand, self._parts))
        first, *others = self._workers.map(lambda part: operand[part[0]].T @ part[1], self._parts)
        for other in others:
            first += other
        return np.asarray(first.T)

    def _stored_gram(self, columns: Indices | None, others: Indices | None, w: Floats) -> Floats:
        if others is not None:
            return super()._stored_gram(columns, others, w)
        S = self._by_rows if columns is None else self._by_columns[:, columns].tocsr()
        used, width = np.flatnonzero(w), S.shape[1]
        terms = float(np.square(np.diff(S.indptr)[used], dtype=np.float64).sum())
        if terms < _SHARED_TERMS / 8:
            return super()._stored_gram(columns, None, w)
        G = np.zeros((width, width))
        if terms * _BLAS_ADVANTAGE > len(used) * (width + _BLAS_ADVANTAGE) * width:
            for span in spans(len(used), max(design.BLOCK_VALUES // width, 1)):
                A = S[used[span]].toarray()
                A *= np.sqrt(w[used[span], None])
                G += A.T @ A
            return G
        values, indices, starts, _ = design.sparse_slab(S, w)
        for span in spans(len(used), max(int(len(used) * _GRAM_TERMS / terms), 1)):
            _add_outer_products(values, indices, starts, used[span], w[used[span]], G)
        G += G.T
        G.flat[:: width + 1] /= 2
        return G


def _cut(X: Matrix) -> list[tuple[slice, Matrix]]:
    """CSR views of the rows of CSR, or of the columns of CSC, with equal numbers of entries."""
    ends = np.searchsorted(X.indptr, np.arange(_PARTS + 1) * (X.nnz / _PARTS))
    ends[-1] = len(X.indptr) - 1
    parts = []
    for start, stop in zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True):
        # The constructor would copy a view of a larger array.
        part = sparse.csr_array((stop - start, X.shape[X.format == "csr"]))
        entries = slice(X.indptr[start], X.indptr[stop])
        part.data, part.indices = X.data[entries], X.indices[entries]
        part.indptr = X.indptr[start : stop + 1] - X.indptr[start]
        parts.append((slice(start, stop), part))
    return parts


@compiled
def _add_outer_products(
    values: Floats, indices: Indices, starts: Indices, rows: Indices, weights: Floats, G: Floats
) -> None:
    """Add each pair of a row's entries to `G` once, on either side of the diagonal."""
    for k in range(len(rows)):
        start = np.uint64(starts[rows[k]])
        for a in range(start, np.uint64(starts[rows[k] + 1])):
            factor, line = weights[k] * values[a], np.uint32(indices[a])
            for b in range(start, a + np.uint64(1)):
                G[line, np.uint32(indices[b])] += factor * values[b]
