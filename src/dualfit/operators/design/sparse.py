"""The `Design` of CSR and CSC data, with compiled products."""

from __future__ import annotations

from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Floats2D, Indices, Int32s, Matrix, spans, sums_by
from dualfit.core.workers import Workers
from dualfit.operators.design import protocol as design
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.simd.jit import compiled
from dualfit.operators.simd.vectors import SQUARE, aligned, fma, item, load_square, store

# The parts of a product depend on the data and never on the threads, so that its rounding is fixed.
_MAX_PARTS = 256
# A part has terms enough to hide the cost of a call...
_PART_TERMS = 2**17
# ...and, beyond the first few parts, this many entries for each partial sum that it must keep.
_FEW_PARTS, _ENTRIES_PER_SUM = 4, 8
# Fewer terms than this take about as long as waking a thread.
_THREADED_TERMS = 2**19
# Terms of a sparse Gram matrix between two returns to Python.
_GRAM_TERMS = 2**26
# BLAS multiplies about this many pairs in the time that a compiled loop takes for a sparse one.
_BLAS_ADVANTAGE = 40
# Smaller sparse data is left to SciPy, which needs no compiling.
_COMPILED_TERMS = 2**16
# Copying a column out costs about as much as this many products with it.
_COPY_COST = 4


class SparseDesign(PlainDesign):
    """Runs products on threads, and adds up a Gram matrix without a sparse intermediate."""

    def __init__(self, X: Matrix, weights: Floats | None, centred: bool, workers: Workers) -> None:
        self._workers = workers
        self._cuts: dict[int, list[_Part]] = {}
        self._compiled = False  # Centring may still replace the matrix.
        super().__init__(X, weights, centred)
        self._compiled = self.stored_values >= _COMPILED_TERMS

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        if not self._is_whole(columns, beta):
            return super().product(beta, columns)
        if columns is not None:
            beta = sums_by(columns, beta, self.shape[1])
        result = self._times(beta, transposed=False)
        if self.centred:
            result -= np.einsum("j,j...", self._shifts, beta)
        return result

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        if not self._is_whole(columns, u):
            return super().adjoint(u, columns)
        result = self._times(u, transposed=True)
        if self.centred:
            result -= np.multiply.outer(self._shifts, u.sum(axis=0))
        return result if columns is None else result[columns]

    def normal_product(
        self, beta: Floats, c: float, h: Floats
    ) -> tuple[Floats, Floats, float] | None:
        if not (self._compiled and self._X.format == "csr"):
            return None
        image, c = np.empty(self.shape[0]), c - float(np.einsum("j,j", self._shifts, beta))
        beta, h = (np.require(given, np.float64, ("C", "A", "W")) for given in (beta, h))
        parts = self._summing_parts(2 * len(beta), 2)
        found = self._workers.map(lambda part: part.normal_product(beta, c, h, image), parts)
        result, total = (
            reduce(np.add, (sums for sums, _ in found)),
            sum(total for _, total in found),
        )
        return image, result - total * self._shifts, total

    def _column_squares(self) -> Floats:
        if self.stored_values < _THREADED_TERMS or self._X.format != "csr":
            return super()._column_squares()
        squares, w = np.zeros(self.shape[1]), np.require(self.weights, np.float64, ("C", "A", "W"))
        _add_squares(*design.sparse_slab(self._X, w)[:3], w, squares)
        return squares

    def _is_whole(self, columns: Indices | None, operand: Floats) -> bool:
        """Whether a compiled product with all columns beats copying these out."""
        many = columns is None or (operand.ndim == 1 and _COPY_COST * len(columns) > self.shape[1])
        return many and self._compiled

    def _times(self, operand: Floats, transposed: bool) -> Floats:
        """`S @ operand` or `S.T @ operand`. The parts hold rows of CSR, or columns of CSC."""
        operand = np.ascontiguousarray(operand)
        if transposed == (self._X.format == "csc"):
            # No sum here spans two parts, so these alone may follow the threads.
            parts = self._parts(2 * self._workers.count - 1)
            return np.concatenate(self._workers.map(lambda part: part.dots(operand), parts))
        parts = self._summing_parts(self.shape[transposed] * max(operand[0].size, 1))
        first, *others = self._workers.map(lambda part: part.combination(operand), parts)
        for other in others:
            first += other
        return first

    def _summing_parts(self, sums: int, fewest: int = _FEW_PARTS) -> list[_Part]:
        return self._parts(max(self.stored_values // (_ENTRIES_PER_SUM * sums), fewest))

    def _parts(self, most: int) -> list[_Part]:
        count = _part_count(self.stored_values, most)
        if count not in self._cuts:
            self._cuts[count] = _cut(self._X, count)
        return self._cuts[count]

    def _stored_gram(self, columns: Indices | None, others: Indices | None, w: Floats) -> Floats:
        if others is not None:
            cross = self._cross if self._compiled else super()._stored_gram
            return cross(columns, others, w)
        S = self._by_rows if columns is None else self._by_columns[:, columns].tocsr()
        used, width = np.flatnonzero(w != 0), S.shape[1]
        terms = float(np.square(S.indptr[used + 1] - S.indptr[used], dtype=np.float64).sum())
        if not terms or not self._compiled:
            return super()._stored_gram(columns, None, w)
        G = np.zeros((width, width))
        if terms * _BLAS_ADVANTAGE > len(used) * (width + _BLAS_ADVANTAGE) * width:
            for span in spans(len(used), max(design.BLOCK_VALUES // width, 1)):
                A = S[used[span]].toarray()
                A *= np.sqrt(w[used[span], None])
                G += A.T @ A
            return G
        values, indices, starts, _ = design.sparse_slab(S, w)

        def part(rows: Indices) -> Floats:
            G = np.zeros((width, width))
            for span in spans(len(rows), max(int(len(used) * _GRAM_TERMS / terms), 1)):
                _add_outer_products(values, indices, starts, rows[span], w[rows[span]], G)
            return G

        count = _part_count(int(terms / 8), min(max(int(terms / (64 * G.size)), 1), 2 * _FEW_PARTS))
        G = reduce(np.add, self._workers.map(part, np.array_split(used, count)))
        G = G + G.T
        G.flat[:: width + 1] /= 2
        return G

    def _cross(self, columns: Indices | None, others: Indices | None, w: Floats) -> Floats:
        """Only `columns` are turned into rows, which is slow, so they should be the fewer."""
        left, S = self.local_columns(others), self._stored(slice(None), columns).tocsr()
        right, G = design.sparse_slab(S, w), np.zeros((len(left.shifts), S.shape[1]))
        factors = left.values * w[left.indices]

        def add(span: slice) -> None:
            starts = left.starts[span.start : span.stop + 1]
            _add_combinations(factors, left.indices, starts, *right[:3], G[span])

        terms = len(factors) * S.nnz / len(w)
        count = max(terms / _GRAM_TERMS, min(terms / _THREADED_TERMS, _MAX_PARTS), 1)
        self._workers.map(add, list(spans(len(G), int(len(G) / count) + 1)))
        return G.T


class _Part:
    """Consecutive rows of a CSR matrix, or columns of a CSC one, which share its memory."""

    def __init__(self, X: Matrix, start: int, stop: int) -> None:
        self._span, entries = slice(start, stop), slice(X.indptr[start], X.indptr[stop])
        shape = (stop - start, X.shape[X.format == "csr"])
        # The constructors would copy a view of a larger array.
        self._lines, self._transposed = sparse.csr_array(shape), sparse.csc_array(shape[::-1])
        for view in (self._lines, self._transposed):
            view.data, view.indices = X.data[entries], X.indices[entries]
            view.indptr = X.indptr[start : stop + 1] - X.indptr[start]

    @cached_property
    def _slab(self) -> design.Slab:
        return design.sparse_slab(self._lines, np.empty(0))

    def dots(self, operand: Floats) -> Floats:
        if operand.ndim == 1:
            return np.asarray(self._lines @ operand)
        # A narrow strip stays in the cache, where the whole operand would not.
        count, strip = operand.shape[1], aligned((len(operand) + 1, SQUARE), np.float64)
        result, strip[:] = np.empty((self._lines.shape[0], count + -count % SQUARE)), 0.0
        for span in spans(count, SQUARE):
            strip[:-1, : span.stop - span.start] = operand[:, span]
            _strip_dots(*self._slab[:3], strip, result, span.start)
        return result[:, :count]

    def combination(self, factors: Floats) -> Floats:
        if factors.ndim > 1:
            return np.asarray(self._transposed @ factors[self._span])
        result = np.zeros(self._lines.shape[1])
        _add_lines(*self._slab[:3], np.require(factors[self._span], np.float64, "W"), result)
        return result

    def normal_product(
        self, beta: Floats, c: float, h: Floats, image: Floats
    ) -> tuple[Floats, float]:
        sums = np.zeros(len(beta))
        total = _there_and_back(*self._slab[:3], beta, c, h[self._span], image[self._span], sums)
        return sums, total


def _part_count(terms: int, most: int) -> int:
    """A power of two, which most teams of threads share evenly."""
    count = min(terms // _PART_TERMS, most, _MAX_PARTS) if terms >= _THREADED_TERMS else 1
    return 1 << max(count, 1).bit_length() - 1


def _cut(X: Matrix, count: int) -> list[_Part]:
    """Parts with nearly equal numbers of entries."""
    starts = np.searchsorted(X.indptr, np.arange(count) * X.nnz // count).tolist()
    return [_Part(X, *ends) for ends in pairwise([*starts, len(X.indptr) - 1])]


@compiled
def _strip_dots(
    values: Floats, indices: Int32s, starts: Indices, strip: Floats2D, result: Floats2D, first: int
) -> None:
    """The last row of `strip` is 0."""
    for k in range(len(result)):
        sums = load_square(strip, strip.size - SQUARE)
        for a in range(starts[k], starts[k + 1]):
            sums = fma(load_square(strip, item(indices, a) * SQUARE), item(values, a), sums)
        store(result, k * result.shape[1] + first, sums)


@compiled
def _add_lines(
    values: Floats, indices: Int32s, starts: Indices, factors: Floats, result: Floats
) -> None:
    for k in range(len(factors)):
        factor = factors[k]
        if factor != 0:
            for a in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
                result[np.uint32(indices[a])] += factor * values[a]


@compiled
def _add_squares(
    values: Floats, indices: Int32s, starts: Indices, w: Floats, result: Floats
) -> None:
    for k in range(len(w)):
        for a in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
            result[np.uint32(indices[a])] += values[a] * values[a] * w[k]


@compiled
def _there_and_back(
    values: Floats,
    indices: Int32s,
    starts: Indices,
    beta: Floats,
    c: float,
    h: Floats,
    image: Floats,
    sums: Floats,
) -> float:
    total = 0.0
    for k in range(len(h)):
        start, stop, value = np.uint64(starts[k]), np.uint64(starts[k + 1]), c
        for a in range(start, stop):
            value += values[a] * beta[np.uint32(indices[a])]
        image[k], factor = value, h[k] * value
        total += factor
        for a in range(start, stop):
            sums[np.uint32(indices[a])] += factor * values[a]
    return total


@compiled
def _add_combinations(
    factors: Floats,
    lines: Int32s,
    ends: Indices,
    values: Floats,
    indices: Int32s,
    starts: Indices,
    G: Floats2D,
) -> None:
    """Add to `G` the product of two CSR matrices."""
    for k in range(len(G)):
        for a in range(ends[k], ends[k + 1]):
            factor, line = item(factors, a), item(lines, a)
            for b in range(np.uint64(item(starts, line)), np.uint64(item(starts, line + 1))):
                G[k, np.uint32(indices[b])] += factor * values[b]


@compiled
def _add_outer_products(
    values: Floats, indices: Int32s, starts: Indices, rows: Indices, weights: Floats, G: Floats2D
) -> None:
    """Add each pair of a row's entries to `G` once, on either side of the diagonal."""
    for k in range(len(rows)):
        start = np.uint64(starts[rows[k]])
        for a in range(start, np.uint64(starts[rows[k] + 1])):
            factor, line = weights[k] * values[a], np.uint32(indices[a])
            for b in range(start, a + np.uint64(1)):
                G[line, np.uint32(indices[b])] += factor * values[b]
