"""Consecutive rows of a low-rank factor `F`, and the work on them that needs no other rows."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from dualfit.core.arrays import Floats, Indices, spans
from dualfit.core.devices import HOST, Device, on_device
from dualfit.core.workers import Workers
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem
from dualfit.operators.gram.protocol import Gram

# Pivots drawn at once: enough for fast matrix products, and few enough to adapt.
PIVOTS = 128
_ROWS_PER_TASK = 1024


def task_rows(device: Device, width: int) -> int:
    """Of a matrix that wide: what stays in a processor's cache, or is worth a GPU's launch."""
    return _ROWS_PER_TASK if device is HOST else max(2 * device.block_values // max(width, 1), 1)


class Strip:
    """Part `index` of `count`. `missed` is what its rows of `FFᵀ` lack of the diagonal of `A`.

    Vectors and row numbers that come in are those of the whole system. `F`, `missed` and vectors
    of all rows lie on the system's device, which must be selected. All else is on the host.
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
        self._system, self._device, n = system, system.device, len(system.s)
        self._workers = workers if self._device is HOST else Workers(1)
        self._own = slice(index * n // count, (index + 1) * n // count)
        self.missed = self._device.put(system.diagonal[self._own])
        self._spans = list(spans(len(self.missed), task_rows(self._device, max(rank, PIVOTS))))
        self._memory: Floats = self._device.xp.empty((len(self.missed), rank), dtype=dtype)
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
        own = wanted[(start <= wanted) & (wanted < stop)] - start
        return self._device.get(self.F[self._device.put(own)])

    def extended(self, gram: Gram, pivots: Indices, known: Floats, inverse: Floats) -> Self:
        """With a column for each pivot. It shares the memory, and changes nothing of this one."""
        system, after, first = replace(self._system, gram=gram), copy.copy(self), self._own.start
        after._used, after.missed = self._used + len(pivots), self.missed.copy()
        pivots, known, inverse = map(self._device.put, (pivots, known, inverse))

        def extend(span: slice) -> None:
            tile = system.tile(slice(first + span.start, first + span.stop), pivots)
            new = after.F[span, self._used :] = (tile - self.F[span] @ known.T) @ inverse
            after.missed[span] = np.maximum(self.missed[span] - _squares(new), 0)

        self._workers.map(extend, self._spans)
        return after

    def scaled(self, _: Gram, scales: Floats) -> Self:
        """With each row times its scale. There is no room for a copy, so this one is spent."""
        F = self.F  # CuPy would copy it for an assignment to `self.F[:]`.
        F *= scales[self._own].astype(F.dtype)
        return copy.copy(self)

    def square(self, i: slice, j: slice) -> Floats:
        """Its term of `(FᵀF)[i, j]`."""
        if (device := self._device) is HOST:
            return self.F[:, i].T @ self.F[:, j]
        with device.active():  # CuPy copies a slice before it multiplies, so these are small.
            F, parts = self.F, spans(len(self.F), task_rows(device, i.stop - i.start))
            return device.get(sum((F[s, i].T @ F[s, j]).astype(np.float64) for s in parts))

    def reduced(self, r: Floats) -> Floats:
        """Its term of `Fᵀr`."""
        F, own = self.F, r[self._own]
        parts = self._workers.map(lambda span: F[span].T @ own[span], self._spans)
        zeros = self._device.xp.zeros((F.shape[1], *r.shape[1:]), dtype=np.float64)
        return self._device.get(sum(parts, zeros))

    def expanded(self, weights: Floats) -> Floats:
        """Its rows of `F @ weights`."""
        weights = self._device.put(weights)
        return np.vstack(self._workers.map(lambda span: self.F[span] @ weights, self._spans))


def _squares(rows: Floats) -> Floats:
    squares: Floats = (
        (rows * rows).sum(axis=1) if on_device(rows) else np.einsum("ij,ij->i", rows, rows)
    )
    return squares
