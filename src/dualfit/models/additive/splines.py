"""Natural cubic splines on a few knots, in a basis where `∫f″²` is a sum of squares.

A spline on `k` knots is held as `k` B-spline coefficients: the other two follow from `f″ = 0` at
both ends. A matrix of them has a column for each spline. De Boor, "A Practical Guide to Splines"
(2001), and for the same space and knots Wood, "Generalized Additive Models" (2017), 5.3.1.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from dualfit.core.arrays import EPS, Floats, Indices

# Closer knots, as a share of the range, would leave no digits in the curvature between them.
_CLOSEST = 1e-12
# So many of a column's distinct values set the scale of each B-spline.
_SCALING_VALUES = 200


def quantile_knots(distinct: Floats, count: int) -> Floats:
    """At even quantiles of the sorted `distinct` values, from the first to the last."""
    places = np.linspace(0, len(distinct) - 1, min(count, len(distinct)))
    below = places.astype(np.intp)
    lower, upper = distinct[below], distinct[np.minimum(below + 1, len(distinct) - 1)]
    knots = lower + (places - below) * (upper - lower)
    least = _CLOSEST * (knots[-1] - knots[0])
    kept = (np.diff(knots, prepend=-np.inf) > least) & (knots[-1] - knots > least)
    kept[-1] = True
    return np.asarray(knots[kept])


def locate(knots: Floats, x: Floats) -> tuple[Indices, Floats]:
    """The cell of each `x`, and its distance from that cell's knot. Each knot has a cell on both
    sides, which reaches halfway to the next knot."""
    edges = np.repeat(knots, 2)[1:]
    edges[1::2] -= np.diff(knots) / 2
    cells = edges.searchsorted(x, "right")
    return cells, x - knots[cells >> 1]


def taylor_table(knots: Floats, splines: Floats) -> Floats:
    """Each cell's cubic about its knot, with the axes power, spline, cell."""
    before, left, right, after = _widths(knots)
    c, d, m = _derivatives(knots, splines)
    one = ((before + left) * c[1:-1] + right * c[:-2]) / (before + left + right)
    other = ((right + after) * c[1:-1] + left * c[2:]) / (left + right + after)
    values = (right * one + left * other) / (left + right)
    slopes = (right * d[:-1] + left * d[1:]) / (left + right)
    table = np.zeros((4, 2 * len(knots), splines.shape[1]))
    table[:3] = np.repeat([values, slopes, m / 2], 2, axis=1)
    table[3, 1:-1] = np.repeat(np.diff(m, axis=0) / (6 * right[:-1]), 2, axis=0)
    return table.transpose(0, 2, 1)


def curved_basis(knots: Floats, distinct: Floats) -> Floats:
    """`k − 2` splines, from the smoothest, whose second derivatives are orthonormal.

    They are the penalty's eigenvectors. On skewed data its eigenvalues span more digits than
    float64 has, and Jacobi's method still finds each of them.
    """
    identity = np.eye(len(knots))
    cells, s = locate(knots, np.append(knots, distinct[:: -(-len(distinct) // _SCALING_VALUES)]))
    scales = 1 / np.linalg.norm(horner(taylor_table(knots, identity), cells, s), axis=1)
    root = _roughness_root(knots) * scales
    sizes, vectors, _, work, *_ = lapack.dgejsv(root.T, joba=2, jobv=3, jobr=0, jobp=0)
    basis = (scales[:, None] * vectors / (sizes * (work[0] / work[1])))[:, ::-1]
    return np.ascontiguousarray(basis * np.where(basis[0] < 0, -1.0, 1.0))


def is_curved_basis(knots: Floats, basis: Floats) -> bool:
    """Whether it has the property of `curved_basis`, to rounding."""
    root = _roughness_root(knots)
    images = root @ basis
    noise = 1e-9 + 100 * EPS * len(knots) * np.linalg.norm(np.abs(root) @ np.abs(basis), axis=0)
    errors = np.abs(images.T @ images - np.eye(len(root)))
    return bool((errors <= np.outer(1 + noise, 1 + noise) - 1).all())


def horner(table: Floats, cells: Indices, s: Floats) -> Floats:
    """The polynomials of a `table` at the located points, which run along the last axis."""
    values: Floats = table[-1].take(cells, axis=-1)
    for coefficients in table[-2::-1]:
        values *= s
        values += coefficients.take(cells, axis=-1)
    return values


def _widths(knots: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Of the two intervals on either side of each knot, as columns. Beyond the ends they are 0."""
    h = np.concatenate([[0.0, 0.0], np.diff(knots), [0.0, 0.0]])[:, None]
    return h[:-3], h[1:-2], h[2:-1], h[3:]


def _derivatives(knots: Floats, splines: Floats) -> tuple[Floats, Floats, Floats]:
    """All the B-spline coefficients of `f`, `f′` and `f″`. The last are its values at the knots."""
    before, left, right, after = _widths(knots)

    def natural(end: Floats, inner: Floats, first: Floats, second: Floats) -> Floats:
        return np.asarray(((first + second) * end + first * inner) / (2 * first + second))[None]

    head = natural(splines[0], splines[1], right[0], after[0])
    tail = natural(splines[-1], splines[-2], left[-1], before[-1])
    c = np.concatenate([splines[:1], head, splines[1:-1], tail, splines[-1:]])
    d = 3 * np.diff(c, axis=0) / np.concatenate([before + left + right, left[-1:]])
    m = 2 * np.diff(d, axis=0) / (left + right)
    m[0] = m[-1] = 0.0
    return c, d, m


def _roughness_root(knots: Floats) -> Floats:
    """`E`, such that `∫f″² = ‖Ec‖²` for the coefficients `c`."""
    h = np.diff(knots)
    products = np.diag((h[:-1] + h[1:]) / 3) + np.diag(h[1:-1] / 6, -1)
    curvatures = _derivatives(knots, np.eye(len(knots)))[2][1:-1]
    return np.asarray(np.linalg.cholesky(products).T @ curvatures)
