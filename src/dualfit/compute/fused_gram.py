"""`Gram` on the fused loop: prepares the rows, and shares the panels among threads."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from dualfit.arrays import Floats, Indices, Matrix, dense, spans, squared_norms
from dualfit.compute import recipes, tiles
from dualfit.compute.device_gram import device_gram
from dualfit.compute.recipes import Step
from dualfit.compute.simd import aligned, lane_count, padded
from dualfit.compute.tiles import Rows, Scratch
from dualfit.compute.workers import Workers
from dualfit.kernels import Kernel
from dualfit.kernels.distance import EXPANSION_LIMIT
from dualfit.problems.gram import Gram, PlainGram

# Walking non-zeros costs about three times as much per term as the dense loop.
_DENSE_ABOVE = 0.3
# The cost of shaping one value, in terms of the dense loop.
_SHAPE_COST = 16
# The cost of using a value a second time, for the other side of the diagonal.
_MIRROR_COST = 8
# A symmetric part is split off when it is at least this share of a product.
_MIRRORED_SHARE = 0.15
# Enough to keep a few dozen threads busy.
_TRIANGLE_TASKS = 64
# Terms in a task: enough to outweigh waking a thread, and few enough for a prompt Ctrl-C.
_SMALLEST_TASK, _LARGEST_TASK = 2e7, 1e9
# Float32 is tried only when its inputs and values are far from its limits, 1e±38.
_SINGLE_RANGE = 1e12

_NO_INDICES = np.empty(0, np.intp)
_NOTHING = np.empty((0, 0))


def fast_gram(kernel: Kernel, X: Matrix, Z: Matrix, workers: Workers) -> Gram:
    """The fastest float64 `Gram` of `k(X, Z)`. Both are dense, or CSR without repeated entries."""
    if workers.device:
        return device_gram(workers.device, kernel, X, Z)
    steps = recipes.recipe(kernel)
    if steps is None:
        return PlainGram(kernel, X, Z)
    kernel.check_rows(X)
    kernel.check_rows(Z)
    return FusedGram(kernel, steps, *_stored_alike(steps, X, Z), workers, np.float64)


class FusedGram:
    def __init__(
        self,
        kernel: Kernel,
        steps: list[Step],
        X: Matrix,
        Z: Matrix,
        workers: Workers,
        dtype: DTypeLike,
    ) -> None:
        self._kernel, self._steps, self._X, self._Z = kernel, steps, X, Z
        self.workers, self.dtype = workers, np.dtype(dtype)
        self._left = _rows(X, dtype)
        self._right = self._left if Z is X else _rows(Z, dtype)
        self._sparse = sparse.issparse(X)
        self._panel_length = walked = X.shape[1]
        if self._sparse:
            self._lengths = np.diff(self._right.starts)
            in_panel = lane_count(dtype) * int(np.diff(X.indptr).max(initial=0))
            self._panel_length = min(X.shape[1], in_panel) + 1
            walked = Z.nnz / max(Z.shape[0], 1) / _DENSE_ABOVE
        # What one value costs, in terms of the dense loop.
        self.cost: float = sum(
            _SHAPE_COST + (walked if step.measure <= recipes.MINIMUM else self._panel_length)
            for step in steps
            if step.measure != recipes.NOTHING
        )

    @cached_property
    def diagonal(self) -> Floats:
        with np.errstate(over="ignore"):
            return self._kernel.diagonal(self._X)

    def in_float32(self) -> FusedGram | None:
        """A twin that is twice as fast, if float32 has the range for these rows."""
        sizes = [self._left.norms.max(), np.abs(self.diagonal).max()]
        sizes += [step.gamma for step in self._steps]
        if not all(1 / _SINGLE_RANGE < size < _SINGLE_RANGE for size in sizes):
            return None
        X, Z = self._X, self._Z
        if not self._sparse and (scale := recipes.shortest_scale(self._steps)):
            # Short rows lose fewer of their few digits, and the conversion makes a copy anyway.
            X, Z = _centred([X] if Z is X else [X, Z], scale, np.float32)
        return FusedGram(self._kernel, self._steps, X, Z, self.workers, np.float32)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        block = aligned((len(columns), padded(len(rows), self.dtype)), self.dtype)
        self.fill(rows, columns, block, np.arange(len(columns)))
        return block[:, : len(rows)].T

    def fill(self, rows: Indices, columns: Indices, block: Floats, places: Indices) -> None:
        """Write `K[rows, columns[j]]` to `block[places[j]]`, whose length is whole vectors."""
        order = self._walking_order(columns)
        sweep = self._sweep(rows, columns[order], _NOTHING, _NOTHING, block, places[order])
        self.workers.map(sweep, self._strips(len(rows), len(columns) * self.cost))

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        """In `k(X, X)`, the rows that are also columns take little more than half the time."""
        outputs = len(np.atleast_2d(a.T))
        if self._Z is not self._X or outputs * _MIRROR_COST > self.cost:
            return self._product(rows, columns, a)
        place = np.full(self._X.shape[0], -1)
        place[columns] = np.arange(len(columns))
        is_shared = place[rows] >= 0
        shared = place[rows[is_shared]]
        other = np.delete(np.arange(len(columns)), shared)
        repeats = len(shared) + len(other) > len(columns)
        worthwhile = max(_SMALLEST_TASK / self.cost, _MIRRORED_SHARE * len(rows) * len(columns))
        if repeats or len(shared) ** 2 < worthwhile:
            return self._product(rows, columns, a)
        sums, both = np.empty((len(rows), *a.shape[1:])), columns[shared]
        sums[is_shared] = self._product(both, both, a[shared], mirror=True)
        if len(other):
            sums[is_shared] += self._product(both, columns[other], a[other])
        if len(shared) < len(rows):
            sums[~is_shared] = self._product(rows[~is_shared], columns, a)
        return sums

    def _product(self, rows: Indices, columns: Indices, a: Floats, mirror: bool = False) -> Floats:
        order, weights = self._walking_order(columns), np.atleast_2d(a.T)
        sums = np.zeros((len(weights), padded(len(rows), self.dtype)))
        per_row = len(columns) * (self.cost + len(weights))
        outputs = (sums, np.empty((0, 0), self.dtype), _NO_INDICES)
        rows = rows[order] if mirror else rows
        sweep = self._sweep(rows, columns[order], weights[:, order], *outputs)
        if mirror:
            self._sweep_triangle(sweep, sums, len(rows), len(rows) * per_row / 2)
            sums[:, : len(rows)][:, order] = sums[:, : len(rows)].copy()
        else:
            self.workers.map(sweep, self._strips(len(rows), per_row))
        return sums[0, : len(rows)] if a.ndim == 1 else sums[:, : len(rows)].T

    def _walking_order(self, columns: Indices) -> Indices | slice:
        # In order of length, the processor predicts where each sparse row's loop ends.
        return np.argsort(self._lengths[columns], kind="stable") if self._sparse else slice(None)

    def _strips(self, rows: int, per_row: float) -> list[slice]:
        """Whole panels. Each row's sum has a fixed order, so the split cannot change it."""
        terms = min(max(rows * per_row / (4 * self.workers.count), _SMALLEST_TASK), _LARGEST_TASK)
        return list(spans(rows, padded(math.ceil(terms / max(per_row, 1)), self.dtype)))

    def _sweep_triangle(
        self, sweep: Callable[[slice, Floats], Floats], sums: Floats, rows: int, terms: float
    ) -> None:
        """Here the split does set the order of the sums, so it ignores the number of threads."""
        count = math.ceil(max(min(terms / _SMALLEST_TASK, _TRIANGLE_TASKS), terms / _LARGEST_TASK))
        edges = {padded(int(rows * math.sqrt(k / count)), self.dtype) for k in range(count)}
        tasks = [slice(*ends) for ends in pairwise([*sorted(e for e in edges if e < rows), rows])]
        above = np.zeros_like(sums)
        for batch in spans(len(tasks), 8 * self.workers.count):
            for part in self.workers.map(
                lambda span: sweep(span, np.zeros((len(sums), span.stop))), tasks[batch]
            ):
                above[:, : part.shape[1]] += part
        sums += above

    def _sweep(
        self,
        rows: Indices,
        columns: Indices,
        a: Floats,
        sums: Floats,
        block: Floats,
        places: Indices,
    ) -> Callable[..., Floats]:
        """`tiles.sweep` as a function of a span of the rows, which returns its `mirrored`."""
        weights = np.zeros((len(a), padded(a.shape[1], self.dtype)), self.dtype)
        weights[:, : a.shape[1]] = a
        steps, right = np.array(self._steps, float), _gathered(self._right, columns)
        data = (steps, self._left, right, np.array(rows, np.intp))
        places, width = np.array(places, np.intp), lane_count(self.dtype)
        lone_rbf = [step[:2] for step in self._steps] == [(recipes.PRODUCT, recipes.DECAY)]

        def run(span: slice, mirrored: Floats = _NOTHING) -> Floats:
            shapes = ((self._panel_length * width,), (tiles.TILE_COLUMNS * width,), (width,))
            panel, tile, norms = (aligned(shape, self.dtype) for shape in shapes)
            scratch = Scratch(panel, tile, norms, np.empty(self._panel_length, self.dtype))
            slots = np.zeros(self._left.width, np.uint32) if self._sparse else None
            room = (recipes.saved_tiles(self._steps) * len(tile),)
            memory = (scratch, slots, None if lone_rbf else aligned(room, self.dtype))
            tiles.sweep(
                *data, span.start, span.stop, weights, sums, mirrored, block, places, *memory
            )
            return mirrored

        return run


