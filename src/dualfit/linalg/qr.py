"""The triangular factor of a tall matrix, by Householder's QR of one block of rows at a time."""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.linalg.lapack import qr_triangle


def stacked_triangle(R: Floats, block: Floats) -> Floats:
    """The triangular factor of `R` stacked on `block`."""
    A = np.empty((len(R) + len(block), block.shape[1]), order="F")
    A[: len(R)], A[len(R) :] = R, block
    return qr_triangle(A)
