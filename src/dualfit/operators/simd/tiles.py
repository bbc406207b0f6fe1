"""The fused kernel loop: from rows to `K @ a` without storing `K`.

One vector's worth of rows is packed, transposed, into a *panel*. For a few dozen columns at a
time, three steps then work on a *tile* that stays in the first-level cache: *measure* sums a term
over the features, *shape* turns the sums into kernel values, and the last step multiplies those
by `a` or copies them out. The register blocking is that of Goto and van de Geijn, "Anatomy of
high-performance matrix multiplication" (2008).

`saved` holds the tiles that sums and products of kernels set aside. It is `None` for a lone RBF
kernel, and then Numba compiles no other kernel's code.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, Floats2D, Indices, UInt32s, Working, Working2D
from dualfit.operators.simd.jit import compiled, inlined
from dualfit.operators.simd.panels import Rows, Scratch, free_slots, pack_dense, pack_sparse
from dualfit.operators.simd.recipes import (
    ABSOLUTE_DIFFERENCE,
    CHI_SQUARED,
    DECAY,
    MINIMUM,
    NOTHING,
    PRODUCT,
    SQUARED_DIFFERENCE,
    Step,
)
from dualfit.operators.simd.shapes import algebra, decay, decayed, other_shape
from dualfit.operators.simd.vectors import (
    STRIPS,
    add_pairs,
    add_to,
    fma,
    if_greater,
    item,
    lanes,
    largest,
    load,
    load_strip,
    minimum,
    pair_totals,
    prefetch,
    splat,
    store,
    stream,
    total as lane_sum,
    zero_strip,
)

# Columns that `_measure_dense` holds in registers, and columns in a tile.
_AT_ONCE = 6
TILE_COLUMNS = 8 * _AT_ONCE
# Dense products are summed this many features at a time, which bounds their rounding error.
DEPTH = 128
# More values than this, written at once, would not stay in the processor's own cache.
_CACHED_VALUES = 1_000_000
# For literal ones, Numba would compile each callee twice.
_WHOLE: Any = np.True_
_FLOATS: Any = np.False_


@compiled
def sweep(
    slots: UInt32s | None,
    saved: Working | None,
    steps: Floats2D,
    left: Rows,
    right: Rows,
    scratch: Scratch,
    rows: Indices,
    columns: Indices,
    first: int,
    last: int,
    a: Working2D,
    sums: Floats2D,
    mirrored: Floats2D,
    block: Working2D,
    places: Indices,
) -> None:
    """For `i` in `range(first, last)` and `K = k(left[rows], right[columns])`: add
    `K[i] @ a[m]` to `sums[m, i]`, and write `K[i, j]` to `block[places[j], i]` if there are places.

    If `mirrored` is not empty, `K` is symmetric and the sweep stops at its diagonal: what the rest
    of the matrix would add to `sums` goes to `mirrored`.

    `steps` has a `Step` in each row. `first` and the outputs' row lengths are whole vectors,
    and `block` is `aligned`.
    `slots` is `None` for dense rows. For sparse ones it maps a feature to its place in the panel:
    for good if the panels are kept, and else while that panel is in use, being all 0 otherwise.
    """
    tile, depth = scratch.tile, len(scratch.line)
    width = lanes(tile)
    for top in range(first, last, width):
        bottom, home = min(top + width, last), top * scratch.keeps
        panel, own = scratch.panels[home * depth :], scratch.norms[home:]
        ahead = depth * width * scratch.keeps
        used = depth if scratch.keeps else 1
        if not scratch.keeps or own[0] < 0:
            for lane in range(width):
                row = rows[min(top + lane, bottom - 1)]
                own[lane], scratch.starts[lane] = left.norms[row], row * left.width
            if slots is None:
                pack_dense(left, scratch.starts, panel)
            else:
                used = pack_sparse(left, rows, top, bottom, panel, slots, used)
        longest = largest(load(own, 0))
        end = bottom if len(mirrored) else len(columns)
        for start in range(0, end, TILE_COLUMNS):
            count, these = min(TILE_COLUMNS, end - start), columns[start:]
            for s in range(len(steps)):
                step = _step(steps, s, longest)
                if saved is not None and step.measure == NOTHING:
                    algebra(step, tile, count, saved)
                    continue
                if slots is None:
                    _measure_dense(step.measure, panel, ahead, right, these, count, tile, saved)
                else:
                    line = scratch.line[:used]
                    _measure_sparse(step, panel, own, line, slots, right, these, count, tile, saved)
                    if saved is None:
                        continue
                if saved is not None and step.shape != DECAY:
                    other_shape(step, tile, count, own, right.norms, these)
                else:
                    decay(step, tile, count, own, right.norms, these)
            for m in range(len(a)):
                term = _weighted_sum(tile, count, a, m * a.shape[1] + start)
                add_to(sums, m * sums.shape[1] + top, term)
            for m in range(len(mirrored)):
                weights = load(a, m * a.shape[1] + top)
                for j in range(min(count, top - start)):
                    mirrored[m, start + j] += lane_sum(load(tile, j * width) * weights)
            for j in range(count if len(places) else 0):
                at = item(places, start + j) * block.shape[1] + top
                if len(places) * block.shape[1] > _CACHED_VALUES:
                    stream(block, at, load(tile, j * width))
                else:
                    store(block, at, load(tile, j * width))
        if slots is not None and not scratch.keeps:
            free_slots(left, rows, top, bottom, slots)


@inlined
def _step(steps: Floats, s: int, longest: float) -> Step:
    """Row `s`, for a panel whose `‖x‖²` go up to `longest`."""
    measure = SQUARED_DIFFERENCE if longest > steps[s, 5] else int(steps[s, 0])
    return Step(measure, int(steps[s, 1]), steps[s, 2], steps[s, 3], int(steps[s, 4]), longest)


@inlined
def _add_term(measure: int, total: Any, x: Any, z: Any, saved: Floats | None) -> Any:
    if measure == PRODUCT:
        return fma(x, z, total)
    difference = x - z
    if saved is not None:
        if measure == MINIMUM:
            return total + minimum(x, z)
        if measure == ABSOLUTE_DIFFERENCE:
            return total + abs(difference)
        if measure == CHI_SQUARED:
            return fma(difference, if_greater(x + z, 0.0, difference / (x + z), 0.0), total)
    return fma(difference, difference, total)


@inlined
def _measure_line(
    measure: int, panel: Floats, values: Floats, start: int, length: int, saved: Floats | None
) -> Any:
    total = splat(panel, 0)
    for k in range(length):
        x, z = load(panel, k * lanes(panel)), item(values, start + k)
        total = _add_term(measure, total, x, z, saved)
    return total


@inlined
def _measure_dense(
    measure: int,
    panel: Floats,
    ahead: int,
    right: Rows,
    columns: Indices,
    count: int,
    tile: Floats,
    saved: Floats | None,
) -> None:
    if measure != PRODUCT:  # Differences take twice the arithmetic, so loads do not bound them.
        for j in range(count):
            start = item(columns, j) * right.width
            total = _measure_line(measure, panel, right.values, start, right.width, saved)
            store(tile, j * lanes(panel), total)
    elif right.whole:  # Each call is compiled for its constant.
        _dot_products(_WHOLE, panel, ahead, right, columns, count, tile)
    else:
        _dot_products(_FLOATS, panel, ahead, right, columns, count, tile)


@inlined
def _add_product(whole: bool, x: Any, z: Any, total: Any) -> Any:
    return add_pairs(x, z, total) if whole else fma(x, z, total)


@inlined
def _keep_sum(whole: bool, tile: Floats, at: int, total: Any, adds: bool) -> None:
    total = pair_totals(total) if whole else total
    store(tile, at, total + load_strip(tile, at) if adds else total)


@inlined
def _dot_products(
    whole: bool, panel: Floats, ahead: int, right: Rows, columns: Indices, count: int, tile: Floats
) -> None:
    """Meanwhile the next panel, which lies `ahead`, is fetched: a quarter for each group."""
    width, z, length = lanes(panel), right.values, right.width
    for j in range(0, count, _AT_ONCE):
        # A short last group repeats its last column.
        z0, z1 = item(columns, j) * length, item(columns, min(j + 1, count - 1)) * length
        z2 = item(columns, min(j + 2, count - 1)) * length
        z3 = item(columns, min(j + 3, count - 1)) * length
        z4 = item(columns, min(j + 4, count - 1)) * length
        z5 = item(columns, min(j + 5, count - 1)) * length
        coming = ahead + j // _AT_ONCE % 4 * (width // 4)
        for first in range(0, length, DEPTH):
            for lane in range(0, width, width // STRIPS):
                s0 = s1 = s2 = s3 = s4 = s5 = zero_strip(panel)
                for k in range(first, min(first + DEPTH, length)):
                    x = load_strip(panel, k * width + lane)
                    prefetch(panel, k * width + coming)
                    s0 = _add_product(whole, x, item(z, z0 + k), s0)
                    s1 = _add_product(whole, x, item(z, z1 + k), s1)
                    s2 = _add_product(whole, x, item(z, z2 + k), s2)
                    s3 = _add_product(whole, x, item(z, z3 + k), s3)
                    s4 = _add_product(whole, x, item(z, z4 + k), s4)
                    s5 = _add_product(whole, x, item(z, z5 + k), s5)
                at = j * width + lane
                _keep_sum(whole, tile, at, s0, first > 0)
                _keep_sum(whole, tile, at + width, s1, first > 0)
                _keep_sum(whole, tile, at + 2 * width, s2, first > 0)
                _keep_sum(whole, tile, at + 3 * width, s3, first > 0)
                _keep_sum(whole, tile, at + 4 * width, s4, first > 0)
                _keep_sum(whole, tile, at + 5 * width, s5, first > 0)


@inlined
def _measure_sparse(
    step: Step,
    panel: Floats,
    own: Floats,
    line: Floats,
    slots: Indices,
    right: Rows,
    columns: Indices,
    count: int,
    tile: Floats,
    saved: Floats | None,
) -> None:
    """A lone RBF kernel is also shaped here, in the time that the next column waits for loads."""
    measure, width, used, left = step.measure, lanes(panel), len(line), load(own, 0)
    for j in range(count):
        column = item(columns, j)
        begin, end = item(right.starts, column), item(right.starts, column + 1)
        total = splat(panel, 0)
        if measure == PRODUCT:
            for p in range(begin, end):
                slot = item(slots, item(right.features, p))
                total = fma(load(panel, slot * width), item(right.values, p), total)
        elif saved is not None and measure == MINIMUM:
            for p in range(begin, end):
                slot = item(slots, item(right.features, p))
                total = total + minimum(load(panel, slot * width), item(right.values, p))
        else:
            # A difference is not 0 where only one side is, so the whole panel takes part.
            for k in range(used):
                line[k] = 0
            for p in range(begin, end):
                slot = item(slots, item(right.features, p))
                if slot == 0:
                    total = _add_term(measure, total, load(panel, 0), item(right.values, p), saved)
                else:
                    line[slot] = item(right.values, p)
            total = total + _measure_line(measure, panel, line, 0, used, saved)
        if saved is None:
            total = decayed(step, total, left, right.norms, column)
        store(tile, j * width, total)


@inlined
def _weighted_sum(tile: Floats, count: int, a: Floats, start: int) -> Any:
    width = lanes(tile)
    even = odd = splat(tile, 0)
    for j in range(0, count - 1, 2):
        even = fma(load(tile, j * width), item(a, start + j), even)
        odd = fma(load(tile, (j + 1) * width), item(a, start + j + 1), odd)
    if count & 1:
        even = fma(load(tile, (count - 1) * width), item(a, start + count - 1), even)
    return even + odd
