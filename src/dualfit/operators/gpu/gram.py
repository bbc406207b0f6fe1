"""`Gram` on a GPU: the kernel's own formula, on blocks of rows that stay there."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Matrix, dense, spans
from dualfit.core.devices import Device
from dualfit.kernels import Kernel, Linear, Precomputed
from dualfit.operators.gram.column_scales import loop_knows
from dualfit.operators.gram.protocol import Gram, GramCapabilities, LinearGram

# What it costs to turn an inner product into a kernel's value, in multiply-adds.
_SHAPE_COST = 16


def device_gram(device: Device, kernel: Kernel, X: Matrix, Z: Matrix) -> Gram:
    """`X` is dense, here or on the host. `Z` may also be a fitted model's sparse rows."""
    if not isinstance(kernel, Precomputed) and not loop_knows(kernel):
        raise ValueError(
            f"The kernel {kernel} cannot run on a GPU: no function or class of your own can, nor "
            "Matern unless nu is 0.5, 1.5, 2.5, 3.5, 4.5 or inf. Pass NumPy arrays with "
            "device='cpu', or precompute the kernel."
        )
    require_dense(X)
    kernel.check_rows(X)
    kernel.check_rows(Z)
    return (_LinearDeviceGram if type(kernel) is Linear else DeviceGram)(device, kernel, X, Z)


def require_dense(X: Matrix) -> None:
    if sparse.issparse(X):
        raise ValueError(
            "X is sparse, but only dense data can be used on a GPU. Make it dense, or use "
            "device='cpu'."
        )


class DeviceGram(GramCapabilities):
    """All in float64. For a `Precomputed` kernel, `X` is the matrix itself."""

    def __init__(self, device: Device, kernel: Kernel, X: Matrix, Z: Matrix) -> None:
        self._device, self._kernel = device, kernel
        self._precomputed = isinstance(kernel, Precomputed)
        with device.active():
            self._X = device.put(X)
            self._Z = self._X if Z is X else device.put(dense(Z))
        # A block's rows are gathered, and must fit the budget too.
        values, width = device.block_values, 1 if self._precomputed else X.shape[1]
        self._longest = max(values // width, 1)
        # Of one value, for a solver's plans. No GPU was measured, so it is about a CPU's.
        self.cost = _SHAPE_COST + width

    @cached_property
    def diagonal(self) -> Floats:
        device, count = self._device, self._X.shape[0]
        with device.active() as xp:
            if self._precomputed:
                return device.get(device.floats(xp.linalg.diagonal(self._X)))
            parts = (self._rows(self._X, span) for span in spans(count, self._longest))
            return np.concatenate([device.get(self._kernel.diagonal(part)) for part in parts])

    def block(self, rows: Indices, columns: Indices) -> Floats:
        K = np.empty((len(rows), len(columns)), order="F")
        with self._device.active():
            for i, strip in self._strips(rows, columns):
                for j, values in strip:
                    K[i, j] = self._device.get(values)
        return K

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        device, result = self._device, np.zeros((len(rows), *a.shape[1:]))
        if not len(columns):
            return result
        with device.active():
            weights = device.floats(a)
            for i, strip in self._strips(rows, columns):
                result[i] = device.get(sum(values @ weights[j, ...] for j, values in strip))
        return result

    def _strips(
        self, rows: Indices, columns: Indices
    ) -> Iterator[tuple[slice, Iterator[tuple[slice, Any]]]]:
        """Spans of `rows`, each with its blocks by spans of `columns`."""
        values = self._device.block_values
        width = max(min(len(columns), math.isqrt(values), self._longest), 1)
        for i in spans(len(rows), min(values // width, self._longest)):
            yield i, self._strip(rows[i], columns, width)

    def _strip(self, rows: Indices, columns: Indices, width: int) -> Iterator[tuple[slice, Any]]:
        left = None if self._precomputed else self._rows(self._X, rows)
        for j in spans(len(columns), width):
            if left is None:
                yield j, self._device.floats(self._device.part(self._X, rows, columns[j]))
            else:
                yield j, self._kernel.matrix(left, self._rows(self._Z, columns[j]))

    def _rows(self, A: Any, rows: Indices | slice) -> Any:
        return self._device.floats(self._device.part(A, rows))


class _LinearDeviceGram(DeviceGram, LinearGram):
    """`X(Zᵀa)`, in time linear in the rows."""

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        device, result = self._device, np.zeros((len(rows), *a.shape[1:]))
        with device.active():
            beta = device.floats(np.zeros((self.max_rank, *a.shape[1:])))
            for j in spans(len(columns), self._longest):
                beta = beta + self._rows(self._Z, columns[j]).T @ device.floats(a[j])
            for i in spans(len(rows), self._longest):
                result[i] = device.get(self._rows(self._X, rows[i]) @ beta)
        return result
