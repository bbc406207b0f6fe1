"""The threads and the memory that one fit or prediction may use."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from queue import SimpleQueue
from typing import Any, Self, TypeVar

import joblib

from dualfit.core.blas_threads import blas_limit, handed_over
from dualfit.core.devices import Device, cuda
from dualfit.core.memory import available_memory
from dualfit.core.parameters import require_number

Task = TypeVar("Task")
Result = TypeVar("Result")
Jobs = SimpleQueue[Callable[[], None] | None]

MEGABYTE = 2**20


def memory_budget(cache_size: float | None) -> int:
    """`cache_size` in bytes; by default up to a quarter of the memory available."""
    if cache_size is not None:
        return int(min(require_number("cache_size", cache_size, above=0) * MEGABYTE, sys.maxsize))
    available = available_memory()
    if (worker := dask_worker()) and (most := worker.memory_manager.memory_limit):
        available = min(available, int(most) // worker.state.nthreads)
    # Rounded down to a power of two, so that runs on one machine seldom differ in their plans.
    return 1 << max(available // 4, MEGABYTE).bit_length() - 1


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
    """A team of threads that lasts for one `with` block, so that none outlives a call or a fork.

    Within the block, `n_jobs` limits BLAS too. The threads are no `ThreadPoolExecutor`'s, which
    refuses all work once the main thread has ended.
    """

    def __init__(self, n_jobs: int | None = None, device: Device | None = None) -> None:
        self.count = thread_count(n_jobs)
        self.device = device  # The GPU that makes the products, if any.
        self._limits_blas, self._blas = n_jobs is not None, ExitStack()
        self._threads: list[threading.Thread] = []  # A small fit never needs any.
        self._jobs: Jobs = SimpleQueue()
        self._busy = False
        self._cancelled = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Work that is sent to another process has the threads and the GPU that it finds."""
        return _arrived, (self.device and self.device.budget,)

    def __enter__(self) -> Self:
        if self._limits_blas:
            self._blas.enter_context(blas_limit(self.count))
        return self

    def __exit__(self, *_: object) -> None:
        self._blas.close()
        if self._threads:
            self._jobs.put(None)
            if self._cancelled:  # Only Python's exit has to wait for the last tasks.
                threading.Thread(target=_join, args=(self._threads,), name="dualfit").start()
            else:
                _join(self._threads)
            self._threads, self._jobs = [], SimpleQueue()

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
        if not self._threads:  # For a team that is in no `with` block.
            weakref.finalize(self, self._jobs.put, None)
        try:
            while len(self._threads) < helpers:
                thread = threading.Thread(None, _serve, "dualfit", (self._jobs,), daemon=True)
                thread.start()
                self._threads.append(thread)
            jobs = [handed_over(work) for _ in range(helpers)]
            for job, _ in jobs:
                self._jobs.put(job)
            work()
            for _, future in jobs:
                future.result()
        except BaseException:
            self._cancelled = True
            raise
        self._busy = False


def _serve(jobs: Jobs) -> None:
    for job in iter(jobs.get, None):
        job()
        del job  # It holds the data, and the team.
    jobs.put(None)  # For the next thread.


def _join(threads: list[threading.Thread]) -> None:
    for thread in threads:
        thread.join()


def _arrived(gpu_budget: int | None) -> Workers:
    if gpu_budget is None:
        return Workers()
    device = cuda()
    return Workers(device=replace(device, budget=min(device.budget, gpu_budget)))
