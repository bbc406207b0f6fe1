"""BLAS on one thread, for code that shares its matrix products among `Workers` itself."""

from __future__ import annotations

import threading
from collections.abc import Iterator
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
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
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
