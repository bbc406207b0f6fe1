"""The `Gram` for each kernel on a GPU, and those that need no CUDA loop."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, Indices, Matrix, dense, spans
from dualfit.core.devices import Device, on_device
from dualfit.kernels import Kernel, Linear, Precomputed
from dualfit.kernels.distance import error_growth
from dualfit.operators.gpu.fused import SHAPE_COST, FusedDeviceGram, diagonal_of
from dualfit.operators.gpu.rows import DeviceRows, require_narrow
from dualfit.operators.gram.column_scales import loop_knows, single_scale
from dualfit.operators.gram.protocol import Gram, GramCapabilities, LinearGram


def require_known(kernel: Kernel) -> None:
    if not isinstance(kernel, Precomputed) and not loop_knows(kernel):
        raise ValueError(
            f"The kernel {kernel} cannot run on a GPU: no function or class of your own can, nor "
            "Matern unless nu is 0.5, 1.5, 2.5, 3.5, 4.5 or inf. Pass NumPy arrays with "
            "device='cpu', or precompute the kernel."
        )


def device_gram(device: Device, kernel: Kernel, X: Matrix, Z: Matrix) -> Gram:
    """`X` may lie on the device. `Z` is `X`, or on the host."""
    require_known(kernel)
    if isinstance(kernel, Precomputed):
        with device.active():
            matrix = DeviceRows(device, X if on_device(X) else dense(X))
        return DeviceGram(device, kernel, matrix, matrix)
    require_narrow(X)
    fused = single_scale(kernel, X, Z)
    kernel, steps, X, Z = fused or (kernel, [], X, Z)
    with device.active():
        left = DeviceRows(device, X)
        right = left if Z is X else DeviceRows(device, Z)
    if type(kernel) is Linear:
        return _LinearDeviceGram(device, kernel, left, right)
    if fused:
        return FusedDeviceGram(device, kernel, steps, left, right)
    return DeviceGram(device, kernel, left, right)


class DeviceGram(GramCapabilities):
    """The kernel's own formula, in float64. For a `Precomputed` one, `X` is the matrix."""

    def __init__(self, device: Device, kernel: Kernel, X: DeviceRows, Z: DeviceRows) -> None:
        self.device, self._kernel, self._X, self._Z = device, kernel, X, Z
        self._precomputed = isinstance(kernel, Precomputed)
        # A block's rows are gathered, and must fit the budget too.
        values, width = device.block_values, 1 if self._precomputed else X.shape[1]
        self._longest = max(values // width, 1)
        # Of one value, for a solver's plans. No GPU was measured, so it is about a CPU's.
        self.cost = SHAPE_COST + width
        self.error_growth = error_growth(kernel, X, lambda: math.inf)

    @cached_property
    def diagonal(self) -> Floats:
        if not self._precomputed:
            return diagonal_of(self.device, self._kernel, self._X)
        with self.device.active() as xp:
            return self.device.get(self.device.floats(xp.linalg.diagonal(self._X.dense)))

    def block(self, rows: Indices, columns: Indices) -> Floats:
        with self.device.active() as xp:
            make = xp.empty if on_device(rows) else np.empty
            K: Floats = make((len(columns), len(rows)), dtype=np.float64).T
            for i, strip in self._strips(rows, columns):
                for j, values in strip:
                    K[i, j] = self.device.beside(K, values)
        return K

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        with self.device.active() as xp:
            sums = xp.zeros((len(rows), *a.shape[1:]), dtype=np.float64)
            self._multiply(rows, columns, self.device.floats(a), sums)
            result: Floats = self.device.beside(rows, sums)
        return result

    def _multiply(self, rows: Indices, columns: Indices, a: Any, sums: Any) -> None:
        for i, strip in self._strips(rows, columns):
            for j, values in strip:
                sums[i] += values @ a[j]

    def _strips(
        self, rows: Indices, columns: Indices
    ) -> Iterator[tuple[slice, Iterator[tuple[slice, Any]]]]:
        """Spans of `rows`, each with its blocks by spans of `columns`."""
        values = self.device.block_values
        width = max(min(len(columns), math.isqrt(values), self._longest), 1)
        for i in spans(len(rows), min(values // width, self._longest)):
            yield i, self._strip(rows[i], columns, width)

    def _strip(self, rows: Indices, columns: Indices, width: int) -> Iterator[tuple[slice, Any]]:
        left = None if self._precomputed else self._X.block(rows)
        for j in spans(len(columns), width):
            if left is None:
                yield j, self._X.block(rows, columns[j])
            else:
                yield j, self._kernel.matrix(left, self._Z.block(columns[j]))


class _LinearDeviceGram(DeviceGram, LinearGram):
    """`X(Zᵀa)`, in time linear in the rows."""

    def _multiply(self, rows: Indices, columns: Indices, a: Any, sums: Any) -> None:
        beta = self.device.xp.zeros((self.max_rank, *a.shape[1:]), dtype=np.float64)
        for j in spans(len(columns), self._longest):
            beta += self._Z.block(columns[j]).T @ a[j]
        for i in spans(len(rows), self._longest):
            sums[i] = self._X.block(rows[i]) @ beta
