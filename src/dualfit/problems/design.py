"""How problems and solvers see the data of a linear model, and its plain NumPy implementation.

A design stands for `Z = X − 1μᵀ` and the row weights `w`. With an intercept, `μ` holds the weighted
column means, so `Zᵀw = 0` and the intercept of `Zβ + c` is `b = c − μᵀβ`; without one, `Z = X`.
Products take and give section 1's own vectors: `Zβ`, and `Zᵀu` for a dual point such as `u = wr`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from dualfit.arrays import Floats, Indices, Matrix, dense, spans

# Values in a block of rows: 16 MB, which keeps BLAS at full speed and Ctrl-C prompt.
BLOCK_VALUES = 2**21
# Subtracting a mean after a product loses the digits by which it exceeds the column's spread, so
# beyond this ratio it is subtracted before. A sparse column that far from 0 is 94% full anyway.
FAR_FROM_ZERO = 4.0

_NO_INDICES = np.empty(0, np.int32)


class Slab(NamedTuple):
    """Some columns or some rows of `Z` as flat arrays for compiled loops, which must not write.

    Vector `k` has `values[starts[k]:starts[k + 1]]` at the places in the same span of `indices`,
    or at every place if `indices` is empty. `shifts` has one number for each column, still to be
    subtracted from all its entries, zeros included. It is 0 for dense data.
    """

    values: Floats  # float64
    indices: Indices  # int32
    starts: Indices  # int64
    shifts: Floats


class Design(Protocol):
    """The matrix `Z`, which is never stored. `None` chooses all rows or all columns."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def is_sparse(self) -> bool: ...

    @property
    def stored_values(self) -> int:
        """The number of terms in a product, by which to estimate costs."""

    @property
    def centred(self) -> bool:
        """Whether the model has an intercept."""

    @property
    def weights(self) -> Floats:
        """`w ≥ 0`, with a positive sum."""

    @property
    def means(self) -> Floats:
        """`μ`"""

    @property
    def norms(self) -> Floats:
        """`√Σᵢ wᵢ zᵢⱼ²` for every column: exactly 0 for a constant one that is centred."""

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        """`Z[:, columns] @ beta`, for a vector or a matrix `beta`."""

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        """`Z[:, columns].T @ u`, for a vector or a matrix `u`."""

    def gram(
        self,
        columns: Indices | None = None,
        others: Indices | None = None,
        weights: Floats | None = None,
    ) -> Floats:
        """`Z[:, columns].T @ diag(weights) @ Z[:, others]`, by default with `others = columns`.

        `weights ≥ 0` replaces `w` but not `μ`. Rows where it is 0 cost nothing.
        """

    def row_gram(self, rows: Indices | None = None) -> Floats:
        """`Z[rows] @ Z[rows].T`, without weights."""

    def triangle(self, columns: Indices | None = None, beside: Floats | None = None) -> Floats:
        """`R` in the QR factorisation of `√w · [Z[:, columns], beside]`."""

    def block(self, rows: Indices | slice | None = None, columns: Indices | None = None) -> Floats:
        """`Z[rows, columns]` as a new dense array."""

    def local_columns(self, columns: Indices | None = None) -> Slab: ...

    def local_rows(self, rows: Indices | None = None) -> Slab: ...


