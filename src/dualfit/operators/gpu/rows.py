"""One copy of `X` on a GPU, dense or sparse, which hands out dense blocks of its rows."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from dualfit.core.arrays import Indices, Matrix, canonical, spans
from dualfit.core.devices import Device
from dualfit.operators.gpu.source import THREADS, rows_source

# Every zero is multiplied, so beyond this the processor's sparse loops have far less to do.
MOST_SPARSE_COLUMNS = 8192
_ALL = slice(None)


class Panel(NamedTuple):
    """`rows` chosen rows, laid out as `rows.cu` says and padded to `length`."""

    values: Any
    norms: Any
    length: int
    rows: int


def require_narrow(X: Matrix) -> None:
    if sparse.issparse(X) and X.shape[1] > MOST_SPARSE_COLUMNS:
        raise ValueError(
            f"X is sparse and has {X.shape[1]:,} columns. A GPU makes sparse rows dense, and takes "
            f"at most {MOST_SPARSE_COLUMNS:,} columns of them. Use device='cpu'."
        )


def rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class DeviceRows:
    """A dense `X` of floats that is here already is not copied. The device must be active."""

    def __init__(self, device: Device, X: Matrix) -> None:
        self._device, self.is_sparse = device, sparse.issparse(X)
        self.shape: tuple[int, int] = (X.shape[0], X.shape[1])
        if self.is_sparse:
            X = canonical(sparse.csr_array(X))
            kinds = ((X.data, np.float64), (X.indices, np.int32), (X.indptr, np.int64))
            self._csr = [device.put(np.asarray(part, kind)) for part, kind in kinds]
        else:
            X = device.put(X)
            self.dense = X if X.dtype == np.float32 else device.floats(X)

    def block(self, rows: Indices | slice, columns: Indices | slice = _ALL) -> Any:
        """`X[rows, columns]` in float64. It may be a view of `X`."""
        device, width = self._device, self.shape[1]
        if not self.is_sparse:
            return device.floats(device.part(self.dense, rows, columns))
        chosen = device.put(
            np.arange(*rows.indices(self.shape[0])) if type(rows) is slice else rows
        )
        block = device.xp.empty((len(chosen), len(np.arange(width)[columns])), dtype=np.float64)
        for span in spans(len(chosen), max(device.block_values // width, 1)):
            whole = self.panel(chosen[span], np.float64, width).values.reshape(-1, width)
            block[span] = device.part(whole, _ALL, columns)
        return block

    def panel(
        self, rows: Any, dtype: DTypeLike, lanes: int, multiple: int = 1, centre: Any = None
    ) -> Panel:
        """Of at least one row, padded to a `multiple`. Only dense rows can have a `centre`."""
        device, xp, width = self._device, self._device.xp, self.shape[1]
        rows, length = device.contiguous(rows, np.int64), rounded_up(len(rows), multiple)
        make = xp.zeros if self.is_sparse else xp.empty
        values = make(length * rounded_up(width, lanes), dtype=dtype)
        norms = xp.empty(length, dtype=dtype)
        if self.is_sparse:
            name, source = "from_csr", self._csr
        else:
            X, centre = self.dense, self._origin if centre is None else centre
            strides = (stride // X.dtype.itemsize for stride in X.strides)
            name, source = f"from_{X.dtype}", [X, *strides, width, centre]
        arguments = (*source, rows, len(rows), length, lanes, values, norms)
        device.launch(rows_source(dtype), name, (-(-length // THREADS),), THREADS, arguments)
        return Panel(values, norms, length, len(rows))

    @cached_property
    def _origin(self) -> Any:
        return self._device.xp.zeros(self.shape[1], dtype=np.float64)
