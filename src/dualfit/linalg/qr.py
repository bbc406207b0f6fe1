"""The triangular factor of a tall matrix, by Householder's QR of one block of rows at a time."""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.linalg.lapack import qr_triangle
from dualfit.operators.design.protocol import block_rows


def stacked_rows(width: int) -> int:
    """How many rows to give `stacked_triangle` at a time, so that `R` adds little to the cost."""
    return max(block_rows(width), 4 * width)


def stacked_triangle(R: Floats, block: Floats) -> Floats:
    """The triangular factor of `R` stacked on `block`."""
    A = np.empty((len(R) + len(block), block.shape[1]), order="F")
    A[: len(R)], A[len(R) :] = R, block
    return qr_triangle(A)
