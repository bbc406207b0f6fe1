"""Long LAPACK and BLAS calls, made on another thread so that the caller still hears Ctrl-C."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.blas_threads import handed_over

Result = TypeVar("Result")

# Any factorisation of a matrix with fewer values ends within a fraction of a second.
_BRIEF_VALUES = 2**19
# So does a product with no more terms.
_BRIEF_TERMS = 2**33


def run_interruptibly(
    function: Callable[..., Result], A: Floats, *args: Any, **options: Any
) -> Result:
    """`function(A, ...)`, which must release the GIL. After Ctrl-C it runs out unobserved."""
    if A.size < _BRIEF_VALUES:
        return function(A, *args, **options)
    return on_another_thread(lambda: function(A, *args, **options))


def interruptible_product(A: Matrix, B: Matrix) -> Matrix:
    """`A @ B`, for two matrices."""
    return A @ B if A.size * B.shape[1] <= _BRIEF_TERMS else on_another_thread(lambda: A @ B)


def on_another_thread(function: Callable[[], Result]) -> Result:
    job, future = handed_over(function)
    thread = threading.Thread(target=job, name="dualfit", daemon=True)
    thread.start()
    while thread.is_alive():  # Not every platform lets a signal end a wait without a timeout.
        thread.join(0.1)
    return future.result()
