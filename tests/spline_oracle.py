"""The smoothing spline from its dense kernel equations, in 150-digit arithmetic."""

from decimal import Decimal, localcontext

import numpy as np


def exact_spline(x, y, weights, order, alpha, origin, at):
    """The optimal objective, the degrees of freedom, and `f` at the points `at`."""
    with localcontext(prec=150):
        x, y, w, at = (np.array([Decimal(float(v)) for v in a]) for a in (x, y, weights, at))
        start, alpha = min(x) if origin is None else Decimal(origin), Decimal(alpha)
        n, free = len(x), order if origin is None else 0

        def basis(points):
            s, t = np.maximum(points - start, Decimal(0))[:, None], x - start
            low, high = np.minimum(s, t), np.maximum(s, t)
            K = low if order == 1 else low * low * (3 * high - low) / 6
            return np.column_stack([K, 0 * points + 1, points - start])[:, : n + free]

        A = np.zeros((n + free, n + free), object)
        A[:n], A[n:, :n] = basis(x), basis(x)[:, n:].T
        A[range(n), range(n)] += alpha / w
        inverse = _inverse(A)
        solution = inverse[:, :n] @ y
        objective, df = alpha * (solution[:n] @ y), n - alpha * sum(inverse.diagonal()[:n] / w)
        return float(objective), float(df), (basis(at) @ solution).astype(float)


def _inverse(A):
    n = len(A)
    A = np.column_stack([A, np.eye(n, dtype=int).astype(object)]) * Decimal(1)
    for k in range(n):
        pivot = k + np.argmax(abs(A[k:, k]))
        A[[k, pivot]] = A[[pivot, k]]
        row = A[k] / A[k, k]
        A -= np.outer(A[:, k], row)
        A[k] = row
    return A[:, n:]
