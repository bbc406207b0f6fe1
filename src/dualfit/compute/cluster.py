"""The Dask cluster that the user has chosen through joblib, and how data and tasks reach it.

Data are sent as the result of a task, and never scattered. The scheduler keeps a task's recipe, so
it can repeat whatever a dead worker held.
"""

from __future__ import annotations

import copy
import pickle
import threading
from functools import cached_property
from typing import Any, Self

from joblib.parallel import get_active_backend

from dualfit.compute.workers import dask_worker
from dualfit.extras import optional

# While a result is overdue, the cluster is asked this often whether it still has workers.
_SECONDS_BETWEEN_CHECKS = 2
# Dask warns of a large graph, which is how data travel here. The setting is the whole process's.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
_settings_lock = threading.Lock()


def outside_backend() -> Any:
    """joblib's backend, if the user has chosen one that leaves the process; else `None`.

    A task on a Dask worker keeps its work to itself, though joblib offers it the cluster again.
    """
    backend, jobs = get_active_backend(prefer="threads")
    stays = getattr(backend, "uses_threads", False) or (jobs or backend.default_n_jobs) == 1
    return None if stays or dask_worker() else backend


class Parcel:
    """A value that travels as its pickle, whatever it has cached since it was opened."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._pickled,)

    @cached_property
    def contents(self) -> Any:
        return pickle.loads(self._pickled)


class Cluster:
    def __init__(self, backend: Any) -> None:
        self._backend, self._client = backend, backend.client

    @classmethod
    def chosen(cls) -> Self | None:
        """Inside `joblib.parallel_config(backend="dask")`, which holds for one thread only."""
        backend = outside_backend()
        return cls(backend) if type(backend).__name__ == "DaskDistributedBackend" else None

    def slots(self) -> list[str]:
        """A worker's address for each of its threads, the workers taking turns."""
        while not (threads := self._client.nthreads()):
            patience = self._backend.wait_for_workers_timeout
            try:  # A waiting task is what makes an adaptive cluster grow.
                self.submit(None, int).result(timeout=patience or None)
            except TimeoutError:
                # Solvers take a `TimeoutError` for the end of `time_limit`.
                raise ConnectionError(
                    f"The Dask cluster has had no worker for {patience} s. Start one with "
                    f"`dask worker {self._client.scheduler.address}`."
                ) from None
        turns = range(max(threads.values()))
        return [address for k in turns for address in sorted(threads) if k < threads[address]]

    def send(self, value: Any) -> Any:
        """The future of a `Parcel`. A worker fetches it once for all the tasks that wait for it."""
        pickled = optional("cloudpickle", "dask", "A cluster").dumps(value)
        return self.submit(None, Parcel, pickled)

    def kept_on(self, address: str, parcel: Any) -> Any:
        """That worker's own copy. Dask would drop a mere replica whenever no task waits for it."""
        return self.submit(address, copy.copy, parcel)

    def gather(self, futures: list[Any]) -> list[Any]:
        """Their results, or the first error. A cluster that stays empty is an error too."""
        wait = optional("distributed", "dask", "A cluster").wait
        while not all(future.done() for future in futures):
            try:
                wait(futures, _SECONDS_BETWEEN_CHECKS)
            except TimeoutError:
                self.slots()
        return list(self._client.gather(futures))

    def submit(self, address: str | None, *call: Any, priority: int = 0) -> Any:
        """The future of a call on that worker, though Dask may move it to another."""
        options: dict[str, Any] = {"priority": priority, "pure": False}
        if address:
            options |= {"workers": [address], "allow_other_workers": True}
        with _settings_lock, optional("dask", "dask", "A cluster").config.set(_LARGE_GRAPHS):
            return self._client.submit(*call, **options | self._backend.submit_kwargs)
