"""Where shards are worked on: here, on chosen workers, or anywhere on a cluster."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

from dualfit.core.memory import available_memory
from dualfit.operators.dask.client import DaskClient


def chosen_place() -> Here | OnCluster:
    """The one that `compute()` would use."""
    client = getattr(sys.modules["dask"].base.get_scheduler(), "__self__", None)
    return Here() if client is None else OnCluster(client)


class Here:
    """One shard at a time, with BLAS's threads."""

    def memory(self) -> float:
        return available_memory()

    def put(self, values: Sequence[Any]) -> list[Any]:
        return list(values)

    def compute(self, delayed: Sequence[Any]) -> list[Any]:
        return list(sys.modules["dask"].compute(*delayed))

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return list(map(function, *arguments))

    def gather(self, results: list[Any]) -> list[Any]:
        return results


class OnCluster(DaskClient):
    """Results are futures. Dask runs each task where its arguments lie."""

    def memory(self) -> float:
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return float(sum(worker["memory_limit"] or available_memory() for worker in workers))

    def put(self, values: Sequence[Any]) -> list[Any]:
        """On the workers in turn, as results of tasks: those, unlike scattered data, come back."""
        places = zip(cycle(self.slots()), values, strict=False)
        return [self.submit(address, copy.copy, value) for address, value in places]

    def compute(self, delayed: Sequence[Any]) -> list[Any]:
        return list(self._client.compute(list(delayed), optimize_graph=False))

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return list(self._client.map(function, *arguments, key="dualfit", pure=False))


class OnWorkers(OnCluster):
    """Shard `k` stays on the worker at `addresses[k]` for as long as that lives."""

    def __init__(self, cluster: DaskClient, addresses: list[str]) -> None:
        super().__init__(cluster._client, cluster._patience, cluster._options)
        self._addresses = addresses

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return list(map(self.submit, self._addresses, cycle([function]), *arguments))
