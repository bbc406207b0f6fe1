"""The fused kernel loop: from rows to `K @ a` without storing `K`.

One vector's worth of rows is packed, transposed, into a *panel*. For a few dozen columns at a
time, three steps then work on a *tile* that stays in the first-level cache: *measure* sums a term
over the features, *shape* turns the sums into kernel values, and the last step multiplies those
by `a` or copies them out. The register blocking is that of Goto and van de Geijn, "Anatomy of
high-performance matrix multiplication" (2008).
"""

from __future__ import annotations

from typing import Any, NamedTuple

from dualfit.arrays import Floats, Indices
from dualfit.compute.jit import compiled, inlined
from dualfit.compute.simd import (
    STRIPS,
    add_to,
    exp2,
    fma,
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

# Measures: the term that is summed over the features.
PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE = range(3)
# Shapes: the kernel value for a sum s. GAUSSIAN expands ‖x − z‖² from a sum of products.
POWER, TANH, DECAY, GAUSSIAN = range(4)

# Columns that `_measure_dense` holds in registers, and columns in a tile.
_AT_ONCE = 6
TILE_COLUMNS = 8 * _AT_ONCE
_LOG2_E = 1.4426950408889634


class Recipe(NamedTuple):
    """A kernel as a measure and a shape. `longest` bounds `‖x‖²` for the GAUSSIAN shape."""

    measure: int
    shape: int
    gamma: float
    coef0: float = 0.0
    degree: int = 1
    longest: float = 0.0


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
    recipe: Recipe,
    left: Rows,
    right: Rows,
    rows: Indices,
    first: int,
    last: int,
    a: Floats,
    sums: Floats,
    block: Floats,
    places: Indices,
    scratch: Scratch,
    slots: Indices | None,
) -> None:
    """For `i` in `range(first, last)` and `K = k(left[rows], right)`: add
    `K[i] @ a[m]` to `sums[m, i]`, and write `K[i, j]` to `block[places[j], i]` if there are places.

    `first` and the outputs' row lengths are whole vectors. `slots` is `None` for dense rows. For
    sparse ones it is all 0, and maps a feature to its place in the panel while that is in use.
    """
    panel, tile = scratch.panel, scratch.tile
    width = lanes(tile)
    for top in range(first, last, width):
        bottom = min(top + width, last)
        for lane in range(width):
            scratch.norms[lane] = left.norms[rows[min(top + lane, bottom - 1)]]
        measure, shape = recipe.measure, recipe.shape
        if shape == GAUSSIAN and largest(load(scratch.norms, 0)) > recipe.longest:
            measure, shape = SQUARED_DIFFERENCE, DECAY
        if slots is None:
            _pack_dense(left, rows, top, bottom, panel)
        else:
            used = _pack_sparse(left, rows, top, bottom, panel, slots)
        for start in range(0, len(right.norms), TILE_COLUMNS):
            count = min(TILE_COLUMNS, len(right.norms) - start)
            if slots is None:
                _measure_dense(measure, panel, right, start, count, tile)
            else:
                _measure_sparse(measure, scratch, slots, used, right, start, count)
            _shape(shape, recipe, scratch, right.norms, start, count)
            for m in range(len(a)):
                term = _weighted_sum(tile, count, a, m * len(right.norms) + start)
                add_to(sums, m * sums.shape[1] + top, term)
            for j in range(count if len(places) else 0):
                store(block, item(places, start + j) * block.shape[1] + top, load(tile, j * width))
        if slots is not None:
            for i in range(top, bottom):
                for p in range(left.starts[rows[i]], left.starts[rows[i] + 1]):
                    slots[left.features[p]] = 0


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
def _add_term(measure: int, total: Any, x: Any, z: Any) -> Any:
    if measure == PRODUCT:
        return fma(x, z, total)
    difference = x - z
    if measure == SQUARED_DIFFERENCE:
        return fma(difference, difference, total)
    return total + abs(difference)


@inlined
def _measure_line(measure: int, panel: Floats, values: Floats, start: int, length: int) -> Any:
    total = splat(panel, 0)
    for k in range(length):
        total = _add_term(measure, total, load(panel, k * lanes(panel)), item(values, start + k))
    return total


@inlined
def _measure_dense(
    measure: int, panel: Floats, right: Rows, start: int, count: int, tile: Floats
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
        store(tile, j * width, _measure_line(measure, panel, z, (start + j) * length, length))


@inlined
def _measure_sparse(
    measure: int,
    scratch: Scratch,
    slots: Indices,
    used: int,
    right: Rows,
    start: int,
    count: int,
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
        else:
            # A difference is not 0 where only one side is, so the whole panel takes part.
            for k in range(used):
                line[k] = 0
            for p in range(begin, end):
                slot = item(slots, item(right.features, p))
                if slot == 0:
                    total = _add_term(measure, total, load(panel, 0), item(right.values, p))
                else:
                    line[slot] = item(right.values, p)
            total = total + _measure_line(measure, panel, line, 0, used)
        store(scratch.tile, j * width, total)


@inlined
def _shape(
    shape: int,
    recipe: Recipe,
    scratch: Scratch,
    norms: Floats,
    start: int,
    count: int,
) -> None:
    tile = scratch.tile
    width = lanes(tile)
    gamma, coef0 = splat(tile, recipe.gamma), splat(tile, recipe.coef0)
    rate = splat(tile, -_LOG2_E * recipe.gamma)
    if shape == GAUSSIAN:
        own, cross = load(scratch.norms, 0) * rate, rate * -2.0
        for j in range(count):
            both = fma(rate, item(norms, start + j), own)
            store(tile, j * width, exp2(fma(load(tile, j * width), cross, both)))
        return
    for j in range(count):
        value = load(tile, j * width)
        if shape == DECAY:
            value = exp2(value * rate)
        elif shape == TANH:
            growth = exp2(minimum(fma(value, gamma, coef0) * (2 * _LOG2_E), 100.0))
            value = (growth - 1.0) / (growth + 1.0)
        else:
            base, value, degree = fma(value, gamma, coef0), splat(tile, 1), recipe.degree
            while degree > 0:
                if degree & 1:
                    value = value * base
                base, degree = base * base, degree >> 1
        store(tile, j * width, value)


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
