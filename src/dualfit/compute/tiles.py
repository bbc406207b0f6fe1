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

from typing import Any, NamedTuple

from dualfit.arrays import Floats, Indices
from dualfit.compute.jit import compiled, inlined
from dualfit.compute.recipes import (
    ABSOLUTE_DIFFERENCE,
    CHI_SQUARED,
    DECAY,
    MINIMUM,
    NOTHING,
    PRODUCT,
    SQUARED_DIFFERENCE,
    Step,
)
from dualfit.compute.shapes import algebra, decay, other_shape
from dualfit.compute.simd import (
    STRIPS,
    add_to,
    fma,
    if_greater,
    item,
    lanes,
    largest,
    load,
    load_strip,
    minimum,
    splat,
    store,
    zero_strip,
)
from dualfit.compute.simd import total as lane_sum

# Columns that `_measure_dense` holds in registers, and columns in a tile.
_AT_ONCE = 6
TILE_COLUMNS = 8 * _AT_ONCE


class Rows(NamedTuple):
    """Flat values of dense rows of `width` features, or CSR arrays; and each row's `‖x‖²`."""

    values: Floats
    features: Indices
    starts: Indices
    norms: Floats
    width: int


class Scratch(NamedTuple):
    """One thread's working memory. `line` holds a sparse row spread over the panel's features."""

    panel: Floats
    tile: Floats
    norms: Floats
    line: Floats


@compiled
def sweep(
    steps: Floats,
    left: Rows,
    right: Rows,
    rows: Indices,
    first: int,
    last: int,
    a: Floats,
    sums: Floats,
    mirrored: Floats,
    block: Floats,
    places: Indices,
    scratch: Scratch,
    slots: Indices | None,
    saved: Floats | None,
) -> None:
    """For `i` in `range(first, last)` and `K = k(left[rows], right)`: add
    `K[i] @ a[m]` to `sums[m, i]`, and write `K[i, j]` to `block[places[j], i]` if there are places.

    If `mirrored` is not empty, `K` is symmetric and the sweep stops at its diagonal: what the rest
    of the matrix would add to `sums` goes to `mirrored`.

    `steps` has a `Step` in each row. `first` and the outputs' row lengths are whole vectors.
    `slots` is `None` for dense rows. For sparse ones it is all 0, and maps a feature to its place
    in the panel while that is in use.
    """
    panel, tile = scratch.panel, scratch.tile
    width = lanes(tile)
    for top in range(first, last, width):
        bottom = min(top + width, last)
        for lane in range(width):
            scratch.norms[lane] = left.norms[rows[min(top + lane, bottom - 1)]]
        longest = largest(load(scratch.norms, 0))
        if slots is None:
            _pack_dense(left, rows, top, bottom, panel)
        else:
            used = _pack_sparse(left, rows, top, bottom, panel, slots)
        end = bottom if len(mirrored) else len(right.norms)
        for start in range(0, end, TILE_COLUMNS):
            count = min(TILE_COLUMNS, end - start)
            for s in range(len(steps)):
                step = _step(steps, s, longest)
                if saved is not None and step.measure == NOTHING:
                    algebra(step, tile, count, saved)
                    continue
                if slots is None:
                    _measure_dense(step.measure, panel, right, start, count, tile, saved)
                else:
                    _measure_sparse(step.measure, scratch, slots, used, right, start, count, saved)
                if saved is not None and step.shape != DECAY:
                    other_shape(step, tile, count, scratch.norms, right.norms, start)
                else:
                    decay(step, tile, count, scratch.norms, right.norms, start)
            for m in range(len(a)):
                term = _weighted_sum(tile, count, a, m * a.shape[1] + start)
                add_to(sums, m * sums.shape[1] + top, term)
            for m in range(len(mirrored)):
                own = load(a, m * a.shape[1] + top)
                for j in range(min(count, top - start)):
                    mirrored[m, start + j] += lane_sum(load(tile, j * width) * own)
            for j in range(count if len(places) else 0):
                store(block, item(places, start + j) * block.shape[1] + top, load(tile, j * width))
        if slots is not None:
            for i in range(top, bottom):
                for p in range(left.starts[rows[i]], left.starts[rows[i] + 1]):
                    slots[left.features[p]] = 0


@inlined
def _step(steps: Floats, s: int, longest: float) -> Step:
    """Row `s`, for a panel whose `‖x‖²` go up to `longest`."""
    measure = SQUARED_DIFFERENCE if longest > steps[s, 5] else int(steps[s, 0])
    return Step(measure, int(steps[s, 1]), steps[s, 2], steps[s, 3], int(steps[s, 4]), longest)


@inlined
def _pack_dense(left: Rows, rows: Indices, top: int, bottom: int, panel: Floats) -> None:
    width = lanes(panel)
    # A strip of features at a time, so that the lines being written stay in the cache.
    for strip in range(0, left.width, 32):
        for lane in range(width):
            start = rows[min(top + lane, bottom - 1)] * left.width
            for k in range(strip, min(strip + 32, left.width)):
                panel[k * width + lane] = item(left.values, start + k)


@inlined
def _pack_sparse(
    left: Rows, rows: Indices, top: int, bottom: int, panel: Floats, slots: Indices
) -> int:
    """Give a slot to each feature that these rows store. Slot 0, all zeros, stands for the rest."""
    width = lanes(panel)
    store(panel, 0, splat(panel, 0))
    used = 1
    for i in range(top, bottom):
        for p in range(left.starts[rows[i]], left.starts[rows[i] + 1]):
            feature = left.features[p]
            if slots[feature] == 0:
                slots[feature] = used
                store(panel, used * width, splat(panel, 0))
                used += 1
            panel[slots[feature] * width + i - top] = left.values[p]
    return used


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
    right: Rows,
    start: int,
    count: int,
    tile: Floats,
    saved: Floats | None,
) -> None:
    width, z, length = lanes(panel), right.values, right.width
    # Products are bound by loads unless several columns share each. Differences take twice the
    # arithmetic, and gain little from sharing.
    shared = count - count % _AT_ONCE if measure == PRODUCT else 0
    for j in range(0, shared, _AT_ONCE):
        at = (start + j) * length
        for lane in range(0, width, width // STRIPS):
            s0 = s1 = s2 = s3 = s4 = s5 = zero_strip(panel)
            for k in range(length):
                x = load_strip(panel, k * width + lane)
                s0 = fma(x, item(z, at + k), s0)
                s1 = fma(x, item(z, at + length + k), s1)
                s2 = fma(x, item(z, at + 2 * length + k), s2)
                s3 = fma(x, item(z, at + 3 * length + k), s3)
                s4 = fma(x, item(z, at + 4 * length + k), s4)
                s5 = fma(x, item(z, at + 5 * length + k), s5)
            store(tile, j * width + lane, s0)
            store(tile, (j + 1) * width + lane, s1)
            store(tile, (j + 2) * width + lane, s2)
            store(tile, (j + 3) * width + lane, s3)
            store(tile, (j + 4) * width + lane, s4)
            store(tile, (j + 5) * width + lane, s5)
    for j in range(shared, count):
        store(
            tile, j * width, _measure_line(measure, panel, z, (start + j) * length, length, saved)
        )


@inlined
def _measure_sparse(
    measure: int,
    scratch: Scratch,
    slots: Indices,
    used: int,
    right: Rows,
    start: int,
    count: int,
    saved: Floats | None,
) -> None:
    panel, line = scratch.panel, scratch.line
    width = lanes(panel)
    for j in range(count):
        begin, end = item(right.starts, start + j), item(right.starts, start + j + 1)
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
        store(scratch.tile, j * width, total)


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
