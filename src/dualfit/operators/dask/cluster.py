"""The Dask cluster that the user has chosen through joblib, and how data and tasks reach it.

Data are sent as the result of a task, and never scattered. The scheduler keeps a task's recipe, so
it can repeat whatever a dead worker held.
"""

from __future__ import annotations

import copy
import pickle
from functools import cached_property
from typing import Any, Self

from joblib.parallel import get_active_backend

from dualfit.core.extras import optional
from dualfit.core.workers import dask_worker
from dualfit.operators.dask.client import DaskClient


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


class Cluster(DaskClient):
    @classmethod
    def chosen(cls) -> Self | None:
        """Inside `joblib.parallel_config(backend="dask")`, which holds for one thread only."""
        backend = outside_backend()
        if type(backend).__name__ != "DaskDistributedBackend":
            return None
        return cls(backend.client, backend.wait_for_workers_timeout, backend.submit_kwargs)

    def send(self, value: Any) -> Any:
        """The future of a `Parcel`. A worker fetches it once for all the tasks that wait for it."""
        pickled = optional("cloudpickle", "dask", "A cluster").dumps(value)
        return self.submit(None, Parcel, pickled)

    def kept_on(self, address: str, parcel: Any) -> Any:
        """That worker's own copy. Dask would drop a mere replica whenever no task waits for it."""
        return self.submit(address, copy.copy, parcel)
