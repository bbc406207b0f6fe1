"""The fastest `Design` for each kind of storage."""

from __future__ import annotations

from dualfit.arrays import Floats, Matrix
from dualfit.compute.workers import Workers
from dualfit.problems.design import Design, PlainDesign


def fast_design(X: Matrix, weights: Floats | None, centred: bool, workers: Workers) -> Design:
    """`X` is dense (float32 or float64, either order), or CSR or CSC without repeated entries."""
    return PlainDesign(X, weights, centred)
