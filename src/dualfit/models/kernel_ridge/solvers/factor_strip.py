"""Consecutive rows of a low-rank factor `F`, and the work on them that needs no other rows."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from dualfit.core.arrays import Floats, Indices, spans
from dualfit.core.workers import Workers
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem
from dualfit.operators.gram.protocol import Gram

ROWS_PER_TASK = 1024


class Strip:
    """Part `index` of `count`. `missed` is what its rows of `FFᵀ` lack of the diagonal of `A`.

    Vectors and row numbers that come in are those of the whole system.
    """

    def __init__(
        self,
        system: RidgeSystem,
        rank: int,
        dtype: DTypeLike,
        workers: Workers,
        index: int,
        count: int,
    ) -> None:
        self._system, self._workers, n = system, workers, len(system.s)
        self._own = slice(index * n // count, (index + 1) * n // count)
        self.missed = system.diagonal[self._own]
        self._spans = list(spans(len(self.missed), ROWS_PER_TASK))
        self._memory: Floats = np.empty((len(self.missed), rank), dtype)
        self._used = 0

    def __sizeof__(self) -> int:
        """Dask reads from this what moving the strip would cost."""
        return self._memory.nbytes

    @property
    def F(self) -> Floats:
        return self._memory[:, : self._used]

    def rows(self, wanted: Indices) -> Floats:
        """Those of them that are here."""
        start, stop = self._own.start, self._own.stop
        return self.F[wanted[(start <= wanted) & (wanted < stop)] - start]

    def extended(self, gram: Gram, pivots: Indices, known: Floats, inverse: Floats) -> Self:
        """With a column for each pivot. It shares the memory, and changes nothing of this one."""
        system, after, first = replace(self._system, gram=gram), copy.copy(self), self._own.start
        after._used, after.missed = self._used + len(pivots), self.missed.copy()

        def extend(span: slice) -> None:
            tile = system.tile(slice(first + span.start, first + span.stop), pivots)
            new = after.F[span, self._used :] = (tile - self.F[span] @ known.T) @ inverse
            after.missed[span] = np.maximum(self.missed[span] - np.einsum("ij,ij->i", new, new), 0)

        self._workers.map(extend, self._spans)
        return after

    def scaled(self, _: Gram, scales: Floats) -> Self:
        """With each row times its scale. There is no room for a copy, so this one is spent."""
        self.F[:] *= scales[self._own].astype(self.F.dtype)
        return copy.copy(self)

    def square(self, i: slice, j: slice) -> Floats:
        """Its term of `(FᵀF)[i, j]`."""
        return self.F[:, i].T @ self.F[:, j]

    def reduced(self, r: Floats) -> Floats:
        """Its term of `Fᵀr`."""
        F, own = self.F, r[self._own]
        parts = self._workers.map(lambda span: F[span].T @ own[span], self._spans)
        return np.asarray(sum(parts, np.zeros((F.shape[1], *r.shape[1:]))))

    def expanded(self, weights: Floats) -> Floats:
        """Its rows of `F @ weights`."""
        return np.vstack(self._workers.map(lambda span: self.F[span] @ weights, self._spans))
