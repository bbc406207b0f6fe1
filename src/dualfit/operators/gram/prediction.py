"""The fastest `Gram` between new rows and a model's centres, down to a single row."""

from __future__ import annotations

from dualfit.core.arrays import Floats, Indices, Matrix
from dualfit.core.workers import Workers
from dualfit.kernels import Kernel
from dualfit.operators.gram.column_scales import loop_knows
from dualfit.operators.gram.fused import fast_gram
from dualfit.operators.gram.protocol import Gram

# The fused loop's set-up passes over the centres several times, and costs as much as NumPy does
# for this many kernel values or multiplications.
FEW_ROWS, _FEW_VALUES, _FEW_TERMS = 2, 2000, 2e5


def prediction_gram(kernel: Kernel, X: Matrix, centres: Matrix, workers: Workers) -> Gram:
    if workers.device or not loop_knows(kernel):
        return fast_gram(kernel, X, centres, workers)
    rows = X.shape[0]
    small = rows * centres.shape[0] <= _FEW_VALUES and rows * centres.size <= _FEW_TERMS
    if rows > FEW_ROWS and not small:
        return fast_gram(kernel, X, centres, workers)
    return _WholeGram(kernel.matrix(centres, X).T)


class _WholeGram:
    def __init__(self, K: Floats) -> None:
        self._K = K

    @property
    def diagonal(self) -> Floats:
        return self._K.diagonal()

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self._K[rows].take(columns, axis=1)

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        return self.block(rows, columns) @ a
