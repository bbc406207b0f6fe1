"""The LAPACK routines in which SciPy's wrappers hold the GIL, so that Ctrl-C would have to wait.

Brief calls still go through those wrappers. Long ones reach the same routines through ctypes, which
releases the GIL. All triangles are upper ones.

NumPy and SciPy may each bring an OpenBLAS, whose threads spin for a while after every call and so
keep the other's from running. The products are NumPy's, so short calls here take one thread.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import blas, cython_lapack, lapack

from dualfit.core.arrays import Floats, Indices
from dualfit.core.blas_threads import blas_limit
from dualfit.core.interruptible import on_another_thread

# So many multiplications take about a tenth of a second.
_BRIEF_TERMS = 2**31
# From the fewest that OpenBLAS might share among threads, to the most that gain nothing by them.
_UNSHARED_TERMS, _SHORT_TERMS = 2**13, 2**30
_PANEL = 64

_spared = ContextVar("spared", default=False)


def sparing_threads(*sides: int) -> AbstractContextManager[None]:
    """For calls of SciPy's whose multiplications number about the product of `sides`.

    It takes tens of microseconds, but none within another, so put one around a loop of calls.
    """
    short = _UNSHARED_TERMS < math.prod(sides) <= _SHORT_TERMS
    return _one_thread() if short and not _spared.get() else nullcontext()


@contextmanager
def _one_thread() -> Iterator[None]:
    before = _spared.set(True)
    try:
        with blas_limit(1):
            yield
    finally:
        _spared.reset(before)


def cholesky(A: Floats) -> Floats | None:
    """From the upper triangle of `A`; `None` unless it is positive definite."""
    if _is_brief(n := len(A), n, n):
        with _sparing_factor(n):
            R, failed = lapack.dpotrf(A)
    else:
        failed = _call("dpotrf", b"U", n, R := _copy(np.triu(A)), n)
    return None if failed else R


def pivoted_cholesky(A: Floats, tol: float) -> tuple[Floats, Indices, int]:
    """The factor in the upper triangle, the order of the pivots from 0, and the rank."""
    if _is_brief(n := len(A), n, n):
        with _sparing_factor(n):
            R, order, rank, _ = lapack.dpstrf(A, tol)
    else:
        R, order, rank = _copy(A), np.zeros(n, np.intc), np.zeros((), np.intc)
        _call("dpstrf", b"U", n, R, n, order, rank, np.array(float(tol)), np.empty(2 * n))
    return R, order - 1, int(rank)


def triangular_inverse(R: Floats) -> Floats:
    if _is_brief(n := len(R), n, n):
        with _sparing_factor(n):
            return np.asarray(lapack.dtrtri(R)[0])
    _call("dtrtri", b"U", b"N", n, R := _copy(R), n)
    return R


def triangular_solve(R: Floats, B: Floats, transposed: bool) -> Floats:
    """`R⁻¹B` or `R⁻ᵀB`"""
    if _is_brief(n := len(R), B.size):
        if B.size <= n:  # With more columns, this routine would wake threads at any size.
            return np.asarray(lapack.dtrtrs(R, B, trans=transposed)[0] if B.size else B)
        with sparing_threads(n, B.size):  # From the right, the rows of `B` need no transposing.
            return np.asarray(blas.dtrsm(1.0, R, B.T, side=1, trans_a=not transposed).T)
    R, B = np.asfortranarray(R, np.float64), _copy(B)
    _call("dtrtrs", b"U", b"T" if transposed else b"N", b"N", n, B.size // n, R, n, B, n)
    return B


def cholesky_solve(R: Floats, B: Floats) -> Floats:
    """`(RᵀR)⁻¹B`"""
    return triangular_solve(R, triangular_solve(R, B, True), False)


def qr_triangle(A: Floats) -> Floats:
    """The triangular factor by the recursive QR, which is the fastest. It may overwrite `A`."""
    (m, n), side = A.shape, min(A.shape)
    if not _is_brief(m, n, side):
        A, panel = np.asfortranarray(A, np.float64), min(side, _PANEL)
        _call("dgeqrt", m, n, panel, A, m, np.empty(panel * side), panel, np.empty(panel * n))
    elif side:
        with sparing_threads(m, n, side):
            A = lapack.dgeqrt(min(side, _PANEL), A, overwrite_a=True)[0]
    return np.triu(A[:side])


def _sparing_factor(n: int) -> AbstractContextManager[None]:
    """A single panel is never shared."""
    return sparing_threads(n, n, n) if n > _PANEL else nullcontext()


def _is_brief(a: int, b: int, c: int = 1) -> bool:
    return a * b * c <= _BRIEF_TERMS or _routine("dpotrf") is None


def _copy(A: Floats) -> Floats:
    return np.array(A, np.float64, order="F")


def _call(name: str, *arguments: Any) -> int:
    """Fortran takes every argument by its address, and gives its `info` in one more."""
    held = [np.array(a, np.intc) if isinstance(a, int) else np.asarray(a) for a in (*arguments, 0)]
    # The thread holds the arrays, since after Ctrl-C it outlives this call.
    on_another_thread(lambda: _routine(name)(*(ctypes.c_void_p(a.ctypes.data) for a in held)))
    return int(held[-1])


@cache
def _routine(name: str) -> Any:
    """From SciPy's interface for Cython; `None` if that was built with wider integers."""
    capsule, python = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", python))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    if not (signature := name_of(capsule)).endswith(b", int *)"):
        return None
    return ctypes.CFUNCTYPE(None)(pointer(("PyCapsule_GetPointer", python))(capsule, signature))
