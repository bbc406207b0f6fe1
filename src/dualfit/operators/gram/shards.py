"""Objects that each hold a part of something too large to travel, next to a `Gram`'s rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from dualfit.operators.dask.partition import Chunks, Node, Partition
from dualfit.operators.dask.places import Here, OnWorkers
from dualfit.operators.gram.cluster import ClusterGram
from dualfit.operators.gram.protocol import Gram

Result = TypeVar("Result")


class Shards:
    """`make(index, count)` for as many as a question of that many `terms` keeps busy.

    Without a cluster there is one, in this process.
    """

    def __init__(self, gram: Gram, terms: float, make: Callable[[int, int], Any]) -> None:
        partition, count = Partition(Here(), 1), 1
        self._gram: Gram | Node = gram
        if isinstance(gram, ClusterGram) and (addresses := gram.places(terms)):
            count = len(addresses)
            partition = Partition(OnWorkers(gram.rows.cluster, addresses), count)
            sent = Chunks([gram.rows.on(address) for address in addresses]), gram.is_single
            self._gram = Node(partition, lambda rows, single: rows.contents.of(single), sent)
        self._shards = Node(partition, make, (Chunks(range(count)), count), kept=True)
        partition.flush()

    def advance(self, step: Callable[..., Any], *arguments: Any) -> None:
        """Replace each by `step(shard, gram, *arguments)`, which must be another object."""
        partition = self._shards.partition
        self._shards = Node(partition, step, (self._shards, self._gram, *arguments), kept=True)
        partition.flush()  # A question then changes no state, so threads may ask at once.

    def ask(self, question: Callable[..., Result], *arguments: Any) -> list[Result]:
        """`question(shard, *arguments)` for each, in order."""
        return self._shards.partition.gather(question, (self._shards, *arguments))
