"""`Gram` on the user's own dense kernel matrix, read where it lies."""

from __future__ import annotations

from typing import Annotated, TypeAlias

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Floats2D, Indices, spans
from dualfit.core.workers import Workers
from dualfit.operators.gram.protocol import GramCapabilities
from dualfit.operators.simd.jit import compiled
from dualfit.operators.simd.vectors import aligned, item, prefetch

_Matrix: TypeAlias = Annotated[Floats2D, "read-only"]
# Values that one task reads.
_TASK_VALUES = 2**19
# Reading one value brings in this many.
_LINE_VALUES = 8


class PrecomputedGram(GramCapabilities):
    """`K` is float64, in C order."""

    cost, fills_in_place, dtype = 30, True, np.dtype(np.float64)

    def __init__(self, K: Floats, workers: Workers) -> None:
        self._K, self._workers = K.view(), workers
        self._K.flags.writeable = False  # So that one compiled version serves every matrix.
        self.diagonal = K.diagonal()

    def block(self, rows: Indices, columns: Indices, memory: Floats | None = None) -> Floats:
        """A solver's `memory` is stored by columns, and it takes `K` to be symmetric."""
        if memory is not None:
            return self._gathered(columns, rows, memory.reshape(len(columns), len(rows))).T
        return self._gathered(rows, columns, aligned((len(rows), len(columns)), np.float64))

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        order = np.argsort(columns, kind="stable")  # Memory is fastest in order.
        rows, columns, a = np.array(rows, np.intp), np.array(columns[order], np.intp), a[order]
        a, sums = np.asarray(a, np.float64), np.empty((len(rows), *a.shape[1:]))

        def multiply(span: slice) -> None:
            if a.ndim == 1:
                _row_products(self._K, rows[span], columns, a, sums[span])
            else:
                sums[span] = self.block(rows[span], columns) @ a

        self._workers.map(multiply, _tasks(rows, columns))
        return sums

    def as_symmetric(self) -> PrecomputedGram:
        return _SymmetricGram(self._K, self._workers)

    def _gathered(self, rows: Indices, columns: Indices, block: Floats) -> Floats:
        K, rows, columns = self._K, np.array(rows, np.intp), np.array(columns, np.intp)
        self._workers.map(lambda s: _gather(K, rows[s], columns, block[s]), _tasks(rows, columns))
        return block


class _SymmetricGram(PrecomputedGram):
    """A few columns are scattered over all the memory of `K`, but as many rows are not."""

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        K, count = self._K, len(columns)
        if a.ndim > 1 or count * len(K) >= len(rows) * min(len(K), _LINE_VALUES * count):
            return super().product(rows, columns, a)

        def combine(span: slice) -> Floats:
            entries = (a[span], columns[span], [0, span.stop - span.start])
            return np.asarray((sparse.csr_array(entries, (1, len(K))) @ K)[0, rows])

        parts = list(spans(count, max(4 * _TASK_VALUES // len(K), 64)))
        return np.asarray(np.sum(self._workers.map(combine, parts), axis=0))


def _tasks(rows: Indices, columns: Indices) -> list[slice]:
    return list(spans(len(rows), _TASK_VALUES // (len(columns) + 1) + 1))


@compiled
def _gather(K: _Matrix, rows: Indices, columns: Indices, block: Floats2D) -> None:
    for i in range(len(rows)):
        start, ahead = rows[i] * K.shape[1], rows[min(i + 1, len(rows) - 1)] * K.shape[1]
        for j in range(len(columns)):
            # The processor cannot foresee scattered columns, and would wait for each one.
            prefetch(K, ahead + item(columns, j))
            block[i, j] = item(K, start + item(columns, j))


@compiled
def _row_products(K: _Matrix, rows: Indices, columns: Indices, a: Floats, sums: Floats) -> None:
    for i in range(len(rows)):
        start, total = rows[i] * K.shape[1], 0.0
        for j in range(len(columns)):
            total += item(K, start + item(columns, j)) * item(a, j)
        sums[i] = total
