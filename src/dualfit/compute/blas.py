"""BLAS on one thread, for code that shares its matrix products among `Workers` itself."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController

_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """The setting is the whole process's, so of fits that overlap, the last to end restores it."""
    global _users
    with _lock:
        if _users == 0:
            # threadpoolctl lets only the thread that set a limit lift it, so it gets its own.
            keeper, held = _limit.enter_context(ThreadPoolExecutor(1, "dualfit-blas")), ExitStack()
            _limit.callback(keeper.submit, held.close)
            limit = _libraries().limit
            keeper.submit(lambda: held.enter_context(limit(limits=1, user_api="blas"))).result()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()


@cache
def _libraries() -> ThreadpoolController:
    import_module("scipy.linalg")  # It brings a BLAS of its own, and only loaded ones are found.
    return ThreadpoolController()
