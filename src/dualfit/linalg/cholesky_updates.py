"""Compiled solves with a Cholesky factor that gains and loses rows.

The factor is the lower triangle of the leading `size` rows of a square, row-major array. Golub and
Van Loan, "Matrix Computations" (2013), section 6.5.
"""

from __future__ import annotations

import math

from dualfit.core.arrays import Floats
from dualfit.operators.simd.jit import inlined
from dualfit.operators.simd.vectors import fma, lanes, load, splat, store, total


@inlined
def inner(u: Floats, u_start: int, v: Floats, v_start: int, length: int) -> float:
    """The dot product of `length` elements of two contiguous arrays."""
    whole = length - length % lanes(u)
    sums = splat(u, 0)
    for k in range(0, whole, lanes(u)):
        sums = fma(load(u, u_start + k), load(v, v_start + k), sums)
    result: float = total(sums)
    for k in range(whole, length):
        result += float(u.flat[u_start + k] * v.flat[v_start + k])
    return result


@inlined
def add_multiple(x: Floats, factor: float, v: Floats, v_start: int, length: int) -> None:
    """Add `factor` times `length` elements of `v` to the start of `x`."""
    whole = length - length % lanes(x)
    for k in range(0, whole, lanes(x)):
        store(x, k, fma(load(v, v_start + k), factor, load(x, k)))
    for k in range(whole, length):
        x[k] += factor * v.flat[v_start + k]


@inlined
def forward(L: Floats, size: int, x: Floats, start: int) -> None:
    """Replace `size` elements of `x` from `start` by `L⁻¹x`."""
    for k in range(size):
        x.flat[start + k] = (x.flat[start + k] - inner(L, k * len(L), x, start, k)) / L[k, k]


@inlined
def backward(L: Floats, size: int, x: Floats) -> None:
    """Replace the first `size` elements of `x` by `L⁻ᵀx`."""
    for k in range(size - 1, -1, -1):
        x[k] /= L[k, k]
        add_multiple(x, -x[k], L, k * len(L), k)


@inlined
def remove_row(L: Floats, size: int, position: int, cosines: Floats, sines: Floats) -> None:
    """Drop a row, and rotate those below it back into a triangle. The vectors are scratch."""
    for row in range(position, size - 1):
        for k in range(position):
            L[row, k] = L[row + 1, k]
        carried = L[row + 1, position]
        for k in range(position, row):
            beside = L[row + 1, k + 1]
            L[row, k] = cosines[k] * carried + sines[k] * beside
            carried = cosines[k] * beside - sines[k] * carried
        last = L[row + 1, row + 1]
        L[row, row] = math.sqrt(carried * carried + last * last)
        cosines[row], sines[row] = carried / L[row, row], last / L[row, row]
