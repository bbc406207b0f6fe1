"""The `Design` that checks all others, and that the faster ones on the host build on."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Mask, Matrix, dense, spans
from dualfit.core.interruptible import interruptible_product
from dualfit.core.spec import public
from dualfit.linalg import double_double as precise
from dualfit.linalg.double_double import DoubleDouble
from dualfit.linalg.qr import stacked_triangle
from dualfit.operators.design.protocol import (
    CACHED_VALUES,
    FAR_FROM_ZERO,
    Slab,
    block_rows,
    dense_slab,
    sparse_slab,
    stacked_rows,
)

# A block of rows costs a pass over the Gram matrix, which this many rows hide.
_GRAM_ROWS = 2048
# Terms in one product with `X` where it lies: a fraction of a second, for Ctrl-C.
_IN_PLACE_TERMS = 2**30
_IN_PLACE_GRAM_TERMS = 2**33


@public("dualfit.problems")
class PlainDesign:
    """A `Design` from NumPy's and SciPy's own products, a block of rows at a time.

    The centred matrix `Z` is held as `S − 1·shiftsᵀ`, where `S = X − 1·offsetsᵀ` is formed entry by
    entry and the shifts are too small to cost digits.

    Parameters
    ----------
    X : ndarray or sparse matrix of shape (n_samples, n_features)
        Dense, or CSR or CSC without repeated entries.
    weights : ndarray of shape (n_samples,), optional
        The weight of each row, by default 1.
    centred : bool, default=True
        Whether the model has an intercept.
    origin : tuple of ndarray, optional
        For rows that are only a shard of the data, the offsets and shifts of all of it.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.problems import PlainDesign
    >>> PlainDesign(np.array([[1.0], [3.0]])).product(np.array([2.0])).tolist()
    [-2.0, 2.0]
    """

    def __init__(
        self,
        X: Matrix,
        weights: Floats | None = None,
        centred: bool = True,
        origin: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.shape: tuple[int, int] = X.shape
        self.is_sparse = bool(sparse.issparse(X))
        self.stored_values = int(X.size)
        self.centred = centred
        self.weights: Floats = np.ones(X.shape[0]) if weights is None else weights
        self._X = self.uncentred = _sparse_array(X) if self.is_sparse else X
        self._offsets: Floats = np.zeros(X.shape[1])
        self._shifts: Floats = np.zeros(X.shape[1])
        if origin is not None:
            self._subtract(origin[0])
            self._shifts = origin[1]
        elif centred:
            self._centre()
        self.origin = (self._offsets, self._shifts)
        self.means = self._offsets + self._shifts

    def _subtract(self, offsets: Floats) -> None:
        self._offsets = offsets
        if self.is_sparse and offsets.any():
            ones = sparse.csr_array(np.ones((self.shape[0], 1)))
            self._X = self._X - ones @ sparse.csr_array(offsets[None, :])

    def _centre(self) -> None:
        total = self.weights.sum()
        means = self.adjoint(self.weights) / total
        far = self._far_columns(means)
        # The second pass makes the mean of a constant column exact. The third finds the part of
        # each mean that lies below its last digit.
        if len(columns := np.flatnonzero(far)):
            chosen = self._X[:, columns].tocsr() if self.is_sparse else self._X
            errors = np.zeros(len(means))
            for rows in spans(self.shape[0], block_rows(len(columns), self.is_sparse)):
                errors[columns] += self.weights[rows] @ (dense(chosen[rows]) - means[columns])
            self._subtract(np.where(far, means + errors / total, 0.0))
            vars(self).pop("_squares", None)
            means = self.adjoint(self.weights) / total
        self._shifts = means

    def _far_columns(self, means: Floats) -> Mask:
        """Those that get an offset. In dense data they are all or none."""
        return self._exceeds_rms(means) if self.is_sparse else np.full(len(means), True)

    def _exceeds_rms(self, means: Floats) -> Mask:
        limit = self._squares / (self.weights.sum() * (1 + FAR_FROM_ZERO**-2))
        return np.asarray(np.abs(means) > np.sqrt(limit))

    @cached_property
    def norms(self) -> Floats:
        squares = self._squares - self.weights.sum() * self._shifts**2
        return np.asarray(np.sqrt(np.maximum(squares, 0.0)))

    @cached_property
    def _squares(self) -> Floats:
        return self._column_squares()

    def _column_squares(self) -> Floats:
        squares, unit = np.zeros(self.shape[1]), bool(np.all(self.weights == 1))
        for rows, S in self._row_blocks():
            if self.is_sparse:
                squares += self.weights @ type(S)((S.data**2, S.indices, S.indptr), S.shape)
            elif unit and S.flags.f_contiguous:
                squares += np.vecdot(S.T, S.T)
            elif unit:
                squares += np.einsum("ij,ij->j", S, S)
            else:
                squares += np.einsum("i,ij,ij->j", self.weights[rows], S, S)
        return squares

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        result = np.empty((self.shape[0], *beta.shape[1:]))
        for rows, S in self._row_blocks(columns, beta):
            if self.is_sparse:
                result = S @ beta
            else:
                np.matmul(S, beta, out=result[rows])
        if self.centred:
            result -= self._shifts[_chosen(columns)] @ beta
        return result

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        blocks = self._row_blocks(columns, u)
        terms = (S.T @ u[rows] if self.is_sparse else (u[rows].T @ S).T for rows, S in blocks)
        result: Floats = reduce(operator.iadd, terms)
        if self.centred:
            result -= np.multiply.outer(self._shifts[_chosen(columns)], u.sum(axis=0))
        return result

    def precise_product(self, beta: DoubleDouble) -> DoubleDouble:
        scaled = DoubleDouble(*(part * self._units[:, None] for part in beta))
        parts = [precise.product(A, scaled) for _, A in self._scaled_blocks()]
        return DoubleDouble(*map(np.vstack, zip(*parts, strict=True)))

    def precise_adjoint(self, u: DoubleDouble) -> DoubleDouble:
        total = DoubleDouble.of(np.zeros((self.shape[1], u.high.shape[1])))
        for rows, A in self._scaled_blocks():
            total = total.plus(precise.product(A.T, DoubleDouble(u.high[rows], u.low[rows])))
        return DoubleDouble(*(part * self._units[:, None] for part in total))

    @cached_property
    def _units(self) -> Floats:
        ends = (np.abs(dense(end(axis=0))) for end in (self.uncentred.min, self.uncentred.max))
        return precise.power_above(np.maximum(*ends).ravel().astype(np.float64))

    def _scaled_blocks(self) -> Iterator[tuple[slice, Matrix]]:
        """Rows of `X / units`, whose entries are at most 1."""
        X = self.uncentred.tocsr() if self.is_sparse else self.uncentred
        step = CACHED_VALUES if self.is_sparse else block_rows(self.shape[1], False)
        for rows in spans(self.shape[0], step):
            A = X[rows]
            if self.is_sparse:
                A = type(A)((A.data / self._units[A.indices], A.indices, A.indptr), A.shape)
            yield rows, A if self.is_sparse else A / self._units

    def gram(
        self,
        columns: Indices | None = None,
        others: Indices | None = None,
        weights: Floats | None = None,
    ) -> Floats:
        w = self.weights if weights is None else weights
        G = self._stored_gram(columns, others, w)
        if self.centred:
            left = self._shifts[_chosen(columns)]
            right = left if others is None else self._shifts[others]
            if weights is None:  # Only then are the weighted sums of Z all 0.
                G -= np.outer(w.sum() * left, right)
            else:
                sums = self.adjoint(w)
                left_sums = sums[_chosen(columns)]
                right_sums = (left_sums if others is None else sums[others]) + w.sum() * right
                G -= np.column_stack([left, left_sums]) @ np.array([right_sums, right])
        return G

    def _stored_gram(self, columns: Indices | None, others: Indices | None, w: Floats) -> Floats:
        width = self.shape[1] if columns is None else len(columns)
        G = np.zeros((width, width if others is None else len(others)))
        used = np.flatnonzero(w != 0)
        unit = bool(np.all(w[used] == 1))
        step = max(block_rows(max(G.shape)), min(*G.shape, _GRAM_ROWS))
        if self.is_sparse:
            step = max(len(used), 1)
        elif unit and len(used) == len(w) and columns is others is None and self._is_plain:
            step = max(step, _IN_PLACE_GRAM_TERMS // max(G.size, 1))
        for span in spans(len(used), step):
            rows = span if len(used) == len(w) else used[span]
            A = self._stored(rows, columns)
            if others is None:
                A = B = A if unit else A * np.sqrt(w[rows, None])
            else:
                A, B = A if unit else A * w[rows, None], self._stored(rows, others)
            G += dense(interruptible_product(A.T, B))
        return G

    def row_gram(self, rows: Indices | None = None) -> Floats:
        count = self.shape[0] if rows is None else len(rows)
        K, along = np.zeros((count, count)), np.zeros(count)
        step = self.shape[1] if self.is_sparse else max(block_rows(count), _GRAM_ROWS)
        for span in spans(self.shape[1], step):
            S = self._stored(_chosen(rows), span)
            K += dense(interruptible_product(S, S.T))
            along += S @ self._shifts[span]
        along -= self._shifts @ self._shifts / 2
        K -= along[:, None] + along
        return K

    def triangle(self, columns: Indices | None = None, beside: Floats | None = None) -> Floats:
        beside = np.empty((self.shape[0], 0)) if beside is None else beside
        width = len(self._shifts[_chosen(columns)]) + beside.size // self.shape[0]
        R: Floats = np.empty((0, width))
        for rows in spans(self.shape[0], stacked_rows(width)):
            block = np.column_stack([self.block(rows, columns), beside[rows]])
            block *= np.sqrt(self.weights[rows, None])
            R = stacked_triangle(R, block)
        return R

    def block(self, rows: Indices | slice | None = None, columns: Indices | None = None) -> Floats:
        S = dense(self._stored(_chosen(rows), columns))
        return np.asarray(S - self._shifts[_chosen(columns)])

    def local_columns(self, columns: Indices | None = None) -> Slab:
        if self.is_sparse:
            S = self._by_columns if columns is None else self._by_columns[:, columns]
            return sparse_slab(S, self._shifts[_chosen(columns)])
        block = self.block(None, columns)
        return dense_slab(block.T, block.shape[1])

    def local_rows(self, rows: Indices | None = None) -> Slab:
        if self.is_sparse:
            return sparse_slab(self._by_rows if rows is None else self._by_rows[rows], self._shifts)
        return dense_slab(self.block(rows), self.shape[1])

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
            S = sub_matrix(self._X, rows, columns)
            return S if self._in_place else S - self._offsets[columns]
        if _is_all(rows, self.shape[0]):
            return self._X if _is_all(columns, self.shape[1]) else self._by_columns[:, columns]
        S = self._by_rows[rows]
        return S if _is_all(columns, self.shape[1]) else S[:, columns]

    @property
    def _in_place(self) -> bool:
        return bool(self._X.dtype == np.float64 and not self._offsets.any())

    @property
    def _is_plain(self) -> bool:
        """Whether BLAS can read dense rows without a copy."""
        return self._in_place and bool(self._X.flags.forc)

    def _row_blocks(
        self, columns: Indices | None = None, operand: Floats | None = None
    ) -> Iterator[tuple[slice, Matrix]]:
        """`S[:, columns]` in the blocks that suit a product with `operand`."""
        step = self.shape[0]
        if not self.is_sparse:
            width = self.shape[1] if columns is None else len(columns)
            vectors = 1 if operand is None else math.prod(operand.shape[1:])
            step = block_rows(width, vectors > 1 or self._X.flags.f_contiguous)
            if columns is None and self._is_plain:
                step = max(step, _IN_PLACE_TERMS // max(width * vectors, 1))
        for rows in spans(self.shape[0], step):
            yield rows, self._stored(rows, columns)


def sub_matrix(X: Floats, rows: Indices | slice, columns: Indices | slice) -> Floats:
    """`X[rows, columns]` of a dense array, where both may be arrays of indices."""
    if isinstance(rows, slice) and not isinstance(columns, slice) and X.flags.c_contiguous:
        return X[rows].take(columns, axis=1)
    if isinstance(columns, slice) and not isinstance(rows, slice) and X[:, columns].flags["C"]:
        return X[:, columns].take(rows, axis=0)
    if isinstance(rows, slice) or isinstance(columns, slice):
        return np.asarray(X[rows, columns])
    return np.asarray(X[np.ix_(rows, columns)])


def _chosen(indices: Indices | slice | None) -> Any:
    return slice(None) if indices is None else indices


def _is_all(indices: Indices | slice, length: int) -> bool:
    return isinstance(indices, slice) and indices.indices(length) == (0, length, 1)


def _sparse_array(X: Matrix) -> Matrix:
    """`X` with the operators of an array, sharing its memory if it is float64."""
    kind = sparse.csc_array if X.format == "csc" else sparse.csr_array
    return kind(X, dtype=np.float64)
