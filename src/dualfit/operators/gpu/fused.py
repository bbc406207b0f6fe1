"""`Gram` on the CUDA loops of `tiles.cu`. A result lies where the rows' indices do."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dualfit.core.arrays import SINGLE_EPS, Floats, Indices, spans
from dualfit.core.devices import Device, on_device
from dualfit.kernels import Kernel
from dualfit.operators.gpu.rows import DeviceRows, Panel, rounded_up
from dualfit.operators.gpu.source import PACK_BYTES, ROWS, THREADS, WARP, WARPS, tile_source
from dualfit.operators.gram import loop_errors
from dualfit.operators.gram.protocol import GramCapabilities
from dualfit.operators.simd import recipes
from dualfit.operators.simd.recipes import Step

# What it costs to turn an inner product into a kernel's value, in multiply-adds.
SHAPE_COST = 16
# The rows of one block of threads.
_BLOCK_ROWS = WARP * ROWS
# Enough blocks to fill the largest GPUs several times.
_BLOCKS = 2048
# Terms between two waits for the GPU, in which Ctrl-C is not heard.
_LONGEST_LAUNCH = 2e11
# With more vectors than this, each value is stored and a matrix product reads it.
_FEW_VECTORS = 2
# The most terms that a matrix product sums in the working precision.
_LONGEST_SUM = 4096


class FusedDeviceGram(GramCapabilities):
    """Both precisions read the same `X` and `Z`. Float32 takes `centre` from them first."""

    fills_in_place = True

    def __init__(
        self,
        device: Device,
        kernel: Kernel,
        steps: list[Step],
        X: DeviceRows,
        Z: DeviceRows,
        dtype: DTypeLike = np.float64,
        centre: Any = None,
    ) -> None:
        self.device, self.dtype = device, np.dtype(dtype)
        self._kernel, self._given_steps, self._X, self._Z = kernel, steps, X, Z
        self._centre, self._lanes = centre, PACK_BYTES // self.dtype.itemsize
        self._packs = -(-X.shape[1] // self._lanes)
        # The rows of a panel. It must leave room for the partial sums, `WARPS` to a row.
        self._longest = max(device.block_values // max(self._packs * self._lanes, WARPS), 1)
        self.cost = sum(SHAPE_COST + X.shape[1] for s in steps if s.measure != recipes.NOTHING)
        self._steps = [self._accurate(step) for step in steps]
        self.error_growth = loop_errors.error_growth(self._steps, math.inf)
        self._source = tile_source(self._steps, self.dtype)
        with device.active():
            self._constants = device.put(np.array(self._source.constants, self.dtype))

    def _accurate(self, step: Step) -> Step:
        """A distance from an inner product takes half the work of one from differences, but it
        cancels. So only float32, which steers, does that, and only for short rows."""
        expands = step.measure == recipes.PRODUCT and step.shape in (recipes.DECAY, recipes.MATERN)
        if expands and not (self.dtype == np.float32 and self._largest_norm <= step.longest):
            return step._replace(measure=recipes.SQUARED_DIFFERENCE)
        return step

    @cached_property
    def diagonal(self) -> Floats:
        return diagonal_of(self.device, self._kernel, self._X)

    @cached_property
    def _norms(self) -> Floats:
        return self._norms_of(self._X)

    @cached_property
    def _largest_norm(self) -> float:
        others = self._norms if self._Z is self._X else self._norms_of(self._Z)
        return float(max(self._norms.max(initial=0), others.max(initial=0)))

    def _norms_of(self, A: DeviceRows) -> Floats:
        norms = np.empty(A.shape[0])
        with self.device.active() as xp:
            for span in spans(len(norms), self._longest):
                panel = self._panel(A, xp.arange(span.start, span.stop), 1)
                norms[span] = self.device.get(panel.norms)
        return norms

    def in_float32(self) -> FusedDeviceGram | None:
        """If float32 has the range for these rows."""
        device, steps, X, Z, centre = self.device, self._given_steps, self._X, self._Z, None
        if not loop_errors.suits_float32(steps, self._largest_norm, self.diagonal):
            return None
        if recipes.shortest_scale(steps) and not (X.is_sparse or Z.is_sparse):
            with device.active():
                parts = (Z.block(span).sum(axis=0) for span in spans(Z.shape[0], self._longest))
                centre = sum(parts) / Z.shape[0]
        single = FusedDeviceGram(device, self._kernel, steps, X, Z, np.float32, centre)
        single.diagonal = self.diagonal
        return single

    @cached_property
    def value_errors(self) -> Floats | None:
        """Known in float32, for the RBF kernel of `X` with itself.

        The inner product is one chain of fused multiply-adds. CUDA's `exp2f` is within 4 units, a
        weight within 1, a tile's sum within 16, and the sum of the tiles in float64 within 4.
        """
        forms = [step[:2] for step in self._steps]
        if forms != [(recipes.PRODUCT, recipes.DECAY)] or self._Z is not self._X:
            return None
        gamma, width = self._steps[0].gamma, self._X.shape[1]
        return loop_errors.rbf_value_errors(gamma, self._norms, width, SINGLE_EPS)

    @property
    def rounding_bound(self) -> float:
        return loop_errors.rounding_bound(self._steps, self._X.shape[1], self._largest_norm)

    def block(self, rows: Indices, columns: Indices, memory: Floats | None = None) -> Floats:
        """`memory` is on the host, and so is the block that is written to it."""
        device, shape = self.device, (len(columns), len(rows))
        stays = memory is None and on_device(rows)
        with device.active() as xp:
            make = xp.empty if stays else np.empty
            K: Floats = make(shape, dtype=self.dtype) if memory is None else memory.reshape(shape)
            rows, columns = device.put(rows), device.put(columns)
            for i, j, left, right in self._tiles(rows, columns, device.block_values):
                values = self._values(left, right)
                if stays or left.rows < len(rows):
                    K[j, i] = device.beside(K, values)
                else:
                    device.get(values, out=K[j])
            return K.T

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        device, vectors = self.device, math.prod(a.shape[1:])
        with device.active() as xp:
            weights = device.contiguous(a.reshape(len(columns), vectors).T, self.dtype)
            sums = xp.zeros((vectors, len(rows)), dtype=np.float64)
            which, stored = (device.put(rows), device.put(columns)), vectors > _FEW_VECTORS
            most = device.block_values if stored else int(_LONGEST_LAUNCH / self.cost)
            for i, j, left, right in self._tiles(*which, most, _LONGEST_SUM if stored else most):
                if stored:
                    sums[:, i] += weights[:, j] @ self._values(left, right)
                else:
                    for k in range(vectors):
                        sums[k, i] += self._sums(left, right, weights[k, j])
            result: Floats = device.beside(rows, sums.T if a.ndim > 1 else sums[0])
        return result

    def _tiles(
        self, rows: Any, columns: Any, values: int, widest: float = math.inf
    ) -> Iterator[tuple[slice, slice, Panel, Panel]]:
        """Spans of both with their panels, for at most so many `values` at a time."""
        height = max(min(len(rows), self._longest, max(values // WARP, 1)), 1)
        width, terms = int(max(min(values // height, self._longest, widest), 1)), 0.0
        for i in spans(len(rows) if len(columns) else 0, height):
            left = self._panel(self._X, rows[i], _BLOCK_ROWS)
            for j in spans(len(columns), width):
                right = self._panel(self._Z, columns[j], self._source.columns)
                if (terms := terms + left.rows * right.rows * self.cost) > _LONGEST_LAUNCH:
                    float(right.norms[0])  # Waits for all that was launched before.
                    terms = 0
                yield i, j, left, right

    def _panel(self, A: DeviceRows, rows: Any, multiple: int) -> Panel:
        return A.panel(rows, self.dtype, self._lanes, multiple, self._centre)

    def _values(self, left: Panel, right: Panel) -> Any:
        out = self.device.xp.empty((right.rows, left.rows), dtype=self.dtype)
        self._launch("values", left, right, self._parts(left, right), out)
        return out

    def _sums(self, left: Panel, right: Panel, weights: Any) -> Any:
        out = self.device.xp.empty((self._parts(left, right), left.rows), dtype=np.float64)
        self._launch("sums", left, right, len(out), weights, out)
        return out.sum(axis=0)

    def _parts(self, left: Panel, right: Panel) -> int:
        """How many warps share the columns of one row: more where the rows cannot fill a GPU."""
        wanted = _BLOCKS * _BLOCK_ROWS // left.length
        useful = right.length // self._source.columns // WARPS
        return WARPS * max(min(wanted, useful, self.device.block_values // WARPS // left.rows), 1)

    def _launch(self, name: str, left: Panel, right: Panel, parts: int, *own: Any) -> None:
        span = rounded_up(-(-right.rows // parts), self._source.columns)
        arguments = (*left, *right, self._packs, span, self._constants, *own)
        grid = (left.length // _BLOCK_ROWS, parts // WARPS)
        self.device.launch(self._source.text, name, grid, THREADS, arguments)


def diagonal_of(device: Device, kernel: Kernel, X: DeviceRows) -> Floats:
    diagonal = np.empty(X.shape[0])
    with device.active():
        for span in spans(len(diagonal), max(device.block_values // X.shape[1], 1)):
            diagonal[span] = device.get(kernel.diagonal(X.block(span)))
    return diagonal
