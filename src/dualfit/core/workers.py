"""The threads and the memory that one fit or prediction may use."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from contextvars import ContextVar, copy_context
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, Self, TypeVar

import joblib

from dualfit.core.blas_threads import blas_limit, handed_over
from dualfit.core.devices import Device, cuda
from dualfit.core.memory import available_memory
from dualfit.core.parameters import require_number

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
        self._queue = _Queue()
        self._failure: BaseException | None = None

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
            self._queue.close()
            if self._failure:  # Only Python's exit has to wait for the last tasks.
                threading.Thread(target=_join, args=(self._threads,), name="dualfit").start()
                self._failure = CancelledError()  # The real one's traceback holds the data.
            else:
                _join(self._threads)
            self._threads, self._queue = [], _Queue()

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], at_most: int | None = None
    ) -> list[Result]:
        """`function` of each task, on `at_most` threads of which the caller's is one.

        A task may call `map` again, and threads that have nothing else to do then join in. After
        an error or Ctrl-C, every thread stops at its next task, on whichever level.
        """
        results: dict[int, Result] = {}
        waiting, lock = iter(range(len(tasks))), threading.Lock()

        def work() -> None:
            while True:
                if self._failure:
                    raise CancelledError
                with lock:
                    index = next(waiting, None)
                if index is None:
                    return
                results[index] = function(tasks[index])

        helpers = min(self.count, len(tasks), at_most or self.count) - 1
        if helpers <= 0:
            work()
        else:
            self._together(work, helpers)
        return [results[index] for index in range(len(tasks))]

    def _together(self, work: Callable[[], None], helpers: int) -> None:
        queue, call = self._queue, object()
        calls = (*_CALLS.get(), call)

        def within() -> None:
            _CALLS.set(calls)
            work()

        try:
            # The context carries NumPy's error state to the other threads.
            jobs = [handed_over(partial(copy_context().run, within)) for _ in range(helpers)]
            queue.put([_Job(calls, job) for job, _ in jobs])
            self._hire(helpers)
            copy_context().run(within)
            # A job that nobody has begun has no task left.
            begun = [future for _, future in jobs[: helpers - queue.withdraw(call)]]
            queue.serve(lambda: all(future.done() for future in begun), call)
            for future in begun:
                future.result()
        except BaseException as error:
            self._failure = self._failure or error
            if isinstance(error, CancelledError):  # Another thread's error is the cause.
                raise self._failure from None
            raise

    def _hire(self, jobs: int) -> None:
        """Start a thread for each of so many more jobs, until the team is complete."""
        with self._queue.changed:
            if not self._threads:  # For a team that is in no `with` block.
                weakref.finalize(self, self._queue.close)
            for _ in range(min(jobs, self.count - 1 - len(self._threads))):
                thread = threading.Thread(None, self._queue.serve, "dualfit", daemon=True)
                thread.start()
                self._threads.append(thread)


# The calls of `Workers.map` that the running code is part of, from the outermost.
_CALLS = ContextVar[tuple[object, ...]]("calls", default=())


class _Job(NamedTuple):
    """One thread's place in the last of `calls`."""

    calls: tuple[object, ...]
    run: Callable[[], None]


class _Queue:
    """The jobs that no thread has begun, oldest first."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self._jobs: list[_Job] = []
        self._closed = False

    def put(self, jobs: list[_Job]) -> None:
        with self.changed:
            self._jobs += jobs
            self.changed.notify_all()

    def withdraw(self, call: object) -> int:
        """Remove that call's jobs, and say how many there were."""
        with self.changed:
            before = len(self._jobs)
            self._jobs = [job for job in self._jobs if job.calls[-1] is not call]
            return before - len(self._jobs)

    def close(self) -> None:
        with self.changed:
            self._closed = True
            self.changed.notify_all()

    def serve(self, done: Callable[[], bool] | None = None, call: object = None) -> None:
        """Run jobs until `done`, or else until the queue is closed.

        A thread that waits for a `call` runs only the jobs within it, which it needs anyway.
        """
        while True:
            with self.changed:
                self.changed.notify_all()  # Another thread may be waiting for the last job.
                while True:
                    if done() if done else self._closed:
                        return
                    jobs = [job for job in self._jobs if call is None or call in job.calls]
                    if jobs:
                        self._jobs.remove(jobs[0])
                        break
                    self.changed.wait()
            jobs[0].run()
            del jobs  # They hold the data, and the team.


def _join(threads: list[threading.Thread]) -> None:
    for thread in threads:
        thread.join()


def _arrived(gpu_budget: int | None) -> Workers:
    if gpu_budget is None:
        return Workers()
    device = cuda()
    return Workers(device=replace(device, budget=min(device.budget, gpu_budget)))
