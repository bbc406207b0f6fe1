"""Objects that each hold a part of something too large to travel, next to a `Gram`'s rows.

Without a cluster there is one shard, in this process. On a cluster each state of a shard is the
result of a task on the state before, so Dask can replay the history of one that is lost.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from dualfit.operators.dask.cluster import Parcel
from dualfit.operators.gram.cluster import ClusterGram
from dualfit.operators.gram.protocol import Gram

Shard = TypeVar("Shard")
Result = TypeVar("Result")


class Shards(Protocol):
    def advance(self, step: Callable[..., Any], *arguments: Any) -> None:
        """Replace each by `step(shard, gram, *arguments)`, which must be another object."""

    def ask(self, question: Callable[..., Result], *arguments: Any) -> list[Result]:
        """`question(shard, *arguments)` for each, in order."""


def shards(gram: Gram, terms: float, make: Callable[[int, int], Any]) -> Shards:
    """`make(index, count)` for as many as a question of that many `terms` keeps busy."""
    if isinstance(gram, ClusterGram) and (addresses := gram.places(terms)):
        return _OnCluster(gram, addresses, make)
    return _Here(gram, make(0, 1))


class _Here(Generic[Shard]):
    def __init__(self, gram: Gram, shard: Shard) -> None:
        self._gram, self._shard = gram, shard

    def advance(self, step: Callable[..., Shard], *arguments: Any) -> None:
        self._shard = step(self._shard, self._gram, *arguments)

    def ask(self, question: Callable[..., Result], *arguments: Any) -> list[Result]:
        return [question(self._shard, *arguments)]


class _OnCluster:
    def __init__(self, gram: ClusterGram, addresses: list[str], make: Callable[..., Any]) -> None:
        self._gram, self._cluster, self._addresses = gram, gram.rows.cluster, addresses
        self._states = [
            self._cluster.submit(address, make, k, len(addresses))
            for k, address in enumerate(addresses)
        ]

    def advance(self, step: Callable[..., Any], *arguments: Any) -> None:
        rows, single = self._gram.rows, self._gram.is_single
        self._states = [
            self._cluster.submit(at, advance_shard, step, state, rows.on(at), single, *arguments)
            for at, state in zip(self._addresses, self._states, strict=True)
        ]

    def ask(self, question: Callable[..., Result], *arguments: Any) -> list[Result]:
        places = zip(self._addresses, self._states, strict=True)
        submit = self._cluster.submit
        return self._cluster.gather(
            [submit(at, question, state, *arguments) for at, state in places]
        )


def advance_shard(step: Any, shard: Any, grams: Parcel, single: bool, *arguments: Any) -> Any:
    return step(shard, grams.contents.of(single), *arguments)
