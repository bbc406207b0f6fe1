"""Limits on the threads of BLAS, and threads of our own that keep to them.

MKL and OpenMP builds of OpenBLAS have a setting for each thread that calls them. Other libraries
have one for the whole process, so there the least limit of the fits that overlap holds for all.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_lock = threading.Lock()
_limits: list[int] = []
_original: dict[Any, int] = {}


@contextmanager
def blas_limit(most: int) -> Iterator[None]:
    """BLAS has at most so many threads, and never more than it had."""
    own = _counts(per_thread=True)
    with _lock:
        if not _limits:
            _original.update(_counts(per_thread=False))
        _limits.append(most)
    try:
        with _lock:
            _apply(_original, *_limits)
        _apply(own, most)
        yield
    finally:
        with _lock:
            _limits.remove(most)
            _apply(_original, *_limits)
        _apply(own)


def handed_over(function: Callable[[], Result]) -> tuple[Callable[[], None], Future[Result]]:
    """A job that calls `function` on another thread with this one's limit, and its outcome."""
    own, future = _counts(per_thread=True), Future[Result]()

    def job() -> None:
        try:
            _apply(own)
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    return job, future


def _counts(per_thread: bool) -> dict[Any, int]:
    chosen = (each for each in _libraries().lib_controllers if _is_per_thread(each) == per_thread)
    return {library: library.num_threads or 1 for library in chosen}


def _apply(counts: dict[Any, int], *limits: int) -> None:
    for library, count in counts.items():
        if library.num_threads != (wanted := min((count, *limits))):
            library.set_num_threads(wanted)
            # threadpoolctl now ignores all other threads, until a `with` block ends in this one.
            with _libraries().select(user_api=[]).limit():
                pass


def _is_per_thread(library: Any) -> bool:
    if library.internal_api == "openblas":  # Microsoft's OpenMP has one setting for all threads.
        return library.threading_layer == "openmp" and sys.platform != "win32"
    return bool(library.internal_api == "mkl")


@cache
def _libraries() -> ThreadpoolController:
    import_module("scipy.linalg")  # It brings a BLAS of its own, and only loaded ones are found.
    return ThreadpoolController().select(user_api="blas")
