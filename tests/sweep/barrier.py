"""The least value of a sum of convex terms, by Newton's method in decimal arithmetic.

A term with a corner is smoothed by a logarithmic barrier of weight `mu`, which costs at most `2mu`
at the minimum. `mu` falls until that is negligible. The value returned is the unsmoothed sum at
a point, so it is never below the true least value, whatever the start.
"""

from collections.abc import Callable
from decimal import Decimal, getcontext
from typing import NamedTuple

import numpy as np

from sweep.exact import INFINITY

ACCURACY = Decimal("1e-13")


class Term(NamedTuple):
    """`f(A @ x[at], mu)` yields its value, then its gradient, then its Hessian."""

    f: Callable
    at: np.ndarray
    A: np.ndarray


def total(terms, x, mu=0):
    return sum((next(f(A @ x[at], mu)) for f, at, A in terms), Decimal(0))


def least_value(terms, x, negligible):
    """It is enough to get below `negligible`."""
    best, mu, earlier = total(terms, x), INFINITY, None
    while best > negligible and 2 * len(terms) * mu > ACCURACY * best:
        mu = min(best / 10**5, mu / 100)
        x = _centre(terms, x, mu, earlier or mu)
        best, earlier = min(best, total(terms, x)), mu
    return best


def _centre(terms, x, mu, earlier):
    """The first step takes the `earlier` barrier's Hessian, which follows the central path."""
    value = total(terms, x, mu)
    for _ in range(500):
        gradient, hessian = _derivatives(terms, x, mu, earlier)
        step = -_solve(hessian, gradient)
        gain = -gradient @ step
        if gain <= mu / 1000 and earlier == mu:
            return x
        (x, value), earlier = _along(terms, x, step, mu, value), mu
    raise ArithmeticError("the judge's Newton steps did not end")


def _along(terms, x, step, mu, value):
    """Shorten the step until it helps, and then scale it by powers of 2 while that helps more."""
    for tries in range(60):
        if (found := total(terms, x + step, mu)) <= value:
            break
        step = step / 2 ** (1 + tries**2 // 8)
    else:
        return x, value
    for factor in (Decimal(2), Decimal("0.5")):
        start = found
        while (further := total(terms, x + factor * step, mu)) < found - mu / 1000:
            step, found = factor * step, further
        if found < start:
            break
    return x + step, found


def _derivatives(terms, x, mu, earlier):
    gradient, hessian = 0 * x, np.full((len(x), len(x)), Decimal(0))
    for f, at, A in terms:
        _, slope, curvature = f(v := A @ x[at], mu)
        if earlier != mu:
            *_, curvature = f(v, earlier)
        gradient[at] += slope @ A
        hessian[np.ix_(at, at)] += A.T @ (curvature @ A)
    return gradient, hessian


def _solve(H, g):
    """By elimination. An unknown whose column depends on earlier ones is left at 0."""
    nothing = H.diagonal() / 10 ** (getcontext().prec - 20)
    g, x, pivots = g.copy(), 0 * g, []
    for k in range(len(g)):
        if H[k, k] > nothing[k]:
            rest = k + 1 + np.flatnonzero(H[k, k + 1 :] != 0)
            factors = H[k, rest] / H[k, k]
            H[np.ix_(rest, rest)] -= np.outer(factors, H[k, rest])
            g[rest] -= factors * g[k]
            pivots.append(k)
    for k in reversed(pivots):
        x[k] = (g[k] - H[k] @ x) / H[k, k]
    return x
