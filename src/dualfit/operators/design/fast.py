"""The fastest `Design` for each kind of storage."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Mask, Matrix, spans
from dualfit.core.devices import device_of, to_host
from dualfit.core.workers import Workers
from dualfit.operators.dask import ShardedArray, rowwise
from dualfit.operators.design import protocol as design
from dualfit.operators.design.class_products import coupled_product
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import Design
from dualfit.operators.design.sharded import ShardedDesign
from dualfit.operators.design.small import SmallDesign
from dualfit.operators.design.sparse import SparseDesign
from dualfit.operators.gpu.design import DeviceDesign

# Copying a dense row out costs about as much as this many products with it.
_GATHER_COST = 8
# With more classes than this, BLAS is the faster.
_FEW_CLASSES = 48


def fast_design(X: Matrix, weights: Floats | None, centred: bool, workers: Workers) -> Design:
    """`X` is dense (float32 or float64, either order), or CSR or CSC without repeated entries."""
    if isinstance(X, ShardedArray):
        if workers.device:
            raise ValueError("A Dask collection is fitted on its workers' processors: drop device.")
        return ShardedDesign(X, weights, centred)
    if workers.device:
        return DeviceDesign(workers.device, X, weights, centred)
    if sparse.issparse(X):
        return SparseDesign(X, weights, centred, workers)
    X = to_host(X)
    if X.size <= design.CACHED_VALUES:
        return SmallDesign(X, weights, centred)
    return _DenseDesign(X, weights, centred, workers)


def row_products(X: Matrix, beta: Floats) -> Floats:
    """`X @ beta` in float64, computed where `X` lies."""
    if isinstance(X, ShardedArray):
        products: Floats = rowwise(row_products, X, beta, kept=True)
        return products
    if device := device_of(X):
        return DeviceDesign(device, X, None, centred=False).product(beta)
    if sparse.issparse(X) or X.size <= design.CACHED_VALUES:
        return np.asarray(X @ beta, np.float64)
    if X.dtype == np.float32:  # Each block is converted while it stays in the cache.
        blocks = spans(len(X), design.block_rows(X.shape[1], beta.size > design.CACHED_VALUES))
        return np.concatenate([X[rows].astype(np.float64) @ beta for rows in blocks])
    return PlainDesign(X, centred=False).product(beta)


class _DenseDesign(PlainDesign):
    """Hands `X` to BLAS where it lies, unless a column is far from 0 or is not float64."""

    def __init__(self, X: Floats, weights: Floats | None, centred: bool, workers: Workers) -> None:
        self._workers = workers
        keeps = X.size <= design.BLOCK_VALUES  # One block is worth keeping.
        super().__init__(X.astype(np.float64, copy=False) if keeps else X, weights, centred)
        if keeps and not self._in_place:
            self._X, self._offsets = X - self._offsets, np.zeros(X.shape[1])

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        if u.ndim == 1 and self._X.flags.c_contiguous and columns is None:
            count = np.count_nonzero(u != 0)
            if count * _GATHER_COST < len(u) and count * self.shape[1] < design.BLOCK_VALUES:
                rows = np.flatnonzero(u != 0)
                return np.asarray(u[rows] @ self._stored(rows, None) - self._shifts * u.sum())
        return super().adjoint(u, columns)

    def coupled_product(
        self, beta: Floats, c: Floats, h: Floats, p: Floats
    ) -> tuple[Floats, Floats, Floats] | None:
        X, many = self._X, beta.shape[1] > _FEW_CLASSES
        if many or not (self._in_place and X.flags.c_contiguous and X.flags.aligned):
            return None
        image, sums, total = coupled_product(X, beta, c - self._shifts @ beta, h, p, self._workers)
        return image, sums - np.outer(self._shifts, total), total

    def _far_columns(self, means: Floats) -> Mask:
        return np.full(len(means), self._exceeds_rms(means).any())
