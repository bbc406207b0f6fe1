"""A `FusedGram` whose large products are split over the workers of a Dask cluster.

Every worker holds all rows. A product is a sum over the fused loop's own tasks, so each worker
thread runs every m-th of them, and the client adds up their m vectors. That keeps the saving from
symmetry, which a split into blocks of rows would lose.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import numpy as np

from dualfit.core.arrays import Floats, Indices, Matrix
from dualfit.core.workers import Workers
from dualfit.kernels import Kernel
from dualfit.operators.dask.cluster import Cluster, Parcel
from dualfit.operators.gram.fused import FusedGram, fast_gram
from dualfit.operators.gram.protocol import Gram

Task = TypeVar("Task")
Result = TypeVar("Result")

# Terms in one thread's portion: a few times as long as a task's way through the scheduler.
SMALLEST_PORTION = 2e9


def on_cluster(gram: Gram, kernel: Kernel, X: Matrix, cluster: Cluster | None) -> Gram:
    """`gram`, which is `k(X, X)`, with the cluster's help if there is one and it can help."""
    if cluster is None or type(gram) is not FusedGram:
        return gram
    return ClusterGram(gram, SentRows(cluster, _Grams(kernel, X)))


class ClusterGram(FusedGram):
    """Blocks and small products are the `local` one's."""

    def __init__(self, local: FusedGram, rows: SentRows) -> None:
        vars(self).update(vars(local))
        self.rows, self.is_single = rows, local.dtype == np.float32

    def in_float32(self) -> FusedGram | None:
        single = super().in_float32()
        return single and ClusterGram(single, self.rows)

    def places(self, terms: float) -> list[str]:
        """The worker for each portion of that much work; none if it is too little to send."""
        if (portions := int(terms / SMALLEST_PORTION)) < 2:
            return []
        count = min(portions, self.rows.threads)
        return (self.rows.cluster.slots() * count)[:count]

    def product(self, rows: Indices, columns: Indices, a: Floats) -> Floats:
        if not (places := self.places(len(rows) * len(columns) * self.cost)):
            return super().product(rows, columns, a)
        cluster, shared = self.rows.cluster, (len(places), self.is_single, rows, columns, a)
        futures = [
            cluster.submit(address, kernel_product, self.rows.on(address), k, *shared)
            for k, address in enumerate(places)
        ]
        return np.asarray(sum(cluster.gather(futures)))


class SentRows:
    """The client's side. The rows leave when a worker first needs them."""

    def __init__(self, cluster: Cluster, grams: _Grams) -> None:
        self.cluster, self._grams = cluster, grams

    @cached_property
    def threads(self) -> int:
        """Fixed for the fit, so that the order of the sums outlasts any worker."""
        return len(self.cluster.slots())

    @cached_property
    def on(self) -> Callable[[str], Any]:
        """For a worker's address, the future of its `Parcel` of `_Grams`."""
        return cache(partial(self.cluster.kept_on, parcel=self.cluster.send(self._grams)))


class _Grams:
    """A worker's side: the rows, prepared for each precision when it is first asked for."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self._kernel, self._X = kernel, X

    def of(self, single: bool) -> Any:
        return self._single if single else self._double

    @cached_property
    def _double(self) -> Any:
        return fast_gram(self._kernel, self._X, self._X, Workers(1))

    @cached_property
    def _single(self) -> Any:
        return self._double.in_float32()


class _Portion(Workers):
    """Thread `index` of `count`, whose fellows are on other workers."""

    def __init__(self, index: int, count: int) -> None:
        self._index, self.count, self.device = index, count, None

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], at_most: int | None = None
    ) -> list[Result]:
        return [function(task) for task in tasks[self._index :: self.count]]


def kernel_product(
    grams: Parcel, index: int, count: int, single: bool, rows: Indices, columns: Indices, a: Floats
) -> Floats:
    """One of the `count` terms of `K[rows, columns] @ a`."""
    gram = copy.copy(grams.contents.of(single))
    gram.workers = _Portion(index, count)
    return np.asarray(gram.product(rows, columns, a))
