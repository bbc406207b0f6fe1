"""`Gram` on the fused loop: prepares the rows, and shares the panels among threads."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from dualfit.arrays import Floats, Indices, Matrix, dense, spans, squared_norms
from dualfit.compute import tiles
from dualfit.compute.simd import aligned, lane_count, padded
from dualfit.compute.tiles import Recipe, Rows, Scratch
from dualfit.compute.workers import Workers
from dualfit.kernels import RBF, Kernel, Laplacian, Linear, Polynomial, Sigmoid
from dualfit.kernels.distance import EXPANSION_LIMIT
from dualfit.problems.gram import Gram, PlainGram

# Walking non-zeros costs about three times as much per term as the dense loop.
_DENSE_ABOVE = 0.3
# The cost of shaping one value, in terms of the dense loop.
_SHAPE_COST = 16
# Terms in a task: enough to outweigh waking a thread, and few enough for a prompt Ctrl-C.
_SMALLEST_TASK, _LARGEST_TASK = 2e7, 1e9
# Float32 is tried only when its inputs and values are far from its limits, 1e±38.
_SINGLE_RANGE = 1e12

_NO_INDICES = np.empty(0, np.intp)


def fast_gram(kernel: Kernel, X: Matrix, Z: Matrix, workers: Workers) -> Gram:
    """The fastest float64 `Gram` of `k(X, Z)`. Both are dense, or CSR without repeated entries."""
    recipe = _recipe(kernel)
    if recipe is None:
        return PlainGram(kernel, X, Z)
    return FusedGram(kernel, recipe, *_stored_alike(kernel, X, Z), workers, np.float64)


class FusedGram:
    def __init__(
        self,
        kernel: Kernel,
        recipe: Recipe,
        X: Matrix,
        Z: Matrix,
        workers: Workers,
        dtype: DTypeLike,
    ) -> None:
        self._kernel, self._recipe, self._X, self._Z = kernel, recipe, X, Z
        self.workers, self.dtype = workers, np.dtype(dtype)
        self._left = _rows(X, dtype)
        self._right = self._left if Z is X else _rows(Z, dtype)
        self._sparse = sparse.issparse(X)
        self._panel_length = terms = X.shape[1]
        if self._sparse:
            self._lengths = np.diff(self._right.starts)
            in_panel = lane_count(dtype) * int(np.diff(X.indptr).max(initial=0))
            self._panel_length = min(X.shape[1], in_panel) + 1
            walks = recipe.measure == tiles.PRODUCT
            terms = Z.nnz / max(Z.shape[0], 1) / _DENSE_ABOVE if walks else self._panel_length
        # What one value costs, in terms of the dense loop.
        self.cost = float(terms) + _SHAPE_COST

    @cached_property
    def diagonal(self) -> Floats:
        with np.errstate(over="ignore"):
            return self._kernel.diagonal(self._X)

    def in_float32(self) -> FusedGram | None:
        """A twin that is twice as fast, if float32 has the range for these rows."""
        sizes = (self._left.norms.max(), np.abs(self.diagonal).max(), self._recipe.gamma)
        if not all(1 / _SINGLE_RANGE < size < _SINGLE_RANGE for size in sizes):
            return None
        X, Z = self._X, self._Z
        if not self._sparse and isinstance(self._kernel, RBF | Laplacian):
            # Short rows lose fewer of their few digits, and the conversion makes a copy anyway.
            X, Z = _centred([X] if Z is X else [X, Z], Z.mean(axis=0), np.float32)
        return FusedGram(self._kernel, self._recipe, X, Z, self.workers, np.float32)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        block = aligned((len(columns), padded(len(rows), self.dtype)), self.dtype)
        self.fill(rows, columns, block, np.arange(len(columns)))
        return block[:, : len(rows)].T

    def fill(self, rows: Indices, columns: Indices, block: Floats, places: Indices) -> None:
        """Write `K[rows, columns[j]]` to `block[places[j]]`, whose length is whole vectors."""
        self._sweep(rows, columns, np.empty((0, len(columns))), block, places)

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        no_block = np.empty((0, 0), self.dtype)
        sums = self._sweep(rows, columns, np.atleast_2d(a.T), no_block, _NO_INDICES)
        return sums[0, : len(rows)] if a.ndim == 1 else sums[:, : len(rows)].T

    def _sweep(
        self, rows: Indices, columns: Indices, a: Floats, block: Floats, places: Indices
    ) -> Floats:
        if self._sparse:
            # In order of length, the processor predicts where each row's loop ends.
            order = np.argsort(self._lengths[columns], kind="stable")
            columns, a = columns[order], a[:, order]
            places = places[order] if len(places) else places
        rows, right = np.array(rows, np.intp), _gathered(self._right, columns)
        a = np.array(a, self.dtype, order="C")
        sums = np.zeros((len(a), padded(len(rows), self.dtype)))
        width, data = lane_count(self.dtype), (self._recipe, self._left, right, rows)

        def run(span: slice) -> None:
            shapes = ((self._panel_length * width,), (tiles.TILE_COLUMNS * width,), (width,))
            panel, tile, norms = (aligned(shape, self.dtype) for shape in shapes)
            scratch = Scratch(panel, tile, norms, np.empty(self._panel_length, self.dtype))
            slots = np.zeros(self._left.width, np.uint32) if self._sparse else None
            tiles.sweep(*data, span.start, span.stop, a, sums, block, places, scratch, slots)

        # Tasks are whole panels, and each row's sum has a fixed order, so the result is the same
        # however many threads share them.
        per_row = max(len(columns), 1) * (self.cost + len(a))
        terms = len(rows) * per_row / (4 * self.workers.count)
        terms = min(max(terms, _SMALLEST_TASK), _LARGEST_TASK)
        step = padded(math.ceil(terms / per_row), self.dtype)
        self.workers.map(run, list(spans(len(rows), step)))
        return sums


def _recipe(kernel: Kernel) -> Recipe | None:
    # By exact type, because a subclass may have changed the formula.
    k: Any = kernel
    if type(k) is Linear:
        return Recipe(tiles.PRODUCT, tiles.POWER, 1.0)
    if type(k) is Polynomial:
        return Recipe(tiles.PRODUCT, tiles.POWER, float(k.gamma), float(k.coef0), int(k.degree))
    if type(k) is Sigmoid:
        return Recipe(tiles.PRODUCT, tiles.TANH, float(k.gamma), float(k.coef0))
    if type(k) is Laplacian:
        return Recipe(tiles.ABSOLUTE_DIFFERENCE, tiles.DECAY, float(k.gamma))
    if type(k) is RBF:
        longest = EXPANSION_LIMIT / float(k.gamma) if k.gamma else math.inf
        return Recipe(tiles.PRODUCT, tiles.GAUSSIAN, float(k.gamma), longest=longest)
    return None


def _stored_alike(kernel: Kernel, X: Matrix, Z: Matrix) -> tuple[Matrix, Matrix]:
    """Both dense or both CSR, whichever is faster, and centred if the kernel allows it."""
    parts = [X] if Z is X else [X, Z]
    stored = sum(A.nnz if sparse.issparse(A) else _estimate_nonzeros(A) for A in parts)
    if stored >= _DENSE_ABOVE * sum(math.prod(A.shape) for A in parts):
        parts = [dense(A) for A in parts]
        if isinstance(kernel, RBF | Laplacian) and len(parts[-1]):
            centre = parts[-1].mean(axis=0)
            reach = np.sum(centre**2) if isinstance(kernel, RBF) else np.abs(centre).sum()
            if kernel.gamma * reach > EXPANSION_LIMIT / 16:  # Else it is not worth a copy.
                return _centred(parts, centre, np.float64)
    else:
        parts = [sparse.csr_array(A) for A in parts]
    return parts[0], parts[-1]


def _centred(parts: list[Floats], centre: Floats, dtype: DTypeLike) -> tuple[Floats, Floats]:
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