class PlainDesign:
    """`Design` from NumPy's and SciPy's own products, a block of rows at a time.

    `X` is dense, or CSR or CSC without repeated entries. `Z` is held as `S − 1·shiftsᵀ`, where
    `S = X − 1·offsetsᵀ` is formed entry by entry and the shifts are too small to cost digits.
    """

    def __init__(self, X: Matrix, weights: Floats | None = None, centred: bool = True) -> None:
        self.shape: tuple[int, int] = X.shape
        self.is_sparse = bool(sparse.issparse(X))
        self.stored_values = int(X.size)
        self.centred = centred
        self.weights: Floats = np.ones(X.shape[0]) if weights is None else weights
        self._X = _sparse_array(X) if self.is_sparse else X
        self._offsets: Floats = np.zeros(X.shape[1])
        self._shifts: Floats = np.zeros(X.shape[1])
        if centred:
            self._centre()
        self.means = self._offsets + self._shifts

    def _centre(self) -> None:
        total = self.weights.sum()
        means = self.adjoint(self.weights) / total
        far = np.full(len(means), True)
        if self.is_sparse:
            far = np.abs(means) * np.sqrt(total * (1 + FAR_FROM_ZERO**-2)) > self._norms()
        # The second pass makes the mean of a constant column exact. The third finds the part of
        # each mean that lies below its last digit.
        if len(columns := np.flatnonzero(far)):
            chosen = self._X[:, columns].tocsr() if self.is_sparse else self._X
            for rows in self._row_spans(len(columns)):
                block = dense(chosen[rows]) - means[columns]
                self._shifts[columns] += self.weights[rows] @ block / total
            self._offsets = np.where(far, means + self._shifts, 0.0)
            self._shifts = np.zeros(len(means))
            if self.is_sparse:
                ones = sparse.csr_array(np.ones((self.shape[0], 1)))
                self._X = self._X - ones @ sparse.csr_array(self._offsets[None, :])
            means = self.adjoint(self.weights) / total
        self._shifts = means

    @cached_property
    def norms(self) -> Floats:
        return self._norms()

    def _norms(self) -> Floats:
        squares = -self.weights.sum() * self._shifts**2
        for rows, S in self._row_blocks():
            squares += self.weights[rows] @ (S.power(2) if self.is_sparse else S * S)
        return np.asarray(np.sqrt(np.maximum(squares, 0.0)))

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        result = np.empty((self.shape[0], *beta.shape[1:]))
        for rows, S in self._row_blocks(columns):
            result[rows] = S @ beta
        result -= self._shifts[_chosen(columns)] @ beta
        return result

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        result: Floats = np.multiply.outer(-self._shifts[_chosen(columns)], u.sum(axis=0))
        for rows, S in self._row_blocks(columns):
            result += S.T @ u[rows]
        return result

    def gram(
        self,
        columns: Indices | None = None,
        others: Indices | None = None,
        weights: Floats | None = None,
    ) -> Floats:
        w = self.weights if weights is None else weights
        left = self._shifts[_chosen(columns)]
        right = left if others is None else self._shifts[others]
        G = np.zeros((len(left), len(right)))
        left_sums, right_sums = np.zeros(len(left)), np.zeros(len(right))
        used = np.flatnonzero(w)
        step = max(len(used), 1) if self.is_sparse else _block_rows(max(G.shape))
        for span in spans(len(used), step):
            rows = span if len(used) == len(w) else used[span]
            root = np.sqrt(w[rows])
            A = self._stored(rows, columns) * root[:, None]
            B = A if others is None else self._stored(rows, others) * root[:, None]
            G += dense(A.T @ B)
            left_sums += root @ A
            right_sums += root @ B
        G -= np.outer(left, right_sums - w.sum() * right) + np.outer(left_sums, right)
        return G

    def row_gram(self, rows: Indices | None = None) -> Floats:
        count = self.shape[0] if rows is None else len(rows)
        K, along = np.zeros((count, count)), np.zeros(count)
        step = self.shape[1] if self.is_sparse else _block_rows(count)
        for span in spans(self.shape[1], step):
            S = self._stored(_chosen(rows), span)
            K += dense(S @ S.T)
            along += S @ self._shifts[span]
        along -= self._shifts @ self._shifts / 2
        K -= along[:, None] + along
        return K

    def triangle(self, columns: Indices | None = None, beside: Floats | None = None) -> Floats:
        beside = np.empty((self.shape[0], 0)) if beside is None else beside
        width = len(self._shifts[_chosen(columns)]) + beside.size // self.shape[0]
        R: Floats = np.empty((0, width))
        for rows in spans(self.shape[0], max(_block_rows(width), 4 * width)):
            block = np.column_stack([self.block(rows, columns), beside[rows]])
            block *= np.sqrt(self.weights[rows, None])
            R = np.asarray(np.linalg.qr(np.vstack([R, block]), mode="r"))
        return R

    def block(self, rows: Indices | slice | None = None, columns: Indices | None = None) -> Floats:
        S = dense(self._stored(_chosen(rows), columns))
        return np.asarray(S - self._shifts[_chosen(columns)])

    def local_columns(self, columns: Indices | None = None) -> Slab:
        if self.is_sparse:
            S = self._by_columns if columns is None else self._by_columns[:, columns]
            return _sparse_slab(S, self._shifts[_chosen(columns)])
        block = self.block(None, columns)
        return _dense_slab(block.T, block.shape[1])

    def local_rows(self, rows: Indices | None = None) -> Slab:
        if self.is_sparse:
            return _sparse_slab(
                self._by_rows if rows is None else self._by_rows[rows], self._shifts
            )
        return _dense_slab(self.block(rows), self.shape[1])

    @cached_property
    def _by_rows(self) -> Matrix:
        return self._X.tocsr()

    @cached_property
    def _by_columns(self) -> Matrix:
        return self._X.tocsc()

    def _stored(self, rows: Indices | slice, columns: Indices | slice | None) -> Matrix:
        """`S[rows, columns]` in float64, sparse if `X` is. It may be a view of `X`."""
        columns = _chosen(columns)
        if not self.is_sparse:
            return sub_matrix(self._X, rows, columns) - self._offsets[columns]
        if _is_all(rows, self.shape[0]):
            return self._X if _is_all(columns, self.shape[1]) else self._by_columns[:, columns]
        S = self._by_rows[rows]
        return S if _is_all(columns, self.shape[1]) else S[:, columns]

    def _row_spans(self, width: int) -> Iterator[slice]:
        return spans(self.shape[0], _block_rows(width))

    def _row_blocks(self, columns: Indices | None = None) -> Iterator[tuple[slice, Matrix]]:
        width = self.shape[1] if columns is None else len(columns)
        for rows in [slice(None)] if self.is_sparse else self._row_spans(width):
            yield rows, self._stored(rows, columns)


