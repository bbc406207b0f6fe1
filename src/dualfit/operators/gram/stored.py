"""`Gram` on a stored matrix, for many products with a kernel whose values are costly."""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import Floats, Indices, spans
from dualfit.core.workers import Workers
from dualfit.operators.gram.protocol import Gram

_ROWS_PER_TASK = 256


class StoredGram:
    """A copy of a symmetric `gram`, in its precision. A product always reads the whole of it."""

    def __init__(self, gram: Gram, workers: Workers) -> None:
        self.diagonal, self._workers = gram.diagonal, workers
        every = np.arange(len(self.diagonal))
        self._K = gram.block(every, every).T  # Blocks are stored by columns.

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return np.asarray(self._K[np.ix_(columns, rows)].T)

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        K = self._K
        full = np.zeros((len(K), *a.shape[1:]), K.dtype)
        np.add.at(full, columns, a.astype(K.dtype))
        parts = self._workers.map(lambda span: K[span] @ full, [*spans(len(K), _ROWS_PER_TASK)])
        return np.concatenate(parts, dtype=np.float64)[rows]
