"""Rows as the fused loop reads them: a vector's worth at a time, transposed into a *panel*."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from dualfit.core.arrays import Floats, Indices, UInt32s, Working
from dualfit.operators.simd.jit import inlined
from dualfit.operators.simd.vectors import SQUARE, item, lanes, prefetch, splat, store, transpose

# Clearing this many slots is faster than finding those that a panel uses.
_FEW_SLOTS = 4096


class Rows(NamedTuple):
    """Flat values of dense rows of `width` features, or CSR arrays; and each row's `‖x‖²`.

    If they are `whole`, the bits of each value hold several int16 features.
    """

    values: Annotated[Working, "read-only"]
    features: Annotated[UInt32s, "read-only"]
    starts: Annotated[Indices, "read-only"]
    norms: Annotated[Working, "read-only"]
    width: int
    whole: bool


class Scratch(NamedTuple):
    """One thread's working memory. `line` holds a sparse row spread over the panel's features.

    If it `keeps` its panels, `panels` and `norms` have room for all rows, so that later sweeps
    over the same rows need not pack them again. A negative norm marks a panel not yet packed.
    """

    panels: Working
    norms: Working
    tile: Working
    line: Working
    starts: Indices
    keeps: bool


@inlined
def pack_dense(left: Rows, starts: Indices, panel: Floats) -> None:
    """`starts` has the place in `left.values` of each lane's row."""
    width, whole = lanes(panel), left.width - left.width % SQUARE
    for lane in range(0, width, SQUARE):
        for k in range(0, whole, SQUARE):
            transpose(panel, k * width + lane, left.values, starts[lane:], k)
    for k in range(whole, left.width):
        for lane in range(width):
            store(panel, k * width + lane, item(left.values, item(starts, lane) + k))


@inlined
def pack_sparse(
    left: Rows, rows: Indices, top: int, bottom: int, panel: Floats, slots: Indices, used: int
) -> int:
    """Give a slot after the `used` ones to each feature that these rows store and that has none.

    Slot 0, all zeros, stands for the other features.
    """
    width = lanes(panel)
    # The rows lie anywhere. Asked for together, they arrive in the time of a few.
    for i in range(top, bottom):
        for p in (item(left.starts, item(rows, i)), item(left.starts, item(rows, i) + 1) - 1):
            prefetch(left.features, p)
            prefetch(left.values, p)
    for slot in range(used):
        store(panel, slot * width, splat(panel, 0))
    for i in range(top, bottom):
        for p in range(left.starts[rows[i]], left.starts[rows[i] + 1]):
            feature = item(left.features, p)
            if slots[feature] == 0:
                slots[feature] = used
                store(panel, used * width, splat(panel, 0))
                used += 1
            store(panel, slots[feature] * width + i - top, item(left.values, p))
    return used


@inlined
def free_slots(left: Rows, rows: Indices, top: int, bottom: int, slots: Indices) -> None:
    if len(slots) <= _FEW_SLOTS:
        for feature in range(len(slots)):
            slots[feature] = 0
        return
    for i in range(top, bottom):
        for p in range(left.starts[rows[i]], left.starts[rows[i] + 1]):
            slots[item(left.features, p)] = 0
