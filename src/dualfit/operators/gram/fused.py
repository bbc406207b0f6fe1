"""`Gram` on the fused loop: prepares the rows, and shares the panels among threads."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Matrix, spans
from dualfit.core.workers import Workers
from dualfit.kernels import Kernel, Precomputed
from dualfit.kernels.distance import EXPANSION_LIMIT, TIGHT_LIMIT
from dualfit.operators.gpu.gram import device_gram
from dualfit.operators.gram import loop_errors
from dualfit.operators.gram.column_scales import single_scale
from dualfit.operators.gram.precomputed import PrecomputedGram
from dualfit.operators.gram.protocol import Gram, GramCapabilities, PlainGram, capabilities
from dualfit.operators.simd import recipes, tiles
from dualfit.operators.simd.loop import Loop
from dualfit.operators.simd.panels import Scratch
from dualfit.operators.simd.recipes import Step
from dualfit.operators.simd.storage import (
    DENSE_ABOVE,
    NO_INDICES,
    as_rows,
    centred,
    gathered,
    stored_alike,
)
from dualfit.operators.simd.vectors import aligned, lane_count, padded

# The cost of shaping one value, in terms of the dense loop.
_SHAPE_COST = 16
# The cost of using a value a second time, for the other side of the diagonal.
_MIRROR_COST = 8
# A symmetric part is split off when it is at least this fraction of a product.
_MIRRORED_FRACTION = 0.15
# Enough to keep a few dozen threads busy.
_TRIANGLE_TASKS = 64
# Terms in a task: enough to outweigh waking a thread, and few enough for a prompt Ctrl-C.
_SMALLEST_TASK, _LARGEST_TASK = 2e7, 1e9
# Every panel reads all columns of a sweep, so these should stay in the last cache. But each sweep
# packs the panels again, which takes as long as a few dozen columns.
_STREAMED_BYTES, _FEWEST_COLUMNS = 4e6, 480
# Dense rows of this many features are long enough to be read from wherever they lie.
_LONG_ROW = 128
# The panels of sparse rows are kept only up to this many features, because they are dense.
_NARROW = 1024
# A matrix of so few terms takes milliseconds, so its long rows take differences sooner.
_FEW_TERMS = 1e8

_NOTHING = np.empty((0, 0))


def fast_gram(kernel: Kernel, X: Matrix, Z: Matrix, workers: Workers) -> Gram:
    """The fastest float64 `Gram` of `k(X, Z)`. Both are dense, or CSR without repeated entries."""
    if workers.device:
        return device_gram(workers.device, kernel, X, Z)
    if isinstance(kernel, Precomputed) and not sparse.issparse(X):
        return PrecomputedGram(np.ascontiguousarray(X, np.float64), workers)
    if (fused := single_scale(kernel, X, Z)) is None:
        return PlainGram(kernel, X, Z)
    kernel, steps, X, Z = fused
    return FusedGram(kernel, *stored_alike(steps, X, Z), workers, np.float64)


def stored_gram(K: Floats, source: Gram, workers: Workers | None = None) -> Gram:
    """The values `K` of `source`, with their rounding errors. Without `workers` it is plain."""
    gram: Any = fast_gram(Precomputed(), K, K, workers) if workers else PlainGram(Precomputed(), K)
    gram.error_growth = capabilities(source).error_growth
    return cast(Gram, gram)


class FusedGram(GramCapabilities):
    fills_in_place = has_loop = True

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
        self.eps = float(np.spacing(np.ones((), dtype)))
        self._left = as_rows(X, dtype)
        self._right = self._left if Z is X else as_rows(Z, dtype)
        self._sparse = sparse.issparse(X)
        self._lone_rbf = [step[:2] for step in steps] == [(recipes.PRODUCT, recipes.DECAY)]
        self._idle: list[Loop] = []  # Their memory serves one task after another.
        self._panel_length = self._left.width
        walked = X.shape[1] / 2 if self._left.whole else X.shape[1]
        if self._sparse:
            self._lengths = np.diff(self._right.starts)
            in_panel = lane_count(dtype) * int(np.diff(X.indptr).max(initial=0))
            self._panel_length = min(X.shape[1], in_panel) + 1
            walked = Z.nnz / max(Z.shape[0], 1) / DENSE_ABOVE
        # What one value costs, in terms of the dense loop.
        self.cost = sum(
            _SHAPE_COST + (walked if step.measure <= recipes.MINIMUM else self._panel_length)
            for step in steps
            if step.measure != recipes.NOTHING
        )
        if Z is X:  # Only a fit's values enter a certificate.
            if self.dtype == np.float64 and X.shape[0] ** 2 * self.cost <= _FEW_TERMS:
                steps = [
                    s._replace(longest=s.longest * TIGHT_LIMIT / EXPANSION_LIMIT) for s in steps
                ]
            self.error_growth = loop_errors.error_growth(steps, self._left.norms.max(initial=0))
        self._table = np.array(steps, float)

    @cached_property
    def diagonal(self) -> Floats:
        with np.errstate(over="ignore"):
            return self._kernel.diagonal(self._X)

    def in_float32(self) -> FusedGram | None:
        """A version that is twice as fast, if float32 has the range for these rows."""
        if not loop_errors.suits_float32(self._steps, self._left.norms.max(), self.diagonal):
            return None
        X, Z = self._X, self._Z
        if not (self._sparse or self._left.whole) and (
            scale := recipes.shortest_scale(self._steps)
        ):
            # Short rows lose fewer of their few digits, and the conversion makes a copy anyway.
            longest = math.sqrt(max(self._left.norms.max(), self._right.norms.max(initial=0)))
            X, Z = centred([X] if Z is X else [X, Z], scale, np.float32, longest)
        return FusedGram(self._kernel, self._steps, X, Z, self.workers, np.float32)

    @cached_property
    def value_errors(self) -> Floats:
        """Known for the RBF kernel of `X` with itself, whose values are at most 1.

        `exp2` is within 12 units, and the sum over a tile within 26.
        """
        step, norms, width = self._steps[0], self._left.norms.astype(float), self._left.width
        if not self._lone_rbf or self._Z is not self._X or norms.max() > step.longest:
            return np.full(len(norms), np.inf)
        run = 1 if self._left.whole else min(width, tiles.DEPTH)
        chain = self._lengths.max() if self._sparse else run + width // tiles.DEPTH
        return loop_errors.rbf_value_errors(step.gamma, norms, chain, self.eps)

    @property
    def rounding_bound(self) -> float:
        longest = float(max(self._left.norms.max(), self._right.norms.max()))
        return loop_errors.rounding_bound(self._steps, self._panel_length, longest)

    def block(self, rows: Indices, columns: Indices, memory: Floats | None = None) -> Floats:
        shape = (len(columns), padded(len(rows), self.dtype))
        block = aligned(shape, self.dtype) if memory is None else memory.reshape(shape)
        self.fill(rows, columns, block, np.arange(len(columns)))
        return block[:, : len(rows)].T

    def fill(self, rows: Indices, columns: Indices, block: Floats, places: Indices) -> None:
        """Write `K[rows, columns[j]]` to `block[places[j]]`, whose length is whole vectors."""
        order = self._walking_order(columns)
        sweep = self._sweep(rows, columns[order], _NOTHING, _NOTHING, block, places[order])
        self.workers.map(sweep, self._strips(len(rows), len(columns) * self.cost))

    def loop(self, rows: int = 0) -> Loop:
        """For one thread. Where that pays, it keeps the panels of that many `rows`."""
        width, depth = lane_count(self.dtype), self._panel_length
        tile, line = aligned((tiles.TILE_COLUMNS * width,), self.dtype), np.empty(depth, self.dtype)
        room = 0 if self._lone_rbf else max(recipes.saved_tiles(self._steps) * len(tile), 1)
        keeps, slots = rows > 0, np.zeros(self._left.width * self._sparse, np.uint32)
        if self._sparse:
            keeps = keeps and self._left.width < depth <= _NARROW
            if keeps:
                slots[:] = np.arange(1, depth)
        held = padded(rows, self.dtype) if keeps else width
        panels, norms = aligned((held * depth,), self.dtype), np.full(held, -1, self.dtype)
        scratch = Scratch(panels, norms, tile, line, np.empty(width, np.intp), keeps)
        return Loop(
            slots, aligned((room,), self.dtype), self._table, self._left, self._right, scratch
        )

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
        worthwhile = max(_SMALLEST_TASK / self.cost, _MIRRORED_FRACTION * len(rows) * len(columns))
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
        columns, weights, per_value = columns[order], weights[:, order], self.cost + len(weights)
        outputs = (sums, np.empty((0, 0), self.dtype), NO_INDICES)
        if mirror:
            sweep = self._sweep(columns, columns, weights, *outputs)
            self._sweep_triangle(sweep, sums, len(rows), len(rows) ** 2 * per_value / 2)
            sums[:, : len(rows)][:, order] = sums[:, : len(rows)].copy()
        else:
            at_once = max(int(_STREAMED_BYTES / self.dtype.itemsize / self.cost), _FEWEST_COLUMNS)
            for span in spans(len(columns), at_once):
                sweep = self._sweep(rows, columns[span], weights[:, span], *outputs)
                self.workers.map(sweep, self._strips(len(rows), len(columns[span]) * per_value))
        return sums[0, : len(rows)] if a.ndim == 1 else sums[:, : len(rows)].T

    def _walking_order(self, columns: Indices) -> Indices | slice:
        # In order of length, the processor predicts where each sparse row's loop ends.
        return np.argsort(self._lengths[columns], kind="stable") if self._sparse else slice(None)

    def _strips(self, rows: int, per_row: float) -> list[slice]:
        """Whole panels. Each row's sum has a fixed order, so the split cannot change it.

        The strips get narrower, so that the threads finish together.
        """
        edges, per_row = [0], max(per_row, 1)
        while (left := rows - edges[-1]) > 0:
            share = left * per_row / (2 * self.workers.count - 1)
            terms = min(max(share, _SMALLEST_TASK), _LARGEST_TASK)
            edges.append(min(edges[-1] + padded(math.ceil(terms / per_row), self.dtype), rows))
        return [slice(*ends) for ends in pairwise(edges)]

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
        right, places = self._right, np.array(places, np.intp)
        if self._sparse or right.width < _LONG_ROW:
            right, columns = gathered(right, columns), np.arange(len(columns))
        which = (np.array(rows, np.intp), np.array(columns, np.intp))

        def run(span: slice, mirrored: Floats = _NOTHING) -> Floats:
            try:
                loop = self._idle.pop()
            except IndexError:
                loop = self.loop()
            outputs = (weights, sums, mirrored, block, places)
            loop._replace(right=right).sweep(*which, span.start, span.stop, *outputs)
            self._idle.append(loop)
            return mirrored

        return run
