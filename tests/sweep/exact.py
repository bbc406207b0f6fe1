"""The optimum of a convex quadratic program, in decimal arithmetic of hundreds of digits.

    maximise  tᵀa − ½ aᵀQa      over  lower ≤ a ≤ upper,  Ea = totals

With so many digits, a vanishing ridge makes `Q` definite and a vast penalty stands in for the
equalities. What is left has only bounds, and the textbook active set method solves it in finitely
many steps: Stark and Parker's BVLS, on Goodnight's sweep operator.
"""

from decimal import Decimal, getcontext
from typing import NamedTuple

import numpy as np

INFINITY = Decimal("Infinity")
exact = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


class Program(NamedTuple):
    Q: np.ndarray
    t: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    E: np.ndarray
    totals: np.ndarray


class Optimum(NamedTuple):
    """`doubt` is what the ridge and the penalty add to `value`."""

    value: Decimal
    doubt: Decimal


def solve(program):
    Q, t, lower, upper, E, totals = program
    vast = Decimal(10) ** (getcontext().prec // 3)
    H, c = Q + vast * (E.T @ E) + np.diag([1 / vast] * len(t)), t + vast * (E.T @ totals)
    a = _within_bounds(H, c, lower, upper)
    theta = vast * (E @ a - totals)
    added = (a @ a + theta @ theta) / vast
    return Optimum(t @ a - a @ (Q @ a) / 2 - added / 2, added)


def rank(A):
    """Of rows of unit length, by elimination."""
    count, nothing = 0, Decimal(10) ** -(getcontext().prec // 2)
    while abs(pivot := A[at := np.unravel_index(np.abs(A).argmax(), A.shape)]) > nothing:
        A, count = A - np.outer(A[:, at[1]], A[at[0]] / pivot), count + 1
    return count


def _within_bounds(H, c, lower, upper):
    """Minimise `½ aᵀHa − cᵀa` from `a = 0`. `T` is `H`, swept on the free variables."""
    T, a, free, slopes = H.copy(), 0 * c, np.zeros(len(c), bool), -c
    for _ in range(100 * len(c)):
        wanting = ~free & (((slopes < 0) & (a < upper)) | ((slopes > 0) & (a > lower)))
        if not wanting.any():
            return a
        k = max(np.flatnonzero(wanting), key=lambda j: slopes[j] ** 2 / T[j, j])
        while True:  # Move `a[k]` with the free ones at their minimum, until it or they stop.
            d = np.where(free, -T[:, k], 0)
            d[k], wanted = 1, -slopes[k] / T[k, k]
            ends = np.where((d > 0) == (wanted > 0), upper, lower)
            rooms = {j: (ends[j] - a[j]) / d[j] for j in np.flatnonzero(d != 0)}
            first = min(rooms, key=lambda j: abs(rooms[j]))
            blocked = abs(rooms[first]) < abs(wanted)
            step = rooms[first] if blocked else wanted
            a, slopes = a + step * d, slopes + step * np.where(free, 0, T[:, k])
            if not blocked:
                _sweep(T, free, k)
                slopes[k] = 0
                break
            a[first] = ends[first]
            if first == k:
                break
            _sweep(T, free, first)
    raise ArithmeticError("the active set method did not end")


def _sweep(T, free, k):
    pivot, column = T[k, k], T[:, k].copy()
    i, j = np.triu_indices(len(T))
    T[i, j] = T[j, i] = T[i, j] - (column / pivot)[i] * column[j]
    T[k] = T[:, k] = column / (-pivot if free[k] else pivot)
    T[k, k], free[k] = -1 / pivot, not free[k]
