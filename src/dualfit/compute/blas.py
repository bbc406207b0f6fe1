"""BLAS on one thread, for code that shares its matrix products among `Workers` itself."""

from __future__ import annotations

from contextlib import AbstractContextManager

from dualfit.problems.blas_threads import blas_limit


def serial_blas() -> AbstractContextManager[None]:
    return blas_limit(1)