def _stored_alike(steps: list[Step], X: Matrix, Z: Matrix) -> tuple[Matrix, Matrix]:
    """Both dense or both CSR, whichever is faster, and centred if the kernel allows it."""
    parts = [X] if Z is X else [X, Z]
    stored = sum(A.nnz if sparse.issparse(A) else _estimate_nonzeros(A) for A in parts)
    if stored >= _DENSE_ABOVE * sum(math.prod(A.shape) for A in parts):
        parts = [dense(A).astype(np.float64, copy=False) for A in parts]
        if (scale := recipes.shortest_scale(steps)) and all(map(len, parts)):
            offset = np.linalg.norm(parts[-1].mean(axis=0)) / scale
            if offset > math.sqrt(EXPANSION_LIMIT / 16):  # Else it is not worth a copy.
                return _centred(parts, scale, np.float64)
    else:
        parts = [sparse.csr_array(A, dtype=np.float64) for A in parts]
    return parts[0], parts[-1]


def _centred(parts: list[Floats], scale: float, dtype: DTypeLike) -> tuple[Floats, Floats]:
    """Less the columns' means, for a kernel that changes over distances of `scale`."""
    centre = parts[-1].mean(axis=0)
    reach = np.max([np.maximum(A.max(axis=0) - centre, centre - A.min(axis=0)) for A in parts], 0)
    # An outlier can drag a mean so far that subtracting it would round the other rows. Within a
    # factor of two of the mean, subtraction is exact.
    centre[reach > np.maximum(np.abs(centre) / 2, EXPANSION_LIMIT * scale)] = 0
    parts = [np.subtract(A, centre, out=np.empty(A.shape, dtype)) for A in parts]
    return parts[0], parts[-1]


