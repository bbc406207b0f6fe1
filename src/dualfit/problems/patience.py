"""Long LAPACK calls, made on another thread so that the caller still hears Ctrl-C."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from dualfit.arrays import Floats

Result = TypeVar("Result")

# Any factorisation of a matrix with fewer values ends within a fraction of a second.
_BRIEF_VALUES = 2**19


def patiently(function: Callable[..., Result], A: Floats, *args: Any, **options: Any) -> Result:
    """`function(A, ...)`, which must release the GIL. After Ctrl-C it runs out unobserved."""
    if A.size < _BRIEF_VALUES:
        return function(A, *args, **options)
    future: Future[Result] = Future()

    def call() -> None:
        try:
            future.set_result(function(A, *args, **options))
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=call, name="dualfit", daemon=True)
    thread.start()
    while thread.is_alive():  # Not every platform lets a signal end a wait without a timeout.
        thread.join(0.1)
    return future.result()
