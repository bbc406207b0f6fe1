"""`tiles.sweep` with its kernel, rows and memory bound, for Python and for compiled code."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Floats2D, Indices, UInt32s, Working
from dualfit.operators.simd import tiles
from dualfit.operators.simd.jit import ZERO, address_of, call_at, inlined
from dualfit.operators.simd.panels import Rows, Scratch
from dualfit.operators.simd.storage import NO_INDICES

_addresses: dict[tuple[Any, ...], int] = {}


class Loop(NamedTuple):
    """The first arguments of `sweep`, for one thread. An empty array stands for `None`, so that
    compiled code that takes a loop has one version for all kernels and both kinds of rows."""

    slots: UInt32s
    saved: Working
    steps: Floats2D
    left: Rows
    right: Rows
    scratch: Scratch
    address: int = 0

    def sweep(self, *rest: Any) -> None:
        tiles.sweep(*self._bound(), *rest)

    def linked(self) -> Loop:
        """With the `address` that `sweep_all` needs."""
        version = (self.saved.dtype, len(self.slots) > 0, len(self.saved) > 0)
        if version not in _addresses:
            own, wide = np.empty((0, 0), self.saved.dtype), np.empty((0, 0))
            rest = (NO_INDICES, NO_INDICES, 0, 0, own, wide, wide, own, NO_INDICES)
            _addresses[version] = address_of(tiles.sweep, *self._bound(), *rest)
        return self._replace(address=_addresses[version])

    def _bound(self) -> tuple[Any, ...]:
        return (*(array if len(array) else None for array in self[:2]), *self[2:6])


@inlined
def sweep_all(
    loop: Loop,
    rows: Indices,
    columns: Indices,
    a: Floats,
    sums: Floats,
    mirrored: Floats,
    block: Floats,
    places: Indices,
) -> None:
    """`sweep` over all `rows`, on a `linked` loop."""
    slots, saved, steps, left, right, scratch, address = loop
    bound = (steps, left, right, scratch)
    rest = (rows, columns, ZERO, len(rows), a, sums, mirrored, block, places)
    if len(slots) and len(saved):
        call_at(address, ((slots, saved), bound, rest))
    elif len(slots):
        call_at(address, ((slots, None), bound, rest))
    elif len(saved):
        call_at(address, ((None, saved), bound, rest))
    else:
        call_at(address, ((None, None), bound, rest))
