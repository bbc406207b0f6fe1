"""The triangular factor of a tall matrix, by Householder's QR of one block of rows at a time."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from dualfit.arrays import Floats
from dualfit.problems.design import block_rows
from dualfit.problems.patience import patiently

# LAPACK's recursive QR is the fastest, but SciPy holds the GIL in it, so it gets only this much.
_HELD_TERMS = 2**33
_PANEL = 64


def stacked_rows(width: int) -> int:
    """How many rows to give `stacked_triangle` at a time, so that `R` adds little to the cost."""
    return max(block_rows(width), 4 * width)


def stacked_triangle(R: Floats, block: Floats) -> Floats:
    """The triangular factor of `R` stacked on `block`."""
    A = np.empty((len(R) + len(block), block.shape[1]), order="F")
    A[: len(R)], A[len(R) :] = R, block
    side = min(A.shape)
    if not side or A.size * side > _HELD_TERMS:
        return np.asarray(patiently(np.linalg.qr, A, mode="r"))
    return np.asarray(np.triu(lapack.dgeqrt(min(side, _PANEL), A, overwrite_a=True)[0][:side]))
