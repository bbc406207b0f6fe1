"""`Design` on a GPU. `X` stays there as it was given, and each block is centred in float64."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, Indices, Matrix, spans
from dualfit.core.devices import Device
from dualfit.linalg import double_double as precise
from dualfit.linalg.double_double import DoubleDouble
from dualfit.operators.design.protocol import Slab, dense_slab
from dualfit.operators.gpu.rows import DeviceRows, require_narrow

_ALL = slice(None)
# `precise.product` keeps its promised digits for sums of up to this many terms.
_PRECISE_ROWS = 2**17


class DeviceDesign:
    """A sparse `X` acts as a dense one. Arguments and results are NumPy arrays."""

    is_sparse = False

    def __init__(self, device: Device, X: Matrix, weights: Floats | None, centred: bool) -> None:
        require_narrow(X)
        self.shape: tuple[int, int] = X.shape
        self.stored_values, self.centred = X.shape[0] * X.shape[1], centred
        self.weights: Floats = np.ones(X.shape[0]) if weights is None else weights
        self.means: Floats = np.zeros(X.shape[1])
        self._device = device
        # Subtracted from every block in turn. Their sum is `μ`, to more digits than float64 has.
        self._centres: list[Any] = []
        with device.active():
            self._X = DeviceRows(device, X)
            if centred:
                self._centre()

    def _centre(self) -> None:
        """The second pass makes the mean of a constant column exact. The third finds the part of
        each mean that lies below its last digit."""
        total = self.weights.sum()
        for _ in range(2):
            self.means = self.means + self.adjoint(self.weights) / total
            self._centres = [self._device.floats(self.means)]
        rest = self.adjoint(self.weights) / total
        self._centres.append(self._device.floats(rest))
        self.means = self.means + rest

    @cached_property
    def norms(self) -> Floats:
        device = self._device
        with device.active():
            w = device.floats(self.weights)
            squares = device.get(sum(w[rows] @ (Z * Z) for rows, Z in self._row_blocks()))
        return np.asarray(np.sqrt(squares))

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        device, result = self._device, np.empty((self.shape[0], *beta.shape[1:]))
        with device.active():
            factors = device.floats(beta)
            for rows, Z in self._row_blocks(columns):
                result[rows] = device.get(Z @ factors)
        return result

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        device = self._device
        with device.active():
            blocks = self._row_blocks(columns)
            return device.get(sum(Z.T @ device.floats(u[rows]) for rows, Z in blocks))

    def precise_product(self, beta: DoubleDouble) -> DoubleDouble:
        scaled = DoubleDouble(*(part * self._units[:, None] for part in beta))
        with self._device.active():
            parts = [precise.product(A, scaled, self._times) for _, A in self._scaled_blocks()]
        return DoubleDouble(*map(np.vstack, zip(*parts, strict=True)))

    def precise_adjoint(self, u: DoubleDouble) -> DoubleDouble:
        total = DoubleDouble.of(np.zeros((self.shape[1], u.high.shape[1])))
        with self._device.active():
            for rows, A in self._scaled_blocks():
                part = DoubleDouble(u.high[rows], u.low[rows])
                total = total.plus(precise.product(A.T, part, self._times))
        return DoubleDouble(*(part * self._units[:, None] for part in total))

    def _times(self, A: Any, B: Floats) -> Floats:
        return self._device.get(A @ self._device.floats(B))

    @cached_property
    def _units(self) -> Floats:
        with self._device.active() as xp:
            parts = (self._X.block(s) for s in spans(self.shape[0], self._step(self.shape[1])))
            largest = reduce(xp.maximum, (xp.max(xp.abs(part), axis=0) for part in parts))
            return precise.power_above(self._device.get(largest))

    def _scaled_blocks(self) -> Iterator[tuple[slice, Any]]:
        """Rows of `X / units`, whose entries are at most 1."""
        units = self._device.floats(self._units)
        for rows in spans(self.shape[0], min(self._step(self.shape[1]), _PRECISE_ROWS)):
            yield rows, self._X.block(rows) / units

    def gram(
        self,
        columns: Indices | None = None,
        others: Indices | None = None,
        weights: Floats | None = None,
    ) -> Floats:
        device, w = self._device, self.weights if weights is None else weights
        used, width = np.flatnonzero(w), self._width(columns)
        shape = (width, width if others is None else len(others))
        with device.active() as xp:
            G = xp.zeros(shape, dtype=xp.float64, device=device.place)
            for span in spans(len(used), self._step(max(shape))):
                rows = span if len(used) == len(w) else used[span]
                roots = device.floats(np.sqrt(w[rows, None]))
                A = self._block(rows, columns) * roots
                G += A.T @ (A if others is None else self._block(rows, others) * roots)
            return device.get(G)

    def row_gram(self, rows: Indices | None = None) -> Floats:
        step = self._step(self.shape[0] if rows is None else len(rows))
        with self._device.active():
            blocks = (self._block(rows, span) for span in spans(self.shape[1], step))
            return self._device.get(sum(Z @ Z.T for Z in blocks))

    def triangle(self, columns: Indices | None = None, beside: Floats | None = None) -> Floats:
        device, count = self._device, self.shape[0]
        beside = np.empty((count, 0)) if beside is None else beside.reshape(count, -1)
        width = self._width(columns) + beside.shape[1]
        with device.active() as xp:
            R = device.floats(np.empty((0, width)))
            # With fewer rows than columns at a time, factoring `R` again would be most of the work.
            for rows in spans(count if width else 0, max(self._step(width), width)):
                A = xp.concat([self._block(rows, columns), device.floats(beside[rows])], axis=1)
                A = A * device.floats(np.sqrt(self.weights[rows, None]))
                R = xp.linalg.qr(xp.concat([R, A])).R
            return device.get(R)

    def block(self, rows: Indices | slice | None = None, columns: Indices | None = None) -> Floats:
        chosen = np.arange(self.shape[0])[_ALL if rows is None else rows]
        result = np.empty((len(chosen), self._width(columns)))
        with self._device.active():
            for span in spans(len(chosen), self._step(result.shape[1])):
                part = span if rows is None else chosen[span]
                result[span] = self._device.get(self._block(part, columns))
        return result

    def local_columns(self, columns: Indices | None = None) -> Slab:
        return dense_slab(self.block(None, columns).T, self._width(columns))

    def local_rows(self, rows: Indices | None = None) -> Slab:
        return dense_slab(self.block(rows), self.shape[1])

    def _block(self, rows: Indices | slice | None, columns: Indices | slice | None) -> Any:
        """`Z[rows, columns]` on the device. It may be a view of `X`."""
        device, columns = self._device, _ALL if columns is None else columns
        Z = self._X.block(_ALL if rows is None else rows, columns)
        for centre in self._centres:
            Z = Z - device.part(centre[None, :], _ALL, columns)
        return Z

    def _row_blocks(self, columns: Indices | None = None) -> Iterator[tuple[slice, Any]]:
        for rows in spans(self.shape[0], self._step(self._width(columns))):
            yield rows, self._block(rows, columns)

    def _width(self, columns: Indices | None) -> int:
        return self.shape[1] if columns is None else len(columns)

    def _step(self, length: int) -> int:
        """How many rows or columns of this length make a block."""
        return max(self._device.block_values // max(length, 1), 1)
