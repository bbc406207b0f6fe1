"""A `Gram` that keeps the columns it has computed, for kernels whose values are costly."""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import (
    Floats,
    Indices,
    Working,
    Working2D,
    spans,
)
from dualfit.operators.gram.fused import FusedGram
from dualfit.operators.gram.protocol import GramCapabilities
from dualfit.operators.simd.jit import compiled
from dualfit.operators.simd.vectors import add_to, aligned, fma, item, lanes, load, padded, prefetch

# Rows per task: a stretch of each column that is long enough for the prefetcher.
_STRETCH = 2048
# Columns read side by side.
_STREAMS = 4
# Up to this many rows, a whole column costs less than its parts in all the blocks that have it.
_FEW_ROWS = 4000


class ColumnCache(GramCapabilities):
    """Whole columns of `gram` over `rows`; the least recently used ones give way.

    Requests name rows and columns among those.
    """

    fills_in_place = True

    def __init__(self, gram: FusedGram, rows: Indices, capacity: int) -> None:
        self._gram, self._rows, self.dtype = gram, rows, gram.dtype
        self.diagonal = gram.diagonal
        self._position = np.zeros(rows.max() + 1, np.intp)
        self._position[rows] = np.arange(len(rows))
        # Pages are not touched, and so take no memory, until a column is written to them.
        self._store = aligned((capacity, padded(len(rows), gram.dtype)), gram.dtype)
        self._place = np.full(len(self._position), -1)
        self._column_at = np.full(capacity, -1)
        self._last_used = np.zeros(capacity, np.intp)

    @property
    def value_errors(self) -> Floats:
        return self._gram.value_errors

    def block(self, rows: Indices, columns: Indices, memory: Floats | None = None) -> Floats:
        """A solver goes on to use only some of a block's columns, so new ones are seldom kept."""
        if len(self._rows) <= min(_FEW_ROWS, len(self._store)):
            self._fetch(columns)
        places, positions = self._place[columns], self._position[rows]
        shape = (len(columns), padded(len(rows), self.dtype))
        block = aligned(shape, self.dtype) if memory is None else memory.reshape(shape)
        self._gram.workers.map(
            lambda span: gather(self._store, places[span], positions, block[span]),
            list(spans(len(columns), 256)),
        )
        if len(missing := np.flatnonzero(places < 0)):
            self._gram.fill(rows, columns[missing], block, missing)
        return block[:, : len(rows)].T

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        if a.ndim > 1 or len(columns) > len(self._store):
            return self._gram.product(rows, columns, a)
        places, weights = self._fetch(columns), a.astype(self.dtype)
        sums = np.zeros(self._store.shape[1])
        self._gram.workers.map(
            lambda span: combine(self._store, places, weights, span.start, span.stop, sums),
            list(spans(len(sums), _STRETCH)),
        )
        return sums[self._position[rows]]

    def _fetch(self, columns: Indices) -> Indices:
        """Where these columns are kept, after computing the missing ones."""
        now = self._last_used.max() + 1
        places = self._place[columns]
        self._last_used[places[places >= 0]] = now
        missing = np.unique(columns[places < 0])
        if missing.size:
            vacant = np.argsort(self._last_used, kind="stable")[: missing.size]
            evicted = self._column_at[vacant]
            self._place[evicted[evicted >= 0]] = -1
            self._gram.fill(self._rows, missing, self._store, vacant)
            self._place[missing], self._column_at[vacant] = vacant, missing
            self._last_used[vacant] = now
        return self._place[columns]


@compiled
def gather(store: Working2D, places: Indices, positions: Indices, block: Working2D) -> None:
    """`block = store[places][:, positions]`, leaving out the rows whose place is negative."""
    for j in range(len(places)):
        if places[j] < 0:
            continue
        start = places[j] * store.shape[1]
        coming = max(places[min(j + 1, len(places) - 1)], 0) * store.shape[1]
        for i in range(len(positions)):
            prefetch(store, coming + item(positions, i))
            block[j, i] = item(store, start + item(positions, i))


@compiled
def combine(
    store: Working2D, places: Indices, a: Working, first: int, last: int, sums: Floats
) -> None:
    """Add `a @ store[places, first:last]` to `sums[first:last]`, which is whole vectors."""
    stride = store.shape[1]
    for j in range(0, len(places), _STREAMS):
        for i in range(first, last, lanes(store)):
            total = load(store, item(places, j) * stride + i) * item(a, j)
            for k in range(j + 1, min(j + _STREAMS, len(places))):
                total = fma(load(store, item(places, k) * stride + i), item(a, k), total)
            add_to(sums, i, total)