def sub_matrix(X: Floats, rows: Indices | slice, columns: Indices | slice) -> Floats:
    """`X[rows, columns]` of a dense array, where both may be arrays of indices."""
    if isinstance(rows, slice) or isinstance(columns, slice):
        return np.asarray(X[rows, columns])
    return np.asarray(X[np.ix_(rows, columns)])


def _chosen(indices: Indices | slice | None) -> Any:
    return slice(None) if indices is None else indices


def _is_all(indices: Indices | slice, length: int) -> bool:
    return isinstance(indices, slice) and indices.indices(length) == (0, length, 1)


def _block_rows(width: int) -> int:
    return max(BLOCK_VALUES // max(width, 1), 1)


def _sparse_array(X: Matrix) -> Matrix:
    """`X` with the operators of an array, sharing its memory if it is float64."""
    kind = sparse.csc_array if X.format == "csc" else sparse.csr_array
    return kind(X, dtype=np.float64)


def _sparse_slab(S: Matrix, shifts: Floats) -> Slab:
    # Numba compiles again for an array that is read-only.
    values = np.require(S.data, np.float64, ("C", "W"))
    indices = np.require(S.indices, np.int32, ("C", "W"))
    return Slab(values, indices, S.indptr.astype(np.int64), shifts)


def _dense_slab(vectors: Floats, columns: int) -> Slab:
    starts = np.arange(len(vectors) + 1, dtype=np.int64) * vectors.shape[1]
    return Slab(np.ascontiguousarray(vectors).ravel(), _NO_INDICES, starts, np.zeros(columns))
