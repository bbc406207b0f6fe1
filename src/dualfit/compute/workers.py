"""The threads and the memory that one fit or prediction may use."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any, Self, TypeVar

import joblib

from dualfit.devices import Device, cuda
from dualfit.memory import available_memory
from dualfit.parameters import require_number

Task = TypeVar("Task")
Result = TypeVar("Result")

MEGABYTE = 2**20


def memory_budget(cache_size: float | None) -> int:
    """`cache_size` in bytes; by default up to a quarter of the memory available."""
    if cache_size is not None:
        return int(min(require_number("cache_size", cache_size, above=0) * MEGABYTE, sys.maxsize))
    available = available_memory()
    if (worker := dask_worker()) and (most := worker.memory_manager.memory_limit):
        available = min(available, int(most) // worker.state.nthreads)
    # Rounded down to a power of two, so that runs on one machine seldom differ in their plans.
    return 1 << (available // 4).bit_length() - 1


def thread_count(n_jobs: int | None) -> int:
    """scikit-learn's `n_jobs`, except that `None` is every core this process may use."""
    if worker := dask_worker():  # A task has one of the worker's threads, unless it asks for more.
        cores = worker.state.nthreads
        return 1 if n_jobs is None else n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)
    if n_jobs is None:
        # joblib tells its worker processes their share of the cores through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(_cores(), int(share))) if share.isdigit() else _cores()
    return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


def dask_worker() -> Any:
    """The Dask worker whose task this thread is running, or `None`. It imports nothing."""
    try:
        return sys.modules["distributed.worker"].get_worker()
    except (AttributeError, KeyError, ValueError):
        return None


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


class Workers:
    """A team of threads that lasts for one `with` block, so that none outlives a call or a fork."""

    def __init__(self, n_jobs: int | None = None, device: Device | None = None) -> None:
        self.count = thread_count(n_jobs)
        self.device = device  # The GPU that makes the products, if any.
        self._pool: ThreadPoolExecutor | None = None  # A small fit never needs one.
        self._busy = False
        self._cancelled = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Work that is sent to another process has the threads and the GPU that it finds."""
        return _arrived, (self.device and self.device.budget,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=not self._cancelled)

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], at_most: int | None = None
    ) -> list[Result]:
        """`function` of each task, on `at_most` threads of which the caller's is one.

        A task that calls `map` again runs those tasks itself. After an error or Ctrl-C, every
        thread stops at its next task, on whichever level.
        """
        results: dict[int, Result] = {}
        waiting, lock = iter(range(len(tasks))), threading.Lock()

        def work() -> None:
            while True:
                if self._cancelled:
                    raise CancelledError
                with lock:
                    index = next(waiting, None)
                if index is None:
                    return
                results[index] = function(tasks[index])

        helpers = 0 if self._busy else min(self.count, len(tasks), at_most or self.count) - 1
        if helpers <= 0:
            work()
        else:
            self._together(work, helpers)
        return [results[index] for index in range(len(tasks))]

    def _together(self, work: Callable[[], None], helpers: int) -> None:
        self._busy = True
        self._pool = self._pool or ThreadPoolExecutor(self.count - 1, "dualfit")
        try:
            futures = [self._pool.submit(work) for _ in range(helpers)]
            work()
            for future in futures:
                future.result()
        except BaseException:
            self._cancelled = True
            raise
        self._busy = False


def _arrived(gpu_budget: int | None) -> Workers:
    if gpu_budget is None:
        return Workers()
    device = cuda()
    return Workers(device=replace(device, budget=min(device.budget, gpu_budget)))
