"""The multinomial Hessian's product with dense rows, in one pass.

BLAS copies `X` for each of its two products, which takes most of the time beside so few columns.
"""

from __future__ import annotations

from functools import reduce
from typing import Annotated

import numpy as np

from dualfit.core.arrays import Floats, Floats2D, spans
from dualfit.core.workers import Workers
from dualfit.operators.simd.jit import compiled
from dualfit.operators.simd.vectors import SQUARE, aligned, fma, item, load_square, store

# Rows that share each load of the coefficients.
_ROWS = 6
# The parts depend on the data and never on the threads, so that the rounding is fixed.
_PART_TERMS, _FEWEST_ROWS = 2**22, 1024


def coupled_product(
    X: Floats, beta: Floats, c: Floats, h: Floats, p: Floats, workers: Workers
) -> tuple[Floats, Floats, Floats]:
    """`image = Xβ + c`, and for `u = h·(diag(p) − ppᵀ)·image` in each row, `Xᵀu` and `Σu`."""
    count, image, X = beta.shape[1], np.empty(p.shape), X.view()
    X.flags.writeable = False
    h, p = (np.require(given, np.float64, ("C", "A", "W")) for given in (h, p))
    coef = aligned((len(beta) + 1, count + -count % SQUARE), np.float64)
    coef[:, count:], coef[:-1, :count], coef[-1, :count] = 0.0, beta, c

    def part(rows: slice) -> Floats:
        sums, scratch = aligned(coef.shape, np.float64), aligned((_ROWS, coef.shape[1]), np.float64)
        sums[:] = 0.0
        _there_and_back(X[rows], coef, h[rows], p[rows], image[rows], sums, scratch)
        return sums

    parts = list(spans(len(X), max(_PART_TERMS // (coef.size + 500), _FEWEST_ROWS)))
    sums = reduce(np.add, workers.map(part, parts))
    return image, sums[:-1, :count], sums[-1, :count]


@compiled
def _there_and_back(
    X: Annotated[Floats2D, "read-only"],
    coef: Floats2D,
    h: Floats,
    p: Floats2D,
    image: Floats2D,
    sums: Floats2D,
    u: Floats2D,
) -> None:
    (rows, width), count, padded = X.shape, p.shape[1], coef.shape[1]
    for first in range(0, rows, _ROWS):
        # The last row stands in for those beyond it, whose `u` is 0.
        a, last = first * width, (rows - 1) * width
        b, c, d = min(a + width, last), min(a + 2 * width, last), min(a + 3 * width, last)
        e, f = min(a + 4 * width, last), min(a + 5 * width, last)
        for k in range(0, padded, SQUARE):
            A = B = C = D = E = F = load_square(coef, width * padded + k)
            for j in range(width):
                v = load_square(coef, j * padded + k)
                A, B = fma(v, item(X, a + j), A), fma(v, item(X, b + j), B)
                C, D = fma(v, item(X, c + j), C), fma(v, item(X, d + j), D)
                E, F = fma(v, item(X, e + j), E), fma(v, item(X, f + j), F)
            for r, vector in enumerate((A, B, C, D, E, F)):
                store(u, r * padded + k, vector)
        for r in range(_ROWS):
            i, mean = min(first + r, rows - 1), 0.0
            for k in range(count):
                store(image, i * count + k, item(u, r * padded + k))
                mean += item(p, i * count + k) * item(u, r * padded + k)
            weight = h[i] if i == first + r else 0.0
            for k in range(count):
                change = item(p, i * count + k) * (item(u, r * padded + k) - mean)
                store(u, r * padded + k, weight * change)
        for k in range(0, padded, SQUARE):
            A, B = load_square(u, k), load_square(u, padded + k)
            C, D = load_square(u, 2 * padded + k), load_square(u, 3 * padded + k)
            E, F = load_square(u, 4 * padded + k), load_square(u, 5 * padded + k)
            for j in range(width):
                v = fma(A, item(X, a + j), load_square(sums, j * padded + k))
                v = fma(C, item(X, c + j), fma(B, item(X, b + j), v))
                v = fma(E, item(X, e + j), fma(D, item(X, d + j), v))
                store(sums, j * padded + k, fma(F, item(X, f + j), v))
            place = width * padded + k
            store(sums, place, load_square(sums, place) + A + B + C + D + E + F)
