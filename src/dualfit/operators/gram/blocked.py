"""`Gram` for products with many vectors, in which a matrix product beats the fused loop."""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import Floats, Indices, spans
from dualfit.core.workers import Workers
from dualfit.operators.gram.protocol import Gram, GramCapabilities, capabilities

# A block of these sides stays in the processor's caches, and outweighs the cost of asking for it.
_ROWS, _COLUMNS = 768, 768
# The fused loop is the faster for fewer vectors than this.
_MANY_VECTORS = 12


class BlockedGram(GramCapabilities):
    """Multiplies in the precision of `gram`'s blocks. BLAS must be limited to one thread."""

    def __init__(self, gram: Gram, workers: Workers) -> None:
        self._gram, self._workers, self._able = gram, workers, capabilities(gram)
        self.cost, self.error_growth = self._able.cost, self._able.error_growth

    @property
    def diagonal(self) -> Floats:
        return self._gram.diagonal

    @property
    def rounding_bound(self) -> float:
        return self._able.rounding_bound

    def in_float32(self) -> Gram | None:
        single = self._able.in_float32()
        return single and BlockedGram(single, self._workers)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self._gram.block(rows, columns)

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        if a.ndim == 1 or (self._able.has_loop and a.shape[1] < _MANY_VECTORS):
            return self._gram.product(rows, columns, a)
        a = np.ascontiguousarray(a, getattr(self._gram, "dtype", np.float64))
        sums = np.zeros((len(rows), a.shape[1]))

        def multiply(i: slice) -> None:
            for j in spans(len(columns), _COLUMNS):
                sums[i] += self._gram.block(rows[i], columns[j]) @ a[j]

        self._workers.map(multiply, list(spans(len(rows), _ROWS)))
        return sums