def _estimate_nonzeros(A: Floats) -> float:
    sample = A[:: len(A) // 256 + 1]
    return float(np.count_nonzero(sample)) * len(A) / max(len(sample), 1)


def _rows(A: Matrix, dtype: DTypeLike) -> Rows:
    if sparse.issparse(A):
        values, features, starts = A.data, A.indices, A.indptr
    else:
        values, features, starts = A, _NO_INDICES, _NO_INDICES
    return _frozen(values, features, starts, squared_norms(A), A.shape[1], dtype)


def _gathered(rows: Rows, chosen: Indices) -> Rows:
    """Those rows side by side: every panel reads them all, and memory is fastest in order."""
    values, features, starts, norms, width = rows
    if len(starts):
        begins = starts[chosen]
        lengths = starts[chosen + 1] - begins
        starts = np.append(0, np.cumsum(lengths))
        entries = np.arange(starts[-1]) + np.repeat(begins - starts[:-1], lengths)
        values, features = values[entries], features[entries]
    elif not np.array_equal(chosen, np.arange(len(norms))):
        values = values.reshape(-1, width).take(chosen, axis=0)
    return _frozen(values, features, starts, norms[chosen], width, norms.dtype)


def _frozen(
    values: Floats, features: Indices, starts: Indices, norms: Floats, width: int, dtype: DTypeLike
) -> Rows:
    """Arrays of fixed types, all read-only, so that Numba compiles one version per precision."""
    kinds = ((values, dtype), (features, np.uint32), (starts, np.intp), (norms, dtype))
    arrays = [np.ascontiguousarray(array, kind).reshape(-1) for array, kind in kinds]
    for array in arrays:
        array.flags.writeable = False  # These are views, so the caller's arrays keep their flags.
    return Rows(arrays[0], arrays[1], arrays[2], arrays[3], width)
