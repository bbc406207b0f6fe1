"""How tasks reach a Dask cluster, and what happens when it has no workers."""

from __future__ import annotations

import threading
from typing import Any

from dualfit.core.extras import optional

# While a result is overdue, the cluster is asked this often whether it still has workers.
_SECONDS_BETWEEN_CHECKS = 2
# Dask warns of a large graph, which is how data travel here. The setting is the whole process's.
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
_settings_lock = threading.Lock()


class DaskClient:
    """It waits `patience` seconds for a first worker, and gives every task these `options`."""

    def __init__(
        self, client: Any, patience: float = 10, options: dict[str, Any] | None = None
    ) -> None:
        self._client, self._patience, self._options = client, patience, options or {}

    def slots(self) -> list[str]:
        """A worker's address for each of its threads, the workers taking turns."""
        while not (threads := self._client.nthreads()):
            try:  # A waiting task is what makes an adaptive cluster grow.
                self.submit(None, int).result(timeout=self._patience or None)
            except TimeoutError:
                # Solvers take a `TimeoutError` for the end of `time_limit`.
                raise ConnectionError(
                    f"The Dask cluster has had no worker for {self._patience} s. Start one with "
                    f"`dask worker {self._client.scheduler.address}`."
                ) from None
        turns = range(max(threads.values()))
        return [address for k in turns for address in sorted(threads) if k < threads[address]]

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
            return self._client.submit(*call, **options | self._options)
