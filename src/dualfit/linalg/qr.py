"""Householder's QR: of a tall matrix, one block of rows at a time, and with column pivoting."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from dualfit.core.arrays import Floats, Indices
from dualfit.core.interruptible import run_interruptibly
from dualfit.linalg.lapack import qr_triangle, sparing_threads


def stacked_triangle(R: Floats, block: Floats) -> Floats:
    """The triangular factor of `R` stacked on `block`."""
    A = np.empty((len(R) + len(block), block.shape[1]), order="F")
    A[: len(R)], A[len(R) :] = R, block
    return qr_triangle(A)


def pivoted_triangle(A: Floats) -> tuple[Floats, Indices]:
    """`R`, and the order of the columns."""
    with sparing_threads(*A.shape, min(A.shape)):
        R, order = run_interruptibly(linalg.qr, A, mode="r", pivoting=True, check_finite=False)
    return R, order


def pivoted_qr(A: Floats) -> tuple[Floats, Floats, Indices]:
    """With `Q` too, for a wide `A`."""
    with sparing_threads(*A.shape, min(A.shape)):
        Q, R, order = run_interruptibly(linalg.qr, A, pivoting=True, check_finite=False)
    return Q, R, order
